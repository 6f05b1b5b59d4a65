"""This module holds every migration of stored data.

`upgrade` converts a store of format 1 (release 0.1.0) or 2 (release 0.2.0), one format at a time.
The second half moves the data that release 0.1.0 left in a Mac's XDG folders to ~/Library.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tray.base import files, locks, paths, processes, sandboxes, secrets
from tray.base.errors import Refused, StoreError, describe_error
from tray.base.log import log_fault
from tray.base.processes import shells
from tray.claude import saved_flags

if TYPE_CHECKING:  # the store imports this module
    from tray.store.database import Store

_KEYED_TABLES_OF_FORMAT_1 = ("memory", "attempts", "ledger", "notes")
_PROCESS_KEY_ON_A_MAC = re.compile(r"\bp\d{1,7}-\d{10}\.\d{3}\b")
# A message that ends with text quoted from a session's screen. Group 1 is the part to keep.
_MESSAGE_WITH_SCREEN_TEXT = re.compile(
    r"(exited as it started|waiting for input|waiting for you|left for you to answer): .*",
    re.DOTALL,
)
# The variables that choose an account or a model. Format 2 recorded all of them, so any that a
# record lacks was not set.
_ACCOUNT_VARIABLES = (
    r"ANTHROPIC_\w+|CLAUDE_CODE_(USE_\w+|SKIP_\w+_AUTH|OAUTH_\w+|API_KEY_\w+|CLIENT_(CERT|KEY)\w*"
    r"|SUBAGENT_MODEL|EFFORT_LEVEL)|AWS_((DEFAULT_)?(PROFILE|REGION)|BEARER_TOKEN_BEDROCK"
    r"|CONFIG_FILE|SHARED_CREDENTIALS_FILE)|CLOUD_ML_REGION|VERTEX_REGION_\w+"
    r"|GOOGLE_APPLICATION_CREDENTIALS|GOOGLE_CLOUD_PROJECT|GCLOUD_PROJECT"
)
_SETTINGS_FILES = ("config.toml", "hosts.json")
_ROW_TIME_FIELDS = ("last_seen", "dismissed_at", "last")  # two of a record, one of `Attempts`


# The formats of the store


def upgrade(database: sqlite3.Connection, found_format: int) -> None:
    """Convert the rows of an older store to the current format, inside the caller's transaction."""
    if found_format < 2:
        _to_format_2(database)
    if found_format < 3:
        _to_format_3(database)


def _to_format_2(database: sqlite3.Connection) -> None:
    """Correct the process keys that format 1 stored on a Mac. Nothing else needs converting."""
    if processes.HAS_PROC:
        return

    def correct_process_keys(text: str) -> str:
        return _PROCESS_KEY_ON_A_MAC.sub(
            lambda match: corrected_process_key(match.group()), str(text)
        )

    database.create_function("correct_process_keys", 1, correct_process_keys)
    assignments = "key = correct_process_keys(key), body = correct_process_keys(body)"
    for table in _KEYED_TABLES_OF_FORMAT_1:
        database.execute(f"UPDATE OR REPLACE {table} SET {assignments}")


def corrected_process_key(key: str) -> str:
    """Return the current process key of the process that format 1 stored as `key` on a Mac.

    Format 1 took start times from psutil, which adds whole seconds once the clock has been set.
    Returns `key` unchanged unless a running process with its pid started whole seconds earlier.
    """
    pid, _, stored_start = key[1:].partition("-")  # a process key is "pPID-START"
    process = processes.by_pid(int(pid))
    if process is None:
        return key
    # A later process with the same pid has a later start, and hardly the same milliseconds.
    has_same_milliseconds = process.start[-4:] == stored_start[-4:]  # such as ".123"
    if has_same_milliseconds and float(process.start) < float(stored_start):
        return process.key
    return key


def _to_format_3(database: sqlite3.Connection) -> None:
    """Split each record into its parts, set its private text apart, and erase quoted screen text.

    Screen text is erased from the action log too. A damaged row is left as it is.
    """
    for key, body in database.execute("SELECT key, body FROM ledger").fetchall():
        # A damaged row stays as it is, and is reported when it is read.
        with contextlib.suppress(ValueError, TypeError, KeyError, AttributeError, IndexError):
            record = json.dumps(_record_in_format_3(json.loads(body)))
            database.execute("UPDATE ledger SET body = ? WHERE key = ?", [record, key])

    for number, body in database.execute("SELECT number, body FROM log").fetchall():
        with contextlib.suppress(ValueError, TypeError, KeyError):
            entry = json.loads(body)
            entry["message"] = _without_screen_text(entry["message"])
            database.execute(
                "UPDATE log SET body = ? WHERE number = ?", [json.dumps(entry), number]
            )


def _without_screen_text(message: str) -> str:
    """Return a stored message without the text that it quoted from a session's screen."""
    return _MESSAGE_WITH_SCREEN_TEXT.sub(r"\1", message)


def _record_in_format_3(old: dict[str, Any]) -> dict[str, Any]:
    """Convert a flat ledger record of format 1 or 2 to the nested record of format 3."""

    def copy_fields(*names: str) -> dict[str, Any]:
        return {name: old[name] for name in names if name in old}

    record = copy_fields("id", "name", "home", "cwd", "state", "is_server", "is_unnamed", "job")
    record |= copy_fields("repository", "remote_off", "held_elsewhere", "last_seen", "dismissed_at")
    record["launch"] = _launch_in_format_3(old)

    record["place"] = copy_fields("terminal", "seat", "owner", "owner_process", "login")
    # `scanned` is left out, so that the next scan records a session that still runs in full.
    record["run"] = copy_fields("machine", "boot", "process", "started_at", "active_at", "hooked")
    # `host_process` was the terminal's server if the record had a saved pane, and else the tray.
    host_process = old.get("host_process", "")
    if old.get("seat"):
        record["place"]["server"] = host_process
    else:
        record["run"]["tray"] = host_process

    record["mode"] = {
        "name": old.get("mode"),
        "in_transcript": old.get("mode_in_transcript"),
        "is_current": old.get("mode_on_screen", False),
    }
    record["progress"] = copy_fields("has_messages", "turn", "turn_since", "visited_at")

    # `mode_is_known` stays false, since format 2 does not say whether a tray watched to the end.
    record["ending"] = copy_fields("left_at", "provisional", "watcher", "exit_reason", "cause")
    if old.get("is_server") and old.get("cause"):  # in server mode, the cause was screen text
        record["ending"]["cause"] = "it died of an error"

    record["attempts"] = copy_fields("launches", "asked_in", "started_as")
    error = old.get("error")
    record["attempts"]["error"] = _without_screen_text(error) if error else error

    former = old.get("former")
    record["former"] = _record_in_format_3(former) if former else former
    return record


def _launch_in_format_3(old: dict[str, Any]) -> dict[str, Any]:
    """Return the redacted launch of format 3 for a whole record of format 1 or 2.

    Unless the session is closed, its private values go into the field `stored_in_clear`, where they
    wait to be moved to the keyring.
    """
    old_launch = old.get("launch") or _launch_of_format_1(old)
    private: dict[str, Any] = {}
    launch: dict[str, Any] = {
        "id": f"{old.get('boot', '')[:8]}/{old.get('process', '')}",
        "program": old.get("program", ""),
        "began_in": old.get("began_in", ""),
        "config_dir": old.get("config_dir"),
        "flags": saved_flags.redact_flags(old.get("flags", ())),
        "confinement": old_launch.get("confinement", ()),
        "missing": list(old_launch.get("missing", ())),
    }
    if saved_flags.redacted_flag_names(launch["flags"]):
        private["flags"] = old["flags"]

    if wrapper := old_launch.get("wrapper"):
        kind, wrapper_fields = _wrapper_in_format_3(old_launch)
        launch |= wrapper_fields
        if secrets.PRIVATE in sandboxes.redacted(wrapper):
            private[kind] = wrapper

    variables, private_variables = _variables_in_format_3(old_launch)
    launch["packed_variables"] = json.dumps(variables)
    if private_variables:
        private["variables"] = private_variables
    launch["never_had"] = _unset_variables_pattern(old_launch)

    # Release 0.2.0 may have rewritten a record of format 1 without ever seeing its process.
    was_seen_by_format_2 = old_launch.get("is_whole") or old.get("scanned") or old.get("hooked")
    if old.get("process") and not was_seen_by_format_2:
        launch["missing"].append("any sandbox that it had, which release 0.1.0 did not record")

    is_closed = old["state"] in ("closed", "ended") and not old.get("provisional")
    launch["stored_in_clear"] = json.dumps(private) if private and not is_closed else ""
    return launch


def _wrapper_in_format_3(old_launch: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """Return the kind of an old launch's wrapper, "sandbox" or "launcher", and its new fields.

    The wrapper is the command line that ran Claude Code. It is redacted in the fields.
    """
    words = sandboxes.redacted(old_launch["wrapper"])
    folder = old_launch.get("folder", "")
    if sandboxes.runs_program_directly(old_launch["wrapper"]):
        return "sandbox", {"sandbox": words, "sandbox_folder": folder}

    script_or_program = words[1] if shells.is_shell(words) else words[0]
    name = os.path.basename(script_or_program)
    launcher = {
        "name": name,
        "words": words,
        "folder": folder,
        "adds_flags": saved_flags.redact_flags(old_launch.get("imposed", ())),
        "needed_for": [f"what {name} set for it, which release 0.2.0 did not record"],
    }
    return "launcher", {"launcher": launcher}


def _variables_in_format_3(old_launch: dict[str, Any]) -> tuple[list[list[Any]], dict[str, str]]:
    """Return a launch's variables as format 3 stores them, and the private values taken out.

    A harmless variable is stored as [name, value], and a private one as [name, None, fingerprint].
    """
    variables = [[name, None, fingerprint] for name, fingerprint in old_launch.get("secrets", ())]
    private_values = {}
    for name, value in old_launch.get("variables", ()):
        if secrets.is_harmless(name, value):
            variables.append([name, value])
        else:
            # The salt is empty to match the fingerprints of format 2, which had none.
            variables.append([name, None, secrets.fingerprint(salt="", name=name, value=value)])
            private_values[name] = value
    return variables, private_values


def _unset_variables_pattern(old_launch: dict[str, Any]) -> str:
    """Return a regular expression for the variables that a launch is known not to have had."""
    alternatives = [re.escape(name) for name in old_launch.get("withheld", ())]
    if old_launch.get("is_whole"):
        alternatives.append(_ACCOUNT_VARIABLES)
    return "|".join(alternatives)


def _launch_of_format_1(old: dict[str, Any]) -> dict[str, Any]:
    """Return a launch in the shape of format 2 for a record of format 1, which had none.

    Format 1 had only a note on each thing that was left out, such as `$NAME (unless …)`.
    """
    secret_variables = []
    missing = []
    for note in old.get("left_out", ()):
        if variable := re.match(r"\$(?P<name>\w+)", note):
            secret_variables.append((variable["name"], ""))  # this fingerprint matches any value
        elif not note.startswith("$"):
            missing.append(note)
    return {"secrets": secret_variables, "missing": missing}


# The XDG folders on a Mac
#
# The commands of release 0.1.0 followed the XDG variables, and its LaunchAgent had none. So there
# can be data both under those legacy folders and under ~/Library.


def legacy_store_path(store: Store) -> Path | None:
    """Return the path of a store left in a Mac's legacy XDG folder, or None if there is none.

    On Linux this returns None at once, without touching the disk.
    """
    folder = paths.legacy_state_dir()
    if folder is None:
        return None
    path = folder / store.path.name
    return path if os.path.exists(path) else None


def migrate_legacy_store(legacy_store: Store, store: Store) -> None:
    """Merge a Mac's legacy store and token files into the current ones, and rename the old store.

    A failure is logged, and the next command tries again. If another process is still merging after
    5 s, this gives up silently.
    """
    try:
        with contextlib.suppress(Refused), locks.lock("take-over", seconds=5, busy_message="busy"):
            _move_state(legacy_store, store)
    except (OSError, StoreError) as error:
        log_fault(
            f"{paths.with_tilde(legacy_store.path.parent)} could not be taken over: "
            f"{describe_error(error)}"
        )


def _move_state(legacy: Store, store: Store) -> None:
    """Move the legacy tokens, merge the legacy store, and rename it so that this happens once.

    A token that the current folder already has is not moved. Raises OSError or StoreError.
    """
    path = legacy.path
    if not path.exists():  # another process got there first
        return
    for token in path.parent.glob("tokens/*"):
        destination = files.ensure_private_dir(paths.state_dir() / "tokens") / token.name
        if not destination.exists():
            shutil.move(token, destination)
    _merge_stores(legacy, store)
    path.rename(path.with_name(f"{path.name}.taken-over-{os.urandom(2).hex()}"))


def _merge_stores(legacy: Store, store: Store) -> None:
    """Copy the legacy rows that are new or newer into `store`, and empty the legacy ledger.

    Merging twice is harmless, so this may be interrupted. Raises StoreError.
    """
    with legacy.transaction() as source, store.transaction() as target:
        for table in _KEYED_TABLES_OF_FORMAT_1:
            current = dict(target.execute(f"SELECT key, body FROM {table}"))
            for key, body in source.execute(f"SELECT key, body FROM {table}"):
                if key not in current or _last_changed(body) > _last_changed(current[key]):
                    target.execute(f"REPLACE INTO {table} VALUES (?, ?)", [key, body])

        logged = set(target.execute("SELECT process, body FROM log"))
        entries = source.execute("SELECT process, body FROM log ORDER BY number")
        new_entries = [entry for entry in entries if entry not in logged]
        target.executemany("INSERT INTO log VALUES (NULL, ?, ?)", new_entries)

        source.execute("DELETE FROM ledger")  # the file stays, and must keep no private text


def _last_changed(body: str) -> float:
    """Return a time by which to tell the newer of two versions of a row, given as JSON text.

    For a record, that is when it was last seen or dismissed. For a row of the rate guard, it is the
    uptime of the last attempt. Any other row, or a damaged one, gives 0.
    """
    try:
        row = json.loads(body)
        return max(float(row.get(field, 0)) for field in _ROW_TIME_FIELDS)
    except (ValueError, TypeError, AttributeError):
        return 0


def migrate_legacy_settings(report: Callable[[str], None] = log_fault) -> None:
    """Link the settings in a Mac's legacy XDG folder into the current one.

    Problems are reported through `report`. On Linux this returns at once, without touching the
    disk.
    """
    folder = paths.legacy_config_dir()
    if folder is None:
        return
    try:
        for name in _SETTINGS_FILES:
            _link_settings_file(folder / name, report)
    except OSError as error:
        report(f"{paths.with_tilde(folder)} could not be taken over: {describe_error(error)}")


def _link_settings_file(legacy: Path, report: Callable[[str], None]) -> None:
    """Link a legacy settings file into the current folder, or report that one is there already.

    The file is linked and not moved, since it may be one of the user's dotfiles. A marker file is
    written, so that a link which the user removes is not made again. Raises OSError.
    """
    current = paths.config_dir() / legacy.name
    marker = current.with_name(f".{legacy.name}.taken-over")
    if marker.exists() or not legacy.exists():
        return
    files.ensure_private_dir(current.parent)
    with contextlib.suppress(FileExistsError):
        current.symlink_to(legacy)
    marker.touch(0o600)
    if os.path.realpath(current) != os.path.realpath(legacy):
        report(f"{paths.with_tilde(legacy)} is no longer read. Edit {paths.with_tilde(current)}.")

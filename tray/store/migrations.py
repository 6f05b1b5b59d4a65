"""Every migration of stored data: the store's formats, and the folders that were used on a Mac."""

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
from tray.base.errors import Refused, StoreError, reason
from tray.base.log import log_fault
from tray.base.processes import shells
from tray.claude import saved_flags

if TYPE_CHECKING:  # the store imports this module
    from tray.store.database import Store

_KEYED_TABLES_OF_FORMAT_1 = ("memory", "attempts", "ledger", "notes")
_PROCESS_KEY_ON_A_MAC = re.compile(r"\bp\d{1,7}-\d{10}\.\d{3}\b")
_BEFORE_SCREEN_TEXT = re.compile(
    r"(exited as it started|waiting for input|waiting for you|left for you to answer): .*",
    re.DOTALL,
)
# Format 2 recorded every variable of these names, so one that a record lacks was not set.
_CHOSE_AN_ACCOUNT = (
    r"ANTHROPIC_\w+|CLAUDE_CODE_(USE_\w+|SKIP_\w+_AUTH|OAUTH_\w+|API_KEY_\w+|CLIENT_(CERT|KEY)\w*"
    r"|SUBAGENT_MODEL|EFFORT_LEVEL)|AWS_((DEFAULT_)?(PROFILE|REGION)|BEARER_TOKEN_BEDROCK"
    r"|CONFIG_FILE|SHARED_CREDENTIALS_FILE)|CLOUD_ML_REGION|VERTEX_REGION_\w+"
    r"|GOOGLE_APPLICATION_CREDENTIALS|GOOGLE_CLOUD_PROJECT|GCLOUD_PROJECT"
)
_SETTINGS = ("config.toml", "hosts.json")


# The formats of the store


def upgrade(database: sqlite3.Connection, found_format: int) -> None:
    """Bring the rows of an older store to the present format, inside the caller's transaction."""
    if found_format < 2:
        _to_format_2(database)
    if found_format < 3:
        _to_format_3(database)


def _to_format_2(database: sqlite3.Connection) -> None:
    """Correct the process keys that were stored on a Mac. All else in format 1 is read as it is."""
    if processes.HAS_PROC:
        return

    def with_present_keys(text: str) -> str:
        return _PROCESS_KEY_ON_A_MAC.sub(lambda key: unshifted(key[0]), str(text))

    database.create_function("with_present_keys", 1, with_present_keys)
    for table in _KEYED_TABLES_OF_FORMAT_1:
        change = "key = with_present_keys(key), body = with_present_keys(body)"
        database.execute(f"UPDATE OR REPLACE {table} SET {change}")


def unshifted(key: str) -> str:
    """Return the present key of the process that format 1 knew by `key`, on a Mac.

    Format 1 took start times from psutil, which adds whole seconds once the clock has been set.
    A later process with the same pid has a later start, and hardly the same millisecond.
    """
    pid, _, start = key[1:].partition("-")
    process = processes.by_pid(int(pid))
    if process and process.start[-4:] == start[-4:] and float(process.start) < float(start):
        return process.key
    return key


def _to_format_3(database: sqlite3.Connection) -> None:
    """Split each record into its parts, set its private text apart, and drop all screen text."""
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
    return _BEFORE_SCREEN_TEXT.sub(r"\1", message)


def _record_in_format_3(old: dict[str, Any]) -> dict[str, Any]:
    def part(*names: str) -> dict[str, Any]:
        return {name: old[name] for name in names if name in old}

    saved_pane, host, error = old.get("seat"), old.get("host_process", ""), old.get("error")
    record = part("id", "name", "home", "cwd", "state", "is_server", "is_unnamed", "job")
    record |= part("repository", "remote_off", "held_elsewhere", "last_seen", "dismissed_at")
    record["launch"] = _launch_in_format_3(old)
    record["place"] = part("terminal", "seat", "owner", "owner_process", "login")
    # `scanned` is left out, so that a session which still runs is recorded anew, and whole.
    record["run"] = part("machine", "boot", "process", "started_at", "active_at", "hooked")
    if saved_pane:
        record["place"]["server"] = host
    else:
        record["run"]["tray"] = host
    record["mode"] = {
        "name": old.get("mode"),
        "in_transcript": old.get("mode_in_transcript"),
        "is_current": old.get("mode_on_screen", False),
    }
    record["progress"] = part("has_messages", "turn", "turn_since", "visited_at")
    # `mode_is_known` stays false, since format 2 does not say whether a tray watched to the end.
    record["ending"] = part("left_at", "provisional", "watcher", "exit_reason", "cause")
    if old.get("is_server") and old.get("cause"):
        record["ending"]["cause"] = "it died of an error"
    record["attempts"] = part("launches", "asked_in", "started_as")
    record["attempts"]["error"] = error and _without_screen_text(error)
    record["former"] = old.get("former") and _record_in_format_3(old["former"])
    return record


def _launch_in_format_3(old: dict[str, Any]) -> dict[str, Any]:
    before = old.get("launch") or _launch_of_format_1(old)
    private: dict[str, Any] = {}
    launch: dict[str, Any] = {
        "id": f"{old.get('boot', '')[:8]}/{old.get('process', '')}",
        "program": old.get("program", ""),
        "began_in": old.get("began_in", ""),
        "config_dir": old.get("config_dir"),
        "flags": saved_flags.redacted(old.get("flags", ())),
        "confinement": before.get("confinement", ()),
        "missing": list(before.get("missing", ())),
    }
    if saved_flags.with_private_values(launch["flags"]):
        private["flags"] = old["flags"]
    if wrapper := before.get("wrapper"):
        kind, fields = _wrapper_in_format_3(before)
        launch |= fields
        if secrets.PRIVATE in sandboxes.redacted(wrapper):
            private[kind] = wrapper
    # Each is a name, a value and a fingerprint. Those of format 2 had no salt.
    variables = [[name, None, fingerprint] for name, fingerprint in before.get("secrets", ())]
    for name, value in before.get("variables", ()):
        if secrets.is_harmless(name, value):
            variables.append([name, value])
        else:
            variables.append([name, None, secrets.fingerprint("", name, value)])
            private.setdefault("variables", {})[name] = value
    launch["packed_variables"] = json.dumps(variables)
    unset = list(map(re.escape, before.get("withheld", ())))
    launch["never_had"] = "|".join([*unset, _CHOSE_AN_ACCOUNT] if before.get("is_whole") else unset)
    # Release 0.2.0 may have rewritten such a record, but has then seen nothing of its process.
    was_seen_by_format_2 = before.get("is_whole") or old.get("scanned") or old.get("hooked")
    if old.get("process") and not was_seen_by_format_2:
        launch["missing"].append("any sandbox that it had, which release 0.1.0 did not record")
    is_closed = old["state"] in ("closed", "ended") and not old.get("provisional")
    launch["stored_in_clear"] = json.dumps(private) if private and not is_closed else ""
    return launch


def _wrapper_in_format_3(before: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """Return whether a wrapper is a "sandbox" or a "launcher", and the fields for it."""
    words, folder = sandboxes.redacted(before["wrapper"]), before.get("folder", "")
    if sandboxes.runs_its_last_word(before["wrapper"]):
        return "sandbox", {"sandbox": words, "sandbox_folder": folder}
    name = os.path.basename(words[1] if shells.is_shell(words) else words[0])
    launcher = {
        "name": name,
        "words": words,
        "folder": folder,
        "adds_flags": saved_flags.redacted(before.get("imposed", ())),
        "needed_for": [f"what {name} set for it, which release 0.2.0 did not record"],
    }
    return "launcher", {"launcher": launcher}


def _launch_of_format_1(old: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had only a note on each thing that was left out, such as `$NAME (unless …)`."""
    notes = old.get("left_out", ())
    names = (re.match(r"\$(\w+)", note) for note in notes)
    return {
        "secrets": [(name[1], "") for name in names if name],  # any value matches that
        "missing": [note for note in notes if not note.startswith("$")],
    }


# The XDG folders on a Mac
#
# The commands of release 0.1.0 followed the XDG variables, and its LaunchAgent had none. So there
# can be data both under those folders and under ~/Library.


def counterpart_of(store: Store) -> Path | None:
    """Return the path of the store under the XDG folder, if one is still there."""
    folder = paths.earlier_state_dir()
    return folder / store.path.name if folder and os.path.exists(folder / store.path.name) else None


def take_over(earlier: Store, store: Store) -> None:
    """Merge the earlier store into `store`. A failure is logged, and tried again the next time."""
    folder = earlier.path.parent
    try:
        with contextlib.suppress(Refused), locks.lock("take-over", 5, "busy"):
            _take_state(earlier, store)
    except (OSError, StoreError) as error:
        log_fault(f"{paths.tilde(folder)} could not be taken over: {reason(error)}")


def take_over_settings(say: Callable[[str], None] = log_fault) -> None:
    """Link the settings under the XDG folder into the present one. A failure goes to `say`."""
    if folder := paths.earlier_config_dir():
        try:
            _link_settings(folder, say)
        except OSError as error:
            say(f"{paths.tilde(folder)} could not be taken over: {reason(error)}")


def _link_settings(folder: Path, say: Callable[[str], None]) -> None:
    """Link each file, as it may be one of the user's dotfiles. A removed link is not made again."""
    for earlier in (folder / name for name in _SETTINGS):
        present = paths.config_dir() / earlier.name
        mark = present.with_name(f".{earlier.name}.taken-over")
        if mark.exists() or not earlier.exists():
            continue
        files.private_dir(present.parent)
        with contextlib.suppress(FileExistsError):
            present.symlink_to(earlier)
        mark.touch(0o600)
        if os.path.realpath(present) != os.path.realpath(earlier):
            say(f"{paths.tilde(earlier)} is no longer read. Edit {paths.tilde(present)}.")


def _take_state(earlier: Store, store: Store) -> None:
    path = earlier.path
    if not path.exists():  # another process got there first
        return
    for token in path.parent.glob("tokens/*"):
        kept = files.private_dir(paths.state_dir() / "tokens") / token.name
        if not kept.exists():
            shutil.move(token, kept)
    _merge(earlier, store)
    path.rename(path.with_name(f"{path.name}.taken-over-{os.urandom(2).hex()}"))


def _merge(earlier: Store, store: Store) -> None:
    """Copy the rows that are new or newer. Merging twice is harmless, so it may be interrupted."""
    with earlier.transaction() as source, store.transaction() as target:
        for table in _KEYED_TABLES_OF_FORMAT_1:
            ours = dict(target.execute(f"SELECT key, body FROM {table}"))
            for key, body in source.execute(f"SELECT key, body FROM {table}"):
                if key not in ours or _moment_of(body) > _moment_of(ours[key]):
                    target.execute(f"REPLACE INTO {table} VALUES (?, ?)", [key, body])
        logged = set(target.execute("SELECT process, body FROM log"))
        entries = source.execute("SELECT process, body FROM log ORDER BY number")
        unknown = [entry for entry in entries if entry not in logged]
        target.executemany("INSERT INTO log VALUES (NULL, ?, ?)", unknown)
        source.execute("DELETE FROM ledger")  # the file stays, and must keep no private text


def _moment_of(body: str) -> float:
    """Return the time of a record's last change or of the last attempt, and 0 for other rows."""
    with contextlib.suppress(ValueError, TypeError, AttributeError):
        row = json.loads(body)
        return max(float(row.get(field, 0)) for field in ("last_seen", "dismissed_at", "last"))
    return 0

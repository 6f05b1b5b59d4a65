"""This module saves an observation to a file, and loads it again.

Such a capture serves for a bug report, and for testing a rule without a terminal. See "Testing a
rule" in docs/api.md.
"""

import json
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar, get_args

from tray.base import files
from tray.base.errors import Refused, TrayError, describe_error
from tray.base.text import one_line
from tray.claude import redaction
from tray.claude.flags import Invocation
from tray.claude.keybindings import ENTER, KeyBindings
from tray.claude.screen import Screen
from tray.claude.session_files import SessionFile, parse_session_file
from tray.claude.transcripts.events import Event
from tray.claude.transcripts.state import transcript_state_of
from tray.judge import facts
from tray.model import HomeState, Memory, Observation, ProcessState, Session
from tray.terminal import Ability, Capture, Pane

_MAX_FILE_BYTES = 2**24
# A capture's "process" is a process state. Recorded captures use these names for a Remote Control
# server, in place of "server" in their context.
_SERVER_MODE_STATES: dict[str, ProcessState] = {"server": "foreground", "server-gone": "gone"}
_PROCESS_STATES: dict[str, ProcessState] = {
    **{state: state for state in get_args(ProcessState)},
    **_SERVER_MODE_STATES,
}
T = TypeVar("T")


def save(session: Session, path: Path, *, keep_text: bool = False) -> None:
    """Write the session's observation to a JSON file, replacing any file at `path`.

    The text of the conversation is blanked out, unless `keep_text` is set. Raises Refused if the
    session is not running on this machine, and OSError if the file cannot be written.
    """
    seen = session.observation
    if seen is None or seen.process == "gone":
        raise Refused(f"{session.label} is not running, so there is nothing to capture")

    rows = seen.screen.capture.styled_rows if seen.screen else []
    blind = seen.blind
    if not keep_text:
        rows = [redaction.blank_row(row) for row in rows]
        if blind:
            blind = "its pane cannot be read"

    memory = facts.link_history(seen)
    capture = {
        "claude_version": seen.file.version if seen.file else None,
        "shows": "say here what the session was really doing",
        "expect": {"verdicts": [session.verdict], "typeable": session.refusal is None},
        "captured_at": time.time(),
        "process": seen.process,
        "pane": _pane_json(seen.pane, seen.screen) if seen.pane else None,
        "session_file": redaction.redacted_session_file(seen.file) if seen.file else None,
        "transcript": redaction.redacted_transcript(
            memory.notice, memory.attempts, seen.transcript.error, keep_text=keep_text
        ),
        "context": {
            "server": seen.is_server,
            "teammate": seen.invocation.lead is not None,
            "blind": blind,
            "offline": seen.home_state.is_offline,
            "up_at": memory.up_at,
            "signed_in_at": max(seen.home_state.signed_in_at, seen.transcript.signed_in_at),
            "can_submit": seen.key_bindings.submit is not None,
        },
        "screen": rows,
    }
    text = json.dumps(capture, indent=1, ensure_ascii=False) + "\n"
    files.write_atomically(path, text.encode(errors="replace"))


def _pane_json(pane: Pane, screen: Screen | None) -> dict[str, Any]:
    """Return a capture's "pane" object: the size, cursor and modes, but not where the pane is."""
    size_and_cursor = {}
    if screen:
        alternate = screen.capture.alternate
        size_and_cursor = {
            "pane_width": screen.capture.width,
            "pane_height": len(screen.lines),
            "cursor_x": screen.capture.cursor_x,
            "cursor_y": screen.capture.cursor_y,
            "alternate_on": None if alternate is None else int(alternate),
        }
    return {
        **size_and_cursor,
        "pane_in_mode": int(pane.in_mode),
        "pane_synchronized": int(pane.synchronized),
        "pane_input_off": int(pane.input_off or pane.dead),
        "pane_title": "",
        "lacks": [ability.name for ability in Ability if ability not in pane.abilities],
    }


def load_capture(source: str | os.PathLike[str] | Mapping[str, Any]) -> Observation:
    """Return the observation in a capture, which `explain --save` wrote.

    `source` is the file's path, or its parsed JSON. Raises TrayError, naming the cause, if the file
    cannot be read or is not a valid capture.
    """
    name = "the capture" if isinstance(source, Mapping) else os.fspath(source)
    try:
        if isinstance(source, Mapping):
            return _parse_capture(source)
        return _parse_capture(json.loads(files.read_text(name, _MAX_FILE_BYTES)))
    except OSError as error:
        raise TrayError(f"cannot read {name}: {error.strerror}") from error
    except json.JSONDecodeError as error:
        raise TrayError(f"{name} is not valid JSON: line {error.lineno}: {error.msg}") from error
    except (ValueError, OverflowError, RecursionError) as error:
        raise TrayError(f"cannot use {name}: {describe_error(error)}") from error


def _parse_capture(capture: object) -> Observation:
    """Build an observation from a capture's JSON. Raises ValueError, naming the invalid part."""
    if not isinstance(capture, Mapping):
        raise ValueError("it holds no JSON object")
    rows = _list_field(capture, "screen", str)
    now = _field(capture, "captured_at", float)
    process = _field(capture, "process", str)
    context = _field(capture, "context", dict, default={})
    if process not in _PROCESS_STATES:
        choices = ", ".join(_PROCESS_STATES)
        raise ValueError(f"its process is {one_line(process, 40)}, not one of {choices}")
    pane_json = _field(capture, "pane", dict, default={})

    is_server = process in _SERVER_MODE_STATES or _bool_field(context, "server")
    file = None if is_server else _parse_session_file(capture)
    if _bool_field(context, "teammate"):
        invocation = redaction.teammate_invocation()
    else:
        invocation = Invocation("server" if is_server else "session")
    records = _list_field(capture, "transcript", dict, default=[])

    return Observation(
        key="capture",
        pid=file.pid if file else 0,
        process=_PROCESS_STATES[process],
        invocation=invocation,
        cwd=file.cwd if file else "",
        file=file,
        transcript=transcript_state_of(map(Event, records), now),
        pane=_parse_pane(pane_json) if pane_json else None,
        screen=_parse_screen(rows, pane_json) if rows else None,
        blind=_field(context, "blind", str, default="") or None,
        memory=Memory(up_at=_field(context, "up_at", float, default=0)),
        now=now,
        home_state=_parse_home_state(context),
    )


def _parse_session_file(capture: Mapping[str, Any]) -> SessionFile | None:
    """Return the capture's session file, or None if it has none. Raises ValueError if invalid."""
    file_json = _field(capture, "session_file", dict, default={})
    if not file_json:
        return None
    try:
        return parse_session_file(file_json, Path())
    except ValueError as error:
        raise ValueError(f"in its session_file, {error}") from error


def _parse_home_state(context: Mapping[str, Any]) -> HomeState:
    """Return the login time, network state and submit key in a capture's "context" object.

    No reconnect key is bound in the result. Raises ValueError if a field has the wrong type.
    """
    can_submit = _field(context, "can_submit", int, default=1)
    return HomeState(
        key_bindings=KeyBindings(submit=ENTER if can_submit else None),
        signed_in_at=_field(context, "signed_in_at", float, default=0),
        is_offline=_bool_field(context, "offline"),
    )


def _parse_pane(pane_json: Mapping[str, Any]) -> Pane:
    """Return a pane with the captured modes. Its place is made up, since a capture omits that."""
    lacking = _list_field(pane_json, "lacks", str, default=[])
    abilities = Ability(0)
    for ability in Ability:
        if ability.name not in lacking:
            abilities |= ability
    return Pane(
        socket="",
        server="",
        id="capture",
        pid=0,
        session="capture",
        window=0,
        number=0,
        window_name=None,
        in_mode=_bool_field(pane_json, "pane_in_mode"),
        synchronized=_bool_field(pane_json, "pane_synchronized"),
        input_off=_bool_field(pane_json, "pane_input_off"),
        abilities=abilities,
    )


def _parse_screen(rows: list[str], pane_json: Mapping[str, Any]) -> Screen:
    """Return the screen with these rows, and with the pane's width and cursor.

    Raises ValueError if `pane_json` lacks those, or has them with the wrong type.
    """
    has_alternate = pane_json.get("alternate_on") is not None
    capture = Capture(
        text="\n".join(rows) + "\n",
        width=_field(pane_json, "pane_width", int),
        cursor_x=_field(pane_json, "cursor_x", int),
        cursor_y=_field(pane_json, "cursor_y", int),
        alternate=_bool_field(pane_json, "alternate_on") if has_alternate else None,
    )
    return Screen(capture)


def _field(data: Mapping[str, Any], key: str, value_type: type[T], default: T | None = None) -> T:
    """Return `data[key]`, or the default if it is missing or null. An integer counts as a float.

    Raises ValueError if the value has the wrong type, or is missing and has no default.
    """
    value = data.get(key)
    if value is None:
        value = default
    if value is None:
        raise ValueError(f"it has no {key}")
    if value_type is float and isinstance(value, int):
        value = float(value)
    if not isinstance(value, value_type):
        raise ValueError(f"its {key} has the wrong type")
    return value


def _list_field(
    data: Mapping[str, Any], key: str, item_type: type[T], default: list[T] | None = None
) -> list[T]:
    """Return a list as `_field` does. Also raises ValueError if an item has the wrong type."""
    items = _field(data, key, list, default=default)
    for number, item in enumerate(items, 1):
        if not isinstance(item, item_type):
            raise ValueError(f"item {number} of its {key} has the wrong type")
    return items


def _bool_field(data: Mapping[str, Any], key: str) -> bool:
    """Return `data[key]` as a bool, or False if missing. Raises ValueError unless a bool or int."""
    return bool(_field(data, key, int, default=0))

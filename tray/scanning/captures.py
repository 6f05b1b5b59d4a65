"""An observation in a file: for a bug report, and for testing a rule without a terminal."""

import json
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar, get_args

from tray.base import files
from tray.base.errors import Refused, TrayError, reason
from tray.base.text import plain
from tray.claude import redaction
from tray.claude.flags import Invocation
from tray.claude.keybindings import ENTER, KeyBindings
from tray.claude.screen import Screen
from tray.claude.session_files import parse_session_file
from tray.claude.transcripts.events import Event
from tray.claude.transcripts.state import transcript_state_of
from tray.judge import facts
from tray.model import HomeState, Memory, Observation, ProcessState, Session
from tray.terminal import Ability, Capture, Pane

MAX_SIZE = 2**24
_OF_A_SERVER: dict[str, ProcessState] = {"server": "foreground", "server-gone": "gone"}
_STATES: dict[str, ProcessState] = {state: state for state in get_args(ProcessState)} | _OF_A_SERVER
T = TypeVar("T")


def save(session: Session, path: Path, *, keep_text: bool = False) -> None:
    seen = session.observation
    if seen is None or seen.process == "gone":
        raise Refused(f"{session.label} is not running, so there is nothing to capture")
    rows = seen.screen.capture.styled_rows if seen.screen else []
    memory = facts.recall(seen)
    capture = {
        "claude_version": seen.file and seen.file.version,
        "shows": "say here what the session was really doing",
        "expect": {"verdicts": [session.verdict], "typeable": session.refusal is None},
        "captured_at": time.time(),
        "process": "server" if seen.is_server and seen.process == "foreground" else seen.process,
        "pane": seen.pane and _pane_json(seen.pane, seen.screen),
        "session_file": seen.file and redaction.session_file(seen.file),
        "transcript": redaction.records(
            memory.notice, memory.attempts, seen.transcript.error, keep_text
        ),
        "context": {
            "teammate": seen.invocation.lead is not None,
            "blind": seen.blind and (seen.blind if keep_text else "its pane cannot be read"),
            "offline": seen.home_state.is_offline,
            "up_at": memory.up_at,
            "signed_in_at": max(seen.home_state.signed_in_at, seen.transcript.signed_in_at),
            "can_submit": seen.key_bindings.submit is not None,
        },
        "screen": rows if keep_text else [redaction.blanked(row) for row in rows],
    }
    text = json.dumps(capture, indent=1, ensure_ascii=False) + "\n"
    files.write_whole(path, text.encode(errors="replace"))


def _pane_json(pane: Pane, screen: Screen | None) -> dict[str, Any]:
    drawn = screen and {
        "pane_width": screen.capture.width,
        "pane_height": len(screen.lines),
        "cursor_x": screen.capture.cursor_x,
        "cursor_y": screen.capture.cursor_y,
        "alternate_on": None if screen.capture.alternate is None else int(screen.capture.alternate),
    }
    return (drawn or {}) | {
        "pane_in_mode": int(pane.in_mode),
        "pane_synchronized": int(pane.synchronized),
        "pane_input_off": int(pane.input_off or pane.dead),
        "pane_title": "",
        "lacks": [one.name for one in Ability if one not in pane.abilities],
    }


def load_capture(source: str | os.PathLike[str] | Mapping[str, Any]) -> Observation:
    """The observation in a file that `explain --save` wrote, or in the JSON object of one.

    Raises TrayError, naming the cause, for anything else.
    """
    name = "the capture" if isinstance(source, Mapping) else os.fspath(source)
    try:
        is_parsed = isinstance(source, Mapping)
        return _observation(source if is_parsed else json.loads(files.read_text(name, MAX_SIZE)))
    except OSError as error:
        raise TrayError(f"cannot read {name}: {error.strerror}") from error
    except json.JSONDecodeError as error:
        raise TrayError(f"{name} is not valid JSON: line {error.lineno}: {error.msg}") from error
    except (ValueError, OverflowError, RecursionError) as error:
        raise TrayError(f"cannot use {name}: {reason(error)}") from error


def _observation(capture: object) -> Observation:
    if not isinstance(capture, Mapping):
        raise ValueError("it holds no JSON object")
    rows, now = _items(capture, "screen", str), _field(capture, "captured_at", float)
    process, context = _field(capture, "process", str), _field(capture, "context", dict, {})
    if process not in _STATES:
        raise ValueError(f"its process is {plain(process, 40)}, not one of {', '.join(_STATES)}")
    is_server, pane = process in _OF_A_SERVER, _field(capture, "pane", dict, {})
    given = {} if is_server else _field(capture, "session_file", dict, {})
    try:
        file = parse_session_file(given, Path()) if given else None
    except ValueError as error:
        raise ValueError(f"in its session_file, {error}") from error
    invocation = Invocation("server" if is_server else "session")
    return Observation(
        key="capture",
        pid=file.pid if file else 0,
        process=_STATES[process],
        invocation=redaction.teammate() if _is_on(context, "teammate") else invocation,
        cwd=file.cwd if file else "",
        file=file,
        transcript=transcript_state_of(map(Event, _items(capture, "transcript", dict, [])), now),
        pane=_pane(pane) if pane else None,
        screen=_screen(rows, pane) if rows else None,
        blind=_field(context, "blind", str, "") or None,
        memory=Memory(up_at=_field(context, "up_at", float, 0)),
        now=now,
        home_state=HomeState(
            KeyBindings(submit=ENTER if _field(context, "can_submit", int, 1) else None),
            _field(context, "signed_in_at", float, 0),
            _is_on(context, "offline"),
        ),
    )


def _pane(given: Mapping[str, Any]) -> Pane:
    """A capture does not say where it was."""
    lacks, abilities = _items(given, "lacks", str, []), Ability(0)
    for ability in Ability:
        abilities |= Ability(0) if ability.name in lacks else ability
    return Pane("", "", "capture", 0, "capture", 0, 0, None, abilities=abilities)._replace(
        in_mode=_is_on(given, "pane_in_mode"),
        synchronized=_is_on(given, "pane_synchronized"),
        input_off=_is_on(given, "pane_input_off"),
    )


def _screen(rows: list[str], pane: Mapping[str, Any]) -> Screen:
    width, x, y = (_field(pane, key, int) for key in ("pane_width", "cursor_x", "cursor_y"))
    alternate = None if pane.get("alternate_on") is None else _is_on(pane, "alternate_on")
    return Screen(Capture("\n".join(rows) + "\n", width, x, y, alternate))


def _field(data: Mapping[str, Any], key: str, kind: type[T], default: T | None = None) -> T:
    value = default if data.get(key) is None else data[key]
    if value is None:
        raise ValueError(f"it has no {key}")
    value = float(value) if kind is float and isinstance(value, int) else value
    if not isinstance(value, kind):
        raise ValueError(f"its {key} has the wrong type")
    return value


def _items(
    data: Mapping[str, Any], key: str, kind: type[T], default: list[T] | None = None
) -> list[T]:
    items = _field(data, key, list, default)
    for number, item in enumerate(items, 1):
        if not isinstance(item, kind):
            raise ValueError(f"item {number} of its {key} has the wrong type")
    return items


def _is_on(data: Mapping[str, Any], key: str) -> bool:
    return bool(_field(data, key, int, 0))

"""This module reads a live session's present state from its transcript, as that grows.

`TranscriptState` holds what the verdicts need: the last news of Remote Control, the last step of
the turn, any error, and the permission mode. `transcript_state_of` builds it by applying events in
order. `TranscriptStateReader` finds the few events that matter without reading the whole file.
"""

import math
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple

from tray.base import files
from tray.base.errors import describe_error
from tray.base.log import log_fault
from tray.base.masking import masked_line
from tray.claude import phrases
from tray.claude.transcripts import jsonl, replies
from tray.claude.transcripts.events import INTERRUPT_MARKER, Event

_COMMAND_OUTPUT = "<local-command-stdout>"
_TURNED_OFF_OUTPUTS = (
    f"{_COMMAND_OUTPUT}Remote Control is already off",
    f"{_COMMAND_OUTPUT}Remote Control disconnected.",
)
_LOGGED_IN_OUTPUT = f"{_COMMAND_OUTPUT}Login successful"
# A notice that says this proves that the link had been up, unlike that of a failed attempt.
_LIVE_LINK_CLOSED = "Transport closed"
_USAGE_LIMIT = "Usage limit reached"
# The time in "You've hit your limit · resets 5pm" or "continue automatically at 9:57am".
_RESET_TIME = re.compile(r"(?:resets|automatically)(?: at)? ([^·(]*\d[^·(]*)")
# The "pm" of "6:07pm".
_AM_OR_PM = re.compile(r"(?<=\d)([ap]m)\b")

_MAX_ERROR_LENGTH = 160
_MAX_NOTICE_LENGTH = 400
_MAX_ATTEMPTS_KEPT = 8
_LATE_PROMPT_SECONDS = 5  # how much older than its reply a prompt that is written late can be

_LINK_NEEDLES = (b"emote Control", b"remote-control", b"bridge", b"Login successful")
_MODE_NEEDLES = (b'"permissionMode"',)
_LINK_SEARCH_MARGIN_SECONDS = 60  # the search for link events goes this far before `since`
_MAX_TAIL_EVENTS = 200
_MODE_SEARCH_BYTES = 2**21
_MAX_PARSED_BYTES = 2**15  # of more new text than this, only the lines that matter are parsed
_MAX_CATCH_UP_BYTES = 2**23  # past this much new text, reading from the end is quicker

_Changes = dict[str, object]  # new values for fields of `TranscriptState`, by field name


class Notice(NamedTuple):
    """The last thing that a transcript says about Remote Control.

    The kinds are:
    - "up": the link connected.
    - "off": the user turned Remote Control off.
    - "asked": the user ran `/remote-control` after turning it off, and no result has followed.
    - "said": Claude Code wrote the notice in `text`, as it does after a drop or a failed attempt.
    """

    kind: Literal["up", "asked", "off", "said"]
    at: float
    text: str = ""


class ApiError(NamedTuple):
    """An error from the API, or a usage limit, that ended a turn."""

    kind: str  # such as "authentication_failed", "server_error" or "rate_limit"
    at: float
    text: str
    resets_at: float = 0  # when a usage limit resets; 0 if not given

    @property
    def needs_login(self) -> bool:
        return self.kind == "authentication_failed"

    @property
    def continues_automatically(self) -> bool:
        """True for a usage limit after whose reset the session continues by itself."""
        return self.text.startswith(_USAGE_LIMIT)

    @property
    def limited_until(self) -> str | None:
        """The reset time in a usage limit's text, such as "6:07 pm"; None if there is none."""
        if self.kind != "rate_limit":
            return None
        reset_time = _RESET_TIME.search(self.text)
        return _AM_OR_PM.sub(r" \1", reset_time[1]).strip(" .") if reset_time else None


class Stage(Enum):
    """How far a turn has come."""

    OPEN = auto()  # the last step is a prompt, a tool call or a tool's result
    REPLIED = auto()
    STOPPED = auto()  # interrupted by Esc, and in some releases by a signal


class Exchange(NamedTuple):
    """The last step between the user and the model."""

    stage: Stage
    at: float
    text: str = ""  # the text of a reply, with secrets left in; a long reply lacks its middle
    is_final: bool = False  # if False, a reply may be only the words before a tool call


@dataclass(frozen=True)
class TranscriptState:
    """Everything that a verdict needs from a transcript. Times are Unix seconds, or 0 for never."""

    notice: Notice | None = None
    up_at: float = 0  # the last moment at which the link is known to have worked
    attempts: tuple[float, ...] = ()  # the times of the `/remote-control` commands since `up_at`
    # A command is written twice: as its echo, and then with its output. This is True between the
    # two events of a `/remote-control`, so that it counts as one attempt.
    echoed: bool = False
    signed_in_at: float = 0  # when `/login` last succeeded
    error: ApiError | None = None  # the error in which the last turn ended
    exchange: Exchange | None = None
    mode: str | None = None  # the permission mode
    mode_at: float = 0  # the mode was written at this time or later
    continued_in: str | None = None  # the id under which the conversation went on after a fork

    @property
    def failed_at(self) -> float:
        """The time of the last notice, if that is a "said" notice from after `up_at`; else 0.

        Such a notice is taken for a failed attempt to connect.
        """
        notice = self.notice
        return notice.at if notice and notice.kind == "said" and notice.at > self.up_at else 0


# Applying events to the state


def transcript_state_of(
    events: Iterable[Event], written_at: float, so_far: TranscriptState | None = None
) -> TranscriptState:
    """Return the state after applying these events, oldest first, to `so_far` or to a blank state.

    `written_at` is used as the time of the events that have none.
    """
    state = so_far or TranscriptState()
    for event in events:
        if changes := _changes_from(state, event, event.at or written_at):
            state = replace(state, **changes)  # type: ignore[arg-type]
    return state


def _changes_from(state: TranscriptState, event: Event, at: float) -> _Changes:
    """Return the changes that an event, which happened at `at`, makes to the state."""
    if event.is_filler:
        return {}
    if event.is_turn:
        return _turn_changes(state, event, at)
    if event.wakes_the_model and not _is_written_late(state.exchange, at):
        return {"exchange": Exchange(Stage.OPEN, at)}
    if event.subtype == "turn_duration" and event.raw.get("isSidechain") is not True:
        return {"exchange": _ended_exchange(state.exchange, at)}
    if event.type == "permission-mode":
        return _mode_changes(state, event)
    if event.type == "continued-in":
        return {"continued_in": event.field("continuedInSessionId")}
    if event.subtype == "informational" and event.text.startswith(_USAGE_LIMIT):
        resets_at = state.error.resets_at if state.error else 0
        text = masked_line(event.text, _MAX_ERROR_LENGTH)
        return {"error": ApiError(kind="rate_limit", at=at, text=text, resets_at=resets_at)}
    return _link_changes(state, event, at)


def _turn_changes(state: TranscriptState, event: Event, at: float) -> _Changes:
    """Return the changes that a prompt, a reply or a tool result makes to the state."""
    is_late = _is_written_late(state.exchange, at)
    error = state.error if is_late else None
    if event.is_api_error:
        error = ApiError(
            kind=event.field("error") or "unknown",
            at=at,
            text=masked_line(event.text, _MAX_ERROR_LENGTH),
            resets_at=event.limit_resets_at,
        )
    changes: _Changes = {
        "error": error,
        "continued_in": None,
        "exchange": state.exchange if is_late else _exchange_of(event, at),
    }
    if mode := event.field("permissionMode"):
        changes["mode"] = mode
        changes["mode_at"] = at
    return changes


def _is_written_late(last: Exchange | None, at: float) -> bool:
    """Return True if `last` is a reply, and an event at time `at` is up to 5 s older than it.

    The event is then taken for that reply's prompt, since Claude Code can write the reply of a
    quick first turn ahead of its prompt.
    """
    if last is None or last.stage is not Stage.REPLIED:
        return False
    return 0 < last.at - at < _LATE_PROMPT_SECONDS


def _exchange_of(event: Event, at: float) -> Exchange:
    """Return the step of the turn that a prompt, a reply or a tool result stands for."""
    if event.type == "user" and event.text.startswith(INTERRUPT_MARKER):
        return Exchange(Stage.STOPPED, at)
    if event.ends_the_turn:
        return Exchange(
            stage=Stage.REPLIED,
            at=at,
            text=replies.without_middle(event.text),
            is_final=event.raw["message"].get("stop_reason") == "end_turn",
        )
    return Exchange(Stage.OPEN, at)


def _ended_exchange(last: Exchange | None, at: float) -> Exchange:
    """Return the last step, marked as final because a `turn_duration` event ended the turn at `at`.

    A step that is missing or still open becomes a reply with no text.
    """
    if last is None or last.stage is Stage.OPEN:
        return Exchange(Stage.REPLIED, at, is_final=True)
    return last._replace(is_final=True)


def _mode_changes(state: TranscriptState, event: Event) -> _Changes:
    """Return the changes that a `permission-mode` event makes to the state."""
    mode = event.field("permissionMode")
    if mode == state.mode:
        return {}
    # Such an event normally has no time, so the time of the last step of the turn is used.
    last_exchange_at = state.exchange.at if state.exchange else 0
    return {"mode": mode, "mode_at": event.at or last_exchange_at}


def _link_changes(state: TranscriptState, event: Event, at: float) -> _Changes:
    """Return the changes that an event makes to what is known of Remote Control and the login."""
    if event.raw.get("isSidechain") is True:
        return {}
    if event.type == "bridge-session":
        return {"notice": Notice("off", at)} if event.field("bridgeSessionId") == "" else {}
    if event.type not in ("system", "user"):
        return {}
    if event.subtype == "bridge_status":
        return {"notice": Notice("up", at), "up_at": at, "attempts": ()}

    text = event.text
    is_informational = event.subtype == "informational"
    if is_informational or text.startswith(_COMMAND_OUTPUT):  # other text could be a mere quote
        notice_text = phrases.link_notice_in(text, is_informational=is_informational)
        if notice_text:
            notice = Notice("said", at, masked_line(notice_text, _MAX_NOTICE_LENGTH))
            if _LIVE_LINK_CLOSED in text:
                return {"notice": notice, "up_at": at, "attempts": ()}
            return {"notice": notice}
    if text.startswith(_TURNED_OFF_OUTPUTS):
        return {"notice": Notice("off", at), "echoed": False}
    if text.startswith(_LOGGED_IN_OUTPUT):
        return {"signed_in_at": at, "error": None}
    return _command_changes(state, event, at)


def _command_changes(state: TranscriptState, event: Event, at: float) -> _Changes:
    """Return the changes made by a `/remote-control`'s echo or output; {} for any other event."""
    echo = event.command
    command_run = event.raw.get("commandRun")
    name: object
    arguments: object
    if echo:
        name, arguments = echo
    elif isinstance(command_run, dict):
        name = command_run.get("command")
        arguments = command_run.get("args")
    else:
        return {}
    if name != "remote-control":
        return {}

    if arguments == "off":
        return {"notice": Notice("off", at), "echoed": False}
    if state.echoed and not echo:  # the attempt was counted at its echo
        return {"echoed": False}
    was_off = state.notice is not None and state.notice.kind == "off"
    return {
        "notice": Notice("asked", at) if was_off else state.notice,
        "attempts": (*state.attempts, at)[-_MAX_ATTEMPTS_KEPT:],
        "echoed": bool(echo),
    }


# Finding the events that matter


class TranscriptStateReader:
    """A reader that follows a transcript: from its end the first time, and then as it grows."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.exists = False  # as of the last read
        self.stamp: files.Stamp | None = None  # as of the last read; None if that failed
        self._state = TranscriptState()
        self._offset = 0  # where the unread part of the file begins
        self._searched_back_to = math.inf  # the `since` of the last read from the end

    def read(self, since: float = 0) -> TranscriptState:
        """Read what is new in the transcript, update `exists` and `stamp`, and return its state.

        If the file is missing or cannot be read, return the last known state. Remote Control events
        from before the time `since` may be missed; with 0, the search has no such limit.
        """
        stamp = files.stamp(self.path)
        is_deep_enough = since >= self._searched_back_to or self._state.notice is not None
        self.exists = stamp is not None
        if stamp is None or (stamp == self.stamp and is_deep_enough):
            return self._state

        try:
            with files.open_regular(self.path) as file:
                status = os.fstat(file.fileno())
                if is_deep_enough and _can_catch_up(self.stamp, stamp):
                    events = self._appended_events(file, status.st_size)
                    self._state = transcript_state_of(events, status.st_mtime, self._state)
                else:
                    tail = self._deciding_events(file, status.st_size, since)
                    self._state = transcript_state_of(tail, status.st_mtime)
                    self._searched_back_to = since
        except OSError as error:
            log_fault(f"Skipped {self.path}: {describe_error(error)}")
            stamp = None  # so the next read starts afresh, even if the file has not changed
        self.stamp = stamp
        return self._state

    def _appended_events(self, file: BinaryIO, size: int) -> Iterable[Event]:
        """Return the events to apply since the last read, oldest first, and move the offset on.

        A working session writes mostly tool calls and their results, of which only the last counts.
        So in a long addition, the lines before that are only searched for the link and the mode.
        """
        start = self._offset
        if size - start <= _MAX_PARSED_BYTES:
            return self._every_appended_event(file)

        kept, tail_at = self._read_tail(file, start=start, size=size)
        needles = _LINK_NEEDLES + _MODE_NEEDLES
        for offset, line in jsonl.backward(file, self.path, tail_at, start=start):
            if not jsonl.is_tool_result(line) and any(needle in line for needle in needles):
                kept[offset] = Event(jsonl.parse(line, self.path) or {})
        return [event for _, event in sorted(kept.items())]

    def _every_appended_event(self, file: BinaryIO) -> Iterator[Event]:
        """Yield the events that were added since the last read, and move the offset past them."""
        file.seek(self._offset)
        for line in jsonl.forward(file, self.path):
            record = jsonl.parse(line, self.path)
            if record is None and not line.endswith(b"\n"):
                return  # the line is still being written, so the next read starts with it
            self._offset = file.tell()
            if record:
                yield Event(record)
        self._offset = file.tell()

    def _deciding_events(self, file: BinaryIO, size: int, since: float) -> list[Event]:
        """Move the offset past the last complete line, and return the events that decide the state.

        The events are oldest first. Every line is read back to the turn's last step. Before that,
        only the permission mode and Remote Control events, back to about `since`, are searched for.
        """
        kept, tail_at = self._read_tail(file, start=0, size=size)
        if tail_at > 0:
            self._add_link_events(file, end=tail_at, since=since, kept=kept)
            self._add_mode_event(file, end=tail_at, kept=kept)
        return [event for _, event in sorted(kept.items())]

    def _read_tail(self, file: BinaryIO, *, start: int, size: int) -> tuple[dict[int, Event], int]:
        """Read back to the turn's last step, or to `start`, and move the offset past the last line.

        Return the events that change the state, by offset, and the offset of the oldest line read.
        """
        kept: dict[int, Event] = {}
        self._offset = size
        offset = size
        for offset, line in jsonl.backward(file, self.path, size, start=start):
            record = jsonl.parse(line, self.path)
            if record is None and not line.endswith(b"\n"):
                self._offset = offset  # the line is still being written
            event = Event(record or {})
            if _changes_from(TranscriptState(), event, 0):
                kept[offset] = event
            # A prompt does not end the search, since its reply may have been written before it.
            decides_the_turn = event.is_turn and not (event.prompt or event.is_filler)
            if decides_the_turn or len(kept) >= _MAX_TAIL_EVENTS:
                break
        return kept, offset

    def _add_link_events(
        self, file: BinaryIO, *, end: int, since: float, kept: dict[int, Event]
    ) -> None:
        """Add to `kept`, by offset, the Remote Control and login events before the offset `end`.

        The search stops at an event that proves the link was up, at about the time `since` unless
        that is 0, or when `kept` is full.
        """
        if any(map(_proves_link_was_up, kept.values())):
            return

        def is_too_old(line: bytes) -> bool:
            at = Event(jsonl.parse(line, self.path) or {}).at or since
            return at < since - _LINK_SEARCH_MARGIN_SECONDS

        stop_at = is_too_old if since else None
        lines = jsonl.backward(file, self.path, end, needles=_LINK_NEEDLES, stop_at=stop_at)
        for offset, line in lines:
            event = Event(jsonl.parse(line, self.path) or {})
            if not event.is_turn and _link_changes(TranscriptState(), event, 0):
                kept[offset] = event
                if _proves_link_was_up(event) or len(kept) >= 2 * _MAX_TAIL_EVENTS:
                    return

    def _add_mode_event(self, file: BinaryIO, *, end: int, kept: dict[int, Event]) -> None:
        """Add to `kept` an event for the last permission mode in about 2 MB before offset `end`.

        Do nothing if an event in `kept` already gives a mode.
        """
        if any(event.field("permissionMode") for event in kept.values()):
            return
        lines = jsonl.backward(
            file, self.path, end, needles=_MODE_NEEDLES, max_bytes=_MODE_SEARCH_BYTES
        )
        for offset, line in lines:
            event = Event(jsonl.parse(line, self.path) or {})
            if mode := event.field("permissionMode"):
                # The event may be an old prompt, of which only the mode must be applied.
                mode_only = {
                    "type": "permission-mode",
                    "permissionMode": mode,
                    "timestamp": event.field("timestamp"),
                }
                kept.setdefault(offset, Event(mode_only))
                return


def _can_catch_up(old: files.Stamp | None, new: files.Stamp) -> bool:
    """Return True if reading on from the last offset will do, rather than starting from the end.

    The file must have the same inode, and be untouched or have grown by less than 8 MB.
    """
    if old is None or new.inode != old.inode:
        return False
    is_untouched = new.size == old.size and new.changed_at_ns == old.changed_at_ns
    return is_untouched or 0 < new.size - old.size < _MAX_CATCH_UP_BYTES


def _proves_link_was_up(event: Event) -> bool:
    """Return True if the event shows that the link worked, so that no earlier attempt matters."""
    return "up_at" in _link_changes(TranscriptState(), event, 0)

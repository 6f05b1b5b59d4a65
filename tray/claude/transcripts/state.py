"""What a live session's transcript says of its present state, kept current at little cost."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import Enum, auto
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple

from tray.base import files
from tray.base.errors import reason
from tray.base.log import log_fault
from tray.base.masking import safe_line
from tray.claude import phrases
from tray.claude.transcripts import jsonl, replies
from tray.claude.transcripts.events import INTERRUPT_MARKER, Event

_REMOTE_NEEDLES = (b"emote Control", b"remote-control", b"bridge", b"Login successful")
_OUTPUT = "<local-command-stdout>"
_TURNED_OFF = (f"{_OUTPUT}Remote Control is already off", f"{_OUTPUT}Remote Control disconnected.")
_HAD_BEEN_UP = "Transport closed"  # unlike the notices of an attempt that failed
_LIMIT = "Usage limit reached"
_RESET = re.compile(r"(?:resets|automatically)(?: at)? ([^·(]*\d[^·(]*)")
_MOST_KEPT = 200
_MODE_SEARCH = 2**21
_CATCH_UP = 2**23  # past this much new text, reading from the end is quicker


class Notice(NamedTuple):
    """The last word on Remote Control."""

    kind: Literal["up", "asked", "off", "said"]
    at: float
    text: str = ""


class ApiError(NamedTuple):
    kind: str
    at: float
    text: str
    resets_at: float = 0  # of a usage limit, where Claude Code wrote that down

    @property
    def needs_login(self) -> bool:
        return self.kind == "authentication_failed"

    @property
    def will_go_on(self) -> bool:
        """By itself, once a usage limit resets."""
        return self.text.startswith(_LIMIT)

    @property
    def limited_until(self) -> str | None:
        """When its usage limit resets, as in "6:07 pm"."""
        found = _RESET.search(self.text) if self.kind == "rate_limit" else None
        return re.sub(r"(?<=\d)([ap]m)\b", r" \1", found[1]).strip(" .") if found else None


class Stage(Enum):
    OPEN = auto()  # a prompt, a tool call or its result
    REPLIED = auto()
    STOPPED = auto()  # by Esc, and in some releases by a signal


class Exchange(NamedTuple):
    """The last step between the user and the model."""

    stage: Stage
    at: float
    text: str = ""  # of a reply, unmasked; a long one lacks its middle
    is_final: bool = False  # without this, a reply may be only the words before a tool call


@dataclass(frozen=True)
class TranscriptState:
    """All that a verdict needs of a transcript."""

    notice: Notice | None = None
    up_at: float = 0  # the last moment at which the link is known to have worked
    attempts: tuple[float, ...] = ()  # each /remote-control since then
    echoed: bool = False  # a command is recorded twice: as its echo, then with its output
    signed_in_at: float = 0
    error: ApiError | None = None  # in which the last turn ended
    exchange: Exchange | None = None
    mode: str | None = None
    mode_at: float = 0  # the mode was written down at this time or later
    continued_in: str | None = None

    @property
    def failed_at(self) -> float:
        """When an attempt to connect was last seen to fail; 0 if none has since the link worked."""
        notice = self.notice
        return notice.at if notice and notice.kind == "said" and notice.at > self.up_at else 0


def transcript_state_of(
    events: Iterable[Event], written_at: float, so_far: TranscriptState | None = None
) -> TranscriptState:
    """Fold records into a digest. `written_at` dates those that carry no time."""
    digest = so_far or TranscriptState()
    for event in events:
        if changes := _changes(digest, event, event.at or written_at):
            digest = replace(digest, **changes)  # type: ignore[arg-type]
    return digest


def _changes(digest: TranscriptState, event: Event, at: float) -> dict[str, object]:
    if event.is_filler:
        return {}
    if event.is_turn:
        error = digest.error if _is_late(digest.exchange, at) else None
        if event.is_api_error:
            kind = event.field("error") or "unknown"
            error = ApiError(kind, at, safe_line(event.text, 160), event.limit_resets_at)
        changes: dict[str, object] = {"error": error, "continued_in": None}
        if mode := event.field("permissionMode"):
            changes |= {"mode": mode, "mode_at": at}
        return changes | {"exchange": _exchange(digest.exchange, event, at)}
    if event.wakes_the_model and not _is_late(digest.exchange, at):
        return {"exchange": Exchange(Stage.OPEN, at)}
    if event.subtype == "turn_duration" and event.raw.get("isSidechain") is not True:
        last = digest.exchange
        said = last if last and last.stage is not Stage.OPEN else Exchange(Stage.REPLIED, at)
        return {"exchange": said._replace(is_final=True)}
    if event.type == "permission-mode":
        return _mode_changes(digest, event)
    if event.type == "continued-in":
        return {"continued_in": event.field("continuedInSessionId")}
    if event.subtype == "informational" and event.text.startswith(_LIMIT):
        resets_at = digest.error.resets_at if digest.error else 0
        return {"error": ApiError("rate_limit", at, safe_line(event.text, 160), resets_at)}
    return _remote_changes(digest, event, at)


def _mode_changes(digest: TranscriptState, event: Event) -> dict[str, object]:
    """Such a record carries no time, so the exchange before it has to date it."""
    mode = event.field("permissionMode")
    if mode == digest.mode:
        return {}
    return {"mode": mode, "mode_at": event.at or (digest.exchange.at if digest.exchange else 0)}


def _is_late(last: Exchange | None, at: float) -> bool:
    """The reply of a quick first turn can be written ahead of its prompt."""
    return last is not None and last.stage is Stage.REPLIED and 0 < last.at - at < 5


def _exchange(last: Exchange | None, event: Event, at: float) -> Exchange | None:
    if _is_late(last, at):
        return last
    if event.type == "user" and event.text.startswith(INTERRUPT_MARKER):
        return Exchange(Stage.STOPPED, at)
    if event.ends_the_turn:
        is_final = event.raw["message"].get("stop_reason") == "end_turn"
        return Exchange(Stage.REPLIED, at, replies.both_ends(event.text), is_final)
    return Exchange(Stage.OPEN, at)


def _remote_changes(digest: TranscriptState, event: Event, at: float) -> dict[str, object]:
    if event.raw.get("isSidechain") is True:
        return {}
    if event.type == "bridge-session":
        return {"notice": Notice("off", at)} if event.field("bridgeSessionId") == "" else {}
    if event.type not in ("system", "user"):
        return {}
    text = event.text
    if event.subtype == "bridge_status":
        return {"notice": Notice("up", at), "up_at": at, "attempts": ()}
    is_informational = event.subtype == "informational"
    is_its_own = is_informational or text.startswith(_OUTPUT)
    if said := is_its_own and phrases.notice_in(text, is_informational=is_informational):
        anew = {"up_at": at, "attempts": ()} if _HAD_BEEN_UP in text else {}
        return {"notice": Notice("said", at, safe_line(said, 400)), **anew}
    if text.startswith(_TURNED_OFF):
        return {"notice": Notice("off", at), "echoed": False}
    if text.startswith(f"{_OUTPUT}Login successful"):
        return {"signed_in_at": at, "error": None}
    echo, ran = event.command, event.raw.get("commandRun")
    name, arguments = echo or (None, None)
    if isinstance(ran, dict) and not echo:
        name, arguments = ran.get("command"), ran.get("args")
    if name != "remote-control":
        return {}
    if arguments == "off":
        return {"notice": Notice("off", at), "echoed": False}
    if digest.echoed and not echo:
        return {"echoed": False}
    was_off = digest.notice is not None and digest.notice.kind == "off"
    notice = Notice("asked", at) if was_off else digest.notice
    return {"notice": notice, "attempts": (*digest.attempts[-7:], at), "echoed": bool(echo)}


class TranscriptStateReader:
    """Follows one transcript: from the end the first time, then only what was appended."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.digest = TranscriptState()
        self.exists = False
        self.stamp: files.Stamp | None = None  # of the transcript, when it was last read
        self._offset = 0
        self._since = float("inf")

    def read(self, since: float = 0) -> TranscriptState:
        """Bring the digest up to date. Remote Control records from before `since` may be missed."""
        stamp, last = files.stamp(self.path), self.stamp
        deep_enough = since >= self._since or self.digest.notice is not None
        self.exists = stamp is not None
        if stamp is None or (stamp == last and deep_enough):
            return self.digest
        appended = last is not None and stamp[0] == last[0] and 0 < stamp[1] - last[1] < _CATCH_UP
        untouched = last is not None and stamp[:3] == last[:3]
        try:
            with files.open_regular(self.path) as file:
                status = os.fstat(file.fileno())
                if deep_enough and (appended or untouched):
                    file.seek(self._offset)
                    self.digest = transcript_state_of(
                        self._onward(file), status.st_mtime, self.digest
                    )
                else:
                    self.digest = transcript_state_of(
                        self._tail(file, status.st_size, since), status.st_mtime
                    )
                    self._since = since
        except OSError as error:
            log_fault(f"Skipped {self.path}: {reason(error)}")
        self.stamp = stamp
        return self.digest

    def _onward(self, file: BinaryIO) -> Iterable[Event]:
        for line in jsonl.forward(file, self.path):
            record = jsonl.parse(line, self.path)
            if record is None and not line.endswith(b"\n"):
                return
            self._offset = file.tell()
            if record:
                yield Event(record)
        self._offset = file.tell()

    def _tail(self, file: BinaryIO, size: int, since: float) -> list[Event]:
        """The few records that decide the present state, oldest first. A prompt may be late."""
        kept: dict[int, Event] = {}
        self._offset = turn = size
        for turn, line in jsonl.backward(file, self.path, size):
            record = jsonl.parse(line, self.path)
            if record is None and not line.endswith(b"\n"):
                self._offset = turn
            event = Event(record or {})
            if _changes(TranscriptState(), event, 0):
                kept[turn] = event
            decides_the_turn = event.is_turn and not (event.prompt or event.is_filler)
            if decides_the_turn or len(kept) >= _MOST_KEPT:
                break
        if turn:
            self._add_remote(file, turn, since, kept)
            self._add_mode(file, turn, kept)
        return [kept[offset] for offset in sorted(kept)]

    def _add_remote(self, file: BinaryIO, end: int, since: float, kept: dict[int, Event]) -> None:
        def begins_an_episode(event: Event) -> bool:
            return "up_at" in _remote_changes(TranscriptState(), event, 0)

        def is_too_old(line: bytes) -> bool:
            return (Event(jsonl.parse(line, self.path) or {}).at or since) < since - 60

        if any(map(begins_an_episode, kept.values())):
            return
        stop_at = is_too_old if since else None
        lines = jsonl.backward(file, self.path, end, needles=_REMOTE_NEEDLES, stop_at=stop_at)
        for offset, line in lines:
            event = Event(jsonl.parse(line, self.path) or {})
            if not event.is_turn and _remote_changes(TranscriptState(), event, 0):
                kept[offset] = event
                if begins_an_episode(event) or len(kept) >= 2 * _MOST_KEPT:
                    return

    def _add_mode(self, file: BinaryIO, end: int, kept: dict[int, Event]) -> None:
        if any(event.field("permissionMode") for event in kept.values()):
            return
        needles = (b'"permissionMode"',)
        for offset, line in jsonl.backward(
            file, self.path, end, needles=needles, most=_MODE_SEARCH
        ):
            event = Event(jsonl.parse(line, self.path) or {})
            if mode := event.field("permissionMode"):
                record = {"type": "permission-mode", "permissionMode": mode}
                kept.setdefault(offset, Event(record | {"timestamp": event.field("timestamp")}))
                return

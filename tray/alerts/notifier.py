"""Everything that the tray says unasked, on the screen and through `on_alert`.

Snoozes and mutes, which outlast the tray.

Offering lost sessions once for each loss.

Noticing a Claude Code that is too new for the rules to read.
"""

import time
from collections.abc import Callable, Iterable, Iterator
from typing import Protocol

from tray.actions import offers
from tray.actions.offers import Request
from tray.actions.resume import Resume
from tray.alerts import messages, on_alert
from tray.alerts.episodes import GATHER_SECONDS, Alerts, Policy
from tray.alerts.messages import Message
from tray.alerts.reports import Report
from tray.base.text import plain
from tray.claude import environment
from tray.claude.session_files import Status, is_in_background, status_of
from tray.config import Config
from tray.model import (
    Absent,
    Colour,
    Observation,
    ScanWarning,
    Snapshot,
    WarningKind,
    json_format,
)
from tray.store.table import Notes

PATIENCE_SECONDS = 8
_NOTE = "unreadable"


class Outlet(Protocol):
    def tell(
        self, key: str, message: Message, on_delivery: Callable[[], None] | None = None
    ) -> None: ...

    def withdraw(self, key: str) -> None: ...

    def forward(self, event: json_format.Json) -> None: ...

    def press(self, command: Request) -> None: ...


class Notifier:
    def __init__(self, notes: Notes, outlet: Outlet) -> None:
        self.quiet = Quiet(notes)
        self.alerts = Alerts()
        self._notes, self._outlet = notes, outlet
        self._told_once: set[str] = set()
        self._forwarded = Alerts(on_screen=False)
        self._offers = ResumeOffers(notes, "offered")
        self._forwarded_offers = ResumeOffers(notes, "forwarded")
        self._new_release = NewRelease(notes)
        self._warned: set[ScanWarning] = set()
        self._reports: dict[str, Report] = {}

    def update(
        self, snapshot: Snapshot, config: Config, now: float, *, shutting_down: bool
    ) -> list[float | None]:
        """Returns the moments at which it wants to be called again."""
        snooze = self.quiet.snoozed_for
        policy = Policy(
            config.verdicts,
            self.quiet.muted,
            bool(snooze) or shutting_down,
            config.auto_reconnect,
            config.long_turn_seconds,
        )
        self._warn(snapshot)
        for key in [key for key, report in self._reports.items() if report.is_outdated(snapshot)]:
            del self._reports[key]
            self._outlet.withdraw(key)
        for notice in self._new_release.notices(snapshot, now):
            self._outlet.tell("new release", notice)
        if self._offers.has_lapsed(snapshot):
            self._outlet.withdraw("offer")
        if config.resume == "auto" and not shutting_down:
            self._resume(snapshot, now)
        elif config.resume == "ask" and not policy.snoozed:
            self._offer(snapshot, now, bool(config.on_alert))
        return [
            self._alert(snapshot, now, policy),
            self._forward(snapshot, now, policy) if config.on_alert else None,
            self._offers.due_at,
            self._forwarded_offers.due_at,
            self._new_release.due_at,
            now + snooze,
        ]

    def tell_once(self, key: str, message: Message) -> None:
        """Once ever."""
        if key not in self._told_once | self._notes.members("told"):
            self._told_once.add(key)
            self._outlet.tell(key, message, lambda: self._notes.add("told", [key]))

    def report(self, host: str, report: Report) -> None:
        """In place of the last one about that host."""
        self._reports[f"report {host}"] = report
        self._outlet.tell(f"report {host}", report.message)

    def _warn(self, snapshot: Snapshot) -> None:
        current = set(snapshot.scan_warnings)
        for warning in self._warned - current:
            if warning.kind is not WarningKind.PAST_EVENT:
                self._outlet.withdraw(warning.text)
        for warning in current - self._warned:
            is_twin = warning.kind is WarningKind.OPEN_TWICE
            title = "A conversation is open twice" if is_twin else "claude-tray has a problem"
            self._outlet.tell(warning.text, Message(title, warning.text, Colour.AMBER))
        self._warned = current

    def _alert(self, snapshot: Snapshot, now: float, policy: Policy) -> float | None:
        plan = self.alerts.update(snapshot, now, policy)
        for number in plan.withdraw:
            self._outlet.withdraw(f"alert {number}")
        for alert in plan.announce:
            self._outlet.tell(f"alert {alert.number}", messages.about(alert))
        return plan.next_look

    def _forward(self, snapshot: Snapshot, now: float, policy: Policy) -> float | None:
        plan = self._forwarded.update(snapshot, now, policy)
        for alert in plan.announce:
            message = messages.about(alert)
            self._outlet.forward(on_alert.event(alert.kind, message, alert.sessions, alert.hosts))
        return plan.next_look

    def _resume(self, snapshot: Snapshot, now: float) -> None:
        if lost := self._offers.due(snapshot, now):
            if (request := offers.for_all(Resume, lost)).sessions:
                self._outlet.press(request._replace(automatic=True))
            else:
                self._outlet.tell("offer", messages.offer(lost), lambda: self._offers.made(lost))

    def note_resumed(self, lost: Iterable[Absent]) -> None:
        """Only now, so that a loss which a logout kept us from is taken up by the next tray."""
        self._offers.made(lost)

    def _offer(self, snapshot: Snapshot, now: float, forwarding: bool) -> None:
        lost = snapshot.lost
        if self._offers.due(snapshot, now):
            self._outlet.tell("offer", messages.offer(lost), lambda: self._offers.made(lost))
        if forwarding and self._forwarded_offers.due(snapshot, now):
            self._forwarded_offers.made(lost)
            self._outlet.forward(on_alert.event("lost", messages.offer(lost), lost=lost))


class Quiet:
    def __init__(self, notes: Notes) -> None:
        self._notes = notes

    @property
    def snoozed_for(self) -> float:
        """Seconds to go. A clock that steps back ends a snooze rather than stretching it."""
        began, seconds = self._notes.get("snooze") or (0, 0)
        elapsed = time.time() - began
        return float(seconds - elapsed) if -1 < elapsed < seconds else 0

    @property
    def muted(self) -> frozenset[str]:
        return self._notes.members("muted")

    def snooze(self, seconds: float) -> None:
        self._notes.put("snooze", [time.time(), seconds] if seconds else None)

    def mute(self, session_id: str, *, on: bool) -> None:
        if on:
            self._notes.add("muted", [session_id])
        else:
            self._notes.discard("muted", session_id)


def _loss(lost: Absent) -> str:
    return f"{lost.host}/{lost.id}/{lost.loss}"


class ResumeOffers:
    def __init__(self, notes: Notes, key: str) -> None:
        self.due_at: float | None = None
        self._notes, self._key = notes, key
        self._new: set[str] = set()
        self._raised: set[str] = set()  # and perhaps not yet delivered
        self._standing: set[str] = set()

    def due(self, snapshot: Snapshot, now: float) -> tuple[Absent, ...]:
        """The new losses, once no more are coming in: tmux takes a moment to die."""
        known = self._raised | self._notes.members(self._key) if snapshot.lost else set()
        new = {_loss(lost): lost for lost in snapshot.lost if _loss(lost) not in known}
        if new.keys() != self._new:
            self._new, self.due_at = set(new), now + GATHER_SECONDS if new else None
        if self.due_at is None or now < self.due_at:
            return ()
        self._raised |= self._new
        self._standing |= {key for key, lost in new.items() if not lost.held_back} or self._new
        self._new, self.due_at = set(), None
        return tuple(new.values())

    def made(self, losses: Iterable[Absent]) -> None:
        self._notes.add(self._key, map(_loss, losses))

    def has_lapsed(self, snapshot: Snapshot) -> bool:
        """True once, when nothing that its button was for is still lost."""
        if not self._standing or self._standing & set(map(_loss, snapshot.lost)):
            return False
        self._standing = set()
        return True


class NewRelease:
    def __init__(self, notes: Notes) -> None:
        self.due_at: float | None = None
        self._notes = notes
        self._since: dict[str, float] = {}
        self._readable: set[str] = set()

    def notices(self, snapshot: Snapshot, now: float) -> Iterator[Message]:
        """One for each version. An editor hides the box too, so seeing it once clears that."""
        unread = {}
        for session in snapshot.sessions:
            seen = session.observation
            if (
                seen
                and seen.file
                and environment.is_newer_than_tested(version := seen.file.version or "")
            ):
                if seen.screen and seen.screen.box:
                    self._readable.add(version)
                is_new_status = status_of(seen.file) is Status.NEW
                if is_new_status or (version not in self._readable and _lacks_its_box(seen)):
                    unread[version] = session
        told = self._notes.members(_NOTE) if unread else ()
        self._since = {v: self._since.get(v, now) for v in unread if v not in told}
        self.due_at = min((at + PATIENCE_SECONDS for at in self._since.values()), default=None)
        for version in [v for v, at in self._since.items() if now - at >= PATIENCE_SECONDS]:
            self._notes.add(_NOTE, [version])
            session = unread[version]
            yield Message(
                f"claude-tray cannot read Claude Code {plain(version, 30)}",
                f"Nothing is typed into {session.label} while that lasts. For a bug report, run: "
                f"claude-tray explain {(session.id or '')[:8]} --save capture.json",
                Colour.GREY,
            )


def _lacks_its_box(seen: Observation) -> bool:
    is_idle = status_of(seen.file) is Status.IDLE
    is_on_screen = seen.process == "foreground" and not is_in_background(seen.file)
    return is_idle and is_on_screen and seen.screen is not None

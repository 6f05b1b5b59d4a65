"""Everything that the tray says unasked, on the screen and through `on_alert`."""

from collections.abc import Callable, Iterable
from typing import Protocol

from tray.actions import offers
from tray.actions.offers import Request
from tray.actions.resume import Resume
from tray.alerts import messages, on_alert
from tray.alerts.episodes import Alerts
from tray.alerts.messages import Message
from tray.alerts.new_release import NewRelease
from tray.alerts.problems import Policy
from tray.alerts.quiet import Quiet
from tray.alerts.reports import Report
from tray.alerts.resume_offer import ResumeOffers
from tray.config import Config
from tray.model import Absent, Colour, OpenTwice, PassingWarning, Snapshot, documents
from tray.store.notes import Notes


class Outlet(Protocol):
    def tell(
        self, key: str, message: Message, on_delivery: Callable[[], None] | None = None
    ) -> None: ...

    def withdraw(self, key: str) -> None: ...

    def forward(self, event: documents.Json) -> None: ...

    def press(self, command: Request) -> None: ...


class Announcer:
    def __init__(self, notes: Notes, outlet: Outlet) -> None:
        self.quiet = Quiet(notes)
        self.alerts = Alerts()
        self._notes, self._outlet = notes, outlet
        self._told_once: set[str] = set()
        self._forwarded = Alerts(on_screen=False)
        self._offers = ResumeOffers(notes, "offered")
        self._forwarded_offers = ResumeOffers(notes, "forwarded")
        self._new_release = NewRelease(notes)
        self._warned: set[str] = set()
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
        current = set(snapshot.warnings)
        for warning in self._warned - current:
            if not isinstance(warning, PassingWarning):
                self._outlet.withdraw(warning)
        for warning in current - self._warned:
            is_twin = isinstance(warning, OpenTwice)
            title = "A conversation is open twice" if is_twin else "claude-tray has a problem"
            self._outlet.tell(warning, Message(title, warning, Colour.AMBER))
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
            if (request := offers.for_all(Resume, lost)).subjects:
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

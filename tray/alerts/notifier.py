"""This module sends what the tray says by itself, on the screen and through `on_alert`.

`Notifier` is given each snapshot. It asks `Alerts` about problems, `ResumeOffers` about lost
sessions and `UnreadableReleases` about a Claude Code that is too new, and obeys the snooze and the
mutes in `SnoozeAndMutes`. What must outlast the tray is kept in the store's notes.
"""

import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Protocol

from tray.actions import offers
from tray.actions.offers import Request
from tray.actions.resume import Resume
from tray.alerts import messages, on_alert, reboot_watch
from tray.alerts.episodes import GATHER_SECONDS, Alerts
from tray.alerts.messages import Message
from tray.alerts.problems import AlertPolicy
from tray.alerts.reboot_watch import RebootWatch
from tray.alerts.reports import Report
from tray.base import paths
from tray.base.text import one_line
from tray.claude import environment
from tray.claude.session_files import Status, is_in_background, status_of
from tray.config import Config
from tray.model import (
    Absent,
    Colour,
    Observation,
    ScanWarning,
    Session,
    Snapshot,
    WarningKind,
    json_format,
)
from tray.model.targets import short_target_of
from tray.model.wording import aimed_at_host
from tray.store.table import NoteStore

_SNOOZE_NOTE = "snooze"  # when the snooze began, and its length in seconds
_MUTED_NOTE = "muted"  # the ids of the muted conversations
_SHOWN_ONCE_NOTE = "told"  # the ids of the once-ever notifications that have been shown
_OFFERED_NOTE = "offered"  # the losses that were offered on screen, or resumed automatically
_FORWARDED_NOTE = "forwarded"  # the losses that were passed to `on_alert`
_UNREADABLE_NOTE = "unreadable"  # the Claude Code versions that were reported as unreadable
NOTE_NAMES = (
    _SNOOZE_NOTE,
    _MUTED_NOTE,
    _SHOWN_ONCE_NOTE,
    _OFFERED_NOTE,
    _FORWARDED_NOTE,
    _UNREADABLE_NOTE,
    reboot_watch.NOTE_NAME,
)
_WARNING_TITLES = {
    WarningKind.OPEN_TWICE: "A conversation is open twice",
    WarningKind.TRANSCRIPT_EXPIRES: "A conversation will soon be deleted",
}

_OFFER_NOTIFICATION_ID = "offer"
_UNREADABLE_SECONDS = 8  # how long a version must stay unreadable before the user is notified
_MAX_VERSION_LENGTH = 30


class Outlet(Protocol):
    """What the notifier needs from the running tray."""

    def notify(
        self, notification_id: str, message: Message, on_delivery: Callable[[], None] | None = None
    ) -> None:
        """Show a notification in place of any with that id. Call `on_delivery` once it is shown."""

    def withdraw(self, notification_id: str) -> None:
        """Take a notification off the screen, if it is there."""

    def forward(self, event: json_format.Json) -> None:
        """Pass an event to the user's `on_alert` command."""

    def handle_command(self, command: Request) -> None:
        """Start carrying out a request."""


class Notifier:
    """Keeps the notifications in step with the snapshots, and starts `resume = "auto"`."""

    def __init__(self, notes: NoteStore, outlet: Outlet) -> None:
        self.quiet = SnoozeAndMutes(notes)
        self.alerts = Alerts()
        self.reboot_watch = RebootWatch(notes)
        self._notes = notes
        self._outlet = outlet
        self._offers = ResumeOffers(notes, _OFFERED_NOTE)
        # `on_alert` is tracked apart from the screen, since its events cannot be amended.
        self._forwarded_alerts = Alerts(on_screen=False)
        self._forwarded_offers = ResumeOffers(notes, _FORWARDED_NOTE)
        self._unreadable_releases = UnreadableReleases(notes)
        self._sent_once: set[str] = set()  # by `notify_once`, and perhaps not yet delivered
        self._shown_warnings: set[ScanWarning] = set()
        self._snoozed_past_events: set[ScanWarning] = set()  # to show when the snooze ends
        self._reports: dict[str, Report] = {}  # by notification id

    def update(
        self, snapshot: Snapshot, config: Config, now: float, *, shutting_down: bool
    ) -> list[float | None]:
        """Send and withdraw notifications and `on_alert` events, and start any automatic resume.

        `shutting_down` acts as a snooze, and also stops the resume. Returns the times, on the clock
        of `now`, at which to call this again. The caller ignores None and past times.
        """
        snooze_seconds = self.quiet.snoozed_for
        policy = AlertPolicy(
            verdicts=config.verdicts,
            muted=self.quiet.muted,
            snoozed=bool(snooze_seconds) or shutting_down,
            auto_reconnect=config.auto_reconnect,
            long_turn_seconds=config.long_turn_seconds,
        )

        self._update_warnings(snapshot, snoozed=policy.snoozed, also_forward=bool(config.on_alert))
        self._announce_safe_reboots(snapshot, now, also_forward=bool(config.on_alert))
        self._withdraw_outdated_reports(snapshot)
        if not policy.snoozed:
            for notice in self._unreadable_releases.take_due_notices(snapshot, now):
                self._outlet.notify("new release", notice)

        if self._offers.take_lapsed(snapshot):
            self._outlet.withdraw(_OFFER_NOTIFICATION_ID)
        if config.resume == "auto" and not shutting_down:
            self._resume_new_losses(snapshot, now, snoozed=policy.snoozed)
        elif config.resume == "ask" and not policy.snoozed:
            self._offer_new_losses(snapshot, now, also_forward=bool(config.on_alert))

        alerts_due_at = self._show_alerts(snapshot, now, policy)
        forward_due_at = self._forward_alerts(snapshot, now, policy) if config.on_alert else None
        return [
            alerts_due_at,
            forward_due_at,
            self._offers.due_at,
            self._forwarded_offers.due_at,
            self._unreadable_releases.due_at,
            self.reboot_watch.due_at,
            now + snooze_seconds,
        ]

    def notify_once(self, notification_id: str, message: Message) -> None:
        """Show a notification, unless this tray or an earlier one has already shown it.

        Once it is delivered, its id is stored for later trays. During a snooze it is not shown, and
        does not count as shown.
        """
        if self.quiet.snoozed_for:
            return
        if notification_id in self._sent_once | self._notes.members(_SHOWN_ONCE_NOTE):
            return
        self._sent_once.add(notification_id)
        self._outlet.notify(
            notification_id, message, lambda: self._notes.add(_SHOWN_ONCE_NOTE, [notification_id])
        )

    def show_report(self, host: str, report: Report) -> None:
        """Show the report on a press, in place of the last report about that host.

        `update` withdraws it once its unresolved sessions are all green or closed.
        """
        notification_id = f"report {host}"
        self._reports[notification_id] = report
        self._outlet.notify(notification_id, report.message)

    def note_resumed(self, lost: Iterable[Absent]) -> None:
        """Store that an automatic resume of these sessions was tried, so no later tray repeats it.

        Call this only after the attempt. If a logout prevents the attempt, the next tray then makes
        it.
        """
        self._offers.mark_handled(lost)

    def _update_warnings(self, snapshot: Snapshot, *, snoozed: bool, also_forward: bool) -> None:
        """Show the scan's new warnings, and withdraw those that have cleared.

        A warning about a past event is never withdrawn. New warnings wait for the end of a snooze.
        With `also_forward`, one about a transcript that is due to be deleted goes to `on_alert`.
        """
        current = set(snapshot.scan_warnings)
        for warning in self._shown_warnings - current:
            if warning.kind is not WarningKind.PAST_EVENT:
                self._outlet.withdraw(warning.text)
        self._shown_warnings &= current

        new = (current - self._shown_warnings) | self._snoozed_past_events
        if snoozed:
            # A later scan need not repeat the warning about a past event.
            self._snoozed_past_events = {
                warning for warning in new if warning.kind is WarningKind.PAST_EVENT
            }
            return
        for warning in new:
            title = _WARNING_TITLES.get(warning.kind, "claude-tray has a problem")
            message = Message(title, warning.text, Colour.AMBER)
            self._outlet.notify(warning.text, message)
            if also_forward and warning.kind is WarningKind.TRANSCRIPT_EXPIRES:
                self._outlet.forward(on_alert.build_event(warning.kind, message))
        self._shown_warnings = current
        self._snoozed_past_events = set()

    def _announce_safe_reboots(self, snapshot: Snapshot, now: float, *, also_forward: bool) -> None:
        """Notify of each awaited host that is safe to reboot, and withdraw that once it is not.

        The user has asked for this, so a snooze does not hold it back.
        """
        changes = self.reboot_watch.update(snapshot, now)
        for host in changes.no_longer_safe:
            self._outlet.withdraw(f"reboot {host}")
        for host in changes.safe:
            message = reboot_watch.safe_message(snapshot, host)
            self._outlet.notify(f"reboot {host}", message)
            if also_forward:
                hosts = [known for known in snapshot.hosts if known.name == host]
                event = reboot_watch.safe_event(snapshot, host)
                self._outlet.forward(on_alert.build_event(event, message, hosts=hosts))

    def _withdraw_outdated_reports(self, snapshot: Snapshot) -> None:
        """Withdraw and forget each report whose unresolved sessions are now all green or closed."""
        for notification_id, report in list(self._reports.items()):
            if report.is_outdated(snapshot):
                del self._reports[notification_id]
                self._outlet.withdraw(notification_id)

    def _resume_new_losses(self, snapshot: Snapshot, now: float, *, snoozed: bool) -> None:
        """Start resuming the newly lost sessions, once no more are coming in.

        If all of them are held back, show the offer instead, which says why. A snooze puts off
        that offer, but not the resume.
        """
        if snoozed:
            resumable = tuple(lost for lost in snapshot.lost if not lost.held_back)
            snapshot = replace(snapshot, lost=resumable)
        lost = self._offers.take_due(snapshot, now)
        if not lost:
            return
        request = offers.request_for(Resume, lost)
        if request.sessions:
            self._outlet.handle_command(request._replace(automatic=True))
        else:
            self._show_offer(lost)

    def _offer_new_losses(self, snapshot: Snapshot, now: float, *, also_forward: bool) -> None:
        """Offer to resume all the lost sessions, once some are new and no more are coming in.

        With `also_forward`, the offer also goes to `on_alert`, and is stored as forwarded.
        """
        lost = snapshot.lost
        if self._offers.take_due(snapshot, now):
            self._show_offer(lost)
        if also_forward and self._forwarded_offers.take_due(snapshot, now):
            self._forwarded_offers.mark_handled(lost)
            self._outlet.forward(
                on_alert.build_event("lost", messages.resume_offer_message(lost), lost=lost)
            )

    def _show_offer(self, lost: tuple[Absent, ...]) -> None:
        """Show the offer to resume, and once it is delivered, store these losses as offered."""
        self._outlet.notify(
            _OFFER_NOTIFICATION_ID,
            messages.resume_offer_message(lost),
            lambda: self._offers.mark_handled(lost),
        )

    def _show_alerts(self, snapshot: Snapshot, now: float, policy: AlertPolicy) -> float | None:
        """Bring the alerts on screen up to date. Return when the next change is due, or None."""
        changes = self.alerts.update(snapshot, now, policy)
        for number in changes.withdraw:
            self._outlet.withdraw(f"alert {number}")
        for alert in changes.announce:
            self._outlet.notify(f"alert {alert.number}", messages.alert_message(alert))
        return changes.due_at

    def _forward_alerts(self, snapshot: Snapshot, now: float, policy: AlertPolicy) -> float | None:
        """Pass the new alerts to `on_alert`. Return when the next one is due, or None."""
        changes = self._forwarded_alerts.update(snapshot, now, policy)
        for alert in changes.announce:
            event = on_alert.build_event(
                alert.kind,
                messages.alert_message(alert),
                sessions=alert.sessions,
                hosts=alert.hosts,
            )
            self._outlet.forward(event)
        return changes.due_at


class SnoozeAndMutes:
    """The snooze and the muted conversations. They are stored, so they outlast the tray."""

    def __init__(self, notes: NoteStore) -> None:
        self._notes = notes

    @property
    def snoozed_for(self) -> float:
        """Return the seconds that are left of the snooze, or 0 if there is none.

        Setting the clock back to before the snooze began ends it, rather than stretching it.
        """
        began_at, seconds = self._notes.get(_SNOOZE_NOTE) or (0, 0)
        elapsed = time.time() - began_at
        # The -1 lets the snooze survive a clock that is set back by less than a second.
        return float(seconds - elapsed) if -1 < elapsed < seconds else 0

    @property
    def muted(self) -> frozenset[str]:
        """Return the ids of the muted conversations."""
        return self._notes.members(_MUTED_NOTE)

    def snooze(self, seconds: float) -> None:
        """Store a snooze of this length from now, in place of any other. 0 ends the snooze."""
        self._notes.put(_SNOOZE_NOTE, [time.time(), seconds] if seconds else None)

    def mute(self, session_id: str, *, on: bool) -> None:
        """Store the conversation with this id as muted, or with `on=False` as not muted."""
        if on:
            self._notes.add(_MUTED_NOTE, [session_id])
        else:
            self._notes.discard(_MUTED_NOTE, session_id)


class ResumeOffers:
    """Tracks which losses have been offered, so that each is offered once, even across restarts."""

    def __init__(self, notes: NoteStore, note_name: str) -> None:
        self.due_at: float | None = None  # when the losses that are being gathered will be due
        self._notes = notes
        self._note_name = note_name
        # Each of these holds loss ids.
        self._gathering: set[str] = set()  # new, and waiting for `due_at`
        self._taken: set[str] = set()  # returned by `take_due`, and perhaps not yet delivered
        self._on_offer: set[str] = set()  # the offer stays while any of these is still lost

    def take_due(self, snapshot: Snapshot, now: float) -> tuple[Absent, ...]:
        """Return the newly lost sessions, and mark them so that they are not returned again.

        Returns () until the new losses have stayed the same for 2.5 s, since the sessions of a
        dying tmux server are not all lost at once. `due_at` is set to the end of that time.

        The mark lasts only while this tray runs; `mark_handled` stores it. The sessions also count
        as on offer from here on, until `take_lapsed` ends that offer.
        """
        new = self._new_losses(snapshot)
        if new.keys() != self._gathering:
            self._gathering = set(new)
            self.due_at = now + GATHER_SECONDS if new else None
        if self.due_at is None or now < self.due_at:
            return ()

        resumable = {loss_id for loss_id, lost in new.items() if not lost.held_back}
        # The offer lasts while a session can be resumed. If all are held back, it is about those.
        self._on_offer |= resumable if resumable else self._gathering
        self._taken |= self._gathering
        self._gathering = set()
        self.due_at = None
        return tuple(new.values())

    def mark_handled(self, sessions: Iterable[Absent]) -> None:
        """Store these losses, so that no later tray offers or resumes them again."""
        self._notes.add(self._note_name, [_loss_id(lost) for lost in sessions])

    def take_lapsed(self, snapshot: Snapshot) -> bool:
        """End the offer and return True if none of its sessions is lost any more.

        Returns False while one still is, and if there is no offer.
        """
        if not self._on_offer:
            return False
        if any(_loss_id(lost) in self._on_offer for lost in snapshot.lost):
            return False
        self._on_offer = set()
        return True

    def _new_losses(self, snapshot: Snapshot) -> dict[str, Absent]:
        """Return the lost sessions that are neither stored as handled nor taken, by loss id."""
        if not snapshot.lost:
            return {}
        known = self._taken | self._notes.members(self._note_name)
        return {_loss_id(lost): lost for lost in snapshot.lost if _loss_id(lost) not in known}


def _loss_id(lost: Absent) -> str:
    """Return the id under which this loss is stored. Each new loss of a session gets another."""
    return f"{lost.host}/{lost.id}/{lost.loss}"


class UnreadableReleases:
    """Notices a release of Claude Code that is newer than those tested, and cannot be read."""

    def __init__(self, notes: NoteStore) -> None:
        self.due_at: float | None = None  # when the next notice is due, if nothing changes
        self._notes = notes
        self._unreadable_since: dict[str, float] = {}  # by version
        self._versions_with_input_box: set[str] = set()

    def take_due_notices(self, snapshot: Snapshot, now: float) -> list[Message]:
        """Return a notice for each version that has been unreadable for 8 s, and store it as sent.

        A stored version never gets a notice again. This also sets `due_at`.
        """
        unreadable = self._find_unreadable(snapshot)
        reported = self._notes.members(_UNREADABLE_NOTE) if unreadable else ()
        self._unreadable_since = {
            version: self._unreadable_since.get(version, now)
            for version in unreadable
            if version not in reported
        }
        due_times = (since + _UNREADABLE_SECONDS for since in self._unreadable_since.values())
        self.due_at = min(due_times, default=None)

        notices = []
        for version, since in self._unreadable_since.items():
            if now - since >= _UNREADABLE_SECONDS:
                self._notes.add(_UNREADABLE_NOTE, [version])
                notices.append(_unreadable_notice(version, unreadable[version]))
        return notices

    def _find_unreadable(self, snapshot: Snapshot) -> dict[str, Session]:
        """Note which untested versions show an input box, and return the unreadable ones.

        The result has one example session for each version. A version counts as unreadable if a
        session's status is unknown, or if an idle session shows no input box and none of that
        version ever has.
        """
        unreadable = {}
        for session in snapshot.sessions:
            seen = session.observation
            if not (seen and seen.file):
                continue
            version = seen.file.version or ""
            if not environment.is_newer_than_tested(version):
                continue

            # An open editor hides the input box too, so one sight of the box is enough.
            if seen.screen and seen.screen.box:
                self._versions_with_input_box.add(version)
            never_showed_box = version not in self._versions_with_input_box
            has_unknown_status = status_of(seen.file) is Status.UNRECOGNIZED
            if has_unknown_status or (never_showed_box and _should_show_input_box(seen)):
                unreadable[version] = session
        return unreadable


def _should_show_input_box(seen: Observation) -> bool:
    """Return True if the session is idle in the foreground, and its screen was captured."""
    is_idle = status_of(seen.file) is Status.IDLE
    is_on_screen = seen.process == "foreground" and not is_in_background(seen.file)
    return is_idle and is_on_screen and seen.screen is not None


def _unreadable_notice(version: str, session: Session) -> Message:
    """Return the notification that this version cannot be read, with `session` as the example."""
    command = f"`{paths.APP} explain {short_target_of(session)} --save capture.json`"
    return Message(
        f"claude-tray cannot read Claude Code {one_line(version, _MAX_VERSION_LENGTH)}",
        f"Its screen is not understood, so nothing is typed into {session.label}. "
        f"For a bug report, run {aimed_at_host(command, session.host)}.",
        Colour.GREY,
    )

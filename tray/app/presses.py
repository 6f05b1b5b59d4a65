"""This module carries out a request in the running tray, and reports its outcomes.

A request comes from the menu, from a notification's button, or from an `Automation`.
"""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, Protocol

from tray.actions.offers import Request
from tray.actions.pending_reconnect import PendingReconnect
from tray.actions.resume import Resume
from tray.actions.update import PendingUpdate, Update
from tray.alerts import reports
from tray.alerts.messages import Message
from tray.alerts.notifier import Notifier
from tray.app.automatic import Automation, is_automatic_resume
from tray.base.log import log
from tray.base.text import count_noun, one_line
from tray.base.waiting import Cancel
from tray.hosts import dispatch
from tray.model import LOCAL, Absent, AnySession, Colour, Outcome, Result, Session, Snapshot
from tray.model.targets import target_of
from tray.scanning.machine import Machine

_MAX_THREADS = 1024  # more than there can be hosts; each is started only when it is needed
_MAX_UNANNOUNCED_RESUMES = 3  # resuming more is slow, so the user is told that it has begun


class Tray(Protocol):
    """What `Presses` needs from the running tray."""

    snapshot: Snapshot | None

    def rescan(self) -> None:
        """Ask for a scan, and refresh the display without waiting for it."""

    async def is_between_logins(self) -> bool:
        """Return True during a logout, and while the next desktop is still coming up."""


class _Claim(NamedTuple):
    """Marks a session as being acted on, so that a second press on it is ignored."""

    host: str
    target: str
    effect_is_visible: bool  # Show and the like get a separate claim, to work during a reconnect
    is_an_update: bool  # so does Update all, which takes minutes and leaves most sessions waiting


class Presses:
    """Runs each request in a thread, and passes on its outcomes to the user and the automations."""

    def __init__(
        self, *, machine: Machine, notifier: Notifier, automations: Sequence[Automation], tray: Tray
    ) -> None:
        self.cancel = Cancel()  # requested at Quit, and shared by all the actions
        self._machine = machine
        self._notifier = notifier
        self._automations = automations
        self._tray = tray
        self._claims: set[_Claim] = set()
        # asyncio's own pool has six threads on two cores, and silent hosts could take them all.
        self._threads = ThreadPoolExecutor(_MAX_THREADS, thread_name_prefix="press")

    async def carry_out(self, request: Request) -> None:
        """Carry out the request, report its outcomes, and return when every host is done.

        The hosts run side by side. First the sessions are taken out of their alerts, unless the
        request is automatic, is an update, or has an effect that the user can see, like Show.
        """
        action = request.action
        if not (request.automatic or action.effect_is_visible or action is Update):
            sessions = [session for session in request.sessions if isinstance(session, Session)]
            self._notifier.alerts.acted_on(sessions)
            self._tray.rescan()
        parts = _split_by_host(request)
        await asyncio.gather(*(self._carry_out_on_host(part) for part in parts))

    async def _carry_out_on_host(self, request: Request) -> None:
        """Carry out a request whose sessions are all on one host, report the outcomes, and rescan.

        Sessions that an earlier request is still acting on are skipped. An automatic resume on this
        machine is put off during a logout, and until the next desktop is up.
        """
        is_local = request.sessions[0].host == LOCAL
        if is_automatic_resume(request) and is_local and await self._tray.is_between_logins():
            self._notify_automations(request, outcomes=None)  # it is put off until the next login
            self._tray.rescan()
            return

        unclaimed = self._without_claimed_sessions(request)
        outcomes = await self._claim_and_run(unclaimed)

        if not self.cancel.is_requested:
            if is_automatic_resume(request):
                lost = [session for session in unclaimed.sessions if isinstance(session, Absent)]
                self._notifier.note_resumed(lost)
            self._notify_automations(unclaimed, outcomes)
        if outcomes:
            self._report(request, outcomes)
            self._tray.rescan()

    def _without_claimed_sessions(self, request: Request) -> Request:
        """Return the request without the sessions that an earlier press is still acting on."""
        sessions = tuple(
            session
            for session in request.sessions
            if _claim_for(request, session) not in self._claims
        )
        return request._replace(sessions=sessions)

    async def _claim_and_run(self, request: Request) -> list[Outcome]:
        """Run the request in a thread, claiming its sessions meanwhile. Return the outcomes.

        A Resume of more than three sessions first shows a notification that it has begun.
        """
        claims = {_claim_for(request, session) for session in request.sessions}
        self._claims |= claims
        if request.action is Resume and len(request.sessions) > _MAX_UNANNOUNCED_RESUMES:
            title = f"Resuming {count_noun(len(request.sessions), 'session')}"
            message = Message(
                title, "You will be told how it went.", Colour.BLUE, is_persistent=False
            )
            self._notifier.show_report(request.sessions[0].host, reports.Report(message))
        try:
            return await asyncio.get_running_loop().run_in_executor(
                self._threads, dispatch.press, self._machine, request, self.cancel
            )
        finally:
            self._claims -= claims

    def _notify_automations(self, request: Request, outcomes: Sequence[Outcome] | None) -> None:
        """Pass the outcomes to every automation. None means that the request was put off."""
        now = asyncio.get_running_loop().time()
        for automation in self._automations:
            automation.on_outcomes(request, outcomes, now)

    def _report(self, request: Request, outcomes: list[Outcome]) -> None:
        """Show the outcomes in a notification, or log them if the request is automatic.

        An automatic Resume and a pending reconnect are shown all the same, and so is a pending
        update that is given up. The log, and the report on a pending reconnect, have only what was
        done or failed. A successful action whose effect the user can see, such as Show, is not
        reported.
        """
        action = request.action
        attempts = [
            outcome for outcome in outcomes if outcome.result in (Result.DONE, Result.FAILED)
        ]
        if action is PendingReconnect:
            # The user knows that the press is waiting, so another refusal is not reported.
            if attempts:
                self._show_report(request, attempts)
        elif request.automatic and action is not Resume:
            for outcome in attempts:
                log.info("%s", one_line(f"{outcome.label}, automatically: {outcome.message}"))
            is_given_up = any(not (outcome.ok or outcome.pending) for outcome in outcomes)
            if action is PendingUpdate and is_given_up:
                self._show_report(request, outcomes)
        elif not (action.effect_is_visible and all(outcome.ok for outcome in outcomes)):
            self._show_report(request, outcomes)

    def _show_report(self, request: Request, outcomes: list[Outcome]) -> None:
        """Show a notification about the outcomes, in place of the last report about their host."""
        report = reports.build_report(request, outcomes, self._tray.snapshot)
        self._notifier.show_report(request.sessions[0].host, report)


def _split_by_host(request: Request) -> list[Request]:
    """Return a copy of the request for each host, with only that host's sessions."""
    parts = []
    for host in sorted({session.host for session in request.sessions}):
        sessions = tuple(session for session in request.sessions if session.host == host)
        parts.append(request._replace(sessions=sessions))
    return parts


def _claim_for(request: Request, session: AnySession) -> _Claim:
    """Return the value that marks the session as busy with this request. Nothing is claimed yet."""
    return _Claim(
        host=session.host,
        target=target_of(session),
        effect_is_visible=request.action.effect_is_visible,
        is_an_update=issubclass(request.action, Update),
    )

"""Carrying out a request in the running tray, and reporting what it came to."""

import asyncio
from typing import Protocol

from tray.actions.offers import Request
from tray.actions.reconnect import PendingReconnect
from tray.actions.resume import Resume
from tray.alerts import reports
from tray.alerts.messages import Message
from tray.alerts.notifier import Notifier
from tray.app.automatic import ResumeAgain
from tray.base.log import log
from tray.base.text import count, plain
from tray.base.waiting import Cancel
from tray.hosts import dispatch
from tray.model import LOCAL, Absent, Colour, Outcome, Result, Session, Snapshot
from tray.model.targets import target_of
from tray.scanning.machine import Machine


class RunningTray(Protocol):
    snapshot: Snapshot | None

    def look_again(self) -> None: ...

    async def is_between_logins(self) -> bool: ...


class Presses:
    def __init__(self, machine: Machine, notifier: Notifier, tray: RunningTray) -> None:
        self.cancel, self.resume_again = Cancel(), ResumeAgain()
        self._machine, self._notifier, self._tray = machine, notifier, tray
        self._busy: set[tuple[str, str]] = set()

    async def carry_out(self, request: Request) -> None:
        """Hosts are handled side by side, so that a slow one holds up no other."""
        if not (request.automatic or request.action.effect_is_visible):
            self._notifier.alerts.acted_on([s for s in request.sessions if isinstance(s, Session)])
            self._tray.look_again()
        hosts = {subject.host for subject in request.sessions}
        parts = (tuple(s for s in request.sessions if s.host == host) for host in sorted(hosts))
        await asyncio.gather(*(self._on_one_host(request._replace(sessions=p)) for p in parts))

    async def _on_one_host(self, request: Request) -> None:
        """A second press on what is already under way is ignored."""
        action, host = request.action, request.sessions[0].host
        now = asyncio.get_running_loop().time
        resumes_unasked = request.automatic and action is Resume
        if resumes_unasked and host == LOCAL and await self._tray.is_between_logins():
            self.resume_again.put_off(request.sessions, now())
            self._tray.look_again()
            return
        kind = host if action.effect_is_visible else host + " mending"
        subjects = tuple(s for s in request.sessions if (kind, target_of(s)) not in self._busy)
        claimed = {(kind, target_of(subject)) for subject in subjects}
        self._busy |= claimed
        if action is Resume and len(subjects) > 3:
            title = f"Resuming {count(len(subjects), 'session')}"
            message = Message(title, "A report follows.", Colour.BLUE, lasting=False)
            self._notifier.show_report(host, reports.Report(message))
        try:
            pressed = request._replace(sessions=subjects)
            outcomes = await asyncio.to_thread(dispatch.press, self._machine, pressed, self.cancel)
        finally:
            self._busy -= claimed
        if resumes_unasked and not self.cancel.is_requested:
            self._notifier.note_resumed(one for one in subjects if isinstance(one, Absent))
            self.resume_again.after(subjects, outcomes, now())
        if outcomes:
            self._report(request, outcomes)
            self._tray.look_again()

    def _report(self, request: Request, outcomes: list[Outcome]) -> None:
        action, host = request.action, request.sessions[0].host
        tried = [o for o in outcomes if o.result in (Result.DONE, Result.FAILED)]
        if action is PendingReconnect:
            if tried:
                self._notifier.show_report(
                    host, reports.report(request, tried, self._tray.snapshot)
                )
        elif request.automatic and action is not Resume:
            for outcome in tried:
                log.info("%s", plain(f"{outcome.label}, automatically: {outcome.message}"))
        elif not (action.effect_is_visible and all(outcome.ok for outcome in outcomes)):
            self._notifier.show_report(host, reports.report(request, outcomes, self._tray.snapshot))

"""The running tray: snapshots come in; the icon, the menu and notifications go out."""

import asyncio
import contextlib
import logging
import os
import time
from collections.abc import Callable, Coroutine
from typing import Any, Protocol

from tray import messages, processes
from tray.actions.perform import perform
from tray.alerts import Alerts, Policy
from tray.desktop import menu
from tray.desktop.look import Command, Look, Press
from tray.desktop.notifications import Channel, Notifications
from tray.errors import reason
from tray.messages import Message
from tray.model import Colour, Session, Snapshot
from tray.monitor import Monitor
from tray.offers import Action, Request, target_of
from tray.resume_offer import ResumeOffers
from tray.setup import autostart
from tray.store.notes import Notes
from tray.text import plain
from tray.watcher import Watcher

_REFRESH_SECONDS = 20  # the menu counts in minutes
log = logging.getLogger("tray")


class Desktop(Channel, Protocol):
    def show(self, look: Look) -> None: ...

    async def run(self) -> None: ...


DesktopFactory = Callable[[str, Press, Callable[[str], None]], Desktop]


class App:
    def __init__(self, make_desktop: DesktopFactory, name: str) -> None:
        self._desktop = make_desktop(name, self.press, log.info)
        me = processes.look(os.getpid())
        self._monitor = Monitor(keeper=me.key if me else "")
        self._offers = ResumeOffers(Notes(self._monitor.store))
        self._watcher = Watcher(self._monitor, self._from_watcher)
        self._notifications = Notifications()
        self._alerts = Alerts()
        self._snapshot: Snapshot | None = None
        self._look: Look | None = None
        self._warned: set[str] = set()
        self._busy: set[tuple[str, str]] = set()
        self._tasks: set[asyncio.Task[None]] = set()
        self._timer: asyncio.TimerHandle | None = None
        self._quit = asyncio.Event()

    async def run(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._desktop.show(Look(Colour.GREY, 0, "Looking for sessions", ()))
        self._watcher.start()
        self._spawn(self._desktop.run())
        self._spawn(self._notifications.deliver(self._desktop))
        await self._quit.wait()
        self._watcher.stop()
        await self._notifications.close(self._desktop)

    def quit(self) -> None:
        self._quit.set()

    def press(self, command: Command) -> None:
        if isinstance(command, Request):
            self._spawn(self._act(command))
        elif command == "check":
            self._watcher.refresh()
        elif command == "quit":
            self._monitor.ledger.release()
            self.quit()
        elif command == "end":
            self.quit()
        elif command in ("shutdown", "shutdown-cancelled"):
            self._monitor.ledger.shutting_down = command == "shutdown"
            self._watcher.refresh()
        elif command == "look-again":
            self._watcher.refresh()
        elif command == "at-login":
            self._spawn(self._change(autostart.switch))
        elif command == "desktop-changed":
            self._notifications.retry()
        elif command == "summary" and self._snapshot:
            self._notifications.show("summary", messages.overview(self._snapshot))

    def _from_watcher(self, snapshot: Snapshot) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._receive, snapshot)

    def _receive(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        for warning in self._warned - set(snapshot.warnings):
            self._warned.remove(warning)
        for warning in set(snapshot.warnings) - self._warned:
            self._warned.add(warning)
            self._tell("warning", Message("claude-tray has a problem", warning, Colour.AMBER))
        self._refresh()

    def _refresh(self) -> None:
        if self._snapshot is None or self._quit.is_set():
            return
        if self._timer:
            self._timer.cancel()
        self._timer = self._loop.call_later(_REFRESH_SECONDS, self._refresh)
        if (
            look := menu.look_of(self._snapshot, time.time(), menu.Switches(autostart.is_on()))
        ) != self._look:
            self._look = look
            self._desktop.show(look)
        config = self._monitor.settings.config
        plan = self._alerts.update(self._snapshot, self._loop.time(), Policy(config.verdicts))
        for number in plan.withdraw:
            self._notifications.withdraw(f"alert {number}")
        for alert in plan.announce:
            self._tell(f"alert {alert.number}", messages.about(alert))
        self._offer(self._snapshot, config.resume)
        for moment in (plan.next_look, self._offers.due_at):
            if moment and self._loop.time() < moment < self._timer.when():
                self._timer.cancel()
                self._timer = self._loop.call_at(moment + 0.01, self._refresh)

    def _offer(self, snapshot: Snapshot, setting: str) -> None:
        if self._offers.has_lapsed(snapshot):
            self._notifications.withdraw("offer")
        if setting == "off" or self._monitor.ledger.shutting_down:
            return
        lost = self._offers.due(snapshot, self._loop.time())
        if lost and setting == "auto":
            self._offers.made(lost)
            self._spawn(self._act(Request(Action.RESUME, lost)))
        elif lost:
            everything = snapshot.lost
            self._tell("offer", messages.offer(everything), lambda: self._offers.made(everything))

    async def _change(self, change: Callable[[], None]) -> None:
        await asyncio.to_thread(change)
        self._refresh()

    def _tell(
        self, key: str, message: Message, on_delivery: Callable[[], None] | None = None
    ) -> None:
        log.info("%s", plain(f"{message.title}. {message.body}", 600))
        self._notifications.show(key, message, on_delivery)

    async def _act(self, request: Request) -> None:
        """A second press on what is already under way is ignored."""
        subjects = tuple(s for s in request.subjects if (s.host, target_of(s)) not in self._busy)
        claimed = {(subject.host, target_of(subject)) for subject in subjects}
        self._busy |= claimed
        try:
            outcomes = await asyncio.to_thread(perform, request._replace(subjects=subjects))
        finally:
            self._busy -= claimed
        self._watcher.refresh()
        self._alerts.acted_on([one for one in subjects if isinstance(one, Session)])
        if outcomes and not (request.action is Action.DISMISS and all(o.ok for o in outcomes)):
            self._tell("report", messages.report(request, outcomes))

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        def finished(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and (error := task.exception()):
                log.debug("A task failed", exc_info=error)
                self._tell("error", Message("That did not work", reason(error), Colour.AMBER))

        task = self._loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(finished)

"""The running tray: snapshots come in; the icon, the menu and notifications go out."""

import asyncio
import contextlib
import logging
import os
import time
from collections.abc import Callable, Coroutine
from typing import Any, Protocol

from tray.actions.offers import QUIET_ON_SUCCESS, Action, Request, target_of
from tray.alerts import messages, on_alert
from tray.alerts.announcer import Announcer
from tray.alerts.messages import Message
from tray.app.auto_reconnect import AutoReconnect
from tray.base import opening, paths, processes
from tray.base.errors import Failed, reason
from tray.base.text import count, plain
from tray.config import editing
from tray.desktop import menu
from tray.desktop.appearance import Appearance, Command, Press
from tray.desktop.notifications import Channel, Notifications
from tray.hosts.all_hosts import AllHosts
from tray.hosts.perform import perform
from tray.model import Colour, Result, Session, Snapshot, Verdict, documents
from tray.scanning.machine import Machine
from tray.setup import autostart
from tray.store.notes import Notes

_REFRESH_SECONDS = 20  # the menu counts in minutes
log = logging.getLogger("tray")


class Desktop(Channel, Protocol):
    def show(self, look: Appearance) -> None: ...

    async def run(self) -> None: ...


DesktopFactory = Callable[[str, Press, Callable[[str], None]], Desktop]


class App:
    def __init__(self, make_desktop: DesktopFactory, name: str) -> None:
        me = processes.look(os.getpid())
        self._prefix = "" if name == paths.APP else "Demo: "
        self._desktop = make_desktop(name, self.press, log.info)
        self._machine = Machine(keeper=me.key if me else "")
        self._hosts = AllHosts(self._machine, self._from_hosts)
        self._notifications = Notifications()
        self._announcer = Announcer(Notes(self._machine.store), self)
        self._auto_reconnect = AutoReconnect()
        self._snapshot: Snapshot | None = None
        self._look: Appearance | None = None
        self._busy: set[tuple[str, str]] = set()
        self._tasks: set[asyncio.Task[None]] = set()
        self._timer: asyncio.TimerHandle | None = None
        self._forwarding = asyncio.Semaphore(2)
        self._forwarding_fault: str | None = None
        self._quit = asyncio.Event()

    async def run(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._desktop.show(Appearance(Colour.GREY, 0, "Looking for sessions", ()))
        self._hosts.start()
        self._spawn(self._desktop.run())
        self._spawn(self._notifications.deliver(self._desktop))
        await self._quit.wait()
        self._hosts.stop()
        await self._notifications.close(self._desktop)

    def press(self, command: Command) -> None:
        if isinstance(command, Request):
            self._spawn(self._act(command))
            return
        quiet = self._announcer.quiet
        match command.split(":", 1):
            case ["check" | "look-again"]:
                self._auto_reconnect.look_again()
                self._hosts.refresh()
                self._refresh()
            case ["quit"]:
                self._machine.ledger.release()
                self._quit.set()
            case ["end"]:
                self._quit.set()
            case ["shutdown" | "shutdown-cancelled"]:
                self._machine.ledger.shutting_down = command == "shutdown"
                self._hosts.refresh()
            case ["desktop-changed"]:
                self._notifications.retry()
            case ["vanished", identifier]:
                self._notifications.show_again(identifier)
            case ["summary"] if self._snapshot:
                self._notifications.show("summary", messages.overview(self._snapshot))
            case ["at-login"]:
                self._change(autostart.switch)
            case ["auto-reconnect"]:
                self._change(editing.switch_auto_reconnect)
            case ["notify", verdict]:
                self._change(lambda: editing.switch_verdict(Verdict(verdict)))
            case ["snooze", seconds]:
                self._change(lambda: quiet.snooze(float(seconds)))
            case ["mute", session_id]:
                self._change(lambda: quiet.switch_mute(session_id))
            case ["settings"]:
                self._change(lambda: opening.document(editing.ensure_file()))

    def tell(
        self, key: str, message: Message, on_delivery: Callable[[], None] | None = None
    ) -> None:
        log.info("%s", plain(f"{message.title}. {message.body}", 600))
        message = message._replace(title=self._prefix + message.title)
        self._notifications.show(key, message, on_delivery)

    def withdraw(self, key: str) -> None:
        self._notifications.withdraw(key)

    def forward(self, event: documents.Json) -> None:
        self._spawn(self._forward(self._machine.settings.config.on_alert, event))

    def _from_hosts(self, snapshot: Snapshot) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._receive, snapshot)

    def _receive(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._refresh()

    def _refresh(self) -> None:
        if (snapshot := self._snapshot) is None or self._quit.is_set():
            return
        now, config = self._loop.time(), self._machine.settings.config
        self._refresh_at(now + _REFRESH_SECONDS)  # first, so that a failure below is not the end
        quiet, shutting_down = self._announcer.quiet, self._machine.ledger.shutting_down
        switches = menu.Switches(autostart.is_on(), config, quiet.muted, quiet.snoozed_for)
        if (
            look := menu.appearance_of(snapshot, time.time(), switches, self._prefix)
        ) != self._look:
            self._look = look
            self._desktop.show(look)
        moments = self._announcer.update(snapshot, config, now, shutting_down=shutting_down)
        if config.auto_reconnect and not shutting_down:
            if request := self._auto_reconnect.due(snapshot, now):
                self.press(request)
            moments.append(self._auto_reconnect.due_at)
        coming = [moment + 0.01 for moment in moments if moment and moment > now]
        self._refresh_at(min([now + _REFRESH_SECONDS, *coming]))

    def _refresh_at(self, moment: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = self._loop.call_at(moment, self._refresh)

    def _change(self, change: Callable[[], None]) -> None:
        async def apply() -> None:
            await asyncio.to_thread(change)
            self._hosts.refresh()
            self._refresh()

        self._spawn(apply())

    async def _forward(self, command: tuple[str, ...], event: documents.Json) -> None:
        try:
            async with self._forwarding:
                await asyncio.to_thread(on_alert.run, command, event)
            self._forwarding_fault = None
        except Failed as error:
            if error.args[0] != self._forwarding_fault:
                self._forwarding_fault, body = error.args[0], "\n".join(error.args)
                self.tell("on_alert", Message("An alert was not passed on", body, Colour.AMBER))

    async def _act(self, request: Request) -> None:
        """Hosts are handled side by side, so that a slow one holds up no other."""
        hosts = {subject.host for subject in request.subjects}
        parts = (tuple(s for s in request.subjects if s.host == host) for host in sorted(hosts))
        await asyncio.gather(*(self._act_on_host(request._replace(subjects=p)) for p in parts))

    async def _act_on_host(self, request: Request) -> None:
        """A second press on what is already under way is ignored."""
        action, host = request.action, request.subjects[0].host
        kind = host if action in QUIET_ON_SUCCESS else host + " mending"
        subjects = tuple(s for s in request.subjects if (kind, target_of(s)) not in self._busy)
        claimed = {(kind, target_of(subject)) for subject in subjects}
        self._busy |= claimed
        if action is Action.RESUME and len(subjects) > 3:
            title = f"Resuming {count(len(subjects), 'session')}"
            self.tell(f"report {host}", Message(title, "One at a time.", Colour.BLUE, (), False))
        try:
            outcomes = await asyncio.to_thread(perform, request._replace(subjects=subjects))
        finally:
            self._busy -= claimed
        if request.automatic:
            outcomes = [o for o in outcomes if o.result in (Result.DONE, Result.FAILED)]
            for outcome in outcomes:
                log.info("%s", plain(f"{outcome.label}, automatically: {outcome.message}"))
        elif action not in QUIET_ON_SUCCESS:
            self._announcer.alerts.acted_on([one for one in subjects if isinstance(one, Session)])
        if outcomes:
            self._hosts.refresh()
            is_plain = action in QUIET_ON_SUCCESS and all(outcome.ok for outcome in outcomes)
            if not (request.automatic or is_plain):
                self.tell(f"report {host}", messages.report(request, outcomes))

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        def finished(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and (error := task.exception()):
                log.debug("A task failed", exc_info=error)
                self.tell("error", Message("That did not work", reason(error), Colour.AMBER))

        task = self._loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(finished)

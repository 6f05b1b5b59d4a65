"""The running tray: snapshots come in; the icon, the menu and notifications go out.

What each signal asks of the tray.
"""

import asyncio
import contextlib
import os
import signal
import time
from collections.abc import Callable, Coroutine, Mapping
from typing import Any, Protocol, assert_never

from tray.actions.offers import Request
from tray.actions.reconnect import PendingReconnect
from tray.actions.show import Show
from tray.alerts import messages, on_alert
from tray.alerts.messages import Message
from tray.alerts.notifier import Notifier
from tray.app.automatic import AutoReconnect, ContinueAfterErrors, ContinueOnceReset, ResumeOnceOpen
from tray.app.presses import Presses
from tray.base import desktop_session, paths
from tray.base.errors import Failed, reason
from tray.base.log import log
from tray.base.text import plain
from tray.config import editing
from tray.desktop import menu
from tray.desktop.commands import (
    Appearance,
    Command,
    IconState,
    Mute,
    NewLogin,
    Next,
    PlainCommand,
    Press,
    Snooze,
    SwitchVerdict,
    Vanished,
)
from tray.desktop.notifications import Channel, Notifications
from tray.hosts import status
from tray.hosts.watch import AllHosts
from tray.ledger import crash_watch
from tray.model import Colour, Snapshot, json_format
from tray.scanning.machine import Machine
from tray.scanning.scanner import Schedule
from tray.setup import autostart, running_tray
from tray.setup.running_tray import POKE, Installation

_REFRESH_SECONDS = 30  # the menu counts in minutes


# Ctrl+C is the user's wish. The other two may be a logout, which the ledger should notice.
_ENDINGS = {
    signal.SIGINT: PlainCommand.QUIT,
    signal.SIGTERM: PlainCommand.TERMINATE,
    signal.SIGHUP: PlainCommand.TERMINATE,
}


class Desktop(Channel, Protocol):
    def show(self, appearance: Appearance) -> None: ...

    async def run(self) -> None: ...

    async def is_between_logins(self) -> bool: ...


DesktopFactory = Callable[[str, Press, Callable[[str], None]], Desktop]


class App:
    def __init__(self, machine: Machine, make_desktop: DesktopFactory, name: str) -> None:
        self._prefix = "" if name == paths.APP else "Demo: "
        self._desktop = make_desktop(name, self.press, log.info)
        self._machine = machine
        self._schedule = Schedule()
        self._notifications = Notifications()
        self._notifier = Notifier(machine.notes, self)
        self._auto_reconnect, self._pending = AutoReconnect(), AutoReconnect(PendingReconnect)
        self._presses = Presses(machine, self._notifier, self)
        self._continuing, self._installation = ContinueAfterErrors(), Installation()
        self._once_open, self._once_reset = ResumeOnceOpen(), ContinueOnceReset()
        self._compositor = autostart.compositor_without_autostart()
        self.new_login: Mapping[str, str] | None = None  # to start again in, once it has quit
        self.snapshot: Snapshot | None = None
        self._appearance: Appearance | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._forwarding = asyncio.Semaphore(2)
        self._forwarding_fault: str | None = None
        self._quit = asyncio.Event()
        self._under_way: set[asyncio.Task[None]] = set()

    async def run(self) -> None:
        self._machine.ledger.start_watching()
        with crash_watch.standing_by(self._machine.ledger.tray):
            await self._run_until_quit()

    async def _run_until_quit(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._desktop.show(Appearance(IconState(Colour.GREY), "Looking for sessions", ()))
        self._schedule.start()
        self._refreshing = self._schedule.every(
            lambda: _REFRESH_SECONDS, lambda: self._on_the_loop(self._keep_current)
        )
        self._hosts = AllHosts(self._machine, self._schedule, self._from_hosts)
        self._spawn(self._desktop.run())
        self._spawn(self._notifications.deliver(self._desktop))
        await self._quit.wait()
        self._presses.cancel.request()
        self._schedule.stop()
        self._hosts.stop()
        if self._under_way:
            log.info("Stopping after what is under way.")
        await asyncio.gather(*self._under_way, return_exceptions=True)
        self._machine.ledger.save()
        await self._notifications.close(self._desktop)

    def press(self, command: Command) -> None:
        quiet = self._notifier.quiet
        match command:
            case Request():
                task = self._spawn(self._presses.carry_out(command))
                self._under_way.add(task)
                task.add_done_callback(self._under_way.discard)
            case Next(token):
                self._go_to_next(token)
            case PlainCommand.CHECK_NOW:
                self._auto_reconnect.look_again()
                self.look_again()
            case PlainCommand.POKED:
                self._keep_current()
            case PlainCommand.QUIT:
                self._machine.ledger.stop_watching()
                self._quit.set()
            case PlainCommand.TERMINATE if running_tray.was_told_to_quit(self._machine.notes):
                self.press(PlainCommand.QUIT)
            case PlainCommand.TERMINATE:
                self._machine.ledger.note_end_of_tray()
                self._quit.set()
            case PlainCommand.SHUTDOWN_BEGINS | PlainCommand.SHUTDOWN_CANCELLED:
                self._machine.shutting_down = command is PlainCommand.SHUTDOWN_BEGINS
                self._machine.ledger.note_shutdown(is_announced=self._machine.shutting_down)
                self._hosts.refresh()
            case PlainCommand.DESKTOP_CHANGED:
                self._notifications.retry()
            case NewLogin(variables):
                if not self._prefix:  # the demo lives in its one process
                    self._spawn(self._leave_for(variables))
            case PlainCommand.NO_TRAY_ON_GNOME:
                self._notifier.notify_once("no tray", messages.NO_TRAY_ON_GNOME)
            case PlainCommand.TRAY_FOUND:
                self.withdraw("no tray")
            case Vanished(key):
                self._notifications.show_again(key)
            case PlainCommand.SUMMARY:
                if self.snapshot:
                    self._notifications.show("summary", messages.overview(self.snapshot))
            case PlainCommand.SWITCH_AT_LOGIN:
                self._switch_at_login()
            case PlainCommand.SWITCH_AUTO_RECONNECT:
                self._change(editing.switch_auto_reconnect)
            case PlainCommand.SWITCH_LONG_TURNS:
                self._change(editing.switch_long_turns)
            case SwitchVerdict(verdict):
                self._change(lambda: editing.switch_verdict(verdict))
            case Snooze(seconds):
                self._change(lambda: quiet.snooze(seconds))
            case Mute(session_id, on):
                self._change(lambda: quiet.mute(session_id, on=on))
            case PlainCommand.OPEN_SETTINGS:
                self._change(lambda: desktop_session.open_document(editing.ensure_file()))
            case _:
                assert_never(command)

    def notify(
        self, notification_id: str, message: Message, on_delivery: Callable[[], None] | None = None
    ) -> None:
        log.info("%s", plain(f"{message.title}. {message.text}", 600))
        message = message._replace(title=self._prefix + message.title)
        self._notifications.show(notification_id, message, on_delivery)

    def withdraw(self, notification_id: str) -> None:
        self._notifications.withdraw(notification_id)

    def forward(self, event: json_format.Json) -> None:
        self._spawn(self._forward(self._machine.settings.config.on_alert, event))

    def look_again(self) -> None:
        self._hosts.refresh()
        self._refresh()

    async def is_between_logins(self) -> bool:
        return await self._desktop.is_between_logins()

    def _go_to_next(self, token: str | None) -> None:
        if session := self.snapshot and status.take_next(self._machine, self.snapshot):
            self.press(Request(Show, (session,), activation_token=token))
        else:
            self.notify("next", Message(status.NOBODY_NEEDS_YOU, "", Colour.GREEN, lasting=False))

    def _switch_at_login(self) -> None:
        if advice := autostart.in_place_of_switching(self._compositor):
            self.notify("at login", Message("Start at login", advice, Colour.BLUE))
        else:
            self._change(autostart.switch)

    def _keep_current(self) -> None:
        async def renew() -> None:
            if not self._prefix and await self._installation.was_renewed():
                await self._leave_for(dict(os.environ))

        self._refresh()
        self._spawn(renew())

    def _on_the_loop(self, work: Callable[[], None]) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(work)

    def _from_hosts(self, snapshot: Snapshot) -> None:
        self._on_the_loop(lambda: self._receive(snapshot))

    def _receive(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self._refresh()

    def _refresh(self) -> None:
        if (snapshot := self.snapshot) is None or self._quit.is_set():
            return
        now, config = self._loop.time(), self._machine.settings.config
        quiet, shutting_down = self._notifier.quiet, self._machine.shutting_down
        switches = menu.Switches(
            autostart.is_on(self._compositor), config, quiet.muted, quiet.snoozed_for
        )
        if (
            appearance := menu.appearance_of(snapshot, time.time(), switches, self._prefix)
        ) != self._appearance:
            self._appearance = appearance
            self._desktop.show(appearance)
        moments = self._notifier.update(snapshot, config, now, shutting_down=shutting_down)
        habits = (
            (True, self._pending),
            (True, self._once_open),
            (True, self._once_reset),
            (config.auto_reconnect, self._auto_reconnect),
            (config.resume == "auto", self._presses.resume_again),
            (config.continue_interrupted, self._continuing),
        )
        for is_on, habit in habits if not shutting_down else ():
            if is_on and (request := habit.due(snapshot, now)):
                self.press(request)
            moments.append(habit.due_at if is_on else None)
        if coming := [moment - now for moment in moments if moment and moment > now]:
            self._refreshing.run_within(min(coming) + 0.01)

    async def _leave_for(self, variables: Mapping[str, str]) -> None:
        while self._under_way:
            await asyncio.wait(self._under_way)
        if not self._quit.is_set():
            self.new_login = variables
            self._quit.set()

    def _change(self, change: Callable[[], None]) -> None:
        async def apply() -> None:
            await asyncio.to_thread(change)
            self.look_again()

        self._spawn(apply())

    async def _forward(self, command: tuple[str, ...], event: json_format.Json) -> None:
        try:
            async with self._forwarding:
                await asyncio.to_thread(on_alert.run, command, event)
            self._forwarding_fault = None
            self.withdraw("on_alert")
        except Failed as error:
            if error.args[0] != self._forwarding_fault:
                self._forwarding_fault, body = error.args[0], "\n".join(error.args)
                self.notify("on_alert", Message("An alert was not passed on", body, Colour.AMBER))

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        def finished(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and (error := task.exception()):
                log.debug("A task failed", exc_info=error)
                self.notify(
                    "error",
                    Message("That did not work", reason(error), Colour.AMBER, lasting=False),
                )

        task = self._loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(finished)
        return task


def signal_commands() -> dict[signal.Signals, PlainCommand]:
    """Less those that it was started to ignore, as under nohup."""
    heeded = {n: ending for n, ending in _ENDINGS.items() if signal.getsignal(n) != signal.SIG_IGN}
    return {**heeded, POKE: PlainCommand.POKED}

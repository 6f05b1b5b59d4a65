"""This module is the running tray, which turns snapshots into an icon, a menu and notifications.

`RunningTray` lives on one asyncio loop. Snapshots come in from other threads and lead to
`_refresh`. Clicks, signals and system events come in as commands through `handle_command`.
Nothing here may block the loop: store work goes to the `StoreThread`, and other slow work to a
worker thread.
"""

import asyncio
import contextlib
import os
import signal
from collections.abc import Callable, Coroutine, Mapping
from typing import Any, Protocol, assert_never

from tray.actions.offers import Request
from tray.actions.show import Show
from tray.alerts import messages, on_alert
from tray.alerts.messages import Message
from tray.alerts.notifier import NOTE_NAMES, Notifier
from tray.app.automatic import all_automations
from tray.app.display import Display
from tray.app.presses import Presses
from tray.app.store_thread import CachedNotes, StoreThread
from tray.base import desktop_session, paths
from tray.base.errors import Failed, describe_error
from tray.base.log import log
from tray.base.text import one_line, with_full_stop
from tray.config import Config, editing
from tray.desktop import menu
from tray.desktop.commands import (
    Appearance,
    AwaitSafeReboot,
    Command,
    CommandHandler,
    Mute,
    NewLogin,
    NotificationVanished,
    PlainCommand,
    ShowNextSession,
    Snooze,
    SwitchVerdict,
)
from tray.desktop.notifications import Channel, Notifications
from tray.hosts.next_session import NOBODY_NEEDS_YOU, take_next_session
from tray.hosts.watch import AllHostsWatcher
from tray.ledger import crash_watch
from tray.model import Colour, Snapshot, json_format
from tray.scanning.machine import Machine
from tray.scanning.scanner import Schedule
from tray.setup import autostart, running_tray
from tray.setup.running_tray import POKE_SIGNAL, Installation

_TICK_SECONDS = 30  # often enough for the menu, which shows times in minutes
_TICK_MARGIN_SECONDS = 0.01  # an early tick must come just after the time that it is meant for
_MAX_ON_ALERT_COMMANDS = 2  # how many may run at the same time
_MAX_LOGGED_LENGTH = 600

# Ctrl+C is the user's wish. The other two may be a logout, which the ledger should notice.
_EXIT_SIGNALS = {
    signal.SIGINT: PlainCommand.QUIT,
    signal.SIGTERM: PlainCommand.TERMINATE,
    signal.SIGHUP: PlainCommand.TERMINATE,
}


class Desktop(Channel, Protocol):
    """What the tray needs from a platform, besides delivering notifications."""

    def show(self, appearance: Appearance) -> None:
        """Draw the icon and the menu."""

    async def run(self) -> None:
        """Follow the desktop and the system for as long as the tray runs."""

    async def is_between_logins(self) -> bool:
        """Return True during a logout, and while the next desktop is still coming up."""


# Takes the tray's name, the function that receives commands, and one that prints a status line.
DesktopFactory = Callable[[str, CommandHandler, Callable[[str], None]], Desktop]


class RunningTray:
    """The tray from its start until Quit. Any `name` but the program's own makes it the demo."""

    def __init__(self, machine: Machine, make_desktop: DesktopFactory, name: str) -> None:
        self.snapshot: Snapshot | None = None  # the latest; None until the first scan is done
        # After `run`, the environment variables to start the tray again with. None is a real exit.
        self.restart_variables: Mapping[str, str] | None = None

        self._machine = machine
        self._is_demo = name != paths.APP
        self._title_prefix = "Demo: " if self._is_demo else ""
        self._desktop = make_desktop(name, self.handle_command, log.info)
        self._display = Display(self._desktop.show, self._title_prefix)
        self._notifications = Notifications()
        self._schedule = Schedule()
        self._installation = Installation()

        self._store_thread = StoreThread()
        self._notes = CachedNotes(machine.notes, NOTE_NAMES, self._store_thread)
        self._compositor = autostart.compositor_without_autostart()
        self._starts_at_login = autostart.is_enabled(self._compositor)

        self._notifier = Notifier(self._notes, self)
        self._automations = all_automations()
        self._presses = Presses(
            machine=machine, notifier=self._notifier, automations=self._automations, tray=self
        )
        self._on_alert_slots = asyncio.Semaphore(_MAX_ON_ALERT_COMMANDS)
        self._on_alert_error: str | None = None  # the failure that the user was last shown

        self._tasks: set[asyncio.Task[None]] = set()  # asyncio itself holds them only weakly
        self._request_tasks: set[asyncio.Task[None]] = set()  # the tasks that Quit waits for
        self._quit = asyncio.Event()

    async def run(self) -> None:
        """Run the tray until it is told to quit, and then finish the actions and writes under way.

        Meanwhile a helper process waits to note in the ledger if the tray crashes.
        """
        self._machine.ledger.start_watching()
        with crash_watch.watching_for_crash(self._machine.ledger.tray_process_key):
            self._start()
            await self._quit.wait()
            await self._stop()

    def _start(self) -> None:
        """Show the icon, and start the scans, the ticks and the delivery of notifications."""
        self._loop = asyncio.get_running_loop()
        self._desktop.show(menu.starting_appearance())
        self._schedule.start()
        self._tick_job = self._schedule.every(
            lambda: _TICK_SECONDS, lambda: self._call_on_loop(self._tick)
        )
        self._hosts = AllHostsWatcher(self._machine, self._schedule, self._on_snapshot)
        self._spawn(self._desktop.run())
        self._spawn(self._notifications.deliver(self._desktop))

    async def _stop(self) -> None:
        """Stop scanning, cancel and await the actions, withdraw the notifications, and save.

        A cancelled action still finishes the sessions that it has begun.
        """
        self._presses.cancel.request()
        self._schedule.stop()
        self._hosts.stop()
        if self._request_tasks:
            log.info("Stopping as soon as the current action has finished.")
        await asyncio.gather(*self._request_tasks, return_exceptions=True)

        # Changes that could not be stored earlier were kept in memory. Try once more to store them.
        self._store_thread.submit(self._machine.ledger.save)
        self._store_thread.submit(self._machine.notes.save)
        await self._notifications.close(self._desktop)
        await self._store_thread.finish()

    # Commands

    def handle_command(self, command: Command) -> None:
        """Carry out a command from the menu, a notification, a signal or an automation.

        Call this on the event loop. Slow work is only started, and is not waited for.
        """
        match command:
            case Request():
                task = self._spawn(self._presses.carry_out(command))
                self._request_tasks.add(task)
                task.add_done_callback(self._request_tasks.discard)
            case ShowNextSession(activation_token):
                self._spawn(self._show_next_session(activation_token))
            case PlainCommand.CHECK_NOW:
                for automation in self._automations:
                    automation.on_wake()
                self.rescan()
                self._reload_from_disk()
            case PlainCommand.POKED:
                self._tick()
            case PlainCommand.QUIT:
                self._store_thread.submit(self._machine.ledger.stop_watching)
                self._quit.set()
            case PlainCommand.TERMINATE:
                self._store_thread.submit(self._record_termination)
                self._quit.set()
            case PlainCommand.SHUTDOWN_BEGINS:
                self._set_shutting_down(True)
            case PlainCommand.SHUTDOWN_CANCELLED:
                self._set_shutting_down(False)
            case PlainCommand.DESKTOP_CHANGED:
                self._notifications.retry()
            case NewLogin(variables):
                if not self._is_demo:  # the demo would not survive a restart of its process
                    self._spawn(self._restart_with(variables))
            case PlainCommand.NO_TRAY_ON_GNOME:
                self._notifier.notify_once("no tray", messages.NO_TRAY_ON_GNOME)
            case PlainCommand.TRAY_FOUND:
                self.withdraw("no tray")
            case NotificationVanished(notification_id):
                self._notifications.show_again(notification_id)
            case PlainCommand.SUMMARY:
                if self.snapshot:
                    self._notifications.show("summary", messages.overview_message(self.snapshot))
            case PlainCommand.SWITCH_AT_LOGIN:
                self._spawn(self._switch_start_at_login())
            case PlainCommand.SWITCH_AUTO_RECONNECT:
                self._run_then_rescan(editing.toggle_auto_reconnect)
            case PlainCommand.SWITCH_LONG_TURNS:
                self._run_then_rescan(editing.toggle_long_turns)
            case SwitchVerdict(verdict):
                self._run_then_rescan(lambda: editing.toggle_verdict(verdict))
            case Snooze(seconds):
                self._notifier.quiet.snooze(seconds)
                self.rescan()
            case Mute(session_id, on):
                self._notifier.quiet.mute(session_id, on=on)
                self.rescan()
            case AwaitSafeReboot(host, on):
                self._notifier.reboot_watch.set_awaited(host, on=on)
                self.rescan()
            case PlainCommand.OPEN_SETTINGS:
                self._run_then_rescan(lambda: desktop_session.open_document(editing.ensure_file()))
            case _:
                assert_never(command)

    async def _show_next_session(self, activation_token: str | None) -> None:
        """Start Show for the next session that needs the user, or notify that none does.

        The visit is stored, so the next call goes on to another session. `activation_token` comes
        from the click, and lets a window take the focus.
        """
        session = None
        if snapshot := self.snapshot:
            session = await self._store_thread.submit(
                lambda: take_next_session(self._machine, snapshot)
            )
        if self._quit.is_set():
            return
        if session:
            self.handle_command(Request(Show, (session,), activation_token=activation_token))
        else:
            self.notify("next", Message(NOBODY_NEEDS_YOU, "", Colour.GREEN, is_persistent=False))

    def _record_termination(self) -> None:
        """Write to the ledger that SIGTERM or SIGHUP is ending the tray. Runs in the store thread.

        After `claude-tray quit`, the tray is taken off the records. Any other signal may be a
        logout, so its time is written to the records that this tray watches.
        """
        if running_tray.was_told_to_quit(self._machine.notes):
            self._machine.ledger.stop_watching()
        else:
            self._machine.ledger.note_end_of_tray()

    def _set_shutting_down(self, is_shutting_down: bool) -> None:
        """Note that a system shutdown has begun, or with False that it was cancelled.

        The machine is told at once. The write to the ledger is queued, and a scan follows it.
        """
        self._machine.shutting_down = is_shutting_down
        written = self._store_thread.submit(
            lambda: self._machine.ledger.note_shutdown(is_shutting_down=is_shutting_down)
        )
        written.add_done_callback(lambda _: self._hosts.refresh())

    async def _restart_with(self, variables: Mapping[str, str]) -> None:
        """Wait until no action is under way, and then make the tray quit in order to restart.

        `variables` are the environment variables for the new tray. A tray that is already quitting
        is not restarted.
        """
        while self._request_tasks:
            await asyncio.wait(self._request_tasks)
        if not self._quit.is_set():
            self.restart_variables = variables
            self._quit.set()

    async def _switch_start_at_login(self) -> None:
        """Toggle "Start at login", and refresh the menu.

        If that takes an edit of the compositor's config, only notify the user how to make it.
        """
        if advice := await asyncio.to_thread(autostart.manual_toggle_advice, self._compositor):
            self.notify("at login", Message("Start at login", advice, Colour.BLUE))
        else:
            await asyncio.to_thread(autostart.toggle)
        await self._reload_start_at_login()

    def _run_then_rescan(self, work: Callable[[], None]) -> None:
        """From the loop, start blocking work in a thread, and scan if it succeeds.

        If the work raises, the user is notified of the error instead.
        """

        async def run() -> None:
            await asyncio.to_thread(work)
            self.rescan()

        self._spawn(run())

    # What `Notifier` and `Presses` call

    def notify(
        self, notification_id: str, message: Message, on_delivery: Callable[[], None] | None = None
    ) -> None:
        """Log a message to the terminal, and show it in place of any notification with this id.

        `on_delivery` is called once the notification has been shown.
        """
        log.info(
            "%s", one_line(f"{with_full_stop(message.title)} {message.text}", _MAX_LOGGED_LENGTH)
        )
        message = message._replace(title=self._title_prefix + message.title)
        self._notifications.show(notification_id, message, on_delivery)

    def withdraw(self, notification_id: str) -> None:
        """Take a notification off the screen, if it is there."""
        self._notifications.withdraw(notification_id)

    def forward(self, event: json_format.Json) -> None:
        """Start the user's `on_alert` command with the event as its input, without waiting."""
        self._spawn(self._run_on_alert(self._machine.settings.config.on_alert, event))

    def rescan(self) -> None:
        """Ask for a scan, and refresh the display without waiting for it."""
        self._hosts.refresh()
        self._refresh()

    async def is_between_logins(self) -> bool:
        """Return True during a logout, and while the next desktop is still coming up."""
        return await self._desktop.is_between_logins()

    async def _run_on_alert(self, command: tuple[str, ...], event: json_format.Json) -> None:
        """Run the `on_alert` command with the event, after waiting if two are running already.

        A failure is shown in a notification, unless it repeats the last one. A success withdraws
        that notification.
        """
        try:
            async with self._on_alert_slots:
                await asyncio.to_thread(on_alert.run, command, event)
        except Failed as error:
            if error.args[0] != self._on_alert_error:
                self._on_alert_error = error.args[0]
                body = "\n".join(error.args)
                self.notify("on_alert", Message("An alert was not passed on", body, Colour.AMBER))
        else:
            self._on_alert_error = None
            self.withdraw("on_alert")

    # Staying up to date

    def _on_snapshot(self, snapshot: Snapshot) -> None:
        """Have the loop keep a new snapshot and refresh. Runs in a scan's or a host's thread."""

        def receive() -> None:
            self.snapshot = snapshot
            self._refresh()

        self._call_on_loop(receive)

    def _tick(self) -> None:
        """Refresh, start reloading the notes and "Start at login", and restart if reinstalled.

        A tick comes every 30 s, when an alert or an automation is due, and when a command such as
        `claude-tray mute` signals the tray. The demo never restarts.
        """
        self._refresh()
        self._reload_from_disk()
        if not self._is_demo:
            self._spawn(self._restart_if_reinstalled())

    def _reload_from_disk(self) -> None:
        """Start reading the notes and the state of "Start at login" again, each in a thread."""
        self._spawn(self._reload_notes())
        self._spawn(self._reload_start_at_login())

    async def _reload_notes(self) -> None:
        """Pick up the mutes and snoozes of other processes, and refresh if anything changed."""
        if await self._notes.reload():
            self._refresh()

    async def _reload_start_at_login(self) -> None:
        """Find out whether the tray starts at login, and refresh if that has changed."""
        starts_at_login = await asyncio.to_thread(autostart.is_enabled, self._compositor)
        if starts_at_login != self._starts_at_login:
            self._starts_at_login = starts_at_login
            self._refresh()

    async def _restart_if_reinstalled(self) -> None:
        """Restart the tray if claude-tray was installed again, and the new copy can be imported."""
        if await self._installation.was_reinstalled():
            await self._restart_with(dict(os.environ))

    def _refresh(self) -> None:
        """Update the icon, the menu and the notifications, and start the automations that are due.

        If something will be due before the next tick, that tick is brought forward. Nothing is done
        before the first snapshot or after Quit, and no automation starts during a shutdown.
        """
        snapshot = self.snapshot
        if snapshot is None or self._quit.is_set():
            return
        now = self._loop.time()
        config = self._machine.settings.config
        shutting_down = self._machine.shutting_down

        self._update_appearance(snapshot, config)
        due_times = self._notifier.update(snapshot, config, now, shutting_down=shutting_down)
        if not shutting_down:
            due_times += self._run_automations(snapshot, config, now)

        upcoming = [due_at for due_at in due_times if due_at is not None and due_at > now]
        if upcoming:
            self._tick_job.run_within(min(upcoming) - now + _TICK_MARGIN_SECONDS)

    def _update_appearance(self, snapshot: Snapshot, config: Config) -> None:
        """Redraw the icon and the menu, if they would look different."""
        switches = menu.Switches(
            at_login=self._starts_at_login,
            config=config,
            muted=self._notifier.quiet.muted,
            snoozed_for=self._notifier.quiet.snoozed_for,
            awaited_reboots=self._notifier.reboot_watch.awaited,
        )
        self._display.update(snapshot, switches)

    def _run_automations(
        self, snapshot: Snapshot, config: Config, now: float
    ) -> list[float | None]:
        """Start the request of each enabled automation that is due.

        Returns each enabled automation's `due_at`: a time on the loop's clock, or None.
        """
        due_times = []
        for automation in self._automations:
            if not automation.is_enabled(config):
                continue
            if request := automation.due(snapshot, now):
                self.handle_command(request)
            due_times.append(automation.due_at)
        return due_times

    # The event loop

    def _call_on_loop(self, callback: Callable[[], None]) -> None:
        """Have the loop run a callback soon, unless it has closed. Any thread may call this."""
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(callback)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Start and return a task for a coroutine. If it raises, log that and notify the user."""

        def on_done(task: asyncio.Task[None]) -> None:
            """Forget the finished task. If it raised, log the error and notify the user."""
            self._tasks.discard(task)
            if not task.cancelled() and (error := task.exception()):
                log.debug("A task failed", exc_info=error)
                message = Message(
                    "That did not work", describe_error(error), Colour.AMBER, is_persistent=False
                )
                self.notify("error", message)

        task = self._loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(on_done)
        return task


def signal_commands() -> dict[signal.Signals, PlainCommand]:
    """Return the command for each signal that the tray handles.

    An exit signal that the process was started to ignore, as under nohup, stays ignored.
    """
    commands = {
        number: command
        for number, command in _EXIT_SIGNALS.items()
        if signal.getsignal(number) != signal.SIG_IGN
    }
    commands[POKE_SIGNAL] = PlainCommand.POKED
    return commands

"""This module shows notifications on macOS, in the best of three ways that works.

`MacNotifier` tries them in this order for each notification:

1. `NotificationCentre` uses the system's API, which works only for a Python that is a signed app.
2. `Alerter` runs the `alerter` program, which has buttons but has to be installed.
3. `OsascriptNotifier` works on every Mac, but has no buttons and cannot withdraw a notification.
"""

import asyncio
import contextlib
import json
import logging
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import Iterator
from logging.handlers import BufferingHandler
from typing import NamedTuple

from desktop_notifier import DesktopNotifier, Notification
from desktop_notifier.backends import macos_support

from tray.actions.offers import Request
from tray.alerts.messages import Message, join_lines
from tray.base import desktop_session, paths, subprocesses
from tray.base.text import one_line, printable
from tray.desktop import icon
from tray.desktop.commands import CommandHandler
from tray.desktop.desktop_notifier import BRIEF_SECONDS, build_notification
from tray.desktop.notifications import Delivery

_CENTRE_TIMEOUT_SECONDS = 5

ALERTER_PROGRAM = "alerter"
# Even a lasting notification gets a timeout, because a waiting alerter leaks over 100 MB an hour.
ALERTER_LASTING_SECONDS = 900
_ALERTER_EXIT_SECONDS = 0.5  # an alerter that cannot notify, or was terminated, exits in this time

_OSASCRIPT_TIMEOUT_SECONDS = 10
_NOTIFY_SCRIPT = (
    "on run argv",
    "display notification (item 2 of argv) with title (item 1 of argv)",
    "end run",
)


class MacNotifier:
    """A notifier that uses the first of the three ways that accepts each notification."""

    def __init__(self, name: str, handle_command: CommandHandler) -> None:
        self.centre = NotificationCentre(name, handle_command)
        self.alerter = Alerter(name, handle_command)
        self._osascript = OsascriptNotifier()

    async def send(self, notification_id: str, message: Message) -> Delivery:
        """Show the message in the first way that accepts it. Return REFUSED if none does.

        An earlier notification with the same id is taken down first, unless osascript showed it.
        """
        await self.clear(notification_id)  # the earlier one may have been shown in another way
        for notifier in (self.centre, self.alerter, self._osascript):
            delivery = await notifier.send(notification_id, message)
            if delivery is not Delivery.REFUSED:
                return delivery
        return Delivery.REFUSED

    async def clear(self, notification_id: str) -> None:
        """Take a notification off the screen, unless osascript showed it."""
        await self.centre.clear(notification_id)
        await self.alerter.clear(notification_id)


class NotificationCentre:
    """A notifier that uses Notification Centre directly, through desktop-notifier."""

    def __init__(self, name: str, handle_command: CommandHandler) -> None:
        self._handle_command = handle_command
        self._notifier = DesktopNotifier(name, None) if macos_support.is_signed_bundle() else None
        self._permission_request: asyncio.Task[bool] | None = None
        # desktop-notifier learns a notification's callbacks only after macOS has confirmed it,
        # and the user can press it before that. Such a press goes to these two handlers.
        self._sent: dict[str, Notification] = {}  # by notification id
        if self._notifier:
            self._notifier.on_clicked = self._on_early_click
            self._notifier.on_button_pressed = self._on_early_button

    @property
    def is_available(self) -> bool:
        """Return True if this Python is a signed app, which Notification Centre requires."""
        return self._notifier is not None

    async def is_allowed(self) -> bool:
        """Ask macOS for permission to notify, and return True if it is granted.

        The first request prompts the user. Returns False if Python is not a signed app, if no
        answer comes in `_CENTRE_TIMEOUT_SECONDS`, or while an earlier request is unanswered. No
        answer is cached, since the setting can change.
        """
        if self._notifier is None:
            return False
        if self._permission_request and not self._permission_request.done():
            return False
        self._permission_request = asyncio.create_task(self._notifier.request_authorisation())
        done, _ = await asyncio.wait([self._permission_request], timeout=_CENTRE_TIMEOUT_SECONDS)
        if not done:
            return False
        return self._permission_request.result()

    async def send(self, notification_id: str, message: Message) -> Delivery:
        """Ask for permission, and show the message. Return SHOWN or REFUSED.

        It is refused if `is_allowed` is False, or if macOS reports a failure or does not answer.
        """
        if self._notifier is None or not await self.is_allowed():
            return Delivery.REFUSED
        notification = build_notification(notification_id, message, self._handle_command)
        self._sent[notification_id] = notification

        with _capture_library_warnings() as warnings:
            try:
                async with asyncio.timeout(_CENTRE_TIMEOUT_SECONDS):
                    await self._notifier.send_notification(notification)
            except TimeoutError:
                return Delivery.REFUSED
            return Delivery.REFUSED if warnings else Delivery.SHOWN

    async def clear(self, notification_id: str) -> None:
        """Take a notification off the screen."""
        self._sent.pop(notification_id, None)
        if self._notifier:
            await self._notifier.clear(notification_id)

    def _on_early_click(self, notification_id: str) -> None:
        """Handle a click on the body of a notification that macOS has not confirmed yet."""
        notification = self._sent.get(notification_id)
        if notification and notification.on_clicked:
            notification.on_clicked()

    def _on_early_button(self, notification_id: str, button_id: str) -> None:
        """Handle a press on a button of a notification that macOS has not confirmed yet."""
        notification = self._sent.get(notification_id)
        if notification is None:
            return
        for button in notification.buttons:
            if button.identifier == button_id and button.on_pressed:
                button.on_pressed()


@contextlib.contextmanager
def _capture_library_warnings() -> Iterator[list[logging.LogRecord]]:
    """Yield a list that collects the warnings and errors that desktop-notifier logs.

    The library reports a refused notification as dispatched, so only its log shows the failure.
    """
    logger = logging.getLogger("desktop_notifier")
    handler = BufferingHandler(capacity=sys.maxsize)
    handler.setLevel(logging.WARNING)
    logger.addHandler(handler)
    try:
        yield handler.buffer
    finally:
        logger.removeHandler(handler)


class _RunningAlerter(NamedTuple):
    """The alerter process of a notification that is on screen."""

    process: Process
    watcher: asyncio.Task[None]  # ends when the process has exited


class Alerter:
    """A notifier that runs one alerter process per notification, which prints what was pressed."""

    def __init__(self, name: str, handle_command: CommandHandler) -> None:
        self._name = name
        self._handle_command = handle_command
        self._running: dict[str, _RunningAlerter] = {}  # by notification id

    async def send(self, notification_id: str, message: Message) -> Delivery:
        """Start an alerter for the message, and wait `_ALERTER_EXIT_SECONDS` to see if it fails.

        Returns REFUSED if alerter is missing or has failed by then, and otherwise UNCONFIRMED. A
        later click on the notification goes to `handle_command`.
        """
        program = paths.which(ALERTER_PROGRAM)
        if program is None:
            return Delivery.REFUSED
        try:
            arguments = self._arguments(notification_id, message)
            process = await asyncio.create_subprocess_exec(
                program, *arguments, stdin=DEVNULL, stdout=PIPE, stderr=DEVNULL
            )
        except OSError:
            return Delivery.REFUSED

        watcher = asyncio.create_task(self._watch_for_press(notification_id, message, process))
        self._running[notification_id] = _RunningAlerter(process, watcher)
        await asyncio.wait([watcher], timeout=_ALERTER_EXIT_SECONDS)
        # A running alerter proves nothing: it also waits if its notifications are turned off.
        return Delivery.REFUSED if process.returncode else Delivery.UNCONFIRMED

    async def clear(self, notification_id: str) -> None:
        """Terminate the notification's alerter, if it has one, and wait briefly for that to exit.

        The alerter takes its notification down as it exits.
        """
        running = self._running.pop(notification_id, None)
        if running is None:
            return
        with contextlib.suppress(ProcessLookupError):
            running.process.terminate()
        await asyncio.wait([running.watcher], timeout=_ALERTER_EXIT_SECONDS)

    async def wait_until_closed(self) -> None:
        """Wait until every alerter has exited, but at most `BRIEF_SECONDS`.

        A command calls this before it exits, so as not to cut its brief notifications off.
        """
        if watchers := [running.watcher for running in self._running.values()]:
            await asyncio.wait(watchers, timeout=BRIEF_SECONDS)

    def _arguments(self, notification_id: str, message: Message) -> list[str]:
        """Return alerter's command-line arguments for the message."""
        body = (
            printable(message.text_with_click_hint("Click")) or " "
        )  # the value must not be empty
        group = one_line(f"{self._name} {notification_id}")
        seconds = ALERTER_LASTING_SECONDS if message.is_persistent else BRIEF_SECONDS

        # Text is joined to its option with "=", since it may begin with a dash.
        arguments = [f"--title={one_line(message.title)}", f"--message={body}", f"--group={group}"]
        arguments += ["--app-icon", str(icon.artwork_path(message.colour))]
        arguments += ["--timeout", str(seconds)]
        if labels := ",".join(button.label for button in message.buttons):
            arguments += ["--actions", labels]
        arguments.append("--json")
        return arguments

    async def _watch_for_press(
        self, notification_id: str, message: Message, process: Process
    ) -> None:
        """Wait for an alerter to exit, forget it, and pass any clicked request to the tray.

        Nothing is passed on if the notification was cleared or replaced in the meantime.
        """
        output, _ = await process.communicate()
        running = self._running.get(notification_id)
        if running is None or running.process is not process:
            return  # the notification was cleared or replaced
        del self._running[notification_id]
        if request := _pressed_request(output, message):
            self._handle_command(request)


def _pressed_request(alerter_output: bytes, message: Message) -> Request | None:
    """Return the request of the body or button that alerter's JSON says was clicked, or None."""
    try:
        result = json.loads(alerter_output)
    except ValueError:
        return None
    match result:
        case {"activationType": "contentsClicked"}:
            return message.click
        case {"activationType": "actionClicked", "activationValue": label}:
            for button in message.buttons:
                if button.label == label:
                    return button
    return None


class OsascriptNotifier:
    """A notifier that uses AppleScript's `display notification`."""

    async def send(self, notification_id: str, message: Message) -> Delivery:
        """Run osascript to show the message, with a pointer to the menu in place of its buttons.

        Returns REFUSED if osascript fails or times out, and otherwise UNCONFIRMED. The id is
        unused.
        """
        menu_hint = f"{message.buttons[0].label} is in the menu." if message.buttons else ""
        body = printable(join_lines(message.text, menu_hint))
        command = desktop_session.osascript_command(_NOTIFY_SCRIPT, one_line(message.title), body)
        output = await asyncio.to_thread(
            subprocesses.output_of, *command, seconds=_OSASCRIPT_TIMEOUT_SECONDS
        )
        # osascript notifies as Script Editor, and succeeds even if that app may not notify.
        return Delivery.REFUSED if output is None else Delivery.UNCONFIRMED

"""Notifications through `alerter`: one process for each, which prints what was pressed.

Notification Centre itself, which serves only a Python that is a signed app.

Notifications through `osascript`, which every Mac has: no buttons, and no taking back.

The ways to notify on macOS, best first. Each notification takes the first that will have it.
"""

import asyncio
import contextlib
import json
import logging
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import Iterator
from logging.handlers import BufferingHandler

from desktop_notifier import DesktopNotifier, Notification
from desktop_notifier.backends import macos_support

from tray.actions.offers import Request
from tray.alerts.messages import Message, joined
from tray.base import desktop_session, paths, subprocesses
from tray.base.text import plain, printable
from tray.desktop import icon
from tray.desktop.commands import Press
from tray.desktop.desktop_notifier import PASSING_SECONDS, notification_of
from tray.desktop.notifications import Delivery

ANSWER_SECONDS = 5


ALERTER = "alerter"
LASTING_SECONDS = 900  # it leaks memory while it waits, over 100 MB an hour
_START_SECONDS = 0.5  # in which one that cannot notify has ended


_NOTIFY = (
    "on run argv",
    "display notification (item 2 of argv) with title (item 1 of argv)",
    "end run",
)
_SECONDS = 10


class NotificationCentre:
    def __init__(self, name: str, press: Press) -> None:
        self._press = press
        self._notifier = DesktopNotifier(name, None) if macos_support.is_signed_bundle() else None
        self._asking: asyncio.Task[bool] | None = None
        # desktop-notifier learns a notification's callbacks only after macOS has confirmed it,
        # and the user can press it before that. Such a press goes to these two handlers.
        self._sent: dict[str, Notification] = {}
        if self._notifier:
            self._notifier.on_clicked = self._on_early_click
            self._notifier.on_button_pressed = self._on_early_button

    @property
    def is_within_reach(self) -> bool:
        return self._notifier is not None

    async def is_allowed(self) -> bool:
        """Asked each time, as the user may change it. At first, macOS puts it to the user."""
        if self._notifier is None:
            return False
        if self._asking and not self._asking.done():
            return False
        self._asking = asyncio.create_task(self._notifier.request_authorisation())
        answered, _ = await asyncio.wait([self._asking], timeout=ANSWER_SECONDS)
        return bool(answered) and self._asking.result()

    async def send(self, key: str, message: Message) -> Delivery:
        if self._notifier is None or not await self.is_allowed():
            return Delivery.REFUSED
        notification = notification_of(key, message, self._press)
        self._sent[key] = notification
        with _complaints() as complaints, contextlib.suppress(TimeoutError):
            async with asyncio.timeout(ANSWER_SECONDS):
                await self._notifier.send_notification(notification)
            return Delivery.REFUSED if complaints else Delivery.SHOWN
        return Delivery.REFUSED

    async def clear(self, key: str) -> None:
        self._sent.pop(key, None)
        if self._notifier:
            await self._notifier.clear(key)

    def _on_early_click(self, key: str) -> None:
        notification = self._sent.get(key)
        if notification and notification.on_clicked:
            notification.on_clicked()

    def _on_early_button(self, key: str, button_id: str) -> None:
        notification = self._sent.get(key)
        if notification is None:
            return
        for button in notification.buttons:
            if button.identifier == button_id and button.on_pressed:
                button.on_pressed()


@contextlib.contextmanager
def _complaints() -> Iterator[list[logging.LogRecord]]:
    """desktop-notifier calls a refused notification dispatched, and tells only its log."""
    library, handler = logging.getLogger("desktop_notifier"), BufferingHandler(sys.maxsize)
    handler.setLevel(logging.WARNING)
    library.addHandler(handler)
    try:
        yield handler.buffer
    finally:
        library.removeHandler(handler)


class Alerter:
    def __init__(self, name: str, press: Press) -> None:
        self._name, self._press = name, press
        self._waiting: dict[str, tuple[Process, asyncio.Task[None]]] = {}

    async def send(self, key: str, message: Message) -> Delivery:
        if (program := paths.which(ALERTER)) is None:
            return Delivery.REFUSED
        try:
            process = await asyncio.create_subprocess_exec(
                program, *self._arguments(key, message), stdin=DEVNULL, stdout=PIPE, stderr=DEVNULL
            )
        except OSError:
            return Delivery.REFUSED
        following = asyncio.create_task(self._follow(key, message, process))
        self._waiting[key] = process, following
        await asyncio.wait([following], timeout=_START_SECONDS)
        # It waits just the same where the user has turned its notifications off.
        return Delivery.REFUSED if process.returncode else Delivery.UNCONFIRMED

    async def clear(self, key: str) -> None:
        if key in self._waiting:
            process, following = self._waiting.pop(key)
            with contextlib.suppress(ProcessLookupError):
                process.terminate()  # at which it takes its notification down
            await asyncio.wait([following], timeout=_START_SECONDS)

    async def wait_until_gone(self) -> None:
        """For a command, whose passing notifications would else end with it."""
        if waiting := [following for _, following in self._waiting.values()]:
            await asyncio.wait(waiting, timeout=PASSING_SECONDS)

    def _arguments(self, key: str, message: Message) -> list[str]:
        """Text is joined to its option, since it may begin with a dash, and is never empty."""
        labels = ",".join(button.label for button in message.buttons)
        return [
            f"--title={plain(message.title)}",
            f"--message={printable(message.text_inviting('Click')) or ' '}",
            f"--group={plain(f'{self._name} {key}')}",
            *("--app-icon", str(icon.file_for(message.colour))),
            *("--timeout", str(LASTING_SECONDS if message.lasting else PASSING_SECONDS)),
            *(("--actions", labels) if labels else ()),
            "--json",
        ]

    async def _follow(self, key: str, message: Message, process: Process) -> None:
        printed, _ = await process.communicate()
        if key in self._waiting and self._waiting[key][0] is process:
            del self._waiting[key]
            if request := _pressed(printed, message):
                self._press(request)


def _pressed(printed: bytes, message: Message) -> Request | None:
    with contextlib.suppress(ValueError):
        match json.loads(printed):
            case {"activationType": "contentsClicked"}:
                return message.click
            case {"activationType": "actionClicked", "activationValue": label}:
                return next((one for one in message.buttons if one.label == label), None)
    return None


class OsascriptNotifier:
    async def send(self, key: str, message: Message) -> Delivery:
        pointer = f"{message.buttons[0].label} is in the menu." if message.buttons else ""
        body = printable(joined(message.text, pointer))
        command = desktop_session.osascript(_NOTIFY, plain(message.title), body)
        printed = await asyncio.to_thread(subprocesses.output_of, *command, seconds=_SECONDS)
        # It succeeds where Script Editor, in whose name it speaks, may not notify.
        return Delivery.REFUSED if printed is None else Delivery.UNCONFIRMED


class MacNotifier:
    def __init__(self, name: str, press: Press) -> None:
        self.centre, self.alerter, self.script = (
            NotificationCentre(name, press),
            Alerter(name, press),
            OsascriptNotifier(),
        )

    async def send(self, key: str, message: Message) -> Delivery:
        await self.clear(key)  # its forerunner may have gone another way
        for way in (self.centre, self.alerter, self.script):
            if (delivery := await way.send(key, message)) is not Delivery.REFUSED:
                return delivery
        return Delivery.REFUSED

    async def clear(self, key: str) -> None:
        await self.centre.clear(key)
        await self.alerter.clear(key)

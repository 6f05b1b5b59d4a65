"""Notifications through `alerter`: one process for each, which prints what was pressed."""

import asyncio
import contextlib
import json
from asyncio.subprocess import DEVNULL, PIPE, Process

from tray.actions.offers import Request
from tray.alerts.messages import Message
from tray.base import paths
from tray.base.text import plain, printable
from tray.desktop import artwork
from tray.desktop.commands import Press
from tray.desktop.notifications import Delivery
from tray.desktop.notifier import PASSING_SECONDS

PROGRAM = "alerter"
LASTING_SECONDS = 900  # it leaks memory while it waits, over 100 MB an hour
_START_SECONDS = 0.5  # in which one that cannot notify has ended


class Alerter:
    def __init__(self, name: str, press: Press) -> None:
        self._name, self._press = name, press
        self._waiting: dict[str, tuple[Process, asyncio.Task[None]]] = {}

    async def send(self, key: str, message: Message) -> Delivery:
        if (program := paths.which(PROGRAM)) is None:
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
            *("--app-icon", str(artwork.file_for(message.colour))),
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

"""Notifications through `osascript`, which every Mac has: no buttons, and no taking back."""

import asyncio

from tray.alerts.messages import Message, joined
from tray.base import opening
from tray.base.text import plain, printable
from tray.desktop.notifications import Delivery

_NOTIFY = (
    "on run argv",
    "display notification (item 2 of argv) with title (item 1 of argv)",
    "end run",
)
_SECONDS = 10


class Script:
    async def send(self, key: str, message: Message) -> Delivery:
        pointer = f"{message.buttons[0].label} is in the menu." if message.buttons else ""
        body = printable(joined(message.text, pointer))
        command = opening.osascript(_NOTIFY, plain(message.title), body)
        printed = await asyncio.to_thread(opening.answer, *command, seconds=_SECONDS)
        # It succeeds where Script Editor, in whose name it speaks, may not notify.
        return Delivery.REFUSED if printed is None else Delivery.UNCONFIRMED

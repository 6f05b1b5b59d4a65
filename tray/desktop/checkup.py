"""The doctor's checks of the tray host and the notification daemon."""

import asyncio
import sys

from tray.alerts.messages import Message
from tray.model import Check, Colour

_TEST = Message("claude-tray", "This is a test notification.", Colour.GREEN, lasting=False)


def examine(*, notify: bool) -> list[Check]:
    test = _TEST if notify else None
    if sys.platform == "darwin":
        checks, was_delivered = asyncio.run(_on_macos(test))
    else:
        from tray.desktop import linux_checkup  # noqa: PLC0415 - Linux only

        checks, was_delivered = asyncio.run(linux_checkup.examine(test))
    return [*checks, _delivery(was_delivered)] if notify else checks


async def _on_macos(test: Message | None) -> tuple[list[Check], bool]:
    from tray.desktop.macos import notify_by_script  # noqa: PLC0415 - macOS only

    found = "buttons need a Python that is a signed app; others notify through osascript"
    checks = [
        Check("tray", "ok", "the menu bar"),
        Check("notifications", "ok", found, "Every action is in the tray menu too."),
    ]
    return checks, test is not None and await notify_by_script(test)


def _delivery(was_delivered: bool) -> Check:
    if was_delivered:
        return Check("test notification", "ok", "sent")
    return Check("test notification", "problem", "not delivered", "Start a notification daemon.")

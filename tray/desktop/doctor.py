"""The doctor's checks of the tray host and the notification daemon."""

import asyncio
import sys

from tray.alerts.messages import Message
from tray.desktop.notifications import Delivery
from tray.model import Check, Colour

_TEST = Message("claude-tray", "This is a test notification.", Colour.GREEN, lasting=False)


def run_checks(*, notify: bool) -> list[Check]:
    """The first is that of the tray."""
    if sys.platform == "darwin":
        from tray.desktop.macos import doctor as desktop  # noqa: PLC0415 - macOS only
    else:
        from tray.desktop.linux import doctor as desktop  # noqa: PLC0415 - Linux only

    checks, delivery = asyncio.run(desktop.run_checks(_TEST if notify else None))
    return [*checks, _delivery(delivery)] if delivery else checks


def _delivery(delivery: Delivery) -> Check:
    name, fix = "test notification", "See the advice under `notifications`."
    if delivery is Delivery.REFUSED:
        return Check(name, "problem", "not delivered", fix)
    if delivery is Delivery.UNCONFIRMED:
        found = "handed over, with no word of whether it was shown"
        return Check(name, "warning", found, f"Did none appear? {fix}")
    return Check(name, "ok", "sent")

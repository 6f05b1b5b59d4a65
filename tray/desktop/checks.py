"""This module defines the results that each platform's desktop checks return to `doctor`."""

from typing import NamedTuple

from tray.desktop.notifications import Delivery
from tray.model import Check


class DesktopChecks(NamedTuple):
    """The results of checking a desktop."""

    tray: Check  # whether the desktop can show the icon and its menu
    notifications: Check
    test_notification: Check | None  # None if no test notification was asked for


def check_delivery(delivery: Delivery) -> Check:
    """Return the check that reports what happened to the test notification."""
    name = "test notification"
    fix = "See the advice under `notifications`."
    if delivery is Delivery.REFUSED:
        return Check(name, "problem", "not delivered", fix=fix)
    if delivery is Delivery.UNCONFIRMED:
        finding = "sent, but the desktop does not say whether it was shown"
        return Check(
            name, "warning", finding, fix="If none appeared, see the advice under `notifications`."
        )
    return Check(name, "ok", "sent")

"""The doctor's checks of a Mac's desktop."""

from tray.alerts.messages import Message
from tray.base import paths
from tray.base.subprocesses import output_of
from tray.base.text import version_key
from tray.desktop.macos import notifications
from tray.desktop.macos.notifications import MacNotifier
from tray.desktop.notifications import Delivery
from tray.model import Check

_NAME = "notifications"
_INSTALL = "brew install vjeantet/tap/alerter"
_ALLOW = "allow {} in System Settings > Notifications"
_SIGNED = "install claude-tray with python.org's Python, which is a signed app"
_WITH_TWO_DASHES = (26,)  # the first alerter to take the options that we give


async def run_checks(test: Message | None) -> tuple[list[Check], Delivery | None]:
    """The checks, and what came of the test notification."""
    ways = MacNotifier(paths.APP, lambda _: None)
    checks = [Check("tray", "ok", "the menu bar"), await _way_in_use(ways)]
    delivery = await ways.send("test", test) if test else None
    await ways.alerter.wait_until_gone()
    return checks, delivery


async def _way_in_use(ways: MacNotifier) -> Check:
    if await ways.centre.is_allowed():
        return Check(_NAME, "ok", "Notification Centre, with buttons")
    better = _ALLOW.format("Python") if ways.centre.is_within_reach else _SIGNED
    is_installed = paths.which(notifications.ALERTER) is not None
    if (
        is_installed
        and version_key(output_of(notifications.ALERTER, "--version") or "") >= _WITH_TWO_DASHES
    ):
        found = f"alerter, with buttons, each for {notifications.LASTING_SECONDS // 60} minutes"
        fix = f"If none appears, {_ALLOW.format('Terminal')}. For ones that stay, {better}."
        return Check(_NAME, "ok", found, fix)
    found = "osascript, without buttons" + "; this alerter is too old, or fails" * is_installed
    fix = (
        f"For buttons, run `{_INSTALL}`, or {better}. "
        f"If none appears, {_ALLOW.format('Script Editor')}. Every action is in the menu too."
    )
    return Check(_NAME, "warning", found, fix)

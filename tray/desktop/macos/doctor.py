"""This module checks how a Mac can show notifications, for `doctor`."""

import asyncio

from tray.alerts.messages import Message
from tray.base import paths
from tray.base.subprocesses import output_of
from tray.base.text import version_key
from tray.desktop.checks import DesktopChecks, check_delivery
from tray.desktop.macos.notifications import ALERTER_LASTING_SECONDS, ALERTER_PROGRAM, MacNotifier
from tray.model import Check

_INSTALL_ALERTER = "brew install vjeantet/tap/alerter"
_USE_SIGNED_PYTHON = "install claude-tray with python.org's Python, which is a signed app"
_OLDEST_ALERTER = (26,)  # the first version whose options start with two dashes


async def check_desktop(test_message: Message | None) -> DesktopChecks:
    """Check how notifications are shown, and send the test message if there is one.

    macOS may ask the user to allow notifications. If alerter shows the test message, this waits a
    few seconds for it to close. The menu bar is always reported as ok.
    """
    notifier = MacNotifier(paths.APP, handle_command=lambda _command: None)
    notifications = await _check_notifications(notifier)

    test_notification = None
    if test_message:
        test_notification = check_delivery(await notifier.send("test", test_message))
    await notifier.alerter.wait_until_closed()

    return DesktopChecks(
        tray=Check("tray", "ok", "its icon is in the menu bar"),
        notifications=notifications,
        test_notification=test_notification,
    )


async def _check_notifications(notifier: MacNotifier) -> Check:
    """Return the check that says whether Notification Centre, alerter or osascript would be used.

    Finding out can make macOS ask the user for permission, and can run `alerter --version`.
    """
    name = "notifications"
    if await notifier.centre.is_allowed():
        return Check(name, "ok", "Notification Centre, with buttons")
    how_to_use_centre = _allow("Python") if notifier.centre.is_available else _USE_SIGNED_PYTHON

    has_alerter = paths.which(ALERTER_PROGRAM) is not None
    if has_alerter and await _is_alerter_new_enough():
        finding = f"alerter, with buttons, each for {ALERTER_LASTING_SECONDS // 60} minutes"
        fix = f"If none appears, {_allow('Terminal')}. For ones that stay, {how_to_use_centre}."
        return Check(name, "ok", finding, fix=fix)

    finding = "osascript, without buttons"
    if has_alerter:
        finding += "; this alerter is too old, or fails"
    fix = (
        f"For buttons, run `{_INSTALL_ALERTER}`, or {how_to_use_centre}. "
        f"If none appears, {_allow('Script Editor')}. Every action is in the menu too."
    )
    return Check(name, "warning", finding, fix=fix)


async def _is_alerter_new_enough() -> bool:
    """Run `alerter --version`, and return True if that reports `_OLDEST_ALERTER` or newer."""
    version = await asyncio.to_thread(output_of, ALERTER_PROGRAM, "--version")
    return version_key(version or "") >= _OLDEST_ALERTER


def _allow(app: str) -> str:
    """Return the advice to allow this app's notifications."""
    return f"allow {app} in System Settings > Notifications"

"""This module runs the desktop checks of `doctor` for the current platform."""

import asyncio
import sys

from tray.alerts.messages import Message
from tray.desktop.checks import DesktopChecks
from tray.model import Colour

_TEST_MESSAGE = Message(
    "claude-tray", "This is a test notification.", Colour.GREEN, is_persistent=False
)


def check_desktop(*, notify: bool) -> DesktopChecks:
    """Check that the desktop can show the icon and notifications. `notify` sends one as a test.

    This waits for the desktop's answers in an event loop of its own, so do not call it from one.
    """
    if sys.platform == "darwin":
        from tray.desktop.macos import doctor as platform_doctor  # noqa: PLC0415 - macOS only
    else:
        from tray.desktop.linux import doctor as platform_doctor  # noqa: PLC0415 - Linux only

    return asyncio.run(platform_doctor.check_desktop(_TEST_MESSAGE if notify else None))

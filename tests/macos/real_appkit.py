"""Makes the calls that the menu bar makes of AppKit, and clicks a row of a replaced menu."""

import os
import sys

if sys.platform != "darwin":
    from doubles import appkit

    appkit.install()
    os.environ["PYSTRAY_BACKEND"] = "darwin"
    import pystray  # noqa: F401

from tray.desktop.commands import Appearance, Entry, IconState, Snooze
from tray.desktop.macos import menu_bar
from tray.model import Colour
from tray.model.groups import Sign

icon, menus = menu_bar.MenuBar("claude-tray"), []
menu_bar.on_wake(print)
for number, sign in enumerate(Sign, 1):
    rows = (Entry("row", "Row", Snooze(number), sign=sign),)
    icon.show(Appearance(IconState(Colour.RED, number), "Title", rows), print)
    menus.append(icon._status_item.menu())
menus[0].performActionForItemAtIndex_(0)
icon.visible = False

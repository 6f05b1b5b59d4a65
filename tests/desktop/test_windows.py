"""Listing the windows of an X server."""

import contextlib

from Xlib import Xatom, display

from support.desktop import Desktop
from support.world import need
from tray.terminal.windows import focus


def test_a_window_that_has_just_closed_does_not_hide_the_others(world):
    """A notification closes at the click that asks for a terminal to be raised."""
    need("Xvfb")
    Desktop(world).start_display()
    with contextlib.closing(display.Display()) as server:
        root = server.screen().root
        popup = root.create_window(0, 0, 10, 10, 0, 0)
        terminal = root.create_window(0, 0, 10, 10, 0, 0)
        terminal.set_wm_name("work")
        client_list = server.intern_atom("_NET_CLIENT_LIST")
        root.change_property(client_list, Xatom.WINDOW, 32, [popup.id, terminal.id])
        popup.destroy()
        server.sync()

        listed = focus.detect_window_manager().windows()

    assert [window.title for window in listed] == ["work"]

"""This module shows the icon on a desktop that has only an XEmbed tray.

pystray's own X backend draws the icon, and cannot draw a menu.
"""

import contextlib
import importlib
import logging
import os
import select
import socket
import threading
from collections.abc import Callable, Iterator
from typing import Any

from PIL import Image

from tray.desktop.commands import Appearance
from tray.desktop.icon import Menu, MenuItem, pictures

_BACKDROP_COLOUR = (40, 40, 40, 255)


def tray_exists() -> bool:
    """Return True if the X display has an XEmbed tray. False also without a reachable display.

    This waits for the X server without a timeout, so do not call it on the event loop.
    """
    if not os.environ.get("DISPLAY"):
        return False
    from Xlib import display  # noqa: PLC0415 - most desktops never need Xlib

    try:
        with contextlib.closing(display.Display()) as connection:
            screen = connection.get_default_screen()
            selection = connection.intern_atom(f"_NET_SYSTEM_TRAY_S{screen}")
            return bool(connection.get_selection_owner(selection))
    except Exception:
        return False


class XEmbedIcon:
    """An icon that stays in the XEmbed tray until it is closed or that tray ends.

    The icon has a thread of its own, since each call waits for the X server. No other thread
    may call pystray: python-xlib can wait for ever when two threads share a connection.
    """

    def __init__(self, name: str, on_click: Callable[[], None]) -> None:
        """Start the icon's thread, in which `on_click` is called. The icon appears at `show`."""
        self._appearance: Appearance | None = None
        # A byte on this pair wakes the thread to draw, and closing the sender ends the thread.
        self._wake_sender, self._wake_receiver = socket.socketpair()
        self._wake_sender.setblocking(False)
        self._thread = threading.Thread(target=self._run, args=[name, on_click], daemon=True)
        self._thread.start()

    @property
    def has_ended(self) -> bool:
        """Return True if the icon's thread has ended: it was closed, lost its tray, or failed."""
        return not self._thread.is_alive()

    def show(self, appearance: Appearance) -> None:
        """Have the icon's thread draw this appearance. This does not wait."""
        self._appearance = appearance
        with contextlib.suppress(OSError):  # the thread has ended, or has unread bytes already
            self._wake_sender.send(b"!")

    def close(self) -> None:
        """Have the icon's thread remove the icon and end. This does not wait."""
        self._wake_sender.close()

    def _run(self, name: str, on_click: Callable[[], None]) -> None:
        """Run pystray's main loop, as the body of the icon's thread. An error is only logged."""
        menu = Menu(MenuItem("Summary", lambda: on_click(), default=True))
        try:
            icon_class = _patched_icon_class(self._events)
            icon = icon_class(name, menu=menu)
            icon.run(setup=lambda _icon: None)  # the default setup draws from a second thread
        except Exception as error:
            logging.getLogger("tray").warning("The XEmbed icon failed: %s", error)
        finally:
            self._wake_receiver.close()

    def _events(self, icon: Any, connection: Any) -> Iterator[Any]:
        """Yield the X events for pystray's main loop, and draw each new appearance in between.

        This blocks while there is nothing to do, and ends at `close` or when the tray has gone.
        """
        while not icon.has_lost_its_tray():
            connection.sync()  # so that nothing is left unsent while the thread sleeps
            if connection.pending_events():
                yield connection.next_event()
                continue
            readable, _, _ = select.select([connection, self._wake_receiver], [], [])
            if self._wake_receiver in readable:
                is_closed = self._wake_receiver.recv(4096) == b""
                if is_closed:
                    return
                if self._appearance:
                    _draw(icon, self._appearance)


def _draw(icon: Any, appearance: Appearance) -> None:
    """Set the picture and the tooltip of a pystray icon, and make it visible."""
    picture = pictures(appearance.icon_state)[-1]
    # An XEmbed icon has no transparency, so the edges are blended here.
    backdrop = Image.new("RGBA", picture.size, _BACKDROP_COLOUR)
    icon.icon = Image.alpha_composite(backdrop, picture)
    title = f"{icon.name}: {appearance.title}"
    # pystray's X backend takes only Latin-1 in a title, so other characters become "?".
    icon.title = title.encode("latin-1", "replace").decode("latin-1")
    icon.visible = True


def _patched_icon_class(events: Callable[[Any, Any], Iterator[Any]]) -> Any:
    """Return pystray's X icon class, changed to dock once and to take its events from `events`.

    `events` is called with the icon and its X connection. The first call of this function imports
    pystray's X backend, which connects to the display and raises if that fails.
    """
    from Xlib import X, error  # noqa: PLC0415 - most desktops never need Xlib

    stock_icon: Any = importlib.import_module("pystray._xorg").Icon  # the import opens the display

    class DockedOnce(stock_icon):  # type: ignore[misc]
        """pystray's X icon, which docks in one tray and never looks for another."""

        _systray_manager: Any  # the tray's window, or None while the icon is not docked

        def has_lost_its_tray(self) -> bool:
            """Return True if the icon should be visible, but is not docked in a tray."""
            return self.visible and not self._systray_manager

        def _events(self) -> Iterator[Any]:
            """Return the X events that pystray's main loop handles."""
            return events(self, self._display)

        def _run(self) -> None:
            """Run pystray's main loop, and then disconnect, which removes the icon's window."""
            super()._run()
            with contextlib.suppress(error.ConnectionClosedError):
                self._display.close()

        def __del__(self) -> None:
            """Do nothing. pystray would use the connection from whichever thread collects it."""

        def _create_window(self) -> Any:
            """Create the icon's window, and subscribe to its clicks, which not all trays relay."""
            window = super()._create_window()
            event_mask = X.ExposureMask | X.StructureNotifyMask | X.ButtonPressMask
            window.change_attributes(event_mask=event_mask)
            return window

        def _assert_docked(self) -> None:
            """Dock the icon, unless it is docked already."""
            # pystray would ask again for every picture, and a GTK tray may then drop the icon.
            if not self._systray_manager:
                super()._assert_docked()

        def _on_destroy_notify(self, event: Any) -> None:
            """Mark the icon as undocked if the destroyed window is the tray's."""
            # pystray would look for the next tray at once, find none, and log a traceback.
            if event.window == self._systray_manager:
                self._systray_manager = None

    return DockedOnce

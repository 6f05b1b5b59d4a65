"""The icon for a desktop that has only an XEmbed tray. Stock pystray draws it, with no menu."""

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


def tray_exists() -> bool:
    if not os.environ.get("DISPLAY"):
        return False
    from Xlib import display  # noqa: PLC0415 - most desktops never need it

    with contextlib.suppress(Exception), contextlib.closing(display.Display()) as connection:
        selection = connection.intern_atom(f"_NET_SYSTEM_TRAY_S{connection.get_default_screen()}")
        return bool(connection.get_selection_owner(selection))
    return False


class XEmbedIcon:
    """Show an icon in the XEmbed tray until it is closed or that tray ends.

    The icon has a thread of its own, since each call waits for the X server. No other thread
    may call pystray: python-xlib can wait for ever when two threads share a connection.
    """

    def __init__(self, name: str, on_click: Callable[[], None]) -> None:
        self._appearance: Appearance | None = None
        # A byte on this pair wakes the thread to draw, and closing the sender ends the thread.
        self._wake_sender, self._wake_receiver = socket.socketpair()
        self._wake_sender.setblocking(False)
        self._thread = threading.Thread(target=self._run, args=[name, on_click], daemon=True)
        self._thread.start()

    @property
    def has_ended(self) -> bool:
        return not self._thread.is_alive()

    def show(self, appearance: Appearance) -> None:
        self._appearance = appearance
        with contextlib.suppress(OSError):  # the thread has ended, or has unread bytes already
            self._wake_sender.send(b"!")

    def close(self) -> None:
        self._wake_sender.close()

    def _run(self, name: str, on_click: Callable[[], None]) -> None:
        menu = Menu(MenuItem("Summary", lambda: on_click(), default=True))
        try:
            icon = _icon_class(self._events)(name, menu=menu)
            icon.run(setup=lambda _icon: None)  # the default setup draws from a second thread
        except Exception as error:
            logging.getLogger("tray").warning("The XEmbed icon failed: %s", error)
        finally:
            self._wake_receiver.close()

    def _events(self, icon: Any, connection: Any) -> Iterator[Any]:
        """Yield the X events for pystray's main loop, and draw each new appearance in between."""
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
    picture = pictures(appearance.icon_state)[-1]
    # An XEmbed icon has no transparency, so the edges are blended here.
    backdrop = Image.new("RGBA", picture.size, (40, 40, 40, 255))
    icon.icon = Image.alpha_composite(backdrop, picture)
    title = f"{icon.name}: {appearance.title}"
    icon.title = title.encode("latin-1", "replace").decode("latin-1")
    icon.visible = True


def _icon_class(events: Callable[[Any, Any], Iterator[Any]]) -> Any:
    """Return pystray's X icon class, changed to dock once and to take its events from `events`."""
    from Xlib import X, error  # noqa: PLC0415 - most desktops never need it

    stock_icon: Any = importlib.import_module("pystray._xorg").Icon  # which opens the display

    class DockedOnce(stock_icon):  # type: ignore[misc]
        _systray_manager: Any

        def has_lost_its_tray(self) -> bool:
            return self.visible and not self._systray_manager

        def _events(self) -> Iterator[Any]:
            return events(self, self._display)

        def _run(self) -> None:
            super()._run()
            with contextlib.suppress(error.ConnectionClosedError):
                self._display.close()  # which takes the icon's window away

        def __del__(self) -> None:
            """Do nothing. Stock uses the connection here, from whichever thread collects it."""

        def _create_window(self) -> Any:
            # Stock counts on the tray to pass clicks on, and not every tray does.
            window = super()._create_window()
            wanted = X.ExposureMask | X.StructureNotifyMask | X.ButtonPressMask
            window.change_attributes(event_mask=wanted)
            return window

        def _assert_docked(self) -> None:
            # Stock asks again with every picture, and a GTK tray may answer by dropping the icon.
            if not self._systray_manager:
                super()._assert_docked()

        def _on_destroy_notify(self, event: Any) -> None:
            # Stock looks for the next tray at once, before there is one, and logs a traceback.
            if event.window == self._systray_manager:
                self._systray_manager = None

    return DockedOnce

"""Stock pystray, for a desktop that has only an XEmbed tray. It draws no menu there."""

import contextlib
import importlib
import logging
import os
import queue
import threading
from collections.abc import Callable
from typing import Any

from PIL import Image

from tray.desktop import artwork, stock
from tray.desktop.appearance import Appearance


def tray_exists() -> bool:
    if not os.environ.get("DISPLAY"):
        return False
    from Xlib import display  # noqa: PLC0415 - most desktops never need it

    with contextlib.suppress(Exception), contextlib.closing(display.Display()) as connection:
        selection = connection.intern_atom(f"_NET_SYSTEM_TRAY_S{connection.get_default_screen()}")
        return bool(connection.get_selection_owner(selection))
    return False


class XEmbedIcon:
    """Driven from a thread of its own, since each call waits for the X server."""

    def __init__(self, name: str, on_click: Callable[[], None]) -> None:
        self._appearances: queue.SimpleQueue[Appearance | None] = queue.SimpleQueue()
        threading.Thread(target=self._run, args=[name, on_click], daemon=True).start()

    def show(self, appearance: Appearance) -> None:
        self._appearances.put(appearance)

    def close(self) -> None:
        self._appearances.put(None)

    def _run(self, name: str, on_click: Callable[[], None]) -> None:
        try:
            menu = stock.Menu(stock.MenuItem("Summary", lambda: on_click(), default=True))
            _icon_class()(name, menu=menu).run(self._follow)
        except Exception as error:
            _report(error)

    def _follow(self, icon: Any) -> None:
        try:
            while appearance := self._appearances.get():
                picture = artwork.pictures(appearance.glance)[-1]
                # It has no transparency, so the edges are blended here.
                backdrop = Image.new("RGBA", picture.size, (40, 40, 40, 255))
                icon.icon = Image.alpha_composite(backdrop, picture)
                icon.title = f"{icon.name}: {appearance.title}".encode("latin-1", "replace").decode(
                    "latin-1"
                )
                icon.visible = True
            icon.visible = False
            icon.stop()
        except Exception as error:
            _report(error)


def _icon_class() -> Any:
    from Xlib import X  # noqa: PLC0415 - most desktops never need it

    stock_icon: Any = importlib.import_module("pystray._xorg").Icon  # which opens the display

    class DockedOnce(stock_icon):  # type: ignore[misc]
        def _mark_ready(self) -> None:
            self._thread = threading.current_thread()  # stock sets it only after it is first used
            super()._mark_ready()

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

    return DockedOnce


def _report(error: Exception) -> None:
    logging.getLogger("tray").warning("The XEmbed icon failed: %s", error)

"""This module lists and focuses windows under sway, Hyprland, niri and X11."""

import contextlib
import json
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

from tray.base.subprocesses import output_of

_X_ANY_PROPERTY_TYPE = 0
_X_SOURCE_PAGER = 2  # window managers do not treat a pager's request as focus stealing


class Window(NamedTuple):
    """A desktop window, as its window manager lists it."""

    id: str
    pid: int | None  # of the program that draws the window; None if unknown
    title: str
    has_focus: bool


class WindowManager(Protocol):
    """A window manager that lets a program list its windows and focus one."""

    def windows(self) -> list[Window]:
        """Return all windows. The list is empty if the window manager cannot be asked."""

    def focus(self, window: Window) -> None:
        """Ask for the window to get the focus. A failure is not reported."""


class Sway:
    """The `WindowManager` for sway, through `swaymsg`."""

    def windows(self) -> list[Window]:
        def windows_under(node: Any) -> Iterator[Window]:
            if node.get("pid"):
                yield Window(
                    id=str(node["id"]),
                    pid=node["pid"],
                    title=node["name"] or "",
                    has_focus=node["focused"],
                )
            for child in node["nodes"] + node["floating_nodes"]:
                yield from windows_under(child)

        try:
            tree = json.loads(output_of("swaymsg", "-rt", "get_tree") or "")
            return list(windows_under(tree))
        except (ValueError, KeyError):
            return []

    def focus(self, window: Window) -> None:
        output_of("swaymsg", f"[con_id={window.id}] focus")


class Hyprland:
    """The `WindowManager` for Hyprland, through `hyprctl`."""

    def windows(self) -> list[Window]:
        try:
            active = json.loads(output_of("hyprctl", "-j", "activewindow") or "").get("address")
            clients = json.loads(output_of("hyprctl", "-j", "clients") or "")
            return [
                Window(
                    id=client["address"],
                    pid=client["pid"],
                    title=client["title"],
                    has_focus=client["address"] == active,
                )
                for client in clients
            ]
        except (ValueError, KeyError):
            return []

    def focus(self, window: Window) -> None:
        # Send the command for a Lua config, and then the one for the older kind of config.
        # hyprctl's exit status does not show which of them applies.
        output_of("hyprctl", "dispatch", f'hl.dsp.focus({{ window = "address:{window.id}" }})')
        output_of("hyprctl", "dispatch", "focuswindow", f"address:{window.id}")


class Niri:
    """The `WindowManager` for niri, through `niri msg`."""

    def windows(self) -> list[Window]:
        try:
            return [
                Window(
                    id=str(window["id"]),
                    pid=window.get("pid"),
                    title=window["title"] or "",
                    has_focus=window["is_focused"],
                )
                for window in json.loads(output_of("niri", "msg", "--json", "windows") or "")
            ]
        except (ValueError, KeyError):
            return []

    def focus(self, window: Window) -> None:
        output_of("niri", "msg", "action", "focus-window", "--id", window.id)


class X11:
    """The `WindowManager` for X11, through the standard EWMH properties.

    Its methods catch every exception, since Xlib's errors have no common base class.
    """

    def windows(self) -> list[Window]:
        from Xlib.error import BadWindow  # noqa: PLC0415 - needed only under X11

        try:
            with _open_x_display() as display:
                root = display.screen().root.id
                active_ids = _x_property(display, root, "_NET_ACTIVE_WINDOW") or ()
                windows = []
                for window_id in _x_property(display, root, "_NET_CLIENT_LIST") or ():
                    try:
                        pids = _x_property(display, window_id, "_NET_WM_PID")
                        title = _x_title(display, window_id)
                    except BadWindow:  # it has just closed, as a notification does when clicked
                        continue
                    window = Window(
                        id=str(window_id),
                        pid=pids[0] if pids else None,
                        title=title,
                        has_focus=window_id in active_ids,
                    )
                    windows.append(window)
                return windows
        except Exception:
            return []

    def focus(self, window: Window) -> None:
        from Xlib import X  # noqa: PLC0415 - needed only under X11
        from Xlib.protocol.event import ClientMessage  # noqa: PLC0415 - needed only under X11

        with contextlib.suppress(Exception), _open_x_display() as display:
            request = ClientMessage(
                window=int(window.id),
                client_type=display.intern_atom("_NET_ACTIVE_WINDOW"),
                data=(32, [_X_SOURCE_PAGER, X.CurrentTime, 0, 0, 0]),  # five 32-bit values
            )
            mask = X.SubstructureRedirectMask | X.SubstructureNotifyMask
            display.screen().root.send_event(request, mask)
            display.sync()


def _open_x_display() -> contextlib.closing[Any]:
    """Connect to the X server, and return a context that closes the connection."""
    from Xlib import display  # noqa: PLC0415 - needed only under X11

    return contextlib.closing(display.Display())


def _x_title(display: Any, window_id: int) -> str:
    """Return the title of an X11 window, which is empty if it has none."""
    title = _x_property(display, window_id, "_NET_WM_NAME")
    if not title:
        title = _x_property(display, window_id, "WM_NAME")
    return bytes(title or b"").decode(errors="replace")


def _x_property(display: Any, window_id: int, name: str) -> Any:
    """Return the value of an X11 window's property, or None if it is not set."""
    window = display.create_resource_object("window", window_id)
    reply = window.get_full_property(display.intern_atom(name), _X_ANY_PROPERTY_TYPE)
    return reply.value if reply else None

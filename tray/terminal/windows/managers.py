"""The window managers that let a program list their windows, and focus one."""

import contextlib
import json
import os
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

from tray.base.opening import answer


class Window(NamedTuple):
    id: str
    pid: int | None
    title: str
    has_focus: bool


class Manager(Protocol):
    def windows(self) -> list[Window]: ...

    def focus(self, window: Window) -> None: ...


def present() -> Manager | None:
    if os.environ.get("SWAYSOCK"):
        return _Sway()
    if os.environ.get("HYPRLAND_INSTANCE_SIGNATURE"):
        return _Hyprland()
    return _X11() if os.environ.get("DISPLAY") else None


def lists_every_window() -> bool:
    """Under GNOME's or KDE's Wayland, only those of X programs can be listed."""
    return not os.environ.get("WAYLAND_DISPLAY") or isinstance(present(), _Sway | _Hyprland)


class _Sway:
    def windows(self) -> list[Window]:
        def under(node: Any) -> Iterator[Window]:
            if node.get("pid"):
                yield Window(str(node["id"]), node["pid"], node["name"] or "", node["focused"])
            for child in node["nodes"] + node["floating_nodes"]:
                yield from under(child)

        with contextlib.suppress(ValueError, KeyError):
            return list(under(json.loads(answer("swaymsg", "-rt", "get_tree") or "")))
        return []

    def focus(self, window: Window) -> None:
        answer("swaymsg", f"[con_id={window.id}] focus")


class _Hyprland:
    def windows(self) -> list[Window]:
        with contextlib.suppress(ValueError, KeyError):
            active = json.loads(answer("hyprctl", "-j", "activewindow") or "").get("address")
            return [
                Window(one["address"], one["pid"], one["title"], one["address"] == active)
                for one in json.loads(answer("hyprctl", "-j", "clients") or "")
            ]
        return []

    def focus(self, window: Window) -> None:
        """Under a Lua config and under the older one. Its exit status does not tell which it is."""
        answer("hyprctl", "dispatch", f'hl.dsp.focus({{ window = "address:{window.id}" }})')
        answer("hyprctl", "dispatch", "focuswindow", f"address:{window.id}")


class _X11:
    def windows(self) -> list[Window]:
        from Xlib.error import BadWindow  # noqa: PLC0415 - X11 only

        with contextlib.suppress(Exception), _x_server() as server:
            root = server.screen().root.id
            active = _x_property(server, root, "_NET_ACTIVE_WINDOW") or ()
            found = []
            for number in _x_property(server, root, "_NET_CLIENT_LIST") or ():
                try:
                    pids = _x_property(server, number, "_NET_WM_PID")
                    title = _x_title(server, number)
                except BadWindow:  # it has closed meanwhile, as a notification does at a click
                    continue
                pid = pids[0] if pids else None
                found.append(Window(str(number), pid, title, has_focus=number in active))
            return found
        return []

    def focus(self, window: Window) -> None:
        from Xlib import X  # noqa: PLC0415 - X11 only
        from Xlib.protocol.event import ClientMessage  # noqa: PLC0415 - X11 only

        by_a_pager = 2  # which window managers do not take for focus stealing
        with contextlib.suppress(Exception), _x_server() as server:
            request = ClientMessage(
                window=int(window.id),
                client_type=server.intern_atom("_NET_ACTIVE_WINDOW"),
                data=(32, [by_a_pager, X.CurrentTime, 0, 0, 0]),
            )
            mask = X.SubstructureRedirectMask | X.SubstructureNotifyMask
            server.screen().root.send_event(request, mask)
            server.sync()


def _x_server() -> contextlib.closing[Any]:
    """Xlib's errors have no common base."""
    from Xlib import display  # noqa: PLC0415 - X11 only

    return contextlib.closing(display.Display())


def _x_title(server: Any, window: int) -> str:
    title = _x_property(server, window, "_NET_WM_NAME") or _x_property(server, window, "WM_NAME")
    return bytes(title or b"").decode(errors="replace")


def _x_property(server: Any, window: int, name: str) -> Any:
    any_type = 0
    owner = server.create_resource_object("window", window)
    found = owner.get_full_property(server.intern_atom(name), any_type)
    return found and found.value

"""The window of the terminal that a process runs in, where the desktop lets it be found.

The window managers that let a program list their windows, and focus one.
"""

import contextlib
import json
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

from tray.base import desktop_session, processes, subprocesses
from tray.base.subprocesses import output_of
from tray.base.waiting import poll
from tray.terminal.windows import macos

_SECONDS = 2  # for a window to answer
_SAVE_TITLE, _SET_TITLE, _RESTORE_TITLE = "\x1b[22;2t", "\x1b]2;{}\x07", "\x1b[23;2t"
_HAS_TABS = "VTE_VERSION"  # and a title that follows the tab in front


class Window(NamedTuple):
    id: str
    pid: int | None
    title: str
    has_focus: bool


class WindowManager(Protocol):
    def windows(self) -> list[Window]: ...

    def focus(self, window: Window) -> None: ...


def window_managers() -> WindowManager | None:
    if os.environ.get("SWAYSOCK"):
        return _Sway()
    if os.environ.get("HYPRLAND_INSTANCE_SIGNATURE"):
        return _Hyprland()
    return _X11() if os.environ.get("DISPLAY") else None


def lists_every_window() -> bool:
    """Under GNOME's or KDE's Wayland, only those of X programs can be listed."""
    return not os.environ.get("WAYLAND_DISPLAY") or isinstance(window_managers(), _Sway | _Hyprland)


class _Sway:
    def windows(self) -> list[Window]:
        def under(node: Any) -> Iterator[Window]:
            if node.get("pid"):
                yield Window(str(node["id"]), node["pid"], node["name"] or "", node["focused"])
            for child in node["nodes"] + node["floating_nodes"]:
                yield from under(child)

        with contextlib.suppress(ValueError, KeyError):
            return list(under(json.loads(output_of("swaymsg", "-rt", "get_tree") or "")))
        return []

    def focus(self, window: Window) -> None:
        output_of("swaymsg", f"[con_id={window.id}] focus")


class _Hyprland:
    def windows(self) -> list[Window]:
        with contextlib.suppress(ValueError, KeyError):
            active = json.loads(output_of("hyprctl", "-j", "activewindow") or "").get("address")
            return [
                Window(one["address"], one["pid"], one["title"], one["address"] == active)
                for one in json.loads(output_of("hyprctl", "-j", "clients") or "")
            ]
        return []

    def focus(self, window: Window) -> None:
        """Under a Lua config and under the older one. Its exit status does not tell which it is."""
        output_of("hyprctl", "dispatch", f'hl.dsp.focus({{ window = "address:{window.id}" }})')
        output_of("hyprctl", "dispatch", "focuswindow", f"address:{window.id}")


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


def has_a_desktop() -> bool:
    return desktop_session.is_at_a_mac() or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


def has_focus(pid: int) -> bool | None:
    """None where the desktop keeps that to itself. One that is in no window counts as in front."""
    if sys.platform == "darwin":
        return None
    manager = window_managers()
    if own := _windows_of(pid, manager) if manager else []:
        return any(window.has_focus for window in own)
    return True if lists_every_window() else None


def raise_terminal_of(pid: int, tty: str | None) -> bool:
    """True once its very window is seen to have the focus."""
    if sys.platform == "darwin":
        return macos.raise_terminal_of(pid, tty)
    manager = window_managers()
    window = _window_of(pid, tty, manager) if manager else None
    if manager is None or window is None:
        return False
    _bring_konsoles_tab_forward(pid)
    return _focus(window, manager)


def raise_window_of(pid: int, is_its_title: Callable[[str], bool]) -> bool:
    """Raise the one window with such a title, among those of the program that runs this process.

    Returns True once that very window is seen to have the focus.
    """
    manager = window_managers() if sys.platform != "darwin" else None
    own = _windows_of_an_ancestor(pid, manager.windows()) if manager else []
    fitting = [window for window in own if is_its_title(window.title)]
    return manager is not None and len(fitting) == 1 and _focus(fitting[0], manager)


def _focus(window: Window, manager: WindowManager) -> bool:
    manager.focus(window)
    return bool(
        poll(lambda: any(w.has_focus for w in manager.windows() if w.id == window.id), _SECONDS)
    )


def _bring_konsoles_tab_forward(pid: int) -> None:
    names = [f"KONSOLE_DBUS_{part}" for part in ("SERVICE", "WINDOW", "SESSION")]
    service, window, tab = map(processes.environ(pid, names).get, names)
    if service and window and tab:
        call = window, "org.kde.konsole.Window.setCurrentSession", f"int32:{os.path.basename(tab)}"
        subprocesses.output_of("dbus-send", "--print-reply", f"--dest={service}", *call)


def _windows_of(pid: int, manager: WindowManager) -> list[Window]:
    """Those of the nearest ancestor that has any; of these, the one that it names."""
    listed = manager.windows()
    own = _windows_of_an_ancestor(pid, listed)
    named = processes.environ(pid, ["WINDOWID"]).get("WINDOWID")
    # A process in a sandbox has pids of its own, so only the window that it names can be found.
    return [window for window in own or listed if window.id == named] or own


def _windows_of_an_ancestor(pid: int, listed: list[Window]) -> list[Window]:
    process = processes.by_pid(pid)
    for owner in (process, *processes.ancestors(process)) if process and listed else ():
        if own := [window for window in listed if window.pid == owner.pid]:
            return own
    return []


def _window_of(pid: int, tty: str | None, manager: WindowManager) -> Window | None:
    """One terminal process may have many windows and tabs. Only a title tells them apart."""
    own = _windows_of(pid, manager)
    if len(own) == 1 and not processes.environ(pid, [_HAS_TABS]):
        return own[0]
    if not own or tty is None:
        return None
    with contextlib.suppress(OSError):
        return _by_its_title(tty, manager)
    return None


def _by_its_title(tty: str, manager: WindowManager) -> Window | None:
    """The title is set for a moment. That is output, which no program in the terminal receives."""
    title = f"claude-tray {os.urandom(4).hex()}"
    with open(os.open(tty, os.O_WRONLY | os.O_NOCTTY | os.O_NONBLOCK), "wb", 0) as terminal:

        def titled() -> Window | None:
            found = next((window for window in manager.windows() if title in window.title), None)
            terminal.write(_SET_TITLE.format(title).encode())  # again, as tmux may set its own
            return found

        terminal.write(_SAVE_TITLE.encode())
        try:
            return poll(titled, _SECONDS)
        finally:
            terminal.write(_RESTORE_TITLE.encode())

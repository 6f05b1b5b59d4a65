"""This module finds and raises the desktop window of the terminal that a process runs in.

The functions at the top match a process to a window. The classes below them list and focus windows
under sway, Hyprland and X11. macOS is left to the `macos` module.
"""

import contextlib
import json
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

from tray.base import desktop_session, processes
from tray.base.subprocesses import output_of
from tray.base.waiting import poll
from tray.terminal.windows import macos

_WINDOW_SECONDS = 2  # how long a window may take to get the focus, or to show a new title

# The escape sequences that save, set and restore the title of a terminal's window.
_SAVE_TITLE = "\x1b[22;2t"
_SET_TITLE = "\x1b]2;{}\x07"
_RESTORE_TITLE = "\x1b[23;2t"

# Set by VTE terminals, such as GNOME's. They have tabs, and the title follows the tab in front.
_VTE_VARIABLE = "VTE_VERSION"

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


def has_a_desktop() -> bool:
    """Return True if this process can open windows: at a Mac, or under X11 or Wayland."""
    if desktop_session.is_on_mac_desktop():
        return True
    return bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def has_focus(pid: int) -> bool | None:
    """Return True if a window that the process may be in has the focus, or None if unknown.

    If no window is found, as at a console, the answer is True. It is None instead under a Wayland
    desktop that cannot list its windows, and always on macOS.
    """
    if sys.platform == "darwin":
        return None
    manager = detect_window_manager()
    windows = _candidate_windows(pid, manager) if manager else []
    if windows:
        return any(window.has_focus for window in windows)
    return True if _can_list_every_window() else None


def raise_terminal_of(pid: int, tty: str | None) -> bool:
    """Raise the terminal window that the process runs in, and wait up to 2 s for it to get focus.

    Returns False if the window is not found, or does not get the focus. To choose among windows or
    tabs, this sets the title of `tty`, the process's, for a moment. macOS is left to `macos`.
    """
    if sys.platform == "darwin":
        return macos.raise_terminal_of(pid, tty)
    manager = detect_window_manager()
    if manager is None:
        return False
    window = _exact_window(pid, tty, manager)
    if window is None:
        return False
    _select_konsole_tab(pid)
    return _focus_and_confirm(window, manager)


def raise_window_of(pid: int, title_matches: Callable[[str], bool]) -> bool:
    """Raise the window with a matching title, among those of the program that runs this process.

    Returns True if it gets the focus within 2 s. Does nothing, and returns False, on macOS or
    unless exactly one title matches.
    """
    manager = detect_window_manager() if sys.platform != "darwin" else None
    if manager is None:
        return False
    windows = _windows_of_nearest_ancestor(pid, manager.windows())
    matching = [window for window in windows if title_matches(window.title)]
    return len(matching) == 1 and _focus_and_confirm(matching[0], manager)


def detect_window_manager() -> WindowManager | None:
    """Return the window manager that this process's variables point to, or None if none do."""
    if os.environ.get("SWAYSOCK"):
        return _Sway()
    if os.environ.get("HYPRLAND_INSTANCE_SIGNATURE"):
        return _Hyprland()
    return _X11() if os.environ.get("DISPLAY") else None


def _can_list_every_window() -> bool:
    """Return False under a Wayland desktop such as GNOME or KDE, which lists only X11 windows."""
    return not os.environ.get("WAYLAND_DISPLAY") or isinstance(
        detect_window_manager(), _Sway | _Hyprland
    )


def _focus_and_confirm(window: Window, manager: WindowManager) -> bool:
    """Focus the window, and return True if it is seen to have the focus within 2 s."""

    def got_focus() -> bool:
        return any(listed.has_focus for listed in manager.windows() if listed.id == window.id)

    manager.focus(window)
    return bool(poll(got_focus, _WINDOW_SECONDS))


def _select_konsole_tab(pid: int) -> None:
    """Bring the process's tab to the front of its window, if the process runs in Konsole."""
    names = ("KONSOLE_DBUS_SERVICE", "KONSOLE_DBUS_WINDOW", "KONSOLE_DBUS_SESSION")
    variables = processes.environ(pid, names)
    service, window, tab = (variables.get(name) for name in names)
    if service and window and tab:
        method = "org.kde.konsole.Window.setCurrentSession"
        tab_number = f"int32:{os.path.basename(tab)}"
        output_of("dbus-send", "--print-reply", f"--dest={service}", window, method, tab_number)


def _candidate_windows(pid: int, manager: WindowManager) -> list[Window]:
    """Return the windows that the process may be in.

    They are those of its nearest ancestor that has any, narrowed to its $WINDOWID if that matches.
    """
    all_windows = manager.windows()
    ancestors_windows = _windows_of_nearest_ancestor(pid, all_windows)
    window_id = processes.environ(pid, ["WINDOWID"]).get("WINDOWID")
    # A process in a sandbox has separate pids, so its window can be found only by $WINDOWID.
    searched = ancestors_windows or all_windows
    named = [window for window in searched if window.id == window_id]
    return named or ancestors_windows


def _windows_of_nearest_ancestor(pid: int, all_windows: list[Window]) -> list[Window]:
    """Return the windows of the process itself, or else of its nearest ancestor that has any."""
    process = processes.by_pid(pid)
    if process is None or not all_windows:
        return []
    for ancestor in (process, *processes.ancestors(process)):
        if windows := [window for window in all_windows if window.pid == ancestor.pid]:
            return windows
    return []


def _exact_window(pid: int, tty: str | None, manager: WindowManager) -> Window | None:
    """Find the one window that shows the process, changing the tty's title for a moment if need be.

    One terminal program may have many windows and tabs, which only a title can distinguish.
    Returns None if the window cannot be identified.
    """
    candidates = _candidate_windows(pid, manager)
    if len(candidates) == 1 and not processes.environ(pid, [_VTE_VARIABLE]):
        return candidates[0]
    if not candidates or tty is None:
        return None
    try:
        return _find_by_temporary_title(tty, manager)
    except OSError:
        return None


def _find_by_temporary_title(tty: str, manager: WindowManager) -> Window | None:
    """Give the tty a random title for up to 2 s, and return the window that shows it, or None.

    The title is written as output, so no program in the terminal receives it. Raises OSError if
    the tty cannot be written to.
    """
    title = f"claude-tray {os.urandom(4).hex()}"
    tty_fd = os.open(tty, os.O_WRONLY | os.O_NOCTTY | os.O_NONBLOCK)
    with open(tty_fd, "wb", buffering=0) as terminal:

        def titled_window() -> Window | None:
            titled = [window for window in manager.windows() if title in window.title]
            # Set the title on every try, since tmux may overwrite it.
            terminal.write(_SET_TITLE.format(title).encode())
            return titled[0] if titled else None

        terminal.write(_SAVE_TITLE.encode())
        try:
            return poll(titled_window, _WINDOW_SECONDS)
        finally:
            terminal.write(_RESTORE_TITLE.encode())


class _Sway:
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


class _Hyprland:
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


class _X11:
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

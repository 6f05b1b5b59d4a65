"""This module finds and raises the desktop window of the terminal that a process runs in.

It matches a process to one of the windows that `managers` or `over_dbus` lists. macOS is left to
the `macos` module.
"""

import os
import sys
from collections.abc import Callable

from tray.base import desktop_session, processes
from tray.base.subprocesses import output_of
from tray.base.waiting import poll
from tray.terminal.windows import macos, managers
from tray.terminal.windows.managers import Window, WindowManager

_WINDOW_SECONDS = 2  # how long a window may take to get the focus, or to show a new title

# The escape sequences that save, set and restore the title of a terminal's window.
_SAVE_TITLE = "\x1b[22;2t"
_SET_TITLE = "\x1b]2;{}\x07"
_RESTORE_TITLE = "\x1b[23;2t"

# Set by VTE terminals, such as GNOME's. They have tabs, and the title follows the tab in front.
_VTE_VARIABLE = "VTE_VERSION"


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
    return True if _can_list_every_window(manager) else None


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


def ask_terminal_to_raise_itself(pid: int, activation_token: str | None) -> bool:
    """Pass a click's token to the terminal that the process runs in, and ask for its tab.

    This is for GNOME under Wayland, where a window can only raise itself, and nobody else can see
    whether it did. Returns True if the terminal took the request, which only GNOME Terminal can.
    """
    names = ("GNOME_TERMINAL_SERVICE", "GNOME_TERMINAL_SCREEN")
    service, screen = (processes.environ(pid, names).get(name) for name in names)
    if not (activation_token and service and screen):
        return False
    from tray.terminal.windows import over_dbus  # noqa: PLC0415 - its library is only on Linux

    return over_dbus.raise_gnome_terminal(
        pid, service=service, screen=screen, token=activation_token
    )


def detect_window_manager() -> WindowManager | None:
    """Return the window manager that this process's variables point to, or None if none do."""
    if os.environ.get("SWAYSOCK"):
        return managers.Sway()
    if os.environ.get("HYPRLAND_INSTANCE_SIGNATURE"):
        return managers.Hyprland()
    if os.environ.get("NIRI_SOCKET"):
        return managers.Niri()
    if os.environ.get("WAYLAND_DISPLAY") and "KDE" in os.environ.get("XDG_CURRENT_DESKTOP", ""):
        from tray.terminal.windows import over_dbus  # noqa: PLC0415 - its library is only on Linux

        return over_dbus.KWin()
    return managers.X11() if os.environ.get("DISPLAY") else None


def _can_list_every_window(manager: WindowManager | None) -> bool:
    """Return False under a Wayland desktop such as GNOME, which lists only its X11 windows."""
    is_x11_or_none = manager is None or isinstance(manager, managers.X11)
    return not (is_x11_or_none and os.environ.get("WAYLAND_DISPLAY"))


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

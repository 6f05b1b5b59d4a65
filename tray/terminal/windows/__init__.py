"""The window of the terminal that a process runs in, where the desktop lets it be found."""

import contextlib
import os
import sys
from collections.abc import Callable

from tray.base import login, opening, processes
from tray.base.waiting import poll
from tray.terminal import mac_apps
from tray.terminal.windows import managers
from tray.terminal.windows.managers import Manager, Window

_SECONDS = 2  # for a window to answer
_SAVE_TITLE, _SET_TITLE, _RESTORE_TITLE = "\x1b[22;2t", "\x1b]2;{}\x07", "\x1b[23;2t"
_HAS_TABS = "VTE_VERSION"  # and a title that follows the tab in front


def has_a_desktop() -> bool:
    return login.is_at_a_mac() or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


def has_focus(pid: int) -> bool | None:
    """None where the desktop keeps that to itself. One that is in no window counts as in front."""
    if sys.platform == "darwin":
        return None
    manager = managers.present()
    if own := _windows_of(pid, manager) if manager else []:
        return any(window.has_focus for window in own)
    return True if managers.lists_every_window() else None


def raise_terminal_of(pid: int, tty: str | None) -> bool:
    """True once its very window is seen to have the focus."""
    if sys.platform == "darwin":
        return mac_apps.raise_terminal_of(pid, tty)
    manager = managers.present()
    window = _window_of(pid, tty, manager) if manager else None
    if manager is None or window is None:
        return False
    _bring_konsoles_tab_forward(pid)
    return _focus(window, manager)


def raise_window_of(pid: int, is_its_title: Callable[[str], bool]) -> bool:
    """Raise the one window with such a title, among those of the program that runs this process.

    Returns True once that very window is seen to have the focus.
    """
    manager = managers.present() if sys.platform != "darwin" else None
    own = _windows_of_an_ancestor(pid, manager.windows()) if manager else []
    fitting = [window for window in own if is_its_title(window.title)]
    return manager is not None and len(fitting) == 1 and _focus(fitting[0], manager)


def _focus(window: Window, manager: Manager) -> bool:
    manager.focus(window)
    return bool(
        poll(lambda: any(w.has_focus for w in manager.windows() if w.id == window.id), _SECONDS)
    )


def _bring_konsoles_tab_forward(pid: int) -> None:
    names = [f"KONSOLE_DBUS_{part}" for part in ("SERVICE", "WINDOW", "SESSION")]
    service, window, tab = map(processes.environ(pid, names).get, names)
    if service and window and tab:
        call = window, "org.kde.konsole.Window.setCurrentSession", f"int32:{os.path.basename(tab)}"
        opening.answer("dbus-send", "--print-reply", f"--dest={service}", *call)


def _windows_of(pid: int, manager: Manager) -> list[Window]:
    """Those of the nearest ancestor that has any; of these, the one that it names."""
    listed = manager.windows()
    own = _windows_of_an_ancestor(pid, listed)
    named = processes.environ(pid, ["WINDOWID"]).get("WINDOWID")
    # A process in a sandbox has pids of its own, so only the window that it names can be found.
    return [window for window in own or listed if window.id == named] or own


def _windows_of_an_ancestor(pid: int, listed: list[Window]) -> list[Window]:
    process = processes.look(pid)
    for owner in (process, *processes.ancestors(process)) if process and listed else ():
        if own := [window for window in listed if window.pid == owner.pid]:
            return own
    return []


def _window_of(pid: int, tty: str | None, manager: Manager) -> Window | None:
    """One terminal process may have many windows and tabs. Only a title tells them apart."""
    own = _windows_of(pid, manager)
    if len(own) == 1 and not processes.environ(pid, [_HAS_TABS]):
        return own[0]
    if not own or tty is None:
        return None
    with contextlib.suppress(OSError):
        return _by_its_title(tty, manager)
    return None


def _by_its_title(tty: str, manager: Manager) -> Window | None:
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

"""Raising the terminal that a process runs in, where the desktop allows that."""

import contextlib
import os
import subprocess
import sys

from tray.base import paths, processes


def raise_terminal_of(pid: int) -> bool:
    process = processes.look(pid)
    if process is None:
        return False
    pids = [pid, *(parent.pid for parent in processes.ancestors(process))]
    if sys.platform == "darwin":
        bundle = processes.environ(pid, ["__CFBundleIdentifier"]).get("__CFBundleIdentifier")
        return bool(bundle) and _answer("open", "-b", bundle or "") is not None
    if os.environ.get("SWAYSOCK"):
        return any(_answer("swaymsg", f"[pid={one}] focus") is not None for one in pids)
    if os.environ.get("HYPRLAND_INSTANCE_SIGNATURE"):
        answers = (_answer("hyprctl", "dispatch", "focuswindow", f"pid:{one}") for one in pids)
        return "ok" in answers
    with contextlib.suppress(Exception):  # Xlib's errors have no common base
        return bool(os.environ.get("DISPLAY")) and _activate_on_x11(pids)
    return False


def _answer(program: str, *arguments: str) -> str | None:
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        command = [paths.which(program) or program, *arguments]
        done = subprocess.run(command, capture_output=True, text=True, timeout=3, check=True)
        return done.stdout.strip()
    return None


def _activate_on_x11(pids: list[int]) -> bool:
    from Xlib import X, display  # noqa: PLC0415 - X11 only
    from Xlib.protocol.event import ClientMessage  # noqa: PLC0415 - X11 only

    with contextlib.closing(display.Display()) as server:
        root = server.screen().root

        def values(window: int, name: str) -> list[int]:
            owner = server.create_resource_object("window", window)
            found = owner.get_full_property(server.intern_atom(name), X.AnyPropertyType)
            return list(found.value) if found else []

        listed = values(root.id, "_NET_CLIENT_LIST")
        owners = {window: values(window, "_NET_WM_PID") for window in listed}
        # One terminal process may have many windows, and some say which one is meant.
        named = processes.environ(pids[0], ["WINDOWID"]).get("WINDOWID")
        fitting = [window for window in listed if str(window) == named]
        fitting += [window for pid in pids for window in listed if pid in owners[window]]
        if not fitting:
            return False
        by_a_pager = 2  # which window managers do not take for focus stealing
        request = ClientMessage(
            window=fitting[0],
            client_type=server.intern_atom("_NET_ACTIVE_WINDOW"),
            data=(32, [by_a_pager, X.CurrentTime, 0, 0, 0]),
        )
        root.send_event(request, X.SubstructureRedirectMask | X.SubstructureNotifyMask)
        server.sync()
        return True

"""This module raises windows under Plasma and GNOME on Wayland, through the session bus.

Neither lets a program list or raise the windows of others. KWin runs a script that can, and GNOME
Terminal raises its own window if it is handed the token of a click.
"""

import contextlib
import json
import os
import tempfile
from typing import Any

from jeepney import DBusAddress, DBusErrorResponse, MatchRule, new_method_call, new_method_return
from jeepney.io.blocking import DBusConnection, open_dbus_connection
from jeepney.wrappers import unwrap_msg

from tray.base import paths, processes
from tray.terminal.windows.managers import Window

_ANSWER_SECONDS = 2
# jeepney raises KeyError where no session bus is named, and TimeoutError is an OSError.
_BUS_ERRORS = (OSError, KeyError, ValueError, DBusErrorResponse)

_BUS = DBusAddress("/org/freedesktop/DBus", "org.freedesktop.DBus", "org.freedesktop.DBus")
_KWIN_SCRIPTING = DBusAddress("/Scripting", "org.kde.KWin", "org.kde.kwin.Scripting")
# Plasma 5 calls a window a client.
_KWIN_SCRIPT = """
const isPlasma6 = Boolean(workspace.windowList);
const windows = (isPlasma6 ? workspace.windowList() : workspace.clientList()).filter(
    window => window.normalWindow);
const wanted = windows.find(window => String(window.internalId) === {window_id});
if (wanted) {{
    workspace[isPlasma6 ? "activeWindow" : "activeClient"] = wanted;
}}
const rows = windows.map(
    window => [String(window.internalId), window.pid, window.caption, window.active]);
callDBus({caller}, "/", "claude.tray", "Windows", JSON.stringify(rows));
"""


class KWin:
    """The `WindowManager` for Plasma under Wayland, through a script that KWin runs once."""

    def windows(self) -> list[Window]:
        return self._focus_and_list(window_id=None)

    def focus(self, window: Window) -> None:
        self._focus_and_list(window.id)

    def _focus_and_list(self, window_id: str | None) -> list[Window]:
        """Focus the window with this id, if any, and return all windows; none after an error."""
        try:
            with open_dbus_connection() as bus:
                script = _KWIN_SCRIPT.format(
                    window_id=json.dumps(window_id), caller=json.dumps(bus.unique_name)
                )
                return [Window(*row) for row in json.loads(_run_in_kwin(bus, script))]
        except _BUS_ERRORS:
            return []


def _run_in_kwin(bus: DBusConnection, script: str) -> str:
    """Have KWin run a script, and return the text with which that calls this connection back."""
    name = f"{paths.APP}-{os.urandom(4).hex()}"
    callbacks = bus.filter(MatchRule(type="method_call", member="Windows"))
    with tempfile.NamedTemporaryFile("w", suffix=".js") as file, callbacks as queue:
        file.write(script)
        file.flush()
        _call(bus, _KWIN_SCRIPTING, "loadScript", "ss", file.name, name)
        try:
            _call(bus, _KWIN_SCRIPTING, "start")
            callback = bus.recv_until_filtered(queue, timeout=_ANSWER_SECONDS)
            bus.send(new_method_return(callback))
        finally:
            _call(bus, _KWIN_SCRIPTING, "unloadScript", "s", name)
    return str(callback.body[0])


def raise_gnome_terminal(pid: int, *, service: str, screen: str, token: str) -> bool:
    """Ask GNOME Terminal to bring the process's tab and window forward. True if it was asked.

    `service` and `screen` are the values of the process's $GNOME_TERMINAL_SERVICE and
    $GNOME_TERMINAL_SCREEN, and `token` is a click's activation token.
    """
    tab_id = os.path.basename(screen).replace("_", "-")
    application = DBusAddress("/org/gnome/Terminal", service, "org.freedesktop.Application")
    search = DBusAddress(
        "/org/gnome/Terminal/SearchProvider", service, "org.gnome.Shell.SearchProvider2"
    )
    with contextlib.suppress(*_BUS_ERRORS), open_dbus_connection() as bus:
        (server_pid,) = _call(bus, _BUS, "GetConnectionUnixProcessID", "s", service)
        if not _runs_directly_in(pid, server_pid):  # a nested terminal inherits the variables
            return False
        # Activating it opens nothing, but GTK keeps the token for the next window that it presents.
        platform_data = {"activation-token": ("s", token), "desktop-startup-id": ("s", token)}
        _call(bus, application, "Activate", "a{sv}", platform_data)
        _call(bus, search, "ActivateResult", "sasu", tab_id, [], 0)
        return True
    return False


def _runs_directly_in(pid: int, terminal_pid: int) -> bool:
    """Return True if the process's tty is held by the terminal program with this pid."""
    process = processes.by_pid(pid)
    first_on_its_tty = processes.by_pid(process.leader) if process else None
    return first_on_its_tty is not None and first_on_its_tty.parent == terminal_pid


def _call(
    bus: DBusConnection, address: DBusAddress, method: str, signature: str = "", *arguments: object
) -> Any:
    """Call a method, and return the values in its reply. Raises one of `_BUS_ERRORS`."""
    message = new_method_call(address, method, signature or None, arguments)
    return unwrap_msg(bus.send_and_get_reply(message, timeout=_ANSWER_SECONDS))

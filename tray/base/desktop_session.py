"""This module deals with the user's login and desktop session.

It reads from environment variables which login a process belongs to, chooses the variables that a
new terminal inherits, and opens files, web pages and programs on the desktop.
"""

import os
import re
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence

from tray.base import paths, processes, sockets
from tray.base.errors import Refused, describe_error

# The variables that tie a process to one login. They go stale when the user logs out.
LOGIN_VARIABLES = (
    "DBUS_SESSION_BUS_ADDRESS",
    "DESKTOP_SESSION",
    "DISPLAY",
    "HYPRLAND_INSTANCE_SIGNATURE",
    "SSH_AGENT_PID",
    "SSH_ASKPASS",
    "SSH_AUTH_SOCK",
    "SWAYSOCK",
    "WAYLAND_DISPLAY",
    "XAUTHORITY",
    "XDG_CURRENT_DESKTOP",
    "XDG_SESSION_DESKTOP",
    "XDG_SESSION_ID",
    "XDG_SESSION_TYPE",
)
SSH_CONNECTION_VARIABLE = "SSH_CONNECTION"  # the variable that is set in an ssh session

# The only variables that a terminal or a tmux server inherits from claude-tray.
# A final * matches any ending. The starred tuples only keep related names on one line.
_INHERITED = (
    *LOGIN_VARIABLES,
    # The user, their shell and their programs. tmux chooses its key bindings by the editor.
    *("HOME", "USER", "LOGNAME", "SHELL", "ZDOTDIR", "EDITOR", "VISUAL", "PATH", "LD_LIBRARY_PATH"),
    # Language and time
    *("LANG", "LANGUAGE", "LC_*", "LOCPATH", "LOCALE_ARCHIVE", "TZ", "TZDIR"),
    # Folders
    *("TMPDIR", "TMUX_TMPDIR", "XDG_RUNTIME_DIR", "XDG_CONFIG_*", "XDG_DATA_*"),
    *("XDG_STATE_HOME", "XDG_CACHE_HOME", "XDG_BIN_HOME"),
    # The login session, and its agents
    *("XDG_SESSION_*", "XDG_SEAT*", "XDG_VTNR", "XDG_MENU_PREFIX", "DBUS_SYSTEM_BUS_ADDRESS"),
    *(
        SSH_CONNECTION_VARIABLE,
        "SSH_CLIENT",
        "SSH_ASKPASS_REQUIRE",
        "KRB5CCNAME",
        "GNOME_KEYRING_CONTROL",
    ),
    *("I3SOCK", "NIRI_SOCKET", "KDE_FULL_SESSION", "KDE_SESSION_VERSION"),
    *("WSL_DISTRO_NAME", "WSL_INTEROP", "SECURITYSESSIONID", "__CF_USER_TEXT_ENCODING"),
    # How a window is drawn, and takes input
    *("GDK_*", "GTK_*", "QT_*", "XCURSOR_*", "XMODIFIERS", "GLFW_IM_MODULE", "NO_AT_BRIDGE"),
    *("LIBGL_*", "__GLX_VENDOR_LIBRARY_NAME"),
    # The terminals' own settings
    *("TERM", "TERMINFO", "TERMINFO_DIRS", "KITTY_CONFIG_DIRECTORY", "WEZTERM_CONFIG_FILE"),
    *("ZELLIJ_CONFIG_DIR", "ZELLIJ_CONFIG_FILE"),
)
_INHERITED_NAMES = frozenset(name for name in _INHERITED if not name.endswith("*"))
_INHERITED_PREFIXES = tuple(name.removesuffix("*") for name in _INHERITED if name.endswith("*"))

_DISPLAY_VARIABLES = ("WAYLAND_DISPLAY", "DISPLAY")
# Two logins are different if any of these variables differs.
_IDENTIFYING_VARIABLES = (*_DISPLAY_VARIABLES, "XDG_SESSION_ID", "DBUS_SESSION_BUS_ADDRESS")
_EARLY_FAILURE_SECONDS = 0.5  # how long to watch a new program for an immediate failure


def is_on_mac_desktop() -> bool:
    """Return True if this process runs at a Mac's desktop, rather than over ssh or on Linux."""
    return sys.platform == "darwin" and not os.environ.get(SSH_CONNECTION_VARIABLE)


def environment_for_terminal() -> dict[str, str]:
    """Return those of this process's variables that a new terminal or tmux server may inherit.

    `_INHERITED` lists them: the login's, HOME, PATH, the locale and the like. The others may be
    those of an agent or a project, tokens included, and must not reach every new session.
    """
    return {
        name: value
        for name, value in os.environ.items()
        if name in _INHERITED_NAMES or name.startswith(_INHERITED_PREFIXES)
    }


def login_variables_in(environment: Mapping[str, str]) -> dict[str, str]:
    """Return the LOGIN_VARIABLES that are set in an environment, or {} if it has no desktop.

    A display that ssh forwards does not count as a desktop, since it ends with the connection.
    """
    has_display = any(environment.get(name) for name in _DISPLAY_VARIABLES)
    if not has_display or environment.get(SSH_CONNECTION_VARIABLE):
        return {}
    return {name: environment[name] for name in LOGIN_VARIABLES if environment.get(name)}


def is_newer_login(new: Mapping[str, str], old: Mapping[str, str]) -> bool:
    """Return True if `new` belongs to a desktop, and `old` to a different login or to none.

    Both are results of `login_variables_in`. No times are compared: the caller says which is new.
    The logins also count as different if only `new` has an ssh agent whose socket exists.
    """
    if not new:
        return False
    if not old:
        return True

    in_both = [name for name in _IDENTIFYING_VARIABLES if name in new and name in old]
    if any(_without_guid(new[name]) != _without_guid(old[name]) for name in in_both):
        return True
    if not any(name in in_both for name in _DISPLAY_VARIABLES):  # one is X11, the other Wayland
        return True
    return _has_ssh_agent(new) and not _has_ssh_agent(old)


def _without_guid(value: str) -> str:
    """Drop the optional `,guid=...` of a D-Bus address, which names the same bus either way."""
    return value.partition(",")[0]


def _has_ssh_agent(variables: Mapping[str, str]) -> bool:
    """Return True if SSH_AUTH_SOCK names a path that exists. No agent need be listening there."""
    return os.path.exists(variables.get("SSH_AUTH_SOCK", ""))


def display_server_of(pid: int) -> str:
    """Connect briefly to a process's X server or Wayland compositor, and return its process key.

    The display server ends when the user logs out. Returns "" if it cannot be found.
    """
    socket = _display_socket_of(pid)
    if socket is None:
        return ""
    listener = sockets.listener_at(socket)
    if listener is None or not listener.pid:
        return ""
    display_server = processes.by_pid(listener.pid)
    return display_server.key if display_server else ""


def _display_socket_of(pid: int) -> str | None:
    """Return the socket path of the local display that a process's environment names, or None.

    Wayland is preferred to X11. A path that begins with a NUL names an abstract socket.
    """
    variables = processes.environ(pid, (*_DISPLAY_VARIABLES, "XDG_RUNTIME_DIR"))
    if wayland_display := variables.get("WAYLAND_DISPLAY"):
        return os.path.join(variables.get("XDG_RUNTIME_DIR", ""), wayland_display)

    x11_display = re.match(r":(?P<number>\d+)", variables.get("DISPLAY", ""))
    if x11_display is None:
        return None
    path = f"/tmp/.X11-unix/X{x11_display['number']}"
    if os.path.exists(path):
        return path
    return f"\0{path}"  # the same name in Linux's abstract socket namespace


def osascript_command(lines: Sequence[str], *arguments: str) -> list[str]:
    """Return the command that runs these lines of AppleScript.

    Pass any variable text in `arguments`, where it can never become part of the script.
    """
    command = ["osascript"]
    for line in lines:
        command += ["-e", line]
    return [*command, "--", *arguments]


def open_document(path_or_url: str) -> None:
    """Open a text file or a web page in the user's default program.

    Raises Refused if `xdg-open`, or `open` on macOS, cannot be started or fails within 0.5 s.
    """
    if sys.platform != "darwin":
        start_program(["xdg-open", path_or_url])
    elif "://" in path_or_url:
        start_program(["open", path_or_url])
    else:
        start_program(["open", "-t", path_or_url])  # -t: in the default text editor


def start_program(command: list[str], environment: Mapping[str, str] | None = None) -> None:
    """Start a program that outlives this process, and watch it for up to 0.5 s.

    Raises Refused if it cannot be started, or fails in that time. Its output is discarded.
    `environment` replaces this process's environment, which it gets by default.
    """
    try:
        process = subprocess.Popen(
            [paths.which(command[0]) or command[0], *command[1:]],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=environment,
            start_new_session=True,
        )
        if status := process.wait(_EARLY_FAILURE_SECONDS):
            raise Refused(f"{command[0]} failed with exit status {status}")
    except OSError as error:
        raise Refused(f"it could not be opened: {describe_error(error)}") from error
    except subprocess.TimeoutExpired:
        # The program is running. Wait for it in the background, so that it leaves no zombie.
        threading.Thread(target=process.wait, daemon=True).start()

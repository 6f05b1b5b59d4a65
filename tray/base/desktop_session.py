"""A login, and its desktop, as a process's environment shows them.

Opening a file, a web page or a program on the user's desktop.
"""

import os
import re
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence

from tray.base import paths, processes, sockets
from tray.base.errors import Refused, reason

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
OVER_SSH = "SSH_CONNECTION"
# All that a terminal or a tmux server inherits from us. A final * stands for any ending.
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
    *(OVER_SSH, "SSH_CLIENT", "SSH_ASKPASS_REQUIRE", "KRB5CCNAME", "GNOME_KEYRING_CONTROL"),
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
_DISPLAYS = ("WAYLAND_DISPLAY", "DISPLAY")
_TELLING = (*_DISPLAYS, "XDG_SESSION_ID", "DBUS_SESSION_BUS_ADDRESS")


_EARLY_SECONDS = 0.5


def is_at_a_mac() -> bool:
    """At its desktop, that is, and not over ssh."""
    return sys.platform == "darwin" and not os.environ.get(OVER_SSH)


def environment_for_terminal() -> dict[str, str]:
    """Return the environment for a terminal or a tmux server that we start: the login's variables.

    Our caller may be an agent, or a shell in some project. Every session in that terminal would
    inherit the caller's other variables, and its tokens with them.
    """
    return {
        name: value
        for name, value in os.environ.items()
        if name in _INHERITED_NAMES or name.startswith(_INHERITED_PREFIXES)
    }


def login_variables_in(environment: Mapping[str, str]) -> dict[str, str]:
    """Empty unless it has a desktop. What ssh has forwarded ends with its connection."""
    if not any(map(environment.get, _DISPLAYS)) or environment.get(OVER_SSH):
        return {}
    return {name: environment[name] for name in LOGIN_VARIABLES if environment.get(name)}


def is_newer_login(new: Mapping[str, str], old: Mapping[str, str]) -> bool:
    """Whether these variables are of a desktop, and the old ones of another or of none."""
    if not (new and old):
        return bool(new)
    # A bus is the same with or without its `,guid=`.
    pairs = ((new[name], old[name]) for name in _TELLING if name in new and name in old)
    differ = any(one.partition(",")[0] != other.partition(",")[0] for one, other in pairs)
    has_moved = not any(name in new and name in old for name in _DISPLAYS)
    return differ or has_moved or (_has_an_agent(new) and not _has_an_agent(old))


def _has_an_agent(variables: Mapping[str, str]) -> bool:
    return os.path.exists(variables.get("SSH_AUTH_SOCK", ""))


def display_server_of(pid: int) -> str:
    """The key of the process that ends when this one's user logs out; empty if none is known."""
    given = processes.environ(pid, (*_DISPLAYS, "XDG_RUNTIME_DIR"))
    if wayland := given.get("WAYLAND_DISPLAY"):
        socket = os.path.join(given.get("XDG_RUNTIME_DIR", ""), wayland)
    elif number := re.match(r":(\d+)", given.get("DISPLAY", "")):
        socket = f"/tmp/.X11-unix/X{number[1]}"
        socket = socket if os.path.exists(socket) else f"\0{socket}"  # Linux's abstract one
    else:
        return ""
    listener = sockets.listener_at(socket)
    server = processes.by_pid(listener.pid) if listener and listener.pid else None
    return server.key if server else ""


def osascript(lines: Sequence[str], *arguments: str) -> list[str]:
    """Text goes in as arguments, so it can never become part of the script."""
    return ["osascript", *(word for line in lines for word in ("-e", line)), "--", *arguments]


def open_document(path_or_url: str) -> None:
    if sys.platform != "darwin":
        start_program(["xdg-open", path_or_url])
    else:
        start_program(["open", *([] if "://" in path_or_url else ["-t"]), path_or_url])


def start_program(command: list[str], environment: Mapping[str, str] | None = None) -> None:
    """Start a program that outlives us, by default with our environment.

    Raises Refused if the program fails at once.
    """
    nowhere = subprocess.DEVNULL
    try:
        process = subprocess.Popen(
            [paths.which(command[0]) or command[0], *command[1:]],
            stdin=nowhere,
            stdout=nowhere,
            stderr=nowhere,
            env=environment,
            start_new_session=True,
        )
        if status := process.wait(_EARLY_SECONDS):
            raise Refused(f"{command[0]} failed with exit status {status}")
    except OSError as error:
        raise Refused(f"it could not be opened: {reason(error)}") from error
    except subprocess.TimeoutExpired:
        threading.Thread(target=process.wait, daemon=True).start()

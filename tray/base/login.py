"""A login to a desktop, as a process's environment shows it."""

import os
import re
import sys
from collections.abc import Mapping

from tray.base import processes, sockets

VARIABLES = (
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
_DISPLAYS = ("WAYLAND_DISPLAY", "DISPLAY")
_TELLING = (*_DISPLAYS, "XDG_SESSION_ID", "DBUS_SESSION_BUS_ADDRESS")


def is_at_a_mac() -> bool:
    """At its desktop, that is, and not over ssh."""
    return sys.platform == "darwin" and not os.environ.get(OVER_SSH)


def variables_in(environment: Mapping[str, str]) -> dict[str, str]:
    """Empty unless it has a desktop. What ssh has forwarded ends with its connection."""
    if not any(map(environment.get, _DISPLAYS)) or environment.get(OVER_SSH):
        return {}
    return {name: environment[name] for name in VARIABLES if environment.get(name)}


def supersedes(new: Mapping[str, str], old: Mapping[str, str]) -> bool:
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
    server = processes.look(listener.pid) if listener and listener.pid else None
    return server.key if server else ""

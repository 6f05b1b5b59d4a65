"""The tmux that is installed: its version, and servers that are thrown away."""

import shlex
from pathlib import Path

from tray.base import paths, processes
from tray.terminal.tmux.client import Client, socket_dir

OLDEST = "3.2"


def version() -> str | None:
    return processes.version_of(paths.which("tmux"), "-V")


def environment_for_sockets_in(folder: Path) -> dict[str, str]:
    return {"TMUX_TMPDIR": str(folder)}


def socket_called(name: str) -> str:
    return str(socket_dir() / name)


def end_server(socket: str) -> None:
    Client().call(socket, "kill-server")


def script_to_end_servers_in(folder: Path) -> str:
    """A line of sh, for when no Python is left to do it."""
    program, sockets = shlex.quote(paths.which("tmux") or "tmux"), shlex.quote(str(folder))
    return f'for socket in {sockets}/tmux-*/*; do {program} -S "$socket" kill-server; done'

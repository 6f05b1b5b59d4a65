"""A throw-away home in which `claude` is the stand-in, and giving orders to one."""

import json
import shlex
import socket
import sys
from pathlib import Path

from tray.terminal.tmux import installed


def prepare(root: Path, path: str) -> dict[str, str]:
    """Lay out a private home under `root`, and return the environment that leads into it."""
    home, runtime, programs = root / "home", root / "run", root / "bin"
    for folder in (home / "stand-in", runtime, programs, root / "lib"):
        folder.mkdir(parents=True, mode=0o700)
    script = root / "lib/claude"  # the name by which the process is recognised
    script.symlink_to(Path(__file__).with_name("stand_in.py"))
    command = shlex.join([sys.executable, "-IS", str(script)])
    (programs / "claude").write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    (programs / "claude").chmod(0o700)
    path = f"{programs}:{path}"
    for profile in (".profile", ".zshrc"):  # a login shell resets PATH
        (home / profile).write_text(f"export PATH={shlex.quote(path)}\n")
    return {
        "HOME": str(home),
        "PATH": path,
        "XDG_CONFIG_HOME": str(home / ".config"),
        "XDG_STATE_HOME": str(home / ".local/state"),
        "XDG_DATA_HOME": str(home / ".local/share"),
        "XDG_CACHE_HOME": str(home / ".cache"),
        **installed.environment_for_sockets_in(runtime),
    }


def order(home: Path, pid: int, **changes: object) -> None:
    """Change a stand-in's state. Returns once it has written its files and drawn its screen."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(10)
        connection.connect(str(home / f"stand-in/{pid}.sock"))
        connection.sendall(json.dumps(changes).encode())
        connection.recv(1)

"""The demo: the real tray, in a home and on a tmux server that are thrown away afterwards.

What happens in the demo.

A throw-away home in which `claude` is the stand-in, and giving orders to one.
"""

import contextlib
import itertools
import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from tray import config
from tray.actions.launch.plan import new_session
from tray.actions.launch.start import start_one
from tray.app.start import start
from tray.base import files, waiting
from tray.base.errors import Refused
from tray.claude import commands
from tray.claude.home import default_home
from tray.claude.session_files import list_session_files
from tray.ledger.record import Record
from tray.model import Turn, Verdict
from tray.scanning.machine import Machine
from tray.setup import claude_settings
from tray.terminal import NewWindow
from tray.terminal.tmux import client
from tray.terminal.windows import focus

NAME = "claude-tray demo"
_SETTINGS = b"""probe_url = ""  # it needs no network
keyring = false  # and leaves nothing behind

[notifications]
long_turn_minutes = 0.15  # in place of 2
"""
_KEPT = (
    "DISPLAY WAYLAND_DISPLAY DBUS_SESSION_BUS_ADDRESS DBUS_SYSTEM_BUS_ADDRESS XDG_RUNTIME_DIR "
    "XDG_CURRENT_DESKTOP XDG_DATA_DIRS SWAYSOCK HYPRLAND_INSTANCE_SIGNATURE XAUTHORITY TERM "
    "TERMINAL LANG LC_ALL USER PYTHONUNBUFFERED"
)


TROUBLES: dict[str, dict[str, Any]] = {
    "api": {"link": "dropped"},
    "schema": {"say": "WORK 12", "answer_with": "It is written. Shall I run it against staging?"},
    "web": {"say": "RUN npm publish"},
    "docs": {"crash": True},
    "infra": {"link": "held"},
    "billing": {"link": "locked"},
    "tests": {"say": "WORK 600"},
}
_FIRST_PAUSE, _LATER_PAUSE = 5, 30


def run(the_machine: Callable[[], Machine], console: Callable[[Machine], None]) -> None:
    """The machine is asked for once the home is private. `console` is for where no desktop is."""
    if client.installed_version() is None:
        raise Refused("the demo needs tmux, which is not installed")
    print(
        "This is a demo. Its sessions are stand-ins, on a tmux server and in a home of their own."
    )
    print("They will work, finish, drop, wait and crash. Click a notification, middle-click the")
    print("icon, and try every button. Ctrl+C or Quit removes it all.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    has_a_desktop = focus.has_a_desktop()  # while the environment is still the user's
    with _private_home() as root:
        with contextlib.suppress(KeyboardInterrupt):
            files.write_whole(config.config_path(), _SETTINGS)
            machine = the_machine()
            set_the_scene(machine)
            threading.Thread(target=make_trouble, args=[machine], daemon=True).start()
            if not has_a_desktop:
                threading.Thread(target=console, args=[machine], daemon=True).start()
            start(machine, NAME)
        sys.stdout.flush()
        # In place of this process, since a scan still under way would write its store anew.
        farewell = 'echo "The demo is over, and nothing of it is left."'
        os.execv("/bin/sh", ["sh", "-c", f"{_sweep(root)}\n{farewell}", "sh", str(root)])


@contextlib.contextmanager
def _private_home() -> Iterator[Path]:
    root = Path(tempfile.mkdtemp(prefix="claude-tray-demo-", dir="/tmp")).resolve()
    kept = {"XAUTHORITY": str(Path.home() / ".Xauthority")}
    kept |= {key: os.environ[key] for key in _KEPT.split() if key in os.environ}
    # It waits for our end of the pipe to close, which even SIGKILL does.
    with subprocess.Popen(
        ["/bin/sh", "-c", f"read -r _\n{_sweep(root)}", "sweeper", root],
        stdin=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ):
        private = prepare_home(root, os.environ.get("PATH", os.defpath))
        os.environ.clear()
        os.environ.update(kept | private | {"SHELL": shutil.which("bash") or "/bin/sh"})
        yield root


def _sweep(root: Path) -> str:
    """A script that leaves nothing of the demo. Its $1 is the root."""
    ending = client.script_to_end_servers_in(root / "run")
    return f'exec 2>/dev/null\n{ending}\nrm -rf "$1" || {{ sleep 1; rm -rf "$1"; }}'


def set_the_scene(machine: Machine) -> None:
    """Seven sessions that run, and two that were lost with their tmux server."""
    for change in claude_settings.installing_key(default_home(), machine.notes):
        change.apply()
    earlier = client.socket_called("earlier")
    _open(machine, earlier, "yesterday", ["search", "mobile"])
    _open(machine, machine.terminals.default.socket_for(None), "work", list(TROUBLES))
    machine.scan_and_save()
    for name in TROUBLES:  # so that they begin as idle, and not as finished
        machine.ledger.note_visit(
            next(f.session_id for f in list_session_files() if f.name == name)
        )
    client.end_server(earlier)
    waiting.poll(lambda: len(machine.scan_and_save().snapshot.lost) == 2, 10)


def _open(machine: Machine, socket: str, session: str, names: list[str]) -> None:
    with machine.terminals.default.server_running(socket):
        for name in names:
            (folder := Path.home() / name).mkdir()
            record = Record(name, name, str(default_home()), str(folder))
            window = NewWindow(socket, session, name=name)
            plan = new_session(record, [commands.WITH_REMOTE_CONTROL])
            start_one(machine, waiting.Cancel(), plan, window)
            pid = next(file.pid for file in list_session_files() if file.name == name)
            prompt, reply = f"Carry on with the {name} work.", f"The {name} work is done."
            order_stand_in(Path.home(), pid, say=prompt, answer_with=reply)


def make_trouble(machine: Machine) -> None:
    """One after another, and then slowly again for those that were mended."""
    for turn, (name, trouble) in enumerate(itertools.cycle(TROUBLES.items())):
        time.sleep(_FIRST_PAUSE if turn < len(TROUBLES) else _LATER_PAUSE)
        for session in machine.scan_only().snapshot.sessions:
            is_free = session.verdict is Verdict.CONNECTED and session.turn is not Turn.WORKING
            if session.name == name and session.pid and is_free:
                with contextlib.suppress(OSError):
                    order_stand_in(Path.home(), session.pid, **trouble)


def prepare_home(root: Path, path: str) -> dict[str, str]:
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
        **client.environment_for_sockets_in(runtime),
    }


def order_stand_in(home: Path, pid: int, **changes: object) -> None:
    """Change a stand-in's state. Returns once it has written its files and drawn its screen."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(10)
        connection.connect(str(home / f"stand-in/{pid}.sock"))
        connection.sendall(json.dumps(changes).encode())
        connection.recv(1)

"""This module runs the demo: the real tray, in a temporary home and on a temporary tmux server.

In that home, `claude` is the stand-in of `stand_in.py`. The demo starts some stand-ins, and then
orders them to work, drop their link, wait and crash. The tests use `prepare_home` and
`order_stand_in` too.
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
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from tray import config
from tray.actions.launch.plan import new_session
from tray.actions.launch.start import start_one
from tray.app.start import run_tray
from tray.base import files, waiting
from tray.base.errors import Refused
from tray.claude import commands
from tray.claude.home import default_home
from tray.claude.session_files import SessionFile, list_session_files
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
# The only variables of the user's that the demo keeps, mostly to reach the desktop.
_KEPT_VARIABLES = (
    "DISPLAY",
    "WAYLAND_DISPLAY",
    "DBUS_SESSION_BUS_ADDRESS",
    "DBUS_SYSTEM_BUS_ADDRESS",
    "XDG_RUNTIME_DIR",
    "XDG_CURRENT_DESKTOP",
    "XDG_DATA_DIRS",
    "SWAYSOCK",
    "HYPRLAND_INSTANCE_SIGNATURE",
    "XAUTHORITY",
    "TERM",
    "TERMINAL",
    "LANG",
    "LC_ALL",
    "USER",
    "PYTHONUNBUFFERED",
)

# The name of each running session -> the order that its stand-in gets during the demo
_EVENTS: dict[str, dict[str, Any]] = {
    "api": {"link": "dropped"},
    "schema": {"say": "WORK 12", "answer_with": "It is written. Shall I run it against staging?"},
    "web": {"say": "RUN npm publish"},
    "docs": {"crash": True},
    "infra": {"link": "held"},
    "billing": {"link": "locked"},
    "tests": {"say": "WORK 600"},
}
_LOST_SESSIONS = ("search", "mobile")
# The pause before each of the orders in _EVENTS
_FIRST_ROUND_PAUSE_SECONDS = 5
_LATER_ROUND_PAUSE_SECONDS = 30


def run(get_machine: Callable[[], Machine], console: Callable[[Machine], None]) -> None:
    """Run the demo until the user quits, then replace this process with a script that cleans up.

    `get_machine` is called only once `os.environ` points at the temporary home. Without a desktop,
    `console` runs in a thread, to offer the buttons in the terminal. Raises Refused without tmux.
    """
    if client.installed_version() is None:
        raise Refused("the demo needs tmux, which is not installed")
    print(
        "This is a demo. Its sessions are pretend ones, and your own are not touched.\n"
        "They will work, finish, lose Remote Control, wait for you and crash. Try every button.\n"
        "To end the demo and remove it, press Ctrl+C or choose Quit."
    )

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # treat it like Ctrl+C
    has_a_desktop = focus.has_a_desktop()  # checked while the environment is still the user's
    with _temporary_home() as root:
        with contextlib.suppress(KeyboardInterrupt):
            files.write_atomically(config.config_path(), _SETTINGS)
            machine = get_machine()
            _set_up_sessions(machine)
            threading.Thread(target=_play_events, args=[machine], daemon=True).start()
            if not has_a_desktop:
                threading.Thread(target=console, args=[machine], daemon=True).start()
            run_tray(machine, NAME)

        sys.stdout.flush()
        # The script replaces this process, so that no scan in progress can recreate the store.
        farewell = 'echo "The demo is over, and nothing of it is left."'
        os.execv("/bin/sh", ["sh", "-c", f"{_cleanup_script(root)}\n{farewell}", "sh", str(root)])


@contextlib.contextmanager
def _temporary_home() -> Iterator[Path]:
    """Create a temporary home, replace `os.environ` with its variables, and yield its root folder.

    The old environment is never restored. When the block ends or this process dies, a shell that
    is started here ends the demo's tmux servers and deletes the folder.
    """
    root = Path(tempfile.mkdtemp(prefix="claude-tray-demo-", dir="/tmp")).resolve()
    kept = {"XAUTHORITY": str(Path.home() / ".Xauthority")}  # the default, before HOME changes
    kept |= {name: os.environ[name] for name in _KEPT_VARIABLES if name in os.environ}

    # The shell's `read` returns when this process's end of the pipe closes, even after SIGKILL.
    with subprocess.Popen(
        ["/bin/sh", "-c", f"read -r _\n{_cleanup_script(root)}", "sweeper", root],
        stdin=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ):
        home_variables = prepare_home(root, os.environ.get("PATH", os.defpath))
        os.environ.clear()
        os.environ.update(kept | home_variables | {"SHELL": shutil.which("bash") or "/bin/sh"})
        yield root


def _cleanup_script(root: Path) -> str:
    """Return a shell script that ends the demo's tmux servers and deletes `root`, passed as $1."""
    end_servers = client.script_to_end_servers_in(root / "run")
    return f'exec 2>/dev/null\n{end_servers}\nrm -rf "$1" || {{ sleep 1; rm -rf "$1"; }}'


def _set_up_sessions(machine: Machine) -> None:
    """Bind the reconnect key, start the demo's sessions, and make two of them lost.

    Those two run on a second tmux server, which is then ended. This scans and saves until they
    show as lost, or for 10 s at most.
    """
    for change in claude_settings.changes_to_install_key(default_home(), machine.notes):
        change.apply()

    earlier_socket = client.named_socket("earlier")
    _start_stand_ins(machine, _LOST_SESSIONS, tmux_socket=earlier_socket, tmux_session="yesterday")
    default_socket = machine.terminals.default.current_socket(None)
    _start_stand_ins(machine, _EVENTS, tmux_socket=default_socket, tmux_session="work")
    machine.scan_and_save()

    for name in _EVENTS:  # a visit makes each begin as idle, and not as finished
        machine.ledger.note_visit(_session_file_named(name).session_id)

    def are_all_lost() -> bool:
        """Scan and save, and return True if as many sessions are lost as the demo means to lose."""
        return len(machine.scan_and_save().snapshot.lost) == len(_LOST_SESSIONS)

    client.end_server(earlier_socket)
    waiting.poll(are_all_lost, seconds=10)


def _start_stand_ins(
    machine: Machine, names: Iterable[str], *, tmux_socket: str, tmux_session: str
) -> None:
    """Start a stand-in for each name, in a new folder and window, and give it one finished turn.

    The tmux server at `tmux_socket` is started if need be. `tmux_session` is a tmux session's name.
    """
    with machine.terminals.default.server_running(tmux_socket):
        for name in names:
            folder = Path.home() / name
            folder.mkdir()
            record = Record(id=name, name=name, home=str(default_home()), cwd=str(folder))
            window = NewWindow(tmux_socket, tmux_session, name=name)
            plan = new_session(record, [commands.REMOTE_CONTROL_FLAG])
            start_one(machine, waiting.Cancel(), plan, place=window)
            order_stand_in(
                Path.home(),
                _session_file_named(name).pid,
                say=f"Carry on with the {name} work.",
                answer_with=f"The {name} work is done.",
            )


def _session_file_named(name: str) -> SessionFile:
    """Return the session file of the session with this name. Raises StopIteration without one."""
    return next(file for file in list_session_files() if file.name == name)


def _play_events(machine: Machine) -> None:
    """Send each stand-in its order from `_EVENTS`, one every 5 s, then for ever one every 30 s.

    A session is skipped if it is working, or if its verdict is anything but connected.
    """
    for step, (name, order) in enumerate(itertools.cycle(_EVENTS.items())):
        is_first_round = step < len(_EVENTS)
        time.sleep(_FIRST_ROUND_PAUSE_SECONDS if is_first_round else _LATER_ROUND_PAUSE_SECONDS)
        for session in machine.scan_only().snapshot.sessions:
            is_free = session.verdict is Verdict.CONNECTED and session.turn is not Turn.WORKING
            if session.name == name and session.pid and is_free:
                with contextlib.suppress(OSError):
                    order_stand_in(Path.home(), session.pid, **order)


def prepare_home(root: Path, path: str) -> dict[str, str]:
    """Create a home under `root` in which `claude` is the stand-in, and return its variables.

    The caller sets those: HOME, PATH, the XDG folders and tmux's socket folder. `path` is the PATH
    on which all other programs are found. Raises FileExistsError if `root` was prepared before.
    """
    home = root / "home"
    runtime = root / "run"
    programs = root / "bin"
    for folder in (home / "stand-in", runtime, programs, root / "lib"):
        folder.mkdir(parents=True, mode=0o700)

    script = root / "lib/claude"  # claude-tray recognises the process by this name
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
    """Change a stand-in's state, and wait until it has written its files and drawn its screen.

    `home` is its HOME, not its Claude home. `StandIn.order` describes the possible changes. Raises
    OSError if the stand-in is not running, or does not answer within 10 s.
    """
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(10)
        connection.connect(str(home / f"stand-in/{pid}.sock"))
        connection.sendall(json.dumps(changes).encode())
        connection.recv(1)  # returns when the stand-in closes the connection

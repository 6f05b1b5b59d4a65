"""The demo: the real tray, in a home and on a tmux server that are thrown away afterwards."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from tray import config
from tray.app.start import start
from tray.base import files
from tray.base.errors import Refused
from tray.demo import control, script
from tray.scanning.machine import Machine
from tray.terminal import windows
from tray.terminal.tmux import installed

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


def run(the_machine: Callable[[], Machine], console: Callable[[Machine], None]) -> None:
    """The machine is asked for once the home is private. `console` is for where no desktop is."""
    if installed.version() is None:
        raise Refused("the demo needs tmux, which is not installed")
    print(
        "This is a demo. Its sessions are stand-ins, on a tmux server and in a home of their own."
    )
    print("They will work, finish, drop, wait and crash. Click a notification, middle-click the")
    print("icon, and try every button. Ctrl+C or Quit removes it all.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    has_a_desktop = windows.has_a_desktop()  # while the environment is still the user's
    with _private_home() as root:
        with contextlib.suppress(KeyboardInterrupt):
            files.write_whole(config.config_path(), _SETTINGS)
            machine = the_machine()
            script.set_the_scene(machine)
            threading.Thread(target=script.make_trouble, args=[machine], daemon=True).start()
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
        private = control.prepare(root, os.environ.get("PATH", os.defpath))
        os.environ.clear()
        os.environ.update(kept | private | {"SHELL": shutil.which("bash") or "/bin/sh"})
        yield root


def _sweep(root: Path) -> str:
    """A script that leaves nothing of the demo. Its $1 is the root."""
    ending = installed.script_to_end_servers_in(root / "run")
    return f'exec 2>/dev/null\n{ending}\nrm -rf "$1" || {{ sleep 1; rm -rf "$1"; }}'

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
from tray.base import files, paths
from tray.base.errors import Refused
from tray.demo import control, script

NAME = "claude-tray demo"
_KEPT = (
    "DISPLAY WAYLAND_DISPLAY DBUS_SESSION_BUS_ADDRESS DBUS_SYSTEM_BUS_ADDRESS XDG_RUNTIME_DIR "
    "XDG_CURRENT_DESKTOP XDG_DATA_DIRS SWAYSOCK HYPRLAND_INSTANCE_SIGNATURE XAUTHORITY TERM "
    "TERMINAL LANG LC_ALL USER PYTHONUNBUFFERED"
)
_SWEEP = """exec 2>/dev/null
for socket in "$1"/run/tmux-*/*; do "$2" -S "$socket" kill-server; done
rm -rf "$1" || { sleep 1; rm -rf "$1"; }"""


def run(console: Callable[[], None]) -> None:
    """`console` takes the place of the menu where there is no desktop."""
    tmux = paths.which("tmux")
    if tmux is None:
        raise Refused("the demo needs tmux, which is not installed")
    print(
        "This is a demo. Its sessions are stand-ins, on a tmux server and in a home of their own."
    )
    print("They will drop, wait and crash. Try every button; Ctrl+C or Quit removes it all.")
    has_desktop = sys.platform == "darwin" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with _private_home(tmux) as root:
        with contextlib.suppress(KeyboardInterrupt):
            files.write_whole(config.config_path(), b'probe_url = ""  # it needs no network\n')
            script.set_the_scene()
            threading.Thread(target=script.make_trouble, daemon=True).start()
            if not has_desktop:
                threading.Thread(target=console, daemon=True).start()
            start(NAME)
        sys.stdout.flush()
        # In place of this process, since a scan still under way would write its store anew.
        farewell = 'echo "The demo is over, and nothing of it is left."'
        os.execv("/bin/sh", ["sh", "-c", f"{_SWEEP}\n{farewell}", "sh", str(root), tmux])


@contextlib.contextmanager
def _private_home(tmux: str) -> Iterator[Path]:
    root = Path(tempfile.mkdtemp(prefix="claude-tray-demo-", dir="/tmp")).resolve()
    kept = {"XAUTHORITY": str(Path.home() / ".Xauthority")}
    kept |= {key: os.environ[key] for key in _KEPT.split() if key in os.environ}
    # It waits for our end of the pipe to close, which even SIGKILL does.
    with subprocess.Popen(
        ["/bin/sh", "-c", f"read -r _\n{_SWEEP}", "sweeper", root, tmux],
        stdin=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ):
        private = control.prepare(root, os.environ.get("PATH", os.defpath))
        os.environ.clear()
        os.environ.update(kept | private | {"SHELL": shutil.which("bash") or "/bin/sh"})
        yield root

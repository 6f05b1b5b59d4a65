"""What happens in the demo."""

import contextlib
import itertools
import time
from pathlib import Path
from typing import Any

from tray.actions.launch.placement import Place
from tray.actions.launch.start import launch
from tray.base import waiting
from tray.claude import commands
from tray.claude.home import default_home
from tray.claude.session_files import list_session_files
from tray.demo import control
from tray.ledger.record import Record
from tray.model import Verdict
from tray.scanning.machine import scan
from tray.terminal.tmux import building, client

TROUBLES: dict[str, dict[str, Any]] = {
    "api": {"link": "dropped"},
    "web": {"say": "RUN npm publish"},
    "docs": {"crash": True},
    "infra": {"link": "held"},
    "billing": {"link": "locked"},
}
_FIRST_PAUSE, _LATER_PAUSE = 5, 30


def set_the_scene() -> None:
    """Five sessions that run, and two that were lost with their tmux server."""
    earlier = str(client.socket_dir() / "earlier")
    _open(earlier, "yesterday", ["search", "mobile"])
    _open(client.default_socket(), "work", list(TROUBLES))
    scan()
    client.run(client.argv(earlier, "kill-server"))
    waiting.poll(lambda: len(scan().lost) == 2, 10)


def _open(socket: str, session: str, names: list[str]) -> None:
    with building.server(socket):
        for name in names:
            (folder := Path.home() / name).mkdir()
            record = Record(name, name, str(default_home()), str(folder))
            launch(record, [commands.WITH_REMOTE_CONTROL], Place(socket, session, window_name=name))
            pid = next(file.pid for file in list_session_files() if file.name == name)
            control.order(Path.home(), pid, say=f"Carry on with the {name} work.")


def make_trouble() -> None:
    """One after another, and then slowly again for those that were mended."""
    for turn, (name, trouble) in enumerate(itertools.cycle(TROUBLES.items())):
        time.sleep(_FIRST_PAUSE if turn < len(TROUBLES) else _LATER_PAUSE)
        for session in scan().sessions:
            if session.name == name and session.pid and session.verdict is Verdict.CONNECTED:
                with contextlib.suppress(OSError):
                    control.order(Path.home(), session.pid, **trouble)

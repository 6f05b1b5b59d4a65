"""What happens in the demo."""

import contextlib
import itertools
import time
from pathlib import Path
from typing import Any

from tray.actions.launch.plan import new_session
from tray.actions.launch.start import start_one
from tray.base import waiting
from tray.claude import commands
from tray.claude.home import default_home
from tray.claude.session_files import list_session_files
from tray.demo import control
from tray.ledger.record import Record
from tray.model import Turn, Verdict
from tray.scanning.machine import Machine
from tray.setup import key
from tray.terminal import NewWindow
from tray.terminal.tmux import installed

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


def set_the_scene(machine: Machine) -> None:
    """Seven sessions that run, and two that were lost with their tmux server."""
    for change in key.installing(default_home(), machine.notes):
        change.apply()
    earlier = installed.socket_called("earlier")
    _open(machine, earlier, "yesterday", ["search", "mobile"])
    _open(machine, machine.terminals.default.socket_for(None), "work", list(TROUBLES))
    machine.update()
    for name in TROUBLES:  # so that they begin as idle, and not as finished
        machine.ledger.note_visit(
            next(f.session_id for f in list_session_files() if f.name == name)
        )
    installed.end_server(earlier)
    waiting.poll(lambda: len(machine.update().snapshot.lost) == 2, 10)


def _open(machine: Machine, socket: str, session: str, names: list[str]) -> None:
    with machine.terminals.default.started(socket):
        for name in names:
            (folder := Path.home() / name).mkdir()
            record = Record(name, name, str(default_home()), str(folder))
            window = NewWindow(socket, session, name=name)
            plan = new_session(record, [commands.WITH_REMOTE_CONTROL])
            start_one(machine, waiting.Cancel(), plan, window)
            pid = next(file.pid for file in list_session_files() if file.name == name)
            prompt, reply = f"Carry on with the {name} work.", f"The {name} work is done."
            control.order(Path.home(), pid, say=prompt, answer_with=reply)


def make_trouble(machine: Machine) -> None:
    """One after another, and then slowly again for those that were mended."""
    for turn, (name, trouble) in enumerate(itertools.cycle(TROUBLES.items())):
        time.sleep(_FIRST_PAUSE if turn < len(TROUBLES) else _LATER_PAUSE)
        for session in machine.look().snapshot.sessions:
            is_free = session.verdict is Verdict.CONNECTED and session.turn is not Turn.WORKING
            if session.name == name and session.pid and is_free:
                with contextlib.suppress(OSError):
                    control.order(Path.home(), session.pid, **trouble)

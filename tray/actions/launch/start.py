"""Starting Claude Code as a pane's command, and seeing that it came up. Nothing is typed."""

import contextlib
import os
import shlex
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tray.actions.launch.placement import Place
from tray.base import files, paths, processes, waiting
from tray.base.errors import Failed, Refused
from tray.base.processes import Process
from tray.base.text import plain
from tray.claude import commands, relaunch, settings, tokens, variables
from tray.claude.screen import Screen
from tray.claude.session_files import SessionFolder
from tray.ledger.record import Record
from tray.terminal import NewWindow, Pane, TerminalError, Terminals

SHELL_SECONDS = 15
START_SECONDS = 45
_STEADY_SECONDS = 2
_ENTER = Path(__file__).with_name("shell") / "enter.sh"


class PlaceTaken(Refused):
    pass


class Launched(NamedTuple):
    pane: Pane
    asking: str | None  # a dialog at which it waits

    def __str__(self) -> str:
        asks = f"; it is waiting for you: {self.asking}" if self.asking else ""
        return plain(self.pane.position) + asks


class Started(NamedTuple):
    record: Record
    pane: Pane
    job: Process | None  # None if it has exited already


def start(terminals: Terminals, record: Record, arguments: Sequence[str], place: Place) -> Started:
    """Raises PlaceTaken if the bare pane has just come into use, and Failed if it did not start."""
    folder = files.private_dir(files.private_dir(paths.state_dir()) / "launch")
    for leftover in folder.iterdir():  # of a claude-tray that was killed here
        with contextlib.suppress(OSError):
            if abs(time.time() - leftover.stat().st_mtime) > 600:
                leftover.unlink()
    job = folder / os.urandom(6).hex()
    files.write_whole(job, os.fsencode(_script(record, arguments)))
    try:
        pane = _open(terminals, record, place, ["/bin/sh", str(_ENTER), str(job)])
        if pane is None:
            raise Failed("its pane closed at once")
        return Started(record, pane, _await_job(terminals, job, pane))
    finally:
        for path in folder.glob(f"{job.name}*"):
            path.unlink(missing_ok=True)


def confirm(terminals: Terminals, started: Started) -> Launched:
    """Raises Failed unless it is seen to come up."""
    record, pane, job = started
    folder, began = SessionFolder(Path(record.home)), time.monotonic()
    steady_since = None
    while job and processes.by_key(job.key):
        now, screen = time.monotonic(), _screen(terminals, pane)
        owners = ((file, processes.look(file.pid)) for file in folder.read())
        file = next((f for f, p in owners if p and p.leader == pane.pid and f.belongs_to(p)), None)
        asking = screen.question if screen and screen.offers_a_choice else None
        if file and screen and screen.cursor_in_box:
            return Launched(pane, None)
        is_up = file or asking or (record.is_server and screen and screen.server_state)
        steady_since = (steady_since or now) if is_up else None
        if steady_since and now - steady_since > _STEADY_SECONDS:
            return Launched(pane, asking)
        if now - began > START_SECONDS:
            raise Failed(f"it had not come up in {plain(pane.position)} after {START_SECONDS} s")
        time.sleep(0.1)
    raise Failed(f"it exited as it started{_last_words(terminals, pane)}")


def _script(record: Record, arguments: Sequence[str]) -> str:
    """Removing itself is its claim, so that a launch which was given up on never starts late."""
    home = record.config_dir and f"export {variables.HOME}={shlex.quote(record.config_dir)}"
    last_resort = record.program or commands.PROGRAM
    lines = [
        'rm -- "$0" 2>/dev/null || exit',
        ': >"$0.$$"',
        f"cd -- {shlex.quote(record.cwd)} || exit",
        home or f"unset {variables.HOME}",
        *_token_lines(record, arguments),
        f"program={commands.PROGRAM}",
        f'command -v "$program" >/dev/null || program={shlex.quote(last_resort)}',
        f'exec "$program" {shlex.join(arguments)}',
    ]
    return "\n".join(lines) + "\n"


def _token_lines(record: Record, arguments: Sequence[str]) -> list[str]:
    """The script reads the token itself, so it is in no argument and no other file."""
    home = Path(record.home)
    if record.is_server or not (path := tokens.token_path(home)).exists():
        return []
    if relaunch.asks_for_remote_control(arguments) or settings.remote_control_at_startup(home):
        return []
    return [f"{variables.TOKEN}=$(cat {shlex.quote(str(path))})", f"export {variables.TOKEN}"]


def _open(terminals: Terminals, record: Record, place: Place, argv: list[str]) -> Pane | None:
    if isinstance(place, NewWindow):
        pane_id = terminals.named(record.terminal).open(place, record.cwd, argv)
        return terminals.panes_at(record.terminal, place.socket).get(pane_id)
    pane, unchanged = place
    if not terminals.of(pane).replace(pane, record.cwd, argv, unchanged):
        raise PlaceTaken("its pane came into use just now")
    return terminals.again(pane)


def _await_job(terminals: Terminals, job: Path, pane: Pane) -> Process | None:
    def claimed() -> Path | None:
        return next(job.parent.glob(f"{job.name}.[0-9]*"), None)

    if not waiting.poll(lambda: claimed() or not processes.look(pane.pid), SHELL_SECONDS):
        with contextlib.suppress(FileNotFoundError):
            job.unlink()
            place = plain(pane.position)
            raise Failed(
                f"the shell in {place} did not finish starting, and may be waiting for input"
                f"{_last_words(terminals, pane)}"
            )
    mark = waiting.poll(claimed, 1)
    return processes.look(int(mark.suffix[1:])) if mark else None


def _screen(terminals: Terminals, pane: Pane) -> Screen | None:
    with contextlib.suppress(TerminalError):
        if capture := terminals.capture(pane):
            return Screen(capture)
    return None


def _last_words(terminals: Terminals, pane: Pane) -> str:
    def at_rest() -> Screen | None:
        screen = _screen(terminals, pane)
        return screen if screen and screen.capture.cursor_x else None

    screen = waiting.poll(at_rest, 1) or _screen(terminals, pane)
    lines = [line for line in (screen.lines if screen else ()) if line.strip()]
    said = " ".join(lines[-4:-1] or lines)
    return f": {plain(said, 200)}" if said else ""

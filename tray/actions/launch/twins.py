"""What must hold before a conversation is started, so that it never runs twice."""

import time

from tray.base import processes
from tray.base.errors import NothingToDo, NotNow
from tray.base.waiting import Cancel
from tray.claude import commands, flags
from tray.ledger import lost
from tray.ledger.record import Record
from tray.scanning.machine import Look, Machine
from tray.terminal import ResumesIt

OWN_RESUME_SECONDS = 10


def once_its_terminal_is_ready(
    machine: Machine, cancel: Cancel, record: Record, deadline: float = 0
) -> Look:
    """Raises NotNow until it is. One that resumes it by itself has until the `deadline`."""
    while True:
        _check(look := machine.update(), record)
        why = lost.awaited_by(record, machine.terminals, look.sighting.survey)
        if why is None:
            return look
        if not isinstance(why, ResumesIt) or time.monotonic() >= deadline:
            raise NotNow(why)
        cancel.check()
        time.sleep(0.3)


def _check(look: Look, record: Record) -> None:
    if twin := lost.open_conversations(look.snapshot.sessions).get(record.id):
        raise NothingToDo(f"it is already open in {twin.place}")


def check_every_process(look: Look, record: Record) -> None:
    _check(look, record)
    if not record.is_server and (pid := _starting_unseen(look, record.id)):
        raise NothingToDo(f"process {pid} is resuming it already")


def _starting_unseen(look: Look, conversation: str) -> int | None:
    """Outside any pane, a session at a start-up dialog has no file, and shows nowhere else."""
    seen = filter(None, (processes.by_key(one.key) for one in look.snapshot.sessions))
    known = {process.pid for one in seen for process in (one, *processes.ancestors(one))}
    for pid in {process.pid for process in processes.everyone()} - known:
        command = flags.arguments_of(processes.argv(pid))
        if command and commands.continues(flags.invocation(*command), conversation):
            return pid
    return None

"""Bringing a named session to `ready`."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace

from tray.actions import keystrokes, resume
from tray.actions.attempt import NothingToDo, left_alone, logged
from tray.actions.launch import placement
from tray.actions.launch.start import START_SECONDS, launch
from tray.base import locks, paths, waiting
from tray.base.errors import Failed, Refused, TrayError, UsageError
from tray.base.text import plain
from tray.claude import commands, variables
from tray.claude import flags as claude_flags
from tray.claude.home import WORKTREES, default_home
from tray.judge import facts
from tray.judge.rules import classify
from tray.ledger import absent, fate
from tray.ledger.ledger import spend_launch
from tray.ledger.record import Record
from tray.model import Absent, Activity, Observation, Outcome, Session, Verdict
from tray.scanning.machine import Machine
from tray.scanning.reader import CloseUp
from tray.terminal.tmux import building, client

ACTION = "up"


def up(name: str, cwd: str | None, flags: Sequence[str] = (), *, trust: bool = False) -> Outcome:
    if not name.isprintable() or name[:1] in ("", "-") or name != plain(name, 80):
        raise UsageError("NAME must be one printable line of up to 80 characters")
    given = claude_flags.invocation(commands.PROGRAM, flags)
    if given.kind != "session" or commands.name_given(given) is not None:
        raise UsageError("FLAGS must start an interactive session, and NAME is its name")
    folder = cwd and os.path.realpath(os.path.expanduser(cwd))
    with resume.launch_lock():
        machine, subject = Machine(), Absent("", name)
        try:
            session, record = _find(machine, name, folder)
            if session and session.observation and session.observation.file:
                raise NothingToDo(f"it is running already ({session.activity})")
        except TrayError as error:
            outcome = left_alone(subject, ACTION, error)
        else:
            outcome = logged(
                session or subject,
                ACTION,
                lambda: _bring_up(machine, name, folder, flags, session, record, trust),
            )
        found = (s for s in machine.scan().sessions if s.name == name and _is_in(s.cwd, folder))
        if now := next(found, None):
            return Outcome.of(now, ACTION, outcome.result, outcome.message)
        return replace(outcome, id=None)


def _is_in(cwd: str, folder: str | None) -> bool:
    return folder in (None, os.path.realpath(cwd.partition(WORKTREES)[0]), cwd)


def _find(machine: Machine, name: str, folder: str | None) -> tuple[Session | None, Record | None]:
    """The session of that name if it runs, or else its record if it crashed or was lost."""
    named = [s for s in machine.scan().sessions if s.name == name and s.pid]
    running = [session for session in named if _is_in(session.cwd, folder)]
    if named and not running:
        raise Refused(f"a session of that name runs in {plain(paths.tilde(named[0].cwd))}")
    if len(running) > 1:
        raise Refused(f"{len(running)} sessions have that name")
    records = [
        record
        for record in machine.ledger.records().values()
        if record.name == name and record.state in ("crashed", "lost") and not record.is_server
    ]
    fitting = (record for record in records if _is_in(record.cwd, folder))
    return next(iter(running), None), max(fitting, key=lambda r: r.last_seen, default=None)


def _bring_up(
    machine: Machine,
    name: str,
    folder: str | None,
    flags: Sequence[str],
    session: Session | None,
    record: Record | None,
    trust: bool,
) -> str:
    done = "it was starting"
    if session is None:
        launched = (
            _relaunch(machine, record, name, flags) if record else _create(name, folder, flags)
        )
        done = "relaunched" if record else "created"
        here = (s for s in machine.scan().sessions if s.pid and (s.socket, s.pane) == launched)
        session = next(here, None)
    if session is None or session.observation is None:
        raise Failed("it exited as it started")
    _await_ready(session.observation, trust)
    return f"{done}, and ready"


def _create(name: str, folder: str | None, flags: Sequence[str]) -> tuple[str, str]:
    if folder is None or not os.path.isdir(folder):
        raise Refused(
            f"there is no folder {plain(folder)}" if folder else "creating it needs --cwd"
        )
    home = str(default_home())
    record = Record(
        "", name, home, folder, config_dir=home if os.environ.get(variables.HOME) else None
    )
    socket = client.default_socket()
    place = placement.Place(socket, re.sub(r"[.:]", "_", name), window_name=name)
    with building.server(socket):
        return socket, launch(record, commands.named(name, flags), place).pane.id


def _relaunch(machine: Machine, record: Record, name: str, flags: Sequence[str]) -> tuple[str, str]:
    words = commands.named(name, flags) if flags else absent.flags_for(record)
    resume.check_files(record, words)
    spend_launch(machine.ledger.table, record)
    can_resume, socket = fate.can_resume(record), placement.socket_for(record)
    with building.server(socket):
        if record.state == "lost":
            building.await_layout(socket)
        place = placement.place_for(record, machine.ledger.waiting())
        launched = launch(
            record, resume.arguments_for(record, words) if can_resume else words, place
        )
    if not can_resume:  # it went on under a new id
        machine.ledger.amend(record.id, lambda old: old._replace(state="closed"))
    return socket, launched.pane.id


def _await_ready(first: Observation, trust: bool) -> None:
    close_up, may_trust = CloseUp(first), trust

    def is_ready() -> bool:
        nonlocal may_trust
        seen = close_up.look()
        activity, evidence = facts.activity_of(seen)
        if classify(seen).verdict is Verdict.NEEDS_TRUST and seen.pane:
            if not may_trust:
                raise Failed("it waits at the folder-trust prompt; --trust accepts that")
            may_trust = False
            with locks.pane_lock(seen.pane.pid):
                keystrokes.accept_trust(close_up)
        elif activity is Activity.GATE:
            asking = (seen.screen and seen.screen.question) or evidence
            raise Failed(f"it waits at a dialog, which is left for you to answer: {asking}")
        elif activity in (Activity.CRASHED, Activity.UNAUTH):
            raise Failed(f"it is {activity}: {evidence}")
        return activity is Activity.READY

    if not waiting.poll(is_ready, START_SECONDS, 0.15):
        raise Failed(f"it runs, but was not ready after {START_SECONDS} s")

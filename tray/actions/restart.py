"""Ending a session's process, and resuming its conversation in the same pane."""

import contextlib
import os
import signal
from collections.abc import Iterable, Iterator

from tray.actions import resume
from tray.actions.attempt import left_alone, logged
from tray.actions.launch import bare, placement
from tray.actions.launch.start import PlaceTaken, launch
from tray.base import locks, processes, waiting
from tray.base.errors import Failed, Refused, StoreError, TrayError
from tray.claude import relaunch
from tray.claude.statuses import is_in_background
from tray.judge.safety import refusal_to_type
from tray.ledger import absent, fate
from tray.ledger.ledger import spend_launch
from tray.ledger.record import Record
from tray.model import Observation, Outcome, Result, Session, Verdict, targets
from tray.scanning.machine import Machine
from tray.scanning.reader import CloseUp
from tray.store.log import ActionLog
from tray.terminal.tmux import building, client, panes
from tray.terminal.tmux.panes import Pane

ACTION = "restart"
EXIT_SECONDS = 10


def restart(
    sessions: Iterable[str] = (), *, apply: bool = False, force: bool = False
) -> list[Outcome]:
    """Restart the named sessions, or all that are locked out and all servers that died."""
    named, machine = targets.as_list(sessions), Machine()
    found = machine.scan().sessions
    broken = [s for s in found if s.verdict in (Verdict.LOCKED_OUT, Verdict.SERVER_MODE)]
    chosen, unmatched = targets.select(named, found, ACTION) if named else (broken, [])
    return [_handle(machine, session, apply, force) for session in chosen] + unmatched


def _handle(machine: Machine, session: Session, apply: bool, force: bool) -> Outcome:
    seen = session.observation
    if seen and seen.process == "gone":
        return resume.restore([session.key], apply=apply)[0]
    try:
        record = machine.ledger.records().get(session.id or "")
        if seen is None or record is None or record.process != seen.key:
            raise Refused("it has no conversation of its own yet, or that is open twice")
        _check(seen, force)
        # Its command line is still there to read, so what is never stored is kept too.
        words, left_out = relaunch.carried(seen.invocation.flags, storing=False)
        left_out += [note for note in record.left_out if note.startswith("$")]
        whole = record._replace(flags=tuple(words), left_out=tuple(left_out))
        flags = absent.flags_for(whole)
        notes = resume.check_files(whole, flags)
    except TrayError as error:
        outcome = left_alone(session, ACTION, error)
        return ActionLog().add(session.key, outcome) if apply else outcome
    if not apply:
        plan = f"would be restarted {resume.preview(record, flags, session.position)}"
        return Outcome.of(session, ACTION, Result.PLANNED, "; ".join([plan, *notes]))
    return logged(
        session, ACTION, lambda: "; ".join([_restart(machine, seen, record, flags, force), *notes])
    )


def _check(seen: Observation, force: bool) -> None:
    if seen.process == "gone":
        raise Refused("it ended a moment ago")
    if seen.pane is None or seen.blind or is_in_background(seen.file):
        raise Refused(refusal_to_type(seen))
    if not force and (refusal := refusal_to_type(seen)):
        raise Refused(f"{refusal}; --force restarts it anyway")


def _restart(
    machine: Machine, first: Observation, record: Record, flags: list[str], force: bool
) -> str:
    assert first.pane is not None
    with resume.launch_lock(), locks.pane_lock(first.pane.pid), _kept_open(first.pane):
        seen = CloseUp(first).look()
        _check(seen, force)
        if seen.file and seen.file.session_id != record.id:
            raise Refused("it switched to another conversation")
        spend_launch(machine.ledger.table, record)
        _end(seen, force)
        arguments = resume.arguments_for(record, flags) if fate.can_resume(record) else flags
        try:
            launched = launch(record, arguments, _place(record, first.pane))
        except (TrayError, OSError) as error:
            # It was not the user's wish that it stay down, so it must not pass as closed.
            down = record._replace(state="crashed", cause="its restart failed", error=str(error))
            with contextlib.suppress(StoreError):
                machine.ledger.amend(record.id, lambda r: r if fate.is_alive(r) else down)
            raise (Failed(str(error)) if isinstance(error, PlaceTaken) else error) from None
    machine.scan()
    return f"restarted in {launched}"


def _end(seen: Observation, force: bool) -> None:
    steps = [signal.SIGTERM, signal.SIGKILL] if force else [signal.SIGTERM]
    for number in steps:
        with contextlib.suppress(ProcessLookupError):
            if processes.by_key(seen.key):
                os.kill(seen.pid, number)
                os.kill(seen.pid, signal.SIGCONT)
        if waiting.poll(lambda: not processes.by_key(seen.key), EXIT_SECONDS):
            return
    raise Failed(f"it had not left {EXIT_SECONDS} s after SIGTERM; --force kills it")


def _place(record: Record, pane: Pane) -> placement.Place:
    """Its own pane, unless something else of the user's runs there."""

    def vacated() -> bare.Bare | None:
        now = building.listed(pane.socket).get(pane.id)
        if now and now.dead:
            return bare.Bare(now, client.equals(pane_dead=1))
        capture = panes.capture_one(pane.socket, pane.id) if now else None
        is_idle = now and bare.is_shell(now) and not processes.session_members(now.pid)
        if now and capture and is_idle:
            return bare.Bare(now, bare.same_program(now, capture))
        return None

    if found := waiting.poll(vacated, 3, 0.1):
        return placement.Place(pane.socket, pane.session, found)
    return placement.Place(pane.socket, pane.session, window_name=pane.window_name)


@contextlib.contextmanager
def _kept_open(pane: Pane) -> Iterator[None]:
    """A pane whose command is Claude Code itself would close with it."""
    option = ("-p", "-t", pane.id, "remain-on-exit")
    before = client.script(pane.socket, client.command("show-options", "-qv", *option)).strip()
    client.script(pane.socket, client.command("set-option", *option, "on"))
    try:
        yield
    finally:
        undo = ("set-option", *option, before) if before else ("set-option", "-u", *option)
        with contextlib.suppress(client.TmuxError):
            client.script(pane.socket, client.command(*undo))

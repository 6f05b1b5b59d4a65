"""Bringing a named session to `ready`."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tray.actions import keystrokes, runner
from tray.actions.action import SimpleAction
from tray.actions.launch import pane, plan
from tray.actions.launch.plan import Options
from tray.actions.launch.start import START_SECONDS, start_one
from tray.base import locks, paths, waiting
from tray.base.errors import Failed, NothingToDo, Refused, UsageError
from tray.base.text import listed, plain
from tray.base.waiting import Cancel
from tray.claude import commands, environment, resume_flags
from tray.claude import flags as claude_flags
from tray.claude.home import WORKTREES, default_home
from tray.judge import facts
from tray.judge.rules import classify
from tray.ledger.held_back import Wishes, last_state_of
from tray.ledger.launch import Launch
from tray.ledger.private_values import KeyringReader
from tray.ledger.record import Record
from tray.ledger.states import State
from tray.model import (
    Absent,
    Activity,
    AnySession,
    Observation,
    Outcome,
    Session,
    Snapshot,
    Verdict,
)
from tray.scanning.machine import Machine
from tray.terminal import NewWindow, Pane


def up(
    machine: Machine,
    cancel: Cancel,
    name: str,
    cwd: str | None,
    flags: Sequence[str] = (),
    *,
    trust: bool = False,
) -> Outcome:
    if not name.isprintable() or name[:1] in ("", "-") or name != plain(name, 80):
        raise UsageError("NAME must be one printable line of up to 80 characters")
    given = claude_flags.invocation(commands.PROGRAM, flags)
    if given.kind != "session" or commands.name_given(given) is not None:
        raise UsageError("FLAGS must start an interactive session, and NAME is its name")
    folder = cwd and os.path.realpath(os.path.expanduser(cwd))
    (outcome,) = runner.run(Up(machine, cancel, folder, flags, trust), [name], apply=True)
    sessions = machine.scan_only().snapshot.sessions
    if now := next((s for s in sessions if s.name == name and _is_in(s.cwd, folder)), None):
        return Outcome.of(now, Up.name, outcome.result, outcome.message)
    return replace(outcome, id=None)


def _is_in(cwd: str, folder: str | None) -> bool:
    return folder in (None, os.path.realpath(cwd.partition(WORKTREES)[0]), cwd)


class Up(SimpleAction[AnySession, Pane | None]):
    name, label, past_tense = "up", "Up", "ready"

    def __init__(
        self,
        machine: Machine,
        cancel: Cancel,
        folder: str | None,
        flags: Sequence[str],
        trust: bool,
    ) -> None:
        super().__init__(machine, cancel)
        self._folder, self._flags, self._may_trust = folder, flags, trust
        self._how = "it was starting"

    @contextlib.contextmanager
    def run_context(self) -> Iterator[None]:
        with locks.launch_lock(self.cancel):
            yield
        self.machine.keyring.now()

    def find(self, target: str, now: Snapshot) -> AnySession:
        """The session of that name if it runs, or else one that is yet to be started."""
        named = [session for session in now.sessions if session.name == target and session.pid]
        running = [session for session in named if _is_in(session.cwd, self._folder)]
        if named and not running:
            raise Refused(f"a session of that name runs in {plain(paths.tilde(named[0].cwd))}")
        if len(running) > 1:
            raise Refused(f"{len(running)} sessions have that name")
        return running[0] if running else Absent("", target)

    def guard(self, subject: AnySession) -> None:
        """Leave a running session be. That counts as success only if it is as it was asked for."""
        if not isinstance(subject, Session) or (seen := subject.observation) is None:
            return
        mode = (seen.screen and seen.screen.mode) or seen.transcript.mode
        if ignored := resume_flags.not_in_force(self._flags, seen.invocation.flags, mode):
            raise Refused(
                f"it is running already, without {plain(listed(ignored))}; "
                f"leave it with {commands.EXIT}, and run this again"
            )
        if seen.file is None:
            return
        if subject.activity is Activity.GATE:
            raise Refused("it is running already, and waits at a dialog that is left for you")
        if subject.activity is Activity.UNAUTH or seen.process in facts.HALTED:
            raise Refused(f"it is running already, but {facts.activity_of(seen)[1]}")
        raise NothingToDo(f"it is running already ({subject.activity})")

    def act(self, subject: AnySession) -> Pane | None:
        if isinstance(subject, Session):
            return None
        named = (r for r in self.machine.ledger.waiting() if r.name == subject.name)
        fitting = (r for r in named if not r.is_server and _is_in(r.cwd, self._folder))
        if record := max(fitting, key=lambda one: one.last_seen, default=None):
            self._how = "relaunched"
            return self._relaunch(record)
        self._how = "created"
        return self._create(subject.name)

    def verify(self, subject: AnySession, acted: Pane | None) -> str:
        session = self._running_in(acted) if acted else subject
        if not isinstance(session, Session) or session.observation is None:
            raise Failed("it exited as it started")
        self._await_ready(session.observation)
        return f"{self._how}, and ready"

    def _running_in(self, pane: Pane) -> Session | None:
        sessions = self.machine.scan_and_save().snapshot.sessions
        return next(
            (s for s in sessions if s.pid and (s.socket, s.pane) == (pane.socket, pane.id)), None
        )

    def _create(self, name: str) -> Pane:
        folder, terminals = self._folder, self.machine.terminals
        if folder is None or not os.path.isdir(folder):
            raise Refused(
                f"there is no folder {plain(folder)}" if folder else "creating it needs --cwd"
            )
        home = str(default_home())
        config_dir = home if os.environ.get(environment.HOME) else None
        record = Record("", name, home, folder, launch=Launch(config_dir=config_dir))
        record = record.with_place(terminal=terminals.default.name)
        socket = self._socket_for(record)
        with terminals.default.server_running(socket):
            window = NewWindow(socket, name, name=name)
            fresh = plan.new_session(record, commands.named(name, self._flags))
            return start_one(self.machine, self.cancel, fresh, window)

    def _relaunch(self, record: Record) -> Pane:
        ledger, terminals = self.machine.ledger, self.machine.terminals
        whole = KeyringReader(self.cancel).whole(record.launch)
        back = last_state_of(record.with_attempts(unrecovered=()), whole)
        if self._flags:
            flags = resume_flags.overlaid(back.flags, commands.named(record.name, self._flags))
            back = back._replace(flags=tuple(flags))
        wishes = Wishes(is_named=True, approved_launchers=ledger.approved_launchers())
        planned = plan.plan_for(back, wishes, Options())
        terminal, socket = terminals.named(record.place.terminal), self._socket_for(record)
        look = plan.wait_for_its_terminal(self.machine, self.cancel, record)
        plan.check_not_open_elsewhere(look, record)
        ledger.spend_launch(record)
        with terminal.server_running(socket):
            if record.state is State.LOST:
                terminal.await_layout(socket, self.cancel)
            return start_one(self.machine, self.cancel, planned)

    def _socket_for(self, record: Record) -> str:
        socket = pane.socket_for(self.machine.terminals, record)
        plan.check_server(socket, self.machine.scan_only().found.server_list)
        return socket

    def _await_ready(self, first: Observation) -> None:
        live = self.machine.live_session(first)

        def is_ready() -> bool:
            seen = live.observe()
            activity, because = facts.activity_of(seen)
            if self.cancel.is_requested:
                raise Failed("it runs, and the wait for it to be ready was cancelled")
            if classify(seen).verdict is Verdict.NEEDS_TRUST and seen.pane:
                if not self._may_trust:
                    raise Failed("it waits at the folder-trust prompt; --trust accepts that")
                self._may_trust = False
                with locks.pane_lock(seen.pane.pid, self.cancel):
                    keystrokes.accept_trust(live)
            elif activity is Activity.GATE:
                error = Failed("it waits at a dialog, which is left for you to answer")
                error.add_note(facts.question_of(seen) or because)
                raise error
            elif activity in (Activity.CRASHED, Activity.UNAUTH):
                raise Failed(f"it is {activity}: {because}")
            return activity is Activity.READY

        if not waiting.poll(is_ready, START_SECONDS, 0.15):
            raise Failed(f"it runs, but was not ready after {START_SECONDS} s")

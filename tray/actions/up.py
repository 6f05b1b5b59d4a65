"""This module implements `up`: start the session of a given name, unless it is running."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tray.actions import keystrokes, runner
from tray.actions.action import Action, AnyTask, Effect, Task
from tray.actions.launch import plan
from tray.actions.launch.places import socket_for
from tray.actions.launch.plan import StartOptions
from tray.actions.launch.start import START_SECONDS, start_one
from tray.base import locks, paths, waiting
from tray.base.errors import Failed, NothingToDo, Refused, UsageError
from tray.base.text import join_names, one_line
from tray.base.waiting import Cancel
from tray.claude import commands, environment, resume_flags
from tray.claude import flags as claude_flags
from tray.claude.home import WORKTREES, default_home
from tray.judge import facts
from tray.judge.rules import classify
from tray.ledger.held_back import UserChoices
from tray.ledger.last_state import last_state_of
from tray.ledger.launch import Launch
from tray.ledger.private_values import KeyringReader
from tray.ledger.record import Record
from tray.ledger.states import State
from tray.model import Absent, Activity, AnySession, Outcome, Session, Snapshot, Verdict
from tray.model.hints import ANSWER_IT_ADVICE
from tray.scanning.machine import Machine
from tray.scanning.read_session import LiveSession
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
    """Start the session of this name unless it runs, and wait until it is ready for a prompt.

    A lost, crashed or parked one is resumed, and otherwise a new one is created in `cwd`. `flags`
    are Claude Code's. With `trust`, the folder-trust prompt is accepted. A session that has already
    started up is not waited for. Raises UsageError for a bad name or bad flags.
    """
    if not name.isprintable() or name[:1] in ("", "-") or name != one_line(name, 80):
        raise UsageError("NAME must be one printable line of up to 80 characters")
    invocation = claude_flags.parse_invocation(commands.PROGRAM, flags)
    if invocation.kind != "session" or commands.session_name_in(invocation) is not None:
        raise UsageError("FLAGS must be those of an interactive session, without -p or --name")

    folder = os.path.realpath(os.path.expanduser(cwd)) if cwd else cwd
    action = Up(machine, cancel, folder=folder, flags=flags, trust=trust)
    (outcome,) = runner.run(action, [name], apply=True)

    # A session that was only just created has its id and its place now.
    for session in machine.scan_only().snapshot.sessions:
        if session.name == name and _is_in_folder(session.cwd, folder):
            return Outcome.for_session(
                session,
                action=Up.name,
                result=outcome.result,
                message=outcome.message,
                advice=outcome.advice,
            )
    return replace(outcome, id=None)


class Up(Action[AnySession]):
    """Start one named session, unless it is running."""

    name = "up"
    label = "Up"
    past_tense = "ready"
    needs_whole_scan = True

    def __init__(
        self,
        machine: Machine,
        cancel: Cancel,
        *,
        folder: str | None,
        flags: Sequence[str],
        trust: bool,
    ) -> None:
        super().__init__(machine, cancel)
        self.folder = folder
        self.flags = flags
        self.trust = trust

    def find(self, target: str, snapshot: Snapshot) -> AnySession:
        """Return the running session of that name, or else a blank `Absent` that is yet to start.

        Raises Refused if the name runs only outside `folder`, or if several sessions match.
        """
        named = [session for session in snapshot.sessions if session.name == target and session.pid]
        running = [session for session in named if _is_in_folder(session.cwd, self.folder)]
        if named and not running:
            folder = one_line(paths.with_tilde(named[0].cwd))
            raise Refused(
                f"a session of that name already runs in {folder}", advice="Choose another name."
            )
        if len(running) > 1:
            raise Refused(
                f"{len(running)} sessions have that name", advice="Rename one with /rename."
            )
        return running[0] if running else Absent(id="", name=target)

    @contextlib.contextmanager
    def run_context(self) -> Iterator[None]:
        """Hold the launch lock during the run, and then update the keyring."""
        with locks.launch_lock(self.cancel):
            yield
        self.machine.keyring.sync_now()

    def task_for(self, session: AnySession) -> AnyTask:
        return UpOne(self, session)


class UpOne(Task[AnySession]):
    """Create or relaunch one session, and wait until it is ready."""

    action: Up

    def __init__(self, action: Up, session: AnySession) -> None:
        super().__init__(action, session)
        self._may_accept_trust = action.trust

    def check(self) -> None:
        """Pass if the session is not running or is still starting; otherwise raise.

        The error is NothingToDo if it runs as was asked. It is Refused if the session lacks one of
        the flags, even while starting, or is at a dialog, logged out or halted.
        """
        session = self.session
        if not isinstance(session, Session) or session.observation is None:
            return
        seen = session.observation

        mode_on_screen = seen.screen.mode if seen.screen else None
        mode = mode_on_screen or seen.transcript.mode
        if missing := resume_flags.flags_not_in_force(
            self.action.flags, seen.invocation.flags, mode
        ):
            raise Refused(
                f"it is already running, and differs in {one_line(join_names(missing))}",
                advice=f"Close it with {commands.EXIT}, and run this command again.",
            )
        if seen.file is None:  # it is still starting, so `run` waits for it
            return
        if session.activity is Activity.GATE:
            raise Refused(
                "it is already running, and is waiting at a dialog", advice=ANSWER_IT_ADVICE
            )
        if session.activity is Activity.UNAUTH or seen.process in facts.HALTED_STATES:
            _, evidence = facts.activity_of(seen)
            raise Refused(f"it is already running, but {evidence}")
        raise NothingToDo("it is already running")

    def run(self) -> Effect:
        """Resume or create the session, unless it is starting already, and wait for its prompt.

        Raises Failed if it exits, stops at a dialog, or is not ready after `START_SECONDS`.
        """
        session: Session | None
        if isinstance(self.session, Session):
            session = self.session
            how = "it has finished starting"
        elif record := self._record_to_relaunch():
            session = self._session_in(self._relaunch(record))
            how = "it was resumed"
        else:
            session = self._session_in(self._create())
            how = "it was started"

        if session is None or session.observation is None:
            raise Failed("it exited as it started")
        live = self.machine.live_session(session.observation)
        if not waiting.poll(lambda: self._is_ready(live), START_SECONDS, pause=0.15):
            raise Failed(f"it is running, but was not ready for a prompt after {START_SECONDS} s")
        return Effect(f"{how}, and is ready for a prompt")

    def _record_to_relaunch(self) -> Record | None:
        """Return the latest record on offer with this name and folder, or None.

        Remote Control servers are left out.
        """
        matches = [
            record
            for record in self.machine.ledger.records_on_offer()
            if record.name == self.session.name
            and not record.is_server
            and _is_in_folder(record.cwd, self.action.folder)
        ]
        return max(matches, key=lambda record: record.last_seen, default=None)

    def _relaunch(self, record: Record) -> Pane:
        """Resume a recorded session, with any new flags laid over its own. Return its pane.

        This reads the keyring, and starts the terminal's server if need be. Raises Refused if the
        session is held back or open elsewhere, and Failed if it does not come up.
        """
        machine = self.machine
        whole_launch = KeyringReader(self.cancel).with_private_values(record.launch)
        last_state = last_state_of(record.with_attempts(unrecovered=()), whole_launch)
        if self.action.flags:
            new_flags = commands.with_session_name(record.name, self.action.flags)
            flags = resume_flags.merge_flags(last_state.flags, new_flags)
            last_state = last_state._replace(flags=tuple(flags))
        choices = UserChoices(is_named=True, approved_launchers=machine.ledger.approved_launchers())
        planned = plan.plan_for(last_state, choices, StartOptions())

        terminal = machine.terminals.named(record.place.terminal)
        socket = socket_for(machine.terminals, record)
        # Scan afresh, since the keyring may have kept us waiting.
        plan.check_server_is_reachable(socket, machine.scan_and_save())
        scan = plan.wait_for_its_terminal(machine, self.cancel, record)
        plan.check_not_open_elsewhere(scan, record)
        machine.ledger.claim_start_attempt(record)
        with terminal.server_running(socket):
            if record.state is State.LOST:
                terminal.wait_for_layout(socket, self.cancel)
            return start_one(machine, self.cancel, planned)

    def _create(self) -> Pane:
        """Start a new session in a tmux session of the same name, and return its pane.

        Raises Refused if no existing folder was given, and Failed if the session does not come up.
        """
        name = self.session.name
        folder = self.action.folder
        if not folder:
            raise Refused(
                "no session has been given that name",
                advice="To start a new one beside any unnamed session, give its folder with --cwd.",
            )
        if not os.path.isdir(folder):
            raise Refused(f"there is no folder {one_line(folder)}")

        terminals = self.machine.terminals
        home = str(default_home())
        config_dir = home if os.environ.get(environment.HOME) else None
        record = Record(
            id="", name=name, home=home, cwd=folder, launch=Launch(config_dir=config_dir)
        )
        record = record.with_place(terminal=terminals.default.name)
        socket = socket_for(terminals, record)
        plan.check_server_is_reachable(socket, self.machine.last_scan())

        planned = plan.new_session(record, commands.with_session_name(name, self.action.flags))
        with terminals.default.server_running(socket):
            window = NewWindow(socket, session=name, name=name)
            return start_one(self.machine, self.cancel, planned, place=window)

    def _session_in(self, pane: Pane) -> Session | None:
        """Scan and save, and return the session that runs in this pane, or None."""
        for session in self.machine.scan_and_save().snapshot.sessions:
            if session.pid and session.socket == pane.socket and session.pane == pane.id:
                return session
        return None

    def _is_ready(self, live: LiveSession) -> bool:
        """Observe the session, accept the folder-trust prompt if allowed, and return True if ready.

        That prompt is accepted only once. False means that the caller should ask again. Raises
        Failed on a cancel, or if the session is at a dialog, has crashed or is logged out.
        """
        seen = live.observe()
        activity, evidence = facts.activity_of(seen)
        if self.cancel.is_requested:
            raise Failed("it is running, but the wait for its prompt was cancelled")
        if classify(seen).verdict is Verdict.NEEDS_TRUST and seen.pane:
            if not self._may_accept_trust:
                raise Failed(
                    "it is waiting at the folder-trust prompt",
                    advice="Answer it in the session, or run this command again with --trust.",
                )
            self._may_accept_trust = False
            with locks.pane_lock(seen.pane.pid, self.cancel):
                keystrokes.accept_trust(live)
        elif activity is Activity.GATE:
            error = Failed("it is waiting at a dialog", advice=ANSWER_IT_ADVICE)
            error.add_note(facts.question_of(seen) or evidence)
            raise error
        elif activity is Activity.CRASHED:
            raise Failed(f"it has crashed: {evidence}")
        elif activity is Activity.UNAUTH:
            raise Failed(f"it is logged out: {evidence}", advice=f"Run `{paths.APP} reauth`.")
        return activity is Activity.READY


def _is_in_folder(cwd: str, folder: str | None) -> bool:
    """Return True if `cwd` is the folder or one of its worktrees. None stands for any folder."""
    repository, _, _ = cwd.partition(WORKTREES)
    return folder is None or folder in (cwd, os.path.realpath(repository))

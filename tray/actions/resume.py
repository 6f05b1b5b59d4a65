"""These actions bring back sessions that no longer run: Resume, Resume all and their variants.

`Resume` chooses the sessions of a run, and `ResumeOne` takes each through the steps of a start.
The steps themselves are in `launch/`.
"""

import contextlib
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple

from tray.actions.action import Action, AnyAction, AnyTask, Effect, Task
from tray.actions.launch import plan
from tray.actions.launch.places import (
    check_no_pane_waits_to_open,
    describe_place,
    socket_for,
)
from tray.actions.launch.plan import HeldBack, Plan, StartOptions
from tray.actions.launch.shared import SharedResources
from tray.actions.launch.start import Arrival, Start, VariablesLacking
from tray.base import locks, paths, this_computer, waiting
from tray.base.errors import Failed, NothingToDo, NotNow, Refused, describe_error
from tray.base.text import one_line, time_until
from tray.base.waiting import Cancel
from tray.claude import commands
from tray.claude.session_files import SessionFile
from tray.claude.transcripts.replies import ArrivalReader
from tray.ledger import conversation, held_back, lost, new_record
from tray.ledger.held_back import UserChoices
from tray.ledger.last_state import last_state_of
from tray.ledger.launch import Launch
from tray.ledger.record import Record
from tray.ledger.states import CLOSED_OR_ENDED, ON_OFFER, State
from tray.model import Absent, AnySession, Session, Snapshot, Turn, Verdict, targets
from tray.scanning.conversations import record_from_id_prefix
from tray.scanning.machine import Machine, Scan
from tray.terminal import SELF_RESUMING_TERMINALS, TMUX, Ability

_PROMPT_SECONDS = 20  # for the prompt of Continue to reach the transcript
_SCAN_IS_STALE_SECONDS = 0.25  # after a longer wait for a server, the last scan is not trusted


class _Continued(NamedTuple):
    """What became of Continue for a resumed session."""

    turn: Turn | None  # that the session is in now
    note: str | None = None  # for the report; None if it was not to be continued


class Resume(Action[AnySession]):
    """Bring back the named sessions, or all that were lost."""

    name = "resume"
    label = "Resume"
    past_tense = "resumed"
    cli_flags: ClassVar[tuple[str, ...]] = ("--apply",)
    needs_whole_scan = True
    max_parallel = 8
    acts_in_order = True  # so that the panes are made in order
    default_options: ClassVar[StartOptions] = StartOptions()

    def __init__(
        self, machine: Machine, cancel: Cancel | None = None, options: StartOptions | None = None
    ) -> None:
        super().__init__(machine, cancel)
        self.shared = SharedResources(machine, self.cancel)
        self._options = options or self.default_options
        self._named: set[str | None] = set()  # the conversations that a TARGET has named
        self._unrecorded: dict[str | None, Record] = {}  # those that the ledger does not have

    @staticmethod
    def is_offered(session: AnySession) -> bool:
        """Return True if the session does not run, and is not held back."""
        return _is_down(session) and not session.held_back

    def default_sessions(self, snapshot: Snapshot) -> Sequence[AnySession]:
        return snapshot.lost

    def find(self, target: str, snapshot: Snapshot) -> AnySession:
        """Return the session that a TARGET means, and remember that the user has named it.

        If no session matches, the TARGET is tried as the start of a transcript's id, and that
        conversation is added to this run. Raises Refused if that fails too, or it is ambiguous.
        """
        session: AnySession
        candidates = (targets.on_offer(snapshot), snapshot.sessions, snapshot.closed)
        try:
            session = targets.resolve(target, snapshot, *candidates)
        except targets.NoMatch as no_session:
            try:
                session = self.add_unrecorded(record_from_id_prefix(target, self.machine.homes()))
            except targets.NoMatch:
                raise no_session from None
        self._named.add(session.id)
        return session

    def sort_key(self, session: AnySession) -> int:
        """Return how often resuming the session has failed, so that such sessions go last.

        A run gives up after MOST_FAILURES_IN_A_ROW, so at its head they would block all others.
        """
        record = self._record_of(session)
        return record.attempts.failures if record else 0

    @contextlib.contextmanager
    def run_context(self) -> Iterator[None]:
        """Hold the launch lock during the run, and close the `SharedResources` after it."""
        with locks.launch_lock(self.cancel), contextlib.closing(self.shared):
            yield

    def task_for(self, session: AnySession) -> AnyTask:
        """Return the task that resumes the session, with Continue if the settings ask for that.

        Raises NothingToDo if the session has no record, or is open in an editor.
        """
        record = self._record_of(session)
        if record is None or (isinstance(session, Session) and session.in_editor):
            raise NothingToDo(f"it is already open in {session.place}")
        options = self._options
        if self.machine.settings.config.continue_interrupted:
            options = options._replace(and_continue=True)
        return ResumeOne(
            self,
            session,
            record=record,
            options=options,
            shared=self.shared,
            is_named=session.id in self._named,
        )

    def add_unrecorded(self, record: Record) -> Absent:
        """Add a record that is not in the ledger to this run, and return it as a closed session."""
        self._unrecorded[record.id] = record
        return lost.describe_closed_session(record)

    def _record_of(self, session: AnySession) -> Record | None:
        """Return the session's record, from `add_unrecorded` or else the ledger; None if none."""
        recorded = self.machine.ledger.records()
        return self._unrecorded.get(session.id) or recorded.get(session.id or "")


class ResumeOne(Task[AnySession]):
    """Bring one lost, crashed, parked or closed session back."""

    plan: Plan  # set by `check`; `prepare` adds the private values

    def __init__(
        self,
        action: AnyAction,
        session: AnySession,
        *,
        record: Record,
        options: StartOptions,
        shared: SharedResources,
        is_named: bool,
    ) -> None:
        super().__init__(action, session)
        self._options = options
        self._shared = shared
        self._choices = UserChoices(
            is_named=is_named or record.state is not State.LOST,
            approved_launchers=self.machine.ledger.approved_launchers(),
        )
        self._stored_record = record
        # The user may have fixed their start-up files since a new shell last lacked a variable.
        self._record = record.with_attempts(unrecovered=())
        if options.in_tmux and record.place.terminal != TMUX:
            self._record = self._record.with_place(terminal=TMUX, saved_pane=None)

    def check(self) -> None:
        """Set `plan`. Raises Refused if the session is open, is held back or cannot start.

        If its terminal is resuming sessions by itself, this first waits up to 10 s for that.
        """
        deadline = self._shared.own_resume_deadline
        scan = plan.wait_for_its_terminal(self.machine, self.cancel, self._record, until=deadline)
        self._check_it_may_start(scan)
        self.plan = self._plan_with(self._record.launch)
        if not self._options.force:
            check_no_pane_waits_to_open(self.machine.terminals, self._record)

    def preview(self) -> str:
        """Return the message of a dry run, and claim its pane so that no other preview names it.

        Raises VariablesLacking if the last real attempt lacked variables that are still needed.
        """
        # A dry run starts no shell, so it relies on what the last real attempt found missing.
        lacking = self._stored_record.attempts.unrecovered
        options = self._options
        can_do_without = options.force or options.fresh_environment or self.plan.through_launcher
        if lacking and not can_do_without:
            raise VariablesLacking(self.plan, lacking)

        place = self._shared.read_only_pane_maker.choose_place(self._record)
        preview = f"would be resumed {self.plan.describe(describe_place(place))}"
        if self.plan.continue_at:
            return f"{preview}, and its usage limit resets in {time_until(self.plan.continue_at)}"
        if self.plan.continues:
            return f"{preview}, and would be continued"
        return preview

    def prepare(self) -> None:
        """Fetch the private values from the keyring, which may prompt, and plan again with them.

        Raises Refused if the run has given up, or a value that is needed cannot be fetched.
        """
        self._shared.pacing.check_not_given_up()
        with self._refusing_if_the_keyring_failed():
            whole_launch = self._shared.keyring.with_private_values(self._record.launch)
            self.plan = plan.without_private_text(self._plan_with(whole_launch))

    def run(self) -> Effect:
        """Open a pane, start Claude Code there when `Pacing` allows, and wait until it is up.

        The terminal's server is started if need be. With `--through-launcher`, the launcher is then
        stored as approved. Raises Refused if a check stops the start, and Failed if the shell or
        Claude Code does not come up.
        """
        record = self._record
        pacing = self._shared.pacing
        self._start_server()
        self.machine.ledger.claim_start_attempt(record)

        start = Start(self.machine, self.cancel, self.plan, pane_maker=self._shared.pane_maker)
        with start, pacing.in_the_queue(record):
            start.open_pane()
            self.let_the_next_begin()  # from here on, the sessions run side by side
            waiting_job = start.wait_for_shell()
            with self._refusing_if_the_keyring_failed():
                order = start.check_environment(waiting_job)
            with pacing.its_turn(record):
                self._check_again()
                prompt = self._watch_for_the_continue_prompt()
                start.start_claude(waiting_job, order)
                arrival = start.confirm_it_came_up(waiting_job)

        if self._options.through_launcher:
            self.machine.ledger.note_approved_launcher(record)
        continued = self._finish_continue(start.plan, arrival, prompt)
        return self._effect_of(start.plan, arrival, continued)

    def record_failure(self, error: Exception) -> None:
        """Drop any pending press, and store the error unless it is HeldBack or NotNow.

        A refusal does not add to the record's count of failures.
        """
        ledger = self.machine.ledger
        if isinstance(error, HeldBack | NotNow):  # the menu and `status` say why already
            ledger.note_resume_press(self._record.id, is_waiting=False)
        else:
            counts_as_failure = not isinstance(error, Refused)
            ledger.note_failed_resume(
                self._stored_record, describe_error(error), counts_as_failure=counts_as_failure
            )

    def keep_for_later(self) -> bool:
        """Store the press as pending, and return True; or return False if it may not wait.

        Only a press for a lost session may wait, and only with no option other than Continue.
        """
        is_a_plain_resume = self._options._replace(and_continue=False) == StartOptions()
        if self._record.state is not State.LOST or not is_a_plain_resume:
            return False
        self.machine.ledger.note_resume_press(self._record.id, is_waiting=True)
        return True

    def _plan_with(self, launch: Launch) -> Plan:
        """Return the plan for starting the session with this launch. Raises Refused or HeldBack."""
        record = self._record
        last_state = last_state_of(record, launch)
        if record.state not in ON_OFFER and not (record.job or conversation.can_resume(record)):
            why_gone = held_back.missing_transcript_message(last_state)
            raise Refused(why_gone or "it has no messages, so there is nothing to resume")
        return plan.plan_for(last_state, self._choices, self._options)

    @contextlib.contextmanager
    def _refusing_if_the_keyring_failed(self) -> Iterator[None]:
        """Turn HeldBack into Refused if the keyring was unreadable, so Resume stays on offer.

        The record's list of unrecovered variables is then cleared too.
        """
        try:
            yield
        except HeldBack:
            problem = self._shared.keyring.problem
            if not (problem and self._record.launch.in_keyring):
                raise
            self.machine.ledger.note_unrecovered_variables(self._record.id, ())
            raise Refused(
                f"its tokens and other private values cannot be fetched, since {problem}",
                advice="Unlock or start your keyring, and resume it again.",
            ) from None

    def _start_server(self) -> None:
        """Start the terminal's server if need be. If that takes a while, call `_check_again`."""
        began = time.monotonic()
        self._shared.start_server_for(self._record)
        if time.monotonic() - began > _SCAN_IS_STALE_SECONDS:
            self._check_again()

    def _check_again(self) -> None:
        """Scan and save, and raise Refused on a cancel, or if the session may no longer start."""
        self.cancel.check()
        self._check_it_may_start(self.machine.scan_and_save())

    def _check_it_may_start(self, scan: Scan) -> None:
        """Raise Refused if the conversation runs, was dismissed, or its server is unreachable.

        Unless forced, raises HeldBack if it belongs to another machine that shares this home.
        """
        record = self._record
        ledger = self.machine.ledger
        plan.check_not_open_elsewhere(scan, record)

        current = ledger.records().get(record.id, record)
        if current.state is State.RUNNING and new_record.is_alive(current, self.machine.clock):
            raise NothingToDo("it is still running")
        if record.state in ON_OFFER and current.dismissed_at > record.dismissed_at:
            raise NothingToDo("it was dismissed")

        foreign = ledger.records_of_other_machines().get(record.id)
        if foreign and foreign.state not in CLOSED_OR_ENDED and not self._options.force:
            other_machine = one_line(this_computer.machine_name(foreign.run.machine), 80)
            raise HeldBack(record, f"it ran on {other_machine}, which shares this home folder")

        plan.check_server_is_reachable(socket_for(self.machine.terminals, record), scan)

    def _watch_for_the_continue_prompt(self) -> ArrivalReader | None:
        """Return a reader that will see the prompt of Continue arrive; None if none is sent."""
        if not self.plan.continues:
            return None
        record = self._record
        file = SessionFile(Path(record.home), pid=0, session_id=record.id, cwd=record.cwd)
        return ArrivalReader(file, commands.CONTINUE_PROMPT)

    def _finish_continue(
        self, final_plan: Plan, arrival: Arrival, prompt: ArrivalReader | None
    ) -> _Continued:
        """Wait for the prompt of Continue to arrive, or schedule it for after a usage limit.

        `prompt` is None if no prompt was sent. There is no wait while the session is at a dialog.
        Raises Failed if the prompt has not reached the transcript after 20 s.
        """
        if final_plan.continue_at:
            return _Continued(
                final_plan.turn, self._continue_later(final_plan.continue_at, arrival)
            )
        if prompt is None:
            return _Continued(final_plan.turn)
        if arrival.question:
            return _Continued(Turn.WAITING, "it will be continued once you have answered")
        if not waiting.poll(prompt.check_arrived, _PROMPT_SECONDS):
            raise Failed(
                f"resumed in {one_line(arrival.pane.position)}, but was not seen to continue"
            )
        return _Continued(Turn.WORKING, "continued")

    def _effect_of(self, final_plan: Plan, arrival: Arrival, continued: _Continued) -> Effect:
        """Return the effect of a resume that has worked, with all the notes for the user."""
        record = self._record
        position = one_line(arrival.pane.position)
        notes = list(final_plan.notes)
        if record.place.terminal_program and not record.place.saved_pane:
            old_place = one_line(record.place.terminal_program)
            how_to_see_it = f"use Show, or run `{paths.APP} attach {record.id[:8]}`"
            notes.append(f"it ran in {old_place}, and is in tmux now. To open it, {how_to_see_it}")
        if continued.note:
            notes.append(continued.note)

        parts = ["resumed", *notes]
        if continued.turn is Turn.INTERRUPTED:
            parts.append("its turn was cut off")
        return Effect(
            message="; ".join(parts),
            position=position,
            turn=continued.turn,
            notes=tuple(notes),
            terminal=arrival.pane.terminal,
            screen_note=arrival.screen_note,
        )

    def _continue_later(self, resets_at: float, arrival: Arrival) -> str:
        """Schedule Continue for the Unix time `resets_at`, and return a remark for the report.

        Nothing is scheduled if the session's terminal cannot be typed at. The remark says so.
        """
        limit = f"its usage limit resets in {time_until(resets_at)}"
        if Ability.TYPE not in arrival.pane.abilities:
            return f"{limit}, so it was not continued"
        self.machine.ledger.schedule_continue(self._record.id, resets_at)
        return f"{limit}, and the tray will continue it then"


class ResumeThroughLauncher(Resume):
    """Resume a session that is held back, by running again the launcher that it depends on."""

    label = "Resume through"
    cli_flags = ("--apply", "--through-launcher")
    has_button = False
    default_options = StartOptions(through_launcher=True)

    @staticmethod
    def is_offered(session: AnySession) -> bool:
        """Return True if the session is down and held back, and has a launcher to run again."""
        return _is_down(session) and bool(session.held_back and session.launcher)

    @classmethod
    def label_for(cls, session: AnySession) -> str:
        """Return the label with the launcher's name, as in "Resume through start.sh"."""
        return f"{cls.label} {session.launcher}"


class ResumeAnyway(Resume):
    """Resume a session that is held back, without what cannot be brought back."""

    label = "Resume anyway"
    cli_flags = ("--apply", "--force")
    has_button = False
    default_options = StartOptions(force=True)

    @staticmethod
    def is_offered(session: AnySession) -> bool:
        """Return True if the session is down and held back, and has a folder to start in."""
        return _is_down(session) and bool(session.held_back) and not session.files_unavailable


class ResumeInTmux(Resume):
    """Resume a session in tmux, because its own terminal is not open."""

    label = "Resume in tmux"
    cli_flags = ("--apply", "--in-tmux")
    has_button = False
    default_options = StartOptions(in_tmux=True)

    @staticmethod
    def is_offered(session: AnySession) -> bool:
        """Return True if the session waits for its terminal, and is not held back.

        A terminal that resumes its sessions by itself is left out.
        """
        if not isinstance(session, Absent) or session.held_back:
            return False
        return bool(session.waits_for) and session.terminal not in SELF_RESUMING_TERMINALS


class ResumeServerMode(Resume):
    """Resume only `claude remote-control` servers; with no TARGET, those that died of an error."""

    def default_sessions(self, snapshot: Snapshot) -> Sequence[AnySession]:
        return [session for session in snapshot.sessions if session.verdict is Verdict.SERVER_MODE]

    def find(self, target: str, snapshot: Snapshot) -> AnySession:
        """Find the session as `Resume` does. Raises Refused if it is no Remote Control server."""
        session = super().find(target, snapshot)
        record = self.machine.ledger.records().get(session.id or "")
        if not (record and record.is_server):
            raise Refused(f"{session.label} is not a Remote Control server")
        return session


def _is_down(session: AnySession) -> bool:
    """Return True if the session does not run, so that a kind of Resume applies.

    A dead Remote Control server that is listed among the sessions counts only if it is held back.
    """
    if isinstance(session, Absent) or session.verdict is Verdict.NO_CLAUDE:
        return True
    # A dead Remote Control server is offered Restart, unless it is held back.
    return session.verdict is Verdict.SERVER_MODE and bool(session.held_back)

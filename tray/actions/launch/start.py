"""This module takes the steps that start Claude Code in a pane, and checks that it came up.

The pane runs the user's own shell. That shell's first job is a script of ours, which reports its
variables and waits. It becomes Claude Code only when it gets its `Order`.
`Start` does this for one session.
"""

import contextlib
import os
import signal
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Self

from tray.actions.launch import environment, idle_shell
from tray.actions.launch.environment import Restored
from tray.actions.launch.idle_shell import AtPrompt, Use
from tray.actions.launch.pane import PaneMaker, PlaceTaken
from tray.actions.launch.places import Destination, socket_for
from tray.actions.launch.plan import HeldBack, Plan
from tray.base import processes, waiting
from tray.base.errors import Failed, Refused, StoreError
from tray.base.processes import Process, confinement, shells
from tray.base.secrets import PRIVATE
from tray.base.text import one_line
from tray.base.waiting import Cancel
from tray.claude import commands, flags, session_files
from tray.claude.programs import COMMAND_VARIABLE, Chosen
from tray.claude.screen import Screen
from tray.ledger import held_back, new_record
from tray.ledger.record import Record
from tray.ledger.states import Event
from tray.scanning.machine import Machine
from tray.terminal import Ability, Pane, PaneStart, TerminalError
from tray.terminal.first_job.job import FirstJob, Order, WaitingJob, environment_of_a_new_shell

SHELL_SECONDS = 60  # for the shell to run its start-up files
START_SECONDS = 60  # for Claude Code to come up
_STEADY_SECONDS = 2  # how long a session file, an input box or a dialog must last to count alone
_MOST_PLACES = 4  # to try, if each comes into use at the last moment


class Arrival(NamedTuple):
    """A session that was seen to come up."""

    pane: Pane
    question: str | None  # what an open dialog asks; None if there is no dialog

    @property
    def screen_note(self) -> str | None:
        """A remark that quotes the dialog at which the session waits, or None if there is none."""
        return f"it is waiting for you: {self.question}" if self.question else None


class VariablesLacking(HeldBack):
    """The session is held back, since the values of some private variables are not known."""

    def __init__(self, plan: Plan, names: Sequence[str]) -> None:
        why = held_back.describe_reasons(held_back.missing_variable_reasons(names))
        launcher = plan.launch.launcher
        launcher_to_offer = None
        if launcher and launcher.words and set(names) <= set(launcher.sets):
            launcher_to_offer = launcher.name
        super().__init__(plan.record, why, launcher_to_offer)


class Start:
    """The start of one session. Its steps are called in the order given here.

    Use it as a context manager: on the way out, a first job that has had no order is called off.
    """

    pane: Pane  # set by `open_pane`

    def __init__(
        self, machine: Machine, cancel: Cancel, plan: Plan, *, pane_maker: PaneMaker
    ) -> None:
        self.plan = plan
        self._ledger = machine.ledger
        self._cancel = cancel
        self._pane_maker = pane_maker
        self._terminals = pane_maker.terminals
        terminal = self._terminals.named(plan.record.place.terminal)
        self._pane_start = terminal.pane_start(socket_for(self._terminals, plan.record))
        self._job = FirstJob(self._pane_start)
        self._job_was_typed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._job.close()

    def open_pane(self, places: Iterable[Destination] | None = None) -> None:
        """Start a shell with the first job in the first of the `places` that is free; set `pane`.

        With no `places`, the best place is chosen, up to four times. Raises Refused if each one has
        just come into use.
        """
        record = self.plan.record
        if places is None:
            places = (self._pane_maker.choose_place(record) for _ in range(_MOST_PLACES))
        for place in places:
            try:
                self.pane = self._pane_maker.start_job(
                    record, place, folder=self.plan.folder, job=self._job
                )
            except PlaceTaken:
                continue
            self._job_was_typed = isinstance(place, AtPrompt)
            return
        raise Refused("someone began to use its pane just now", advice="Try again.")

    def wait_for_shell(self) -> WaitingJob:
        """Wait until the shell has run its start-up files, and return its waiting first job.

        If those files hand over to another shell, that one is replaced or typed at, once. Raises
        Failed if the shell exits, or has not started the first job after `SHELL_SECONDS`.
        """
        waiting_job = self._job.wait(
            self.pane.pid, SHELL_SECONDS, start_again=self._start_job_again, cancel=self._cancel
        )
        if waiting_job is None:
            place = one_line(self.pane.position)
            raise self._failure(
                f"the shell in {place} did not finish starting, and may be waiting for input"
            )
        return waiting_job

    def check_environment(self, waiting_job: WaitingJob) -> Order:
        """Work out the session's variables, and return the order that will start it with them.

        This may start a second shell. It stores the names of lacking variables in the ledger, and
        adds notes to `plan`. Raises HeldBack if a private variable is lacking, unless forced, and
        Refused if no `claude` is found.
        """
        restored = variables_for(
            self.plan,
            waiting_job.environment,
            known_variables=os.environ,
            pane_start=self._pane_start,
            cancel=self._cancel,
        )
        with _ignoring_store_errors():
            self._ledger.note_unrecovered_variables(self.plan.record.id, restored.unrecovered)
        lacking = check_nothing_is_lacking(self.plan, restored)
        self.plan = self.plan.with_notes(*lacking, *restored.notes)

        variables = restored.variables | self.plan.extra_variables()
        if "PWD" in variables:
            variables["PWD"] = self.plan.folder
        argv = self.plan.command(variables)
        launch = self.plan.launch
        if launch.program_chosen == Chosen.BY_TYPED_PATH and argv[0] == launch.program:
            variables[COMMAND_VARIABLE] = launch.program  # so that the next restart keeps it too
        return Order(
            argv=argv,
            folder=self.plan.folder,
            environment=variables,
            limits=launch.limits,
        )

    def start_claude(self, waiting_job: WaitingJob, order: Order) -> None:
        """Note the start in the ledger, and send the first job its order to become Claude Code.

        This does not wait for Claude Code to come up.
        """
        with _ignoring_store_errors():
            self._ledger.note_start(self.plan.record.id, waiting_job.process.key, self.pane)
        self._job.send_order(order)

    def confirm_it_came_up(self, waiting_job: WaitingJob) -> Arrival:
        """Wait for the session to come up as planned, and drop its earlier launch from the ledger.

        Raises Failed if it exits or takes over `START_SECONDS`. One that lacks its sandbox or its
        conversation is killed first. If it began a new conversation, the old record is closed.
        The hook or the next scan marks the record as running.
        """
        question = self._wait_until_up(waiting_job.process)
        pane = self.pane
        with contextlib.suppress(TerminalError):
            pane = self._terminals.current_pane(pane) or pane

        with _ignoring_store_errors():
            self._ledger.note_arrival(self.plan.record.id)
        if self.plan.is_new_conversation:  # it goes on under a new id
            self._ledger.note_event(self.plan.record.id, Event.LEFT)
        return Arrival(pane, question)

    def run_all_steps(self, places: Iterable[Destination] | None = None) -> Arrival:
        """Open a pane, start Claude Code there and wait until it is up, without any `Pacing`.

        `places` is as for `open_pane`. Raises Refused or Failed, as the steps do.
        """
        self.open_pane(places)
        waiting_job = self.wait_for_shell()
        order = self.check_environment(waiting_job)
        self.start_claude(waiting_job, order)
        return self.confirm_it_came_up(waiting_job)

    def _start_job_again(self, argv: Sequence[str]) -> int | None:
        """Start the first job in a shell that missed it, provided that this shell is unused.

        Where the shell can be replaced, the pane runs `argv` instead, `pane` is updated, and its
        pid is returned. Otherwise the launch line is typed, unless it was typed before, and the
        result is None, as it is when nothing is done.
        """
        inner_pane = self.pane._replace(pid=shells.innermost_leader(self.pane.pid))
        # A shell inside a program such as `script` would only be wrapped again, so it is typed at.
        if Ability.REPLACE not in self.pane.abilities or inner_pane != self.pane:
            if self._job_was_typed:
                return None
            if prompt := idle_shell.wait_for_unused_prompt(self._terminals, inner_pane):
                idle_shell.type_launch_line(self._terminals, prompt, self._job.launch_line)
            return None

        shell_use = idle_shell.use_of(self._terminals, self.pane)
        if shell_use.use is not Use.UNTOUCHED:
            return None
        terminal = self._terminals.for_pane(self.pane)
        terminal.replace(self.pane, folder=self.plan.folder, argv=argv, expected=shell_use.expected)
        self.pane = self._terminals.current_pane(self.pane) or self.pane
        return self.pane.pid

    def _wait_until_up(self, job: Process) -> str | None:
        """Wait for the session to come up, and return the question of an open dialog, or None.

        It is up once it has both its session file and its input box, or once either of those or a
        dialog has lasted 2 s. Raises Failed if the first job ends or takes over `START_SECONDS`,
        and after killing a Claude Code that is not as planned.
        """
        began = time.monotonic()
        steady_since = None
        claude: Process | None = None
        while processes.by_key(job.key):
            now = time.monotonic()
            # A launcher can be called `claude` too, so the search is made anew each time.
            claude = _claude_process_in(job) or claude
            has_a_file = _has_a_session_file(claude, self.plan.record)
            if claude and has_a_file:
                self._kill_unless_as_planned(claude)

            screen = self._read_screen() if has_a_file or now - began > 1 else None
            question = screen.question if screen and screen.offers_a_choice else None
            is_drawn = screen is not None and _shows_it_is_up(screen, self.plan.record)
            if not (has_a_file or question or is_drawn):
                steady_since = None
            elif steady_since is None:
                steady_since = now

            is_steady = steady_since is not None and now - steady_since > _STEADY_SECONDS
            if (has_a_file and is_drawn) or is_steady:
                if claude and not has_a_file:
                    self._kill_unless_as_planned(claude)
                return question
            if now - began > START_SECONDS:
                place = one_line(self.pane.position)
                raise Failed(
                    f"it had not finished starting in {place} after {START_SECONDS} s",
                    advice="Look at that pane to see why.",
                )
            time.sleep(0.1)
        raise self._failure("it exited as it started")

    def _kill_unless_as_planned(self, claude: Process) -> None:
        """Kill the new process and raise Failed, if it lacks its sandbox or its conversation.

        That happens when a launcher or a sandbox has changed since the session last ran. The
        sandbox is not checked in a forced start, and the conversation only behind a launcher or
        sandbox.
        """
        plan = self.plan
        record = plan.record
        lacking: set[str] = set()
        if record.launch.confinement and not (plan.options.force or record.job):
            confined_by = new_record.confinement_of(claude, self.pane.server)
            lacking = set(record.launch.confinement) - confined_by
        was_to_resume = not (plan.is_new_conversation or record.job or record.is_server)
        resumed_id = commands.resumed_id_or_name(flags.invocation_of(processes.argv(claude.pid)))

        if not processes.by_key(claude.key):  # what was read of a dying process proves nothing
            return
        if lacking:
            fault = f"it started outside its sandbox (without {', '.join(sorted(lacking))})"
        elif plan.wrapper and was_to_resume and resumed_id != record.id:
            fault = "its launcher started another conversation"
        else:
            return

        with contextlib.suppress(ProcessLookupError):
            os.kill(claude.pid, signal.SIGKILL)
        waiting.poll(lambda: not processes.by_key(claude.key), 5)
        raise Failed(f"{fault}, so claude-tray ended it at once")

    def _failure(self, message: str) -> Failed:
        """Wait up to 1 s for a shell prompt, and return an error that quotes the lines above it.

        The quote is an exception note, which is shown and never stored. Private values are masked.
        """

        def screen_with_a_prompt() -> Screen | None:
            screen = self._read_screen()
            return screen if screen and screen.capture.cursor_x > 0 else None

        screen = waiting.poll(screen_with_a_prompt, 1) or self._read_screen()
        lines = [line for line in screen.lines if line.strip()] if screen else []
        above_the_prompt = lines[-4:-1]
        quote = " ".join(above_the_prompt or lines)
        for value in _private_values_in(self.plan):  # an error can quote what it was given
            quote = quote.replace(value, PRIVATE)

        error = Failed(message)
        if quote:
            error.add_note(f'Its pane says: "{one_line(quote, 200)}"')
        return error

    def _read_screen(self) -> Screen | None:
        """Return the pane's screen, or None if it cannot be read."""
        pane = self.pane
        try:
            capture = self._terminals.for_pane(pane).capture(pane.socket, [pane.id]).get(pane.id)
        except TerminalError:
            return None
        return Screen(capture) if capture else None


def start_one(
    machine: Machine, cancel: Cancel, plan: Plan, place: Destination | None = None
) -> Pane:
    """Start one session in `place`, or in the best place, wait until it is up, and return its pane.

    Its terminal's server must be running. Raises Refused or Failed, as the steps of `Start` do.
    """
    terminals = machine.terminals.with_long_timeouts(cancel)
    pane_maker = PaneMaker(terminals, machine.ledger.records_on_offer())
    try:
        with Start(machine, cancel, plan, pane_maker=pane_maker) as start:
            return start.run_all_steps([place] if place else None).pane
    finally:
        pane_maker.start_shells_in_unused_panes()


def variables_for(
    plan: Plan,
    shell: Mapping[str, str],
    *,
    known_variables: Mapping[str, str],
    pane_start: PaneStart,
    cancel: Cancel,
) -> Restored:
    """Return the session's variables, given its new shell's. This may start a second shell.

    The second shell runs out of sight, and shows which variables each shell generates afresh. A
    private value that is missing is taken from `known_variables`, if it has the right fingerprint.
    """
    launch = plan.launch
    if plan.options.fresh_environment:
        return Restored(environment.shell_variables_for(launch, shell))
    launch = environment.with_values_found_in(known_variables, launch)

    left_to_the_shell: set[str] = set()
    if plan.through_launcher and launch.launcher:  # which sets these again
        left_to_the_shell.update(launch.launcher.sets)
        left_to_the_shell.update(service.named_by.removeprefix("$") for service in launch.services)

    # A variable that differs between two new shells is made afresh by each, and is not restored.
    doubtful = set(environment.may_be_new_in_every_shell(launch, shell)) - left_to_the_shell
    if doubtful:
        second_shell = environment_of_a_new_shell(
            pane_start, plan.folder, seconds=SHELL_SECONDS, cancel=cancel
        )
        for name, value in (second_shell or {}).items():
            if name in doubtful and value != shell[name]:
                left_to_the_shell.add(name)

    has_moved = plan.record.place.saved_pane is None
    restorer = environment.Restorer(
        launch, shell, left_to_the_shell=left_to_the_shell, has_moved=has_moved
    )
    return restorer.restore()


def check_nothing_is_lacking(plan: Plan, restored: Restored) -> list[str]:
    """Raise HeldBack if private variables are lacking. With `force`, return notes on them.

    The list is empty if nothing is lacking.
    """
    lacking = held_back.missing_variable_reasons(restored.unrecovered)
    if lacking and not plan.options.force:
        raise VariablesLacking(plan, restored.unrecovered)
    return lacking


def _ignoring_store_errors() -> contextlib.AbstractContextManager[None]:
    """Return a context that ignores StoreError, so that a start goes on without the ledger.

    A restart has already ended the old process by then, and must not leave the session down.
    """
    return contextlib.suppress(StoreError)


def _claude_process_in(job: Process) -> Process | None:
    """Return the Claude Code process that the first job is, or has started; None if none yet."""
    argv = processes.argv(job.pid)
    # The first job is Claude Code only if its first word says so. The npm package's script, as in
    # `node cli.js`, may start the real program as a child, which the search below finds.
    if flags.split_claude_argv(argv) and flags.split_claude_argv(argv[:1]):
        return job
    innermost = None
    for pid in [job.pid, *processes.descendants(job.pid)]:
        command = flags.split_claude_argv(processes.argv(pid))
        if command and flags.parse_invocation(*command).kind != "other":
            innermost = pid
    return processes.by_pid(innermost) if innermost else None


def _has_a_session_file(claude: Process | None, record: Record) -> bool:
    """Return True if the new Claude Code process has written its session file.

    For a background job, any live file of that job counts, and `claude` is ignored.
    """
    home = Path(record.home)
    if record.job:
        files = session_files.list_session_files(home)
        return any(file.job_id == record.job and file.is_live for file in files)
    if claude is None:
        return False
    file = session_files.reload(home, confinement.inner_pid(claude.pid))
    return file is not None and file.belongs_to(claude)


def _shows_it_is_up(screen: Screen, record: Record) -> bool:
    """Return True if the screen shows an input box, or a Remote Control server's status."""
    return bool(screen.cursor_in_box or (record.is_server and screen.server_mode_status))


def _private_values_in(plan: Plan) -> list[str]:
    """Return the plan's private values, the longest first: those that its stored record lacks."""
    stored = plan.record.launch
    whole = plan.launch
    values = {*whole.flags, *whole.sandbox} - {*stored.flags, *stored.sandbox}
    private_names = {variable.name for variable in stored.variables if variable.value is None}
    for variable in whole.variables:
        if variable.value and variable.name in private_names:
            values.add(variable.value)
    return sorted(values, key=len, reverse=True)

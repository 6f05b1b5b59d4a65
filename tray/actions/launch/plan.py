"""This module plans the start of a recorded session: its command line and its folder.

It also has the checks that come before a start, so that a conversation never runs twice.
"""

import os
import shlex
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from tray.base import paths, processes, sandboxes
from tray.base.errors import NothingToDo, NotNow, Refused
from tray.base.secrets import PRIVATE
from tray.base.text import one_line
from tray.base.waiting import Cancel
from tray.claude import commands, programs, resume_flags, saved_flags, settings
from tray.claude.environment import TOKEN, read_long_lived_token
from tray.claude.flags import mode_display_name, parse_invocation, split_claude_argv
from tray.ledger import conversation, held_back, lost
from tray.ledger.held_back import HoldDecision, UserChoices
from tray.ledger.last_state import LastState
from tray.ledger.launch import Launch
from tray.ledger.record import SERVER_RECORD_VARIABLE, Record
from tray.ledger.states import State
from tray.model import Turn
from tray.model.hints import UNAVAILABLE_FILES_ADVICE
from tray.scanning.machine import Machine, Scan

OWN_RESUME_SECONDS = 10  # for a terminal that resumes its sessions by itself to do so


class HeldBack(Refused):
    """The session would not come back as the same agent. The advice says how to go on."""

    def __init__(self, record: Record, why: str, launcher: str | None = None) -> None:
        """Word the error, with the commands that get past it. `launcher` names one to offer."""
        is_running = record.state is State.RUNNING
        short_id = record.id[:8]
        force = f"`{paths.APP} resume {short_id} --force --apply`"
        advice = f"To resume it anyway, run {force}."
        if is_running:
            advice = f"To accept that, close it with {commands.EXIT}, and then run {force}."
        if launcher:
            command = "restart" if is_running else "resume"
            through_launcher = f"{paths.APP} {command} {short_id} --through-launcher --apply"
            advice = f"To start it through {launcher} again, run `{through_launcher}`. {advice}"
        super().__init__(f"it is held back, because {why}", advice=advice)


class StartOptions(NamedTuple):
    """The options that the user gave to one run of Resume or Restart."""

    force: bool = False  # start a session although it is held back
    fresh_environment: bool = False  # use the new shell's variables, not the session's own
    through_launcher: bool = False  # run the user's launcher again
    and_continue: bool = False  # continue a turn that was cut off
    in_tmux: bool = False  # instead of the session's own terminal


class Plan(NamedTuple):
    """How one session is to be started. A plan can hold private values, so it is never stored."""

    record: Record  # as it is stored, without private values
    launch: Launch
    flags: Sequence[str]
    folder: str
    is_new_conversation: bool = False  # there is none to resume
    options: StartOptions = StartOptions()
    through_launcher: bool = False
    turn: Turn | None = None  # the state in which the conversation's last turn was left
    notes: tuple[str, ...] = ()  # what the user should know
    selectors: Sequence[str] = ()  # such as --continue, of a session that was still starting
    continues: bool = False  # it gets the prompt of Continue on its command line
    continue_at: float = 0  # Continue was asked for, and has to wait for a usage limit until then

    @property
    def arguments(self) -> list[str]:
        """The arguments for Claude Code, without the program.

        They attach to a background job, start a Remote Control server, begin a new conversation, or
        resume the recorded one, with the prompt of Continue if `continues` is set.
        """
        record = self.record
        if record.job:
            return commands.attach_arguments(record.job)
        if record.is_server:
            return commands.server_mode_arguments(self.flags)
        if self.is_new_conversation:
            return [*self.flags, *self.selectors]
        arguments = commands.resume_arguments(record.id, self.flags)
        return (
            commands.with_prompt(arguments, commands.CONTINUE_PROMPT)
            if self.continues
            else arguments
        )

    @property
    def wrapper(self) -> tuple[str, ...]:
        """The command line of its launcher or sandbox. Empty if Claude Code is started directly."""
        launcher = self.launch.launcher
        return launcher.words if launcher and self.through_launcher else self.launch.sandbox

    def command(self, environment: Mapping[str, str]) -> list[str]:
        """Return the whole command line, with any launcher or sandbox in front.

        Claude Code is looked up with the PATH in `environment`. Raises Refused if no `claude` is
        found that would start the session as it was.
        """
        if self.through_launcher:
            return [*self.wrapper, *self.arguments]
        # A sandbox's command line ends with the program that it runs.
        sandbox = self.wrapper
        path = environment.get("PATH", os.defpath)
        if sandbox and programs.program_in_sandbox(sandbox[-1], path):
            return [*sandbox, *self.arguments]
        program = programs.choose_program(self.launch.program, path, self.launch.program_chosen)
        if program is None:
            raise Refused(
                f"your shell finds no `{commands.PROGRAM}` that would start it as it was",
                advice="Put Claude Code on your shell's PATH, and try again.",
            )
        return [*sandbox[:-1], program, *self.arguments]

    def extra_variables(self) -> dict[str, str]:
        """Return the variables that claude-tray adds to the session's own.

        A Remote Control server gets a mark by which a scan knows it again. A session gets the token
        that `reauth --setup-token` saved, if any, unless it has its own or uses Remote Control.
        """
        if self.record.is_server:
            return {SERVER_RECORD_VARIABLE: self.record.id}
        if any(variable.name == TOKEN for variable in self.launch.variables):
            return {}
        home = Path(self.record.home)
        token = read_long_lived_token(home)
        if not token or resume_flags.asks_for_remote_control(self.flags):
            return {}
        if settings.connects_at_startup(self.flags, home, self.folder):
            return {}
        return {TOKEN: token}

    def describe(self, place: str) -> str:
        """Return the plan in words for a dry run, as in "in PLACE, in ~/shop, with no flags".

        The flags are not masked, so only a plan without private values may be described.
        """
        words = self.arguments if self.record.job else [*self.flags, *self.selectors]
        parts = [f"in {place}", f"in {one_line(paths.with_tilde(self.folder))}"]
        parts.append(f"with {one_line(shlex.join(words), 2000)}" if words else "with no flags")
        if self.wrapper:
            parts.append(f"through {one_line(shlex.join(self.wrapper), 600)}")
        if self.options.fresh_environment:
            parts.append("and with your shell's variables")
        elif self.launch.has_every_variable:
            parts.append("and with the variables that it had")

        clauses = [", ".join(parts), *self.notes]
        if self.turn is Turn.INTERRUPTED:
            clauses.append("its turn was cut off")
        return "; ".join(clauses)

    def with_notes(self, *notes: str) -> "Plan":
        """Return the plan with those of the notes added that it does not have yet."""
        return self._replace(notes=tuple(dict.fromkeys([*self.notes, *notes])))


def new_session(record: Record, flags: Sequence[str]) -> Plan:
    """Return the plan for a session that has not run before."""
    return Plan(record, record.launch, flags, folder=record.cwd, is_new_conversation=True)


def plan_for(last_state: LastState, choices: UserChoices, options: StartOptions) -> Plan:
    """Return the plan for bringing a recorded session back in its last state.

    A conversation with nothing to resume is planned as a new one. Raises Refused if its folder is
    gone or hangs, or a launcher was asked for and cannot be run. Unless forced, raises HeldBack if
    it would not be the same agent.
    """
    record = last_state.record
    launch = last_state.launch
    choices = choices._replace(through_launcher=options.through_launcher)
    decision = held_back.decide_hold(last_state, choices)
    if decision.unavailable and record.state is State.RUNNING:
        raise Refused(decision.unavailable, advice="Try again once its files are back.")
    if decision.unavailable:
        raise Refused(decision.unavailable, advice=UNAVAILABLE_FILES_ADVICE)
    if options.through_launcher and not decision.through_launcher:
        raise Refused(
            "it has no launcher that claude-tray can run again",
            advice="Leave out --through-launcher.",
        )
    if decision.explanation and not options.force:
        raise HeldBack(record, decision.explanation, decision.launcher_to_offer)

    flags: Sequence[str] = last_state.flags
    if decision.through_launcher and launch.launcher:
        # The launcher adds its own again, and the old ones may name a file or port that is gone.
        flags = saved_flags.without_stored_flags(flags, launch.launcher.adds_flags)

    is_new_conversation = not (record.job or conversation.can_resume(record))
    plan = Plan(
        record=record,
        launch=launch,
        flags=flags,
        folder=decision.folder,
        is_new_conversation=is_new_conversation,
        options=options,
        through_launcher=decision.through_launcher,
        turn=None if is_new_conversation else last_state.turn.turn,
        notes=_notes_for(last_state, decision, options),
    )
    if is_new_conversation and record.id and not held_back.missing_transcript_message(last_state):
        plan = plan.with_notes("as a new conversation, since it has no messages on disk")
    plan = _without_missing_files(plan)
    return _with_continue_prompt(plan, last_state)


def without_private_text(plan: Plan) -> Plan:
    """Return the plan without the flags and sandbox settings whose private text is still missing.

    Only a forced resume has such gaps, since any other has been held back. A sandbox that still has
    a gap is dropped whole. Raises Refused if the gap is in the command of a launcher to be run.
    """
    if plan.through_launcher and PRIVATE in plan.wrapper:
        raise Refused("the private text in its launcher's arguments cannot be recovered")

    sandbox = sandboxes.without_private_variables(plan.launch.sandbox)
    if PRIVATE in sandbox:
        sandbox = ()
        plan = plan.with_notes("without its sandbox")
    plan = plan._replace(launch=plan.launch._replace(sandbox=sandbox))

    if saved_flags.redacted_flag_names(plan.flags):
        plan = plan._replace(flags=saved_flags.without_private_values(plan.flags))
    return plan


def _notes_for(
    last_state: LastState, decision: HoldDecision, options: StartOptions
) -> tuple[str, ...]:
    """Return what the user should know about the way in which the session comes back."""
    launch = last_state.launch
    notes = ["PERMISSIONS BYPASSED"] if last_state.will_bypass_permissions else []
    notes += decision.reasons
    if last_state.unseen_mode:
        last_known = mode_display_name(last_state.unseen_mode)
        notes.append(
            f"in manual mode, since claude-tray could not see whether it was still in {last_known} "
            "mode (Shift+Tab switches back)"
        )
    if launch.launcher:
        is_run = "is run again" if decision.through_launcher else "is not run again"
        notes.append(f"its launcher {launch.launcher.name} {is_run}")
    has_run_before = last_state.record.run.process and not last_state.record.job
    if has_run_before and not (launch.has_every_variable or options.fresh_environment):
        notes.append("its variables were not recorded, so it gets your shell's")
    return tuple(notes)


def _without_missing_files(plan: Plan) -> Plan:
    """Return the plan without the missing files that would stop Claude Code from starting.

    Any other missing file in its flags gets a note. A plan with a launcher or a sandbox, or for a
    background job, is returned unchanged.
    """
    if plan.wrapper or plan.record.job:  # its paths may exist where we cannot see them
        return plan
    flags = resume_flags.without_missing_files(plan.flags, plan.folder)
    still_missing = resume_flags.missing_files(flags, plan.folder)
    notes = [f"{flag} names {one_line(path)}, which is gone" for flag, path in still_missing]
    return plan._replace(flags=flags).with_notes(*notes)


def _with_continue_prompt(plan: Plan, last_state: LastState) -> Plan:
    """Return the plan with Continue added, if that was asked for and its turn was cut off.

    This sets `continues`, or `continue_at` while a usage limit is in force. A background job is
    never continued.
    """
    if not plan.options.and_continue or plan.turn is not Turn.INTERRUPTED or plan.record.job:
        return plan
    if last_state.limit_resets_at > time.time():
        return plan._replace(continue_at=last_state.limit_resets_at)
    return plan._replace(continues=True)


def wait_for_its_terminal(
    machine: Machine, cancel: Cancel, record: Record, *, until: float = 0
) -> Scan:
    """Wait until the session's terminal can take it back, and return the scan that shows this.

    It starts from the last scan, and scans and saves again only while a terminal is resuming its
    sessions by itself, up to the monotonic time `until`. Raises NotNow if the terminal is not
    ready, and NothingToDo if the conversation is already open.
    """
    scan = machine.last_scan()
    while True:
        _check_no_session_has_it(scan, record)
        wait = lost.terminal_wait_for(record, machine.terminals, scan.found_sessions.server_list)
        if wait is None:
            return scan
        if not wait.is_brief or time.monotonic() >= until:
            raise NotNow(wait.reason)
        cancel.check()
        time.sleep(0.3)
        scan = machine.scan_and_save()


def check_not_open_elsewhere(scan: Scan, record: Record) -> None:
    """Raise NothingToDo if any process on this machine has the conversation, or is opening it."""
    _check_no_session_has_it(scan, record)
    if not record.is_server and (pid := _unlisted_process_resuming(scan, record.id)):
        raise NothingToDo(f"process {pid} is already resuming it")


def check_server_is_reachable(socket: str, scan: Scan) -> None:
    """Raise Refused if a server lives but has lost this socket. A new one there would hide it."""
    server_list = scan.found_sessions.server_list
    for fault in server_list.faults:
        if fault.socket == socket and fault.server and socket not in server_list.listings:
            raise Refused(fault.cause)


def _check_no_session_has_it(scan: Scan, record: Record) -> None:
    """Raise NothingToDo if a session in the scan has the record's conversation open."""
    if session := lost.open_conversations(scan.snapshot.sessions).get(record.id):
        raise NothingToDo(f"it is already open in {session.place}")


def _unlisted_process_resuming(scan: Scan, conversation_id: str) -> int | None:
    """Return the pid of a process that the scan lacks and that resumes the conversation, or None.

    This reads the command line of every process. A session at a start-up dialog has no session file
    yet, so outside a pane no scan finds it.
    """
    listed_pids: set[int] = set()
    for session in scan.snapshot.sessions:
        if process := processes.by_key(session.key):
            listed_pids.add(process.pid)
            listed_pids.update(parent.pid for parent in processes.ancestors(process))

    for pid in {process.pid for process in processes.all_processes()} - listed_pids:
        command = split_claude_argv(processes.argv(pid))
        if command and commands.resumes_conversation(parse_invocation(*command), conversation_id):
            return pid
    return None

"""The command, folder and variables with which a recorded session is started again.

What must hold before a conversation is started, so that it never runs twice.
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
from tray.base.text import plain
from tray.base.waiting import Cancel
from tray.claude import commands, environment, flags, programs, resume_flags, saved_flags, settings
from tray.claude.home import WORKTREES
from tray.ledger import conversation, held_back, lost
from tray.ledger.held_back import Decision, LastState, Wishes
from tray.ledger.launch import Launch
from tray.ledger.record import SERVER_MARK, Record
from tray.ledger.states import State
from tray.model import Turn
from tray.scanning.machine import Machine, Scan
from tray.terminal import ServerList

OWN_RESUME_SECONDS = 10


class HeldBack(Refused):
    def __init__(self, record: Record, why: str, launcher: str | None = None) -> None:
        is_running = record.state is State.RUNNING
        first = "Once you have left it, " if is_running else ""
        advice = f"{first}`{paths.APP} resume {record.id[:8]} --force --apply` resumes it anyway"
        if launcher:
            command = f"{paths.APP} {'restart' if is_running else 'resume'} {record.id[:8]}"
            advice = f"`{command} --through-launcher --apply` runs {launcher} again. {advice}"
        super().__init__(f"held back: {why}. {advice}")


class Options(NamedTuple):
    """What the user has asked of one run."""

    force: bool = False
    fresh_environment: bool = False
    through_launcher: bool = False
    and_continue: bool = False
    in_tmux: bool = False


class Plan(NamedTuple):
    record: Record  # as it is stored
    launch: Launch  # this and the flags can hold private values, so a plan is never stored
    flags: Sequence[str]
    folder: str
    is_afresh: bool = False  # it has no conversation to resume
    options: Options = Options()
    through_launcher: bool = False
    turn: Turn | None = None
    notes: tuple[str, ...] = ()  # what the user should know
    selectors: Sequence[str] = ()  # with which one that never came up was to get its conversation
    continues: bool = False  # it gets the prompt of Continue on its command line
    continue_at: float = 0  # Continue was asked for, and has to wait for a usage limit

    @property
    def arguments(self) -> list[str]:
        record = self.record
        if record.job:
            return commands.attaching(record.job)
        if record.is_server:
            return commands.serving(self.flags)
        if self.is_afresh:
            return [*self.flags, *self.selectors]
        arguments = commands.resuming(record.id, self.flags)
        return commands.with_prompt(arguments, commands.CONTINUE) if self.continues else arguments

    @property
    def before_the_arguments(self) -> tuple[str, ...]:
        """The command line of its launcher or sandbox. Empty if Claude Code is started directly."""
        launcher = self.launch.launcher
        return launcher.words if launcher and self.through_launcher else self.launch.sandbox

    def command(self, environment: Mapping[str, str]) -> list[str]:
        """Return the whole command line. Raises Refused if only a script could start it."""
        words, path = self.before_the_arguments, environment.get("PATH", os.defpath)
        if self.through_launcher or (words and not programs.is_a_users_script(words[-1], path)):
            return [*words, *self.arguments]
        program = programs.to_start(self.launch.program, path)
        if program is None:
            raise Refused(f"your shell finds no `{commands.PROGRAM}` that would start it as it was")
        return [*words[:-1], program, *self.arguments]

    def variables_of_ours(self) -> dict[str, str]:
        """Return a server's mark, or the token of `reauth --setup-token` where that is of use."""
        record, home = self.record, Path(self.record.home)
        if record.is_server:
            return {SERVER_MARK: record.id}
        has_its_own = any(one.name == environment.TOKEN for one in self.launch.variables)
        token = None if has_its_own else environment.kept_token(home)
        if not token or resume_flags.asks_for_remote_control(self.flags):
            return {}
        connects = settings.connects_at_startup(self.flags, home, self.folder)
        return {} if connects else {environment.TOKEN: token}

    def described(self, where: str) -> str:
        """Return what a dry run says. Only a plan without private values may be described."""
        words = self.arguments if self.record.job else [*self.flags, *self.selectors]
        given = f"with {plain(shlex.join(words), 2000)}" if words else "with no flags"
        parts = [f"in {where}", f"in {plain(paths.tilde(self.folder))}", given]
        if self.before_the_arguments:
            parts.append(f"through {plain(shlex.join(self.before_the_arguments), 600)}")
        if self.options.fresh_environment:
            parts.append("and with your shell's variables")
        elif self.launch.has_every_variable:
            parts.append("and with the variables that it had")
        cut_off = ["its turn was cut off"] if self.turn is Turn.INTERRUPTED else []
        return "; ".join([", ".join(parts), *self.notes, *cut_off])


def new_session(record: Record, flags: Sequence[str]) -> Plan:
    """Return the plan for a session that has not run before."""
    return Plan(record, record.launch, flags, record.cwd, is_afresh=True)


def plan_for(back: LastState, wishes: Wishes, options: Options) -> Plan:
    """Raises Refused if it could not start, and HeldBack if it would not be the same agent."""
    record = back.record
    decision = held_back.decide(back, wishes._replace(through_launcher=options.through_launcher))
    if options.through_launcher and not decision.through_launcher:
        raise Refused("it was started by no launcher that can be run again")
    folder = held_back.in_place_of_its_worktree(record) or _folder_of(back, decision)
    if not os.path.isdir(folder):
        raise Refused(f"its folder is gone: {plain(paths.tilde(folder))}")
    if decision.why and not options.force:
        raise HeldBack(record, decision.why, decision.launcher_to_offer)
    is_afresh = not (record.job or conversation.can_resume(record))
    flags: Sequence[str] = back.flags
    if decision.through_launcher and back.launch.launcher:
        # The launcher adds its own again, and the old ones may name a file or port that is gone.
        flags = saved_flags.without_those_in(flags, back.launch.launcher.adds_flags)
    plan = Plan(
        record=record,
        launch=back.launch,
        flags=flags,
        folder=folder,
        is_afresh=is_afresh,
        options=options,
        through_launcher=decision.through_launcher,
        turn=None if is_afresh else back.turn.turn,
        notes=_notes_on(back, decision, options),
    )
    if is_afresh and record.id and not held_back.loss_of_its_transcript(back):
        plan = with_notes(plan, "as a new conversation, since it has no messages on disk")
    return _with_continue(_without_missing_files(plan), back)


def with_notes(plan: Plan, *notes: str) -> Plan:
    return plan._replace(notes=tuple(dict.fromkeys([*plan.notes, *notes])))


def without_private_text(plan: Plan) -> Plan:
    """Return the plan less the private text that could not be fetched, for Resume anyway."""
    launch = plan.launch
    if plan.through_launcher and PRIVATE in plan.before_the_arguments:
        raise Refused("the private text in its launcher's arguments cannot be recovered")
    sandbox = sandboxes.without_private_variables(launch.sandbox)
    if PRIVATE in sandbox:
        sandbox, plan = (), with_notes(plan, "without its sandbox")
    flags = saved_flags.without_private_values(plan.flags)
    has_private_text = bool(saved_flags.with_private_values(plan.flags))
    return plan._replace(
        launch=launch._replace(sandbox=sandbox), flags=flags if has_private_text else plan.flags
    )


def _folder_of(back: LastState, decision: Decision) -> str:
    """The relative paths of a launcher or a sandbox are of its own folder."""
    launch, cwd = back.launch, back.record.cwd
    own = launch.sandbox_folder
    if decision.through_launcher and launch.launcher:
        own = launch.launcher.folder
    return own if own and not cwd.startswith(own + WORKTREES) else cwd


def _notes_on(back: LastState, decision: Decision, options: Options) -> tuple[str, ...]:
    launch = back.launch
    notes = ["PERMISSIONS BYPASSED"] if back.bypasses else []
    notes += decision.reasons
    if back.unseen_mode:
        notes.append(
            f"in manual mode, since it may have left {flags.mode_in_words(back.unseen_mode)} mode "
            "unseen; Shift+Tab still reaches every mode that it had"
        )
    if launch.launcher:
        is_run = "is run again" if decision.through_launcher else "is not run again"
        notes.append(f"its launcher {launch.launcher.name} {is_run}")
    has_run_before = back.record.run.process and not back.record.job
    if has_run_before and not (launch.has_every_variable or options.fresh_environment):
        notes.append("its variables were not recorded, so most are your shell's")
    return tuple(notes)


def _without_missing_files(plan: Plan) -> Plan:
    if plan.before_the_arguments or plan.record.job:  # its paths are not ours to see
        return plan
    flags = resume_flags.without_missing_files(plan.flags, plan.folder)
    gone = resume_flags.missing_files(flags, plan.folder)
    notes = (f"{flag} names {plain(path)}, which is gone" for flag, path in gone)
    return with_notes(plan._replace(flags=flags), *notes)


def _with_continue(plan: Plan, back: LastState) -> Plan:
    if not plan.options.and_continue or plan.turn is not Turn.INTERRUPTED or plan.record.job:
        return plan
    if back.limit_resets_at > time.time():
        return plan._replace(continue_at=back.limit_resets_at)
    return plan._replace(continues=True)


def check_server(socket: str, server_list: ServerList) -> None:
    """Refuse to start a second server at the socket of one that is cut off, and so hide it."""
    for trouble in server_list.troubles:
        if trouble.socket == socket and trouble.server and socket not in server_list.listings:
            raise Refused(trouble.cause)


def wait_for_its_terminal(
    machine: Machine, cancel: Cancel, record: Record, deadline: float = 0
) -> Scan:
    """Raises NotNow until it is. One that resumes it by itself has until the `deadline`."""
    while True:
        _check_not_listed(look := machine.scan_and_save(), record)
        why = lost.awaited_by(record, machine.terminals, look.found.server_list)
        if why is None:
            return look
        if not why.is_brief or time.monotonic() >= deadline:
            raise NotNow(why.reason)
        cancel.check()
        time.sleep(0.3)


def _check_not_listed(look: Scan, record: Record) -> None:
    if twin := lost.open_conversations(look.snapshot.sessions).get(record.id):
        raise NothingToDo(f"it is already open in {twin.place}")


def check_not_open_elsewhere(look: Scan, record: Record) -> None:
    _check_not_listed(look, record)
    if not record.is_server and (pid := _starting_unseen(look, record.id)):
        raise NothingToDo(f"process {pid} is resuming it already")


def _starting_unseen(look: Scan, conversation: str) -> int | None:
    """Outside any pane, a session at a start-up dialog has no file, and shows nowhere else."""
    seen = filter(None, (processes.by_key(one.key) for one in look.snapshot.sessions))
    known = {process.pid for one in seen for process in (one, *processes.ancestors(one))}
    for pid in {process.pid for process in processes.everyone()} - known:
        command = flags.arguments_of(processes.argv(pid))
        if command and commands.continues(flags.invocation(*command), conversation):
            return pid
    return None

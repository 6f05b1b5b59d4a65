"""Carrying out what a button or a menu entry asks for, on the host that it is about."""

from tray.actions import runner
from tray.actions.action import NoLongerOffered, still_offered
from tray.actions.offers import Request
from tray.actions.reconnect import Reconnect
from tray.actions.resume import Resume
from tray.actions.show import OpenPage, Show
from tray.base.errors import TrayError
from tray.base.waiting import Cancel
from tray.config import Config
from tray.hosts import commands, registry
from tray.hosts.registry import Remote
from tray.model import LOCAL, AnySession, Outcome, Result, Session
from tray.model.targets import target_of
from tray.scanning.machine import Machine
from tray.terminal.windows import opening

MAY_WAIT = "--may-wait"  # a tray here will carry out what a host has to leave pending


def press(machine: Machine, request: Request, cancel: Cancel) -> list[Outcome]:
    """One outcome for each subject. They are all of one host."""
    if not request.sessions:
        return []
    first, action = request.sessions[0], request.action(machine, cancel)
    action.automatic, action.activation_token = request.automatic, request.activation_token
    try:
        if first.host == LOCAL:
            return runner.press(action, request.sessions)
        machine.settings.to_act_on()
        if isinstance(action, OpenPage) and isinstance(first, Session):
            action.act(first)
            return [Outcome.of(first, action.name, Result.DONE, action.past_tense)]
        remote = registry.named(first.host)
        if isinstance(action, Show):
            joining = commands.in_terminal(remote, [action.name, "--", target_of(first)])
            opening.open_window(joining, action.emulator)
            return [Outcome.of(first, action.name, Result.DONE, "opened in a new terminal")]
        return _run_there(remote, request, machine.settings.config, cancel)
    except TrayError as error:
        return [runner.refusal_outcome(one, action.name, error) for one in request.sessions]


def _run_there(remote: Remote, request: Request, config: Config, cancel: Cancel) -> list[Outcome]:
    """A host takes a command for the user's own, so what is on offer there is checked here."""
    action, now = request.action, commands.status(remote)
    wanted: dict[str, AnySession] = {}
    outcomes = []
    for subject in request.sessions:
        try:
            wanted[target_of(subject)] = still_offered(action, subject, now)
        except NoLongerOffered as error:
            outcomes.append(runner.refusal_outcome(subject, action.name, error))
    flags = [
        *action.cli_flags,
        "--json",
        *(action.automatic_cli_flags if request.automatic else ()),
    ]
    if issubclass(action, Reconnect) and not request.automatic:
        flags.append(MAY_WAIT)
    if issubclass(action, Resume) and config.continue_interrupted:
        flags.append("--continue")
    cancel.check()
    for outcome in (
        commands.act(remote, [action.name, *flags, "--", *wanted], cancel) if wanted else ()
    ):
        if outcome.id is None and (gone := wanted.get(outcome.name)):
            outcome = Outcome.of(gone, outcome.action, outcome.result, "it is no longer there")
        outcomes.append(outcome)
    return outcomes

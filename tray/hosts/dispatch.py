"""This module carries out a press on a button or menu entry, on the host that it is about.

A press for this machine goes to the runner. One for another host runs the action's command there.
"""

from tray.actions import runner
from tray.actions.action import AnyAction, NoLongerOffered, still_offered
from tray.actions.offers import Request
from tray.actions.reconnect import Reconnect
from tray.actions.resume import Resume
from tray.actions.show import OpenPage, Show
from tray.actions.update import Update
from tray.base.errors import TrayError
from tray.base.waiting import Cancel
from tray.config import Config
from tray.hosts import commands, registry
from tray.hosts.registry import Remote
from tray.model import LOCAL, AnySession, Outcome, Result, Session
from tray.model.targets import target_of
from tray.scanning.machine import Machine
from tray.terminal.windows import opening

MAY_WAIT = "--may-wait"  # tells a host that a tray here will carry out what it leaves pending


def press(machine: Machine, request: Request, cancel: Cancel) -> list[Outcome]:
    """Carry out a request whose sessions are all on one host, and return their outcomes.

    This blocks until the action is over. A TrayError, such as an unreachable host, is not raised
    but returned as a refusal of every session.
    """
    if not request.sessions:
        return []
    action = request.action(machine, cancel)
    action.automatic = request.automatic
    action.activation_token = request.activation_token
    try:
        if request.sessions[0].host == LOCAL:
            return runner.press(action, request.sessions)
        return _press_for_another_host(action, request)
    except TrayError as error:
        return [runner.refusal_outcome(session, action.name, error) for session in request.sessions]


def _press_for_another_host(action: AnyAction, request: Request) -> list[Outcome]:
    """Carry out a request for remote sessions over ssh, and return the outcomes.

    Open in claude.ai and Show act on the first session only, and open a browser or a terminal
    window on this desktop. Raises TrayError if the host is unknown or fails.
    """
    first = request.sessions[0]
    settings = action.machine.settings
    settings.require_valid()
    if isinstance(action, OpenPage) and isinstance(first, Session):
        effect = action.task_for(first).run()
        return [
            Outcome.for_session(
                first, action=action.name, result=Result.DONE, message=effect.message
            )
        ]

    remote = registry.find_remote(first.host)
    if isinstance(action, Show):
        attach_over_ssh = commands.interactive_ssh_argv(
            remote, [action.name, "--", target_of(first)]
        )
        opening.open_window(attach_over_ssh, action.emulator)
        return [
            Outcome.for_session(
                first, action=action.name, result=Result.DONE, message="opened in a new terminal"
            )
        ]
    return _run_over_ssh(remote, request, config=settings.config, cancel=action.cancel)


def _run_over_ssh(
    remote: Remote, request: Request, *, config: Config, cancel: Cancel
) -> list[Outcome]:
    """Fetch the host's status, and run the action there on the sessions that still offer it.

    Returns the outcomes, with a refusal or a skip for each other session. A command that is cut off
    gives failures. Raises TrayError on any other failure, and Cancelled on a cancel.
    """
    action = request.action
    outcomes = []

    # Check the offer here: the host cannot tell an old press from a command that was just typed.
    snapshot = commands.fetch_status(remote, cancel=cancel)
    sessions_by_target: dict[str, AnySession] = {}
    for session in request.sessions:
        try:
            sessions_by_target[target_of(session)] = still_offered(action, session, snapshot)
        except NoLongerOffered as error:
            outcomes.append(runner.refusal_outcome(session, action.name, error))

    cancel.check()
    if not sessions_by_target:
        return outcomes
    command = [action.name, *_flags_for(request, config), "--", *sessions_by_target]
    try:
        host_outcomes = commands.run_action(remote, command, cancel)
    except commands.CutOff as error:  # a refusal would claim that nothing was done
        host_outcomes = [
            Outcome.for_session(
                session, action=action.name, result=Result.FAILED, message=str(error)
            )
            for session in sessions_by_target.values()
        ]

    for outcome in host_outcomes:
        # A host reports a TARGET that means no session under that TARGET, with no id.
        if outcome.id is None and (gone := sessions_by_target.get(outcome.name)):
            outcome = Outcome.for_session(
                gone, action=outcome.action, result=outcome.result, message="it is no longer there"
            )
        outcomes.append(outcome)
    return outcomes


def _flags_for(request: Request, config: Config) -> list[str]:
    """Return the flags with which the action's command does what this request asks for."""
    action = request.action
    flags = [*action.cli_flags, "--json"]
    if request.automatic:
        flags += action.automatic_cli_flags
    if issubclass(action, Reconnect | Update) and not request.automatic:
        flags.append(MAY_WAIT)
    if issubclass(action, Resume) and config.continue_interrupted:
        flags.append("--continue")
    return flags

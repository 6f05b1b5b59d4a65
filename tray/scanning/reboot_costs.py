"""This module works out what a reboot of this machine would cost. It only reads.

See "Safe to reboot" in docs/planned-restarts.md.
"""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from tray.base import processes, sockets
from tray.base.processes import Process
from tray.base.text import join_names, one_line
from tray.base.this_computer import Clock
from tray.claude import session_files
from tray.claude.session_files import Status, status_of
from tray.claude.transcripts.state import Stage
from tray.judge import facts, turns
from tray.ledger import held_back
from tray.ledger.held_back import UserChoices
from tray.ledger.last_state import last_state_without_transcript
from tray.ledger.launch import Launch
from tray.ledger.record import Record
from tray.model import Activity, CostKind, Observation, RebootCost, Session, Turn
from tray.terminal import Ability, variable_names

_DECIDE_AGAIN_SECONDS = 60  # whether a session is held back also depends on files and settings
_SEARCH_AGAIN_SECONDS = 600  # finding the process behind a port is slow
_MAX_DESCRIPTION_LENGTH = 600


class _Hold(NamedTuple):
    """Why a running session would be held back, with what that was worked out from."""

    inputs: object
    decided_at: float  # an uptime
    reason: str | None


class _Search(NamedTuple):
    """The result of looking for a process that was started from a terminal, and serves a port."""

    server: Process | None
    made_at: float  # an uptime


class RebootCostFinder:
    """Lists what a reboot would cost. Keep it between scans, since it reuses the slow part."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._holds: dict[str, _Hold] = {}  # by process key
        self._searches: dict[int, _Search] = {}  # by port

    def find(
        self,
        sessions: Sequence[Session],
        records: Mapping[str, Record],
        *,
        blind_spots: Sequence[str],
        approved_launchers: Collection[str],
    ) -> tuple[RebootCost, ...]:
        """Return the costs for these running sessions, and one for each blind spot."""
        earlier_holds = self._holds
        self._holds = {}
        costs = [RebootCost(CostKind.UNKNOWN, blind_spot) for blind_spot in blind_spots]
        for session in sessions:
            at_stake = list(_at_stake_in(session))
            record = records.get(session.id or "")
            if record and record.run.process == session.key:
                hold = self._hold_of(record, earlier_holds.get(session.key), approved_launchers)
                self._holds[session.key] = hold
                if hold.reason:
                    at_stake.append((CostKind.HELD_BACK, hold.reason))
            for kind, what in at_stake:
                description = one_line(f"{session.label}: {what}", _MAX_DESCRIPTION_LENGTH)
                costs.append(RebootCost(kind, description, key=session.key))
        return tuple(costs)

    def _hold_of(
        self, record: Record, earlier: _Hold | None, approved_launchers: Collection[str]
    ) -> _Hold:
        """Return why Resume all would leave the session out, reusing `earlier` if it is recent."""
        inputs = (record.launch, record.cwd, record.remote_off, record.held_elsewhere)
        now = self._clock.uptime()
        is_recent = earlier is not None and now - earlier.decided_at < _DECIDE_AGAIN_SECONDS
        if earlier and is_recent and earlier.inputs == inputs:
            return earlier

        choices = UserChoices(approved_launchers=approved_launchers)
        decision = held_back.decide_hold(last_state_without_transcript(record), choices)
        reason = decision.explanation
        if reason is None and not decision.through_launcher:
            reason = _credentials_at_risk(record.launch) or self._port_at_risk(record.launch)
        return _Hold(inputs, decided_at=now, reason=reason)

    def _port_at_risk(self, launch: Launch) -> str | None:
        """Return a reason that names a local port that the session needs, and a reboot would close.

        A server that was not started from a terminal is taken to start again by itself.
        """
        if held_back.has_private_network(launch):
            return None
        for service in launch.services:
            port = service.address
            if not isinstance(port, int):
                continue
            if not sockets.is_port_in_use(port):
                return (
                    f"nothing listens at local port {port}, which its {service.named_by} points to"
                )
            if self._is_served_from_a_terminal(port):
                return f"its {service.named_by} uses port {port}, whose server was started by hand"
        return None

    def _is_served_from_a_terminal(self, port: int) -> bool:
        """Return True if a process that was started from a terminal listens at this port."""
        now = self._clock.uptime()
        search = self._searches.get(port)
        has_gone = search is not None and search.server and not processes.by_key(search.server.key)
        if search is None or has_gone or now - search.made_at > _SEARCH_AGAIN_SECONDS:
            search = _Search(_server_started_from_a_terminal(port), made_at=now)
            self._searches[port] = search
        return search.server is not None


def _at_stake_in(session: Session) -> Iterator[tuple[CostKind, str]]:
    """Yield what would end with the session's process: its turn, background work and draft."""
    seen = session.observation
    if seen is None or seen.blind:
        yield CostKind.UNKNOWN, session.evidence
        return
    if seen.is_server:
        if _serves_a_session_at_work(seen):
            yield CostKind.TURN, "one of its sessions is working"
        return

    if session.turn is Turn.WORKING:
        yield CostKind.TURN, "working"
    elif session.turn is Turn.LIMITED:
        yield CostKind.TURN, "waiting for a usage limit"
    elif session.activity is Activity.GATE and _is_mid_turn(seen):
        yield CostKind.TURN, "waiting for you"
    elif session.turn is None and status_of(seen.file) is not Status.IDLE:
        yield CostKind.UNKNOWN, session.evidence

    if turns.would_lose_work(seen):
        yield CostKind.BACKGROUND, join_names([work.description for work in session.background], 3)
    if seen.screen and any(seen.screen.typed):
        yield CostKind.DRAFT, "text in its prompt"
    elif _hides_its_prompt(seen):
        yield CostKind.DRAFT, "its prompt is hidden, and may hold text"
    elif not (session.can(Ability.CAPTURE) or session_files.is_in_background(seen.file)):
        yield CostKind.UNSEEN_PROMPT, "its prompt cannot be read, and may hold text"


def _is_mid_turn(at_a_dialog: Observation) -> bool:
    """Return True if the open dialog holds up a turn, and is not a menu opened between turns."""
    is_a_teammate = at_a_dialog.invocation.lead is not None  # which has no file to say so
    if is_a_teammate or not session_files.may_be_at_own_dialog(at_a_dialog.file):
        return True
    exchange = at_a_dialog.transcript.exchange
    is_unanswered = exchange is not None and exchange.stage is Stage.OPEN
    return is_unanswered and facts.has_exchanged_messages(at_a_dialog)


def _hides_its_prompt(seen: Observation) -> bool:
    """Return True if an idle session's screen shows no input box, as while a draft is edited."""
    if seen.screen is None or seen.screen.box or session_files.is_in_background(seen.file):
        return False
    return status_of(seen.file) is Status.IDLE


def _serves_a_session_at_work(server: Observation) -> bool:
    """Return True if a child of this Remote Control server says that it is not idle."""
    try:
        files = session_files.list_session_files(server.home)
    except OSError:  # that is a blind spot of the scan already
        return False
    for file in files:
        if file.status and not session_files.says_nothing_runs(file):
            child = processes.by_pid(file.pid)
            if child and child.parent == server.pid and file.belongs_to(child):
                return True
    return False


def _credentials_at_risk(launch: Launch) -> str | None:
    """Return a reason that names the session's credentials that nothing is known to keep, or None.

    Only a new shell could show that it sets them again, and a scan starts none.
    """
    if launch.in_keyring or launch.stored_in_clear:
        return None
    names = []
    for variable in launch.variables:
        name = variable.name
        if variable.value is not None or variable_names.comes_with_the_pane(name):
            continue
        comes_with_the_login = launch.had_value(variable, os.environ.get(name, ""))
        if variable_names.suggests_an_identity(name) and not comes_with_the_login:
            names.append(f"${one_line(name, 60)}")
    if not names:
        return None
    return f"its {join_names(names)} is not in the keyring, and would have to come from your shell"


def _server_started_from_a_terminal(port: int) -> Process | None:
    """Return a process that listens at this port and was started from a terminal, or None."""
    for process in processes.all_processes():
        # One that has left its terminal, as with `ssh -f` or `nohup`, still has its variables.
        names = processes.whole_environ(process.pid)
        if not any(map(variable_names.is_set_only_in_a_terminal, names)):
            continue
        if port in processes.listening_ports(process.pid):
            return process
    return None

"""Reconnecting Remote Control."""

import threading
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from tray.actions import keystrokes
from tray.actions.attempt import NothingToDo, left_alone, logged
from tray.base import locks, waiting
from tray.base.errors import Failed, Refused, StoreError, TrayError
from tray.claude import commands, notices, prompts
from tray.claude.statuses import Status, status_of
from tray.judge import facts
from tray.judge.rules import DEFAULT_RULES, Rule, classify
from tray.judge.safety import Obstacle, refusal_to_paste
from tray.model import Link, Observation, Outcome, Result, Session, Verdict, targets
from tray.scanning.machine import Machine
from tray.scanning.reader import CloseUp
from tray.store.guard import RateGuard
from tray.store.log import ActionLog

COMMAND = commands.RECONNECT
ACTION = "reconnect"
EFFECT_SECONDS = 10
_NOT_DROPPED = {
    Link.OFF: "Remote Control is off, and is never turned on unasked",
    Link.HELD_ELSEWHERE: "it is open elsewhere; use Take back (--include-held-elsewhere)",
    Link.LOCKED_OUT: "Remote Control is locked out until the session restarts",
    Link.UNKNOWN: "nothing shows that Remote Control dropped",
}


def revive(
    sessions: Iterable[str] = (),
    *,
    apply: bool = False,
    include_held_elsewhere: bool = False,
    force: bool = False,
    automatic: bool = False,
    guard: RateGuard | None = None,
    rules: Sequence[Rule] = DEFAULT_RULES,
) -> list[Outcome]:
    """Reconnect the named sessions, or all that dropped. A dry run unless `apply` is true.

    Returns one outcome for each session, with the reason for every one that was left alone.
    An `automatic` attempt waits the longer interval, and until the service answers.
    """
    named = targets.as_list(sessions)
    machine = Machine(rules)
    found = machine.scan().sessions
    chosen, unmatched = targets.select(named, found, ACTION) if named else (list(found), [])
    request = _Request(
        apply,
        bool(named),
        include_held_elsewhere,
        force,
        automatic,
        guard or RateGuard(),
        rules,
        _Probe(machine.settings.config.probe_url if automatic else ""),
    )
    with ThreadPoolExecutor(8) as pool:
        outcomes = list(pool.map(request.handle, chosen))
    if any(outcome.result is Result.DONE for outcome in outcomes):
        machine.scan()  # so that the store knows that these drops are over
    return outcomes + unmatched


class _Probe:
    """Asks the service at most once, and only when an attempt is about to be spent."""

    def __init__(self, url: str) -> None:
        self._url, self._refusal, self._lock = url, "", threading.Lock()

    def check(self) -> None:
        with self._lock:
            url, self._url = self._url, ""
            if url:
                from tray.actions.probe import check_service

                try:
                    check_service(url)
                except Refused as error:
                    self._refusal = str(error)
        if self._refusal:
            raise Refused(self._refusal)


@dataclass(frozen=True)
class _Request:
    apply: bool
    named: bool
    take_back: bool
    force: bool
    automatic: bool
    guard: RateGuard
    rules: Sequence[Rule]
    probe: _Probe

    def handle(self, session: Session) -> Outcome:
        seen = session.observation
        try:
            if seen is None:
                raise Refused(session.evidence)
            pasted = self._check(seen)
            self.guard.check(seen.key, seen.memory, automatic=self.automatic, force=self.force)
            if self.apply:
                self.probe.check()
        except TrayError as error:
            outcome = left_alone(session, ACTION, error)
            is_news = self.apply and not self.automatic and (self.named or not outcome.ok)
            return ActionLog().add(session.key, outcome) if is_news else outcome
        if not self.apply:
            return Outcome.of(session, ACTION, Result.PLANNED, "would be reconnected")
        return logged(session, ACTION, lambda: self._reconnect(seen, pasted))

    def _check(self, seen: Observation, was_pasted: bool | None = None) -> bool:
        """Raise Refused unless it is wanted and safe. True if our own paste is in the box."""
        verdict, link, _, evidence = classify(seen, self.rules)
        not_wanted = Refused if self.named else NothingToDo
        wanted = {Verdict.RECONNECTABLE: Link.DROPPED}
        wanted |= {Verdict.HELD_ELSEWHERE: Link.HELD_ELSEWHERE} if self.take_back else {}
        refusal = refusal_to_paste(seen)
        if verdict not in wanted:
            if seen.process in facts.HALTED or seen.is_server:
                raise not_wanted(refusal)
            if link is Link.CONNECTED:
                raise NothingToDo("already connected")
            if link is Link.RECONNECTING:
                raise NothingToDo(f"it is reconnecting: {evidence}")
            if link not in wanted.values():
                raise not_wanted(_NOT_DROPPED[link])
            if verdict is Verdict.NEEDS_LOGIN:
                raise Refused(f"it is logged out; run {commands.LOG_IN} there first")
            raise Refused(refusal or evidence)
        if (
            refusal
            and refusal.obstacle is Obstacle.UNSENT_TEXT
            and prompts.holds_only(seen.screen, COMMAND)
        ):
            # Only a person's retry finishes a paste: the user may be in the middle of something.
            if was_pasted is None and not self.automatic:
                was_pasted = ActionLog().left_a_paste(seen.key, ACTION)
            if was_pasted:
                return True
        if refusal:
            raise Refused(refusal)
        return False

    def _reconnect(self, first: Observation, was_pasted: bool) -> str:
        assert first.pane is not None
        with locks.pane_lock(first.pane.pid):
            close_up = CloseUp(first)
            seen = close_up.look()
            if seen.process == "gone":
                raise Refused("it ended, or its pane was closed, a moment ago")
            # It has been chosen, so what stands in the way now is news, as if it had been named.
            pasted = replace(self, named=True)._check(seen, was_pasted)
            began = time.time()
            take_back = self.guard.claim(
                seen.key, facts.recall(seen), began, automatic=self.automatic, force=self.force
            )
            try:
                keystrokes.submit(close_up, seen, COMMAND, pasted=pasted)
            except (Refused, StoreError, keystrokes.LeftInBox):
                take_back()
                raise
            if not waiting.poll(lambda: _is_back(close_up.look(), began), EFFECT_SECONDS, 0.2):
                raise Failed(_why_not_back(close_up.look()))
        self.guard.succeeded(seen.key)
        return "reconnected"


def _is_back(seen: Observation, since: float) -> bool:
    """Raises Failed as soon as it is clear that the attempt came to nothing."""
    if seen.process == "gone":
        raise Failed(f"{COMMAND} was sent, and then the session ended")
    if seen.file and seen.file.bridge_id:
        return True
    notice = seen.transcript.notice
    if notice and notice.kind == "said" and since <= notice.at <= seen.now + 1:
        raise Failed(notices.without_advice(notice.text))
    return False


def _why_not_back(seen: Observation) -> str:
    # Asked only at the end: the file also says `waiting` for a moment while the command runs.
    if status_of(seen.file) is Status.WAITING:
        return f"{COMMAND} opened a dialog, which is left for you to answer"
    return f"{COMMAND} was sent, and it had not connected {EFFECT_SECONDS} s later"

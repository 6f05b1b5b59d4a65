"""Reconnecting Remote Control."""

import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import ClassVar, NamedTuple

from tray.actions import keystrokes
from tray.actions.action import Action, NotWanted
from tray.base import waiting
from tray.base.errors import Failed, NothingToDo, Refused, StoreError
from tray.base.waiting import Cancel
from tray.claude import commands, notices, prompts
from tray.claude.statuses import Status, status_of
from tray.judge import facts
from tray.judge.rules import classify
from tray.judge.safety import Obstacle, refusal_to_paste
from tray.model import Link, Observation, Session, Snapshot, Subject, Verdict, targets
from tray.scanning.close_up import CloseUp
from tray.scanning.machine import Machine
from tray.store.guard import MOST_FAILURES, RateGuard

COMMAND = commands.RECONNECT
EFFECT_SECONDS = 10
_NOT_DROPPED = {
    Link.OFF: "Remote Control is off, and is never turned on unasked",
    Link.HELD_ELSEWHERE: "it is open elsewhere; use Take back (--include-held-elsewhere)",
    Link.LOCKED_OUT: "Remote Control is locked out until the session restarts",
    Link.UNKNOWN: "nothing shows that Remote Control dropped",
}


def is_dropped(subject: Subject, *, with_attempts_left: bool) -> bool:
    if not (isinstance(subject, Session) and subject.pane):
        return False
    has_attempts_left = subject.failed_attempts < MOST_FAILURES
    return subject.verdict is Verdict.RECONNECTABLE and has_attempts_left == with_attempts_left


class _Sent(NamedTuple):
    close_up: CloseUp
    at: float


class Reconnect(Action[Session, _Sent]):
    name, label, done = "reconnect", "Reconnect", "reconnected"
    flags: ClassVar[tuple[str, ...]] = ("--apply",)
    automatic_flags = ("--automatic",)
    at_once = 8

    def __init__(
        self,
        machine: Machine,
        cancel: Cancel | None = None,
        *,
        take_back: bool = False,
        force: bool = False,
        automatic: bool = False,
        guard: RateGuard | None = None,
    ) -> None:
        """An `automatic` attempt waits the longer interval, and until the service answers."""
        super().__init__(machine, cancel)
        self.automatic, self._force = automatic, force
        self._guard, self._probe = guard or machine.guard, _Probe()
        self._wanted = {Verdict.RECONNECTABLE: Link.DROPPED}
        self._wanted |= {Verdict.HELD_ELSEWHERE: Link.HELD_ELSEWHERE} if take_back else {}
        self._pasted_already: set[str] = set()

    @staticmethod
    def is_offered(subject: Subject) -> bool:
        return is_dropped(subject, with_attempts_left=True)

    def everyone(self, now: Snapshot) -> Sequence[Session]:
        return now.sessions

    def find(self, target: str, now: Snapshot) -> Session:
        return targets.resolve(target, now, now.sessions)

    def guard(self, subject: Session) -> None:
        if (seen := subject.observation) is None:
            raise Refused(subject.evidence)
        # Only a person's retry finishes a paste: the user may be in the middle of something.
        may_be_ours = not self.automatic and _holds_the_command(seen)
        if may_be_ours and self.machine.log.left_a_paste(seen.key, self.name):
            self._pasted_already.add(seen.key)
        self._check(seen)
        self._guard.check(seen.key, seen.memory, automatic=self.automatic, force=self._force)

    def prepare(self, subject: Session) -> None:
        if self.automatic:
            self._probe.check(self.machine.settings.config.probe_url)

    def hold(self, subject: Session) -> AbstractContextManager[None]:
        return keystrokes.pane_lock(subject, self.cancel)

    def act(self, subject: Session) -> _Sent:
        assert subject.observation is not None
        close_up = self.machine.close_up(subject.observation)
        seen = close_up.look()
        if seen.process == "gone":
            raise Refused("it ended, or its pane was closed, a moment ago")
        is_pasted = self._check(seen)
        take_back = self._guard.claim(
            seen.key, facts.recall(seen), seen.now, automatic=self.automatic, force=self._force
        )
        try:
            keystrokes.submit(close_up, seen, COMMAND, pasted=is_pasted)
        except (Refused, StoreError, keystrokes.LeftInBox):
            take_back()
            raise
        return _Sent(close_up, seen.now)

    def verify(self, subject: Session, acted: _Sent) -> str:
        close_up, began = acted
        if not waiting.poll(lambda: _is_back(close_up.look(), began), EFFECT_SECONDS, 0.2):
            raise Failed(_why_not_back(close_up.look()))
        self._guard.succeeded(subject.key)
        return self.done

    def _check(self, seen: Observation) -> bool:
        """Raise Refused unless it is wanted and safe. True if our own paste is in the box."""
        try:
            verdict, link, _, evidence = classify(seen, self.machine.rules)
        except Exception as error:  # a program's own rule
            raise Refused(f"a rule failed: {error!r}") from error
        refusal = refusal_to_paste(seen)
        if verdict not in self._wanted:
            if seen.process in facts.HALTED or seen.is_server:
                raise NotWanted(str(refusal))
            if link is Link.CONNECTED:
                raise NothingToDo("already connected")
            if link is Link.RECONNECTING:
                raise NothingToDo(f"it is reconnecting: {evidence}")
            if link not in self._wanted.values():
                raise NotWanted(_NOT_DROPPED[link])
            if verdict is Verdict.NEEDS_LOGIN:
                raise Refused(f"it is logged out; run {commands.LOG_IN} there first")
            raise Refused(str(refusal or evidence))
        if seen.key in self._pasted_already and _holds_the_command(seen):
            return True
        if refusal:
            raise Refused(str(refusal))
        return False


class LastTry(Reconnect):
    label, flags, has_button = "Last try", ("--apply", "--force"), False

    def __init__(self, machine: Machine, cancel: Cancel | None = None) -> None:
        super().__init__(machine, cancel, force=True)

    @staticmethod
    def is_offered(subject: Subject) -> bool:
        return is_dropped(subject, with_attempts_left=False)


class TakeBack(Reconnect):
    label, flags, has_button = "Take back", ("--apply", "--include-held-elsewhere"), False

    def __init__(self, machine: Machine, cancel: Cancel | None = None) -> None:
        super().__init__(machine, cancel, take_back=True)

    @staticmethod
    def is_offered(subject: Subject) -> bool:
        if not (isinstance(subject, Session) and subject.pane):
            return False
        return subject.verdict is Verdict.HELD_ELSEWHERE


class _Probe:
    """Asks the service at most once, and only when an attempt is about to be spent."""

    def __init__(self) -> None:
        self._was_asked, self._refusal, self._lock = False, "", threading.Lock()

    def check(self, url: str) -> None:
        with self._lock:
            if url and not self._was_asked:
                from tray.actions import probe  # noqa: PLC0415 - spares an idle tray 2 MB

                self._was_asked = True
                try:
                    probe.check_service(url)
                except Refused as error:
                    self._refusal = str(error)
        if self._refusal:
            raise Refused(self._refusal)


def _holds_the_command(seen: Observation) -> bool:
    refusal = refusal_to_paste(seen)
    holds_text = refusal is not None and refusal.obstacle is Obstacle.UNSENT_TEXT
    return holds_text and prompts.holds_only(seen.screen, COMMAND)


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

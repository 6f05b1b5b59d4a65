"""Reconnecting Remote Control: with the key where it is bound, and else by pasting.

A press on Reconnect or Take back that had to wait: carrying it out, or calling it off.

Seeing whether the command that reconnects has run, and what came of it.
"""

import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import ClassVar, NamedTuple

from tray.actions import keystrokes
from tray.actions.action import NotWanted, SimpleAction
from tray.base import waiting
from tray.base.errors import Failed, NothingToDo, NotNow, Refused, StoreError
from tray.base.waiting import Cancel
from tray.claude import commands, input_box, phrases, screen
from tray.claude.screen import LinkBadge
from tray.claude.session_files import Status, is_at_own_dialog, status_of
from tray.judge import facts
from tray.judge.rules import classify
from tray.judge.safety import Obstacle, is_mid_frame, refusal_to_paste, refusal_to_reconnect
from tray.model import (
    Activity,
    AnySession,
    Link,
    Observation,
    Outcome,
    Result,
    Session,
    Snapshot,
    Verdict,
    targets,
)
from tray.model.sessions import MOST_FAILURES
from tray.scanning.machine import Machine
from tray.scanning.outages import Route
from tray.scanning.read_session import LiveSession
from tray.store.rate_guard import RateGuard
from tray.terminal import Ability

_WITH_THE_KEY, _BY_PASTING = "with the key", f"by pasting {commands.RECONNECT}"
_NO_EFFECT = "the key had no effect"
_NOT_DROPPED = {
    Link.OFF: "Remote Control is off, and is never turned on unasked",
    Link.HELD_ELSEWHERE: "it is open elsewhere; use Take back (--include-held-elsewhere)",
    Link.LOCKED_OUT: "Remote Control is locked out until the session restarts",
    Link.UNKNOWN: "nothing shows that Remote Control dropped",
}


_NONE_PENDING = "no reconnect is pending"


KEY_SECONDS, EFFECT_SECONDS = 3, 10


def is_out_of_attempts(subject: AnySession) -> bool:
    if not (isinstance(subject, Session) and subject.can_be_reconnected):
        return False
    return subject.verdict is Verdict.RECONNECTABLE and subject.failed_attempts >= MOST_FAILURES


class _Sent(NamedTuple):
    live: LiveSession
    before: Observation
    how: str


class Reconnect(SimpleAction[Session, _Sent]):
    name, label, past_tense = "reconnect", "Reconnect", "reconnected"
    cli_flags: ClassVar[tuple[str, ...]] = ("--apply",)
    automatic_cli_flags: ClassVar[tuple[str, ...]] = ("--automatic",)
    max_parallel = 8

    def __init__(
        self,
        machine: Machine,
        cancel: Cancel | None = None,
        *,
        take_back: bool = False,
        force: bool = False,
        automatic: bool = False,
        may_wait: bool = True,
        guard: RateGuard | None = None,
    ) -> None:
        """With `may_wait`, what cannot be done now is left pending, for a tray to do."""
        super().__init__(machine, cancel)
        self.automatic, self._force, self._may_wait = automatic, force, may_wait
        self._guard, self._probe = guard or machine.rate_guard, _Probe()
        self._wanted = {Verdict.RECONNECTABLE: Link.DROPPED}
        self._wanted |= {Verdict.HELD_ELSEWHERE: Link.HELD_ELSEWHERE} if take_back else {}
        self._pasted_already: set[str] = set()

    @staticmethod
    def is_offered(subject: AnySession) -> bool:
        """Behind a dialog too, where the press is kept."""
        if not (isinstance(subject, Session) and subject.can_be_reconnected):
            return False
        is_at_a_dialog = subject.verdict is Verdict.NEEDS_HUMAN or subject.activity is Activity.GATE
        is_behind_a_dialog = is_at_a_dialog and subject.link is Link.DROPPED
        is_dropped = subject.verdict is Verdict.RECONNECTABLE or is_behind_a_dialog
        return is_dropped and subject.failed_attempts < MOST_FAILURES

    @property
    def is_unasked(self) -> bool:
        """It then waits the longer interval, and until the service answers."""
        return self.automatic

    def default_sessions(self, now: Snapshot) -> Sequence[Session]:
        return now.sessions

    def find(self, target: str, now: Snapshot) -> Session:
        return targets.resolve(target, now, now.sessions)

    def guard(self, subject: Session) -> None:
        if (seen := subject.observation) is None:
            raise Refused(subject.evidence)
        seen = (
            self.machine.live_session(seen).observe_before_typing() if is_mid_frame(seen) else seen
        )
        # Only a person's retry finishes a paste: the user may be in the middle of something.
        may_be_ours = not self.automatic and _holds_the_command(seen)
        if may_be_ours and self.machine.action_log.left_a_paste(seen.key, self.name):
            self._pasted_already.add(seen.key)
        self.check(seen)
        if not subject.has_key and (why := self._why_not_paste_for(subject)):
            raise NotNow(why)
        self._guard.check(seen.key, seen.memory, automatic=self.is_unasked, force=self._force)

    def preview(self, subject: Session) -> str:
        return f"would be {self.past_tense} {_WITH_THE_KEY if subject.has_key else _BY_PASTING}"

    def prepare(self, subject: Session) -> None:
        if self.is_unasked:
            self._probe.check(Route.of(subject.pid or 0, self.machine.settings.config.probe_url))

    def hold(self, subject: Session) -> AbstractContextManager[None]:
        return keystrokes.pane_lock(subject, self.cancel)

    def act(self, subject: Session) -> _Sent:
        assert subject.observation is not None
        live = self.machine.live_session(subject.observation)
        if facts.has_just_failed(subject.observation):
            self._let_it_settle(live)
        self.check(seen := live.observe_before_typing())
        give_back_the_attempt = self._guard.claim(
            seen.key, facts.recall(seen), seen.now, automatic=self.is_unasked, force=self._force
        )
        try:
            return _Sent(live, seen, self._run_the_command(subject, live, seen))
        except (Refused, StoreError, keystrokes.LeftInBox):
            give_back_the_attempt()
            raise

    def verify(self, subject: Session, acted: _Sent) -> str:
        sent = "the key" if acted.how == _WITH_THE_KEY else commands.RECONNECT
        await_link(acted.live, acted.before, sent)
        self._guard.succeeded(subject.key)
        return f"{self.past_tense} {acted.how}"

    def keep_for_later(self, subject: Session) -> bool:
        is_a_press = self._may_wait and not (self.automatic or self._force)
        has_a_chance = subject.can_be_reconnected and subject.failed_attempts < MOST_FAILURES
        if not (is_a_press and has_a_chance and subject.observation):
            return False
        up_at = facts.recall(subject.observation).up_at
        return self.machine.pending.keep(subject.key, subject.link, up_at)

    def went_wrong(self, subject: Session, outcome: Outcome) -> None:
        if outcome.result is Result.FAILED:  # a press is worth one attempt
            self.machine.pending.drop(subject.key)

    def check(self, seen: Observation) -> None:
        """Raise Refused unless it is wanted and safe."""
        if seen.process == "gone":
            raise Refused("it ended, or its pane was closed, a moment ago")
        try:
            verdict, link, _, evidence = classify(seen, self.machine.rules)
        except Exception as error:  # a program's own rule
            raise Refused(f"a rule failed: {error!r}") from error
        refusal = refusal_to_reconnect(seen)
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
            raise NotNow(str(refusal)) if refusal else Refused(evidence)
        if refusal and not self._holds_our_paste(seen):
            raise NotNow(str(refusal))

    def _let_it_settle(self, live: LiveSession) -> None:
        def has_settled() -> bool:
            return not facts.has_just_failed(live.observe())

        if not waiting.poll(has_settled, facts.SETTLE_SECONDS + 1, 0.5, self.cancel):
            raise NotNow("another attempt failed a moment ago")

    def _run_the_command(self, subject: Session, live: LiveSession, seen: Observation) -> str:
        """Returns how."""
        is_pasted = self._holds_our_paste(seen)
        is_by_key = bool(seen.key_bindings.reconnect) and not is_pasted
        if is_by_key:
            before = keystrokes.press_bound_key(live, seen, self.check)
            if has_run(live, before):
                return _WITH_THE_KEY
            self.check(seen := live.observe())
            if not subject.can(Ability.TYPE):
                raise Refused(f"{_NO_EFFECT}; run {commands.RECONNECT} in it")
            if why := refusal_to_paste(seen) or self._why_not_paste_for(subject):
                raise NotNow(f"{_NO_EFFECT}, and {why}")
        keystrokes.submit(
            live,
            seen,
            input_box.as_command(commands.RECONNECT, seen.key_bindings),
            pasted=is_pasted,
        )
        return f"{_BY_PASTING}, since {_NO_EFFECT}" if is_by_key else _BY_PASTING

    def _why_not_paste_for(self, subject: Session) -> str | None:
        is_in_use = self.automatic and subject.attended
        return "someone typed in its pane a moment ago" if is_in_use else None

    def _holds_our_paste(self, seen: Observation) -> bool:
        return seen.key in self._pasted_already and _holds_the_command(seen)


class LastTry(Reconnect):
    label, cli_flags, has_button = "Last try", ("--apply", "--force"), False

    def __init__(self, machine: Machine, cancel: Cancel | None = None) -> None:
        super().__init__(machine, cancel, force=True)

    @staticmethod
    def is_offered(subject: AnySession) -> bool:
        return is_out_of_attempts(subject)


class TakeBack(Reconnect):
    label, cli_flags, has_button = "Take back", ("--apply", "--include-held-elsewhere"), False

    def __init__(self, machine: Machine, cancel: Cancel | None = None) -> None:
        super().__init__(machine, cancel, take_back=True)

    @staticmethod
    def is_offered(subject: AnySession) -> bool:
        if not (isinstance(subject, Session) and subject.can_be_reconnected):
            return False
        return subject.verdict is Verdict.HELD_ELSEWHERE


class _Probe:
    """Asks the service at most once by each route, and only before an attempt is spent."""

    def __init__(self) -> None:
        self._refusals: dict[Route, str] = {}
        self._lock = threading.Lock()

    def check(self, route: Route) -> None:
        with self._lock:
            if route.url and route not in self._refusals:
                from tray.scanning.probe import Probe  # noqa: PLC0415 - spares an idle tray 2 MB

                self._refusals[route] = ""
                try:
                    Probe(route).check()
                except Refused as error:
                    self._refusals[route] = f"{error}, so no attempt was spent"
        if refusal := self._refusals.get(route):
            raise Refused(refusal)


def _holds_the_command(seen: Observation) -> bool:
    refusal = refusal_to_paste(seen)
    holds_text = refusal is not None and refusal.obstacle is Obstacle.UNSENT_TEXT
    return holds_text and input_box.holds_only(
        seen.screen, input_box.as_command(commands.RECONNECT, seen.key_bindings)
    )


class PendingReconnect(Reconnect):
    """Nobody is watching as it acts, but it was asked for."""

    cli_flags = ("--apply", "--pending")
    automatic_cli_flags = ()

    def __init__(self, machine: Machine, cancel: Cancel | None = None) -> None:
        super().__init__(machine, cancel, take_back=True, automatic=True)

    @staticmethod
    def is_offered(subject: AnySession) -> bool:
        if not (isinstance(subject, Session) and subject.pending):
            return False
        return subject.verdict in (Verdict.RECONNECTABLE, Verdict.HELD_ELSEWHERE)

    @property
    def is_unasked(self) -> bool:
        return False

    def check(self, seen: Observation) -> None:
        """Up to the last moment, so a press on Reconnect never becomes one on Take back."""
        super().check(seen)
        if not self.machine.pending.has(seen.key, facts.link_of(seen)[0], facts.recall(seen).up_at):
            raise NotWanted(_NONE_PENDING)


class CancelReconnect(SimpleAction[Session, None]):
    name, label, past_tense = "cancel-reconnect", "Cancel reconnect", "cancelled"
    has_button, effect_is_visible = False, True

    @staticmethod
    def is_offered(subject: AnySession) -> bool:
        return isinstance(subject, Session) and bool(subject.pending)

    def default_sessions(self, now: Snapshot) -> Sequence[Session]:
        return [session for session in now.sessions if session.pending]

    def find(self, target: str, now: Snapshot) -> Session:
        return targets.resolve(target, now, now.sessions)

    def guard(self, subject: Session) -> None:
        if not subject.pending:
            raise NothingToDo(_NONE_PENDING)

    def act(self, subject: Session) -> None:
        self.machine.pending.drop(subject.key)

    def verify(self, subject: Session, acted: None) -> str:
        return "the pending reconnect is cancelled"


def has_run(live: LiveSession, before: Observation) -> bool:
    """After the key. In doubt it has, since three failures that go uncounted lock it out."""
    if waiting.poll(lambda: _shows_a_sign(before, live.observe()), KEY_SECONDS):
        return True
    # Mid-turn the command is not written down, and nor is a failure that reads like the last.
    return bool(before.transcript.failed_at) and status_of(before.file) is Status.BUSY


def await_link(live: LiveSession, before: Observation, sent: str) -> None:
    """Raises Failed unless it connects. `sent` says what was."""
    if waiting.poll(lambda: _is_back(live.observe(), before.now, sent), EFFECT_SECONDS, 0.2):
        return
    # Asked only at the end: the file also says `waiting` for a moment while the command runs.
    if _has_opened_a_dialog(before, live.observe()):
        raise Failed(f"{sent} opened a dialog, which is left for you to answer")
    raise Failed(f"{sent} was sent, and it had not connected {EFFECT_SECONDS} s later")


def _shows_a_sign(before: Observation, seen: Observation) -> bool:
    was, now = before.transcript, seen.transcript
    if seen.process == "gone" or (was.attempts, was.notice) != (now.attempts, now.notice):
        return True
    if seen.file and (seen.file.bridge_id or is_at_own_dialog(seen.file)):
        return True
    if seen.screen is None or before.screen is None:
        return False
    if seen.screen.pill is LinkBadge.CONNECTING or screen.is_about_remote_control(seen.screen):
        return True
    return seen.screen.notice not in ("", before.screen.notice)


def _has_opened_a_dialog(before: Observation, seen: Observation) -> bool:
    if status_of(seen.file) is Status.WAITING:
        return status_of(before.file) is not Status.BUSY or is_at_own_dialog(seen.file)
    return screen.is_about_remote_control(seen.screen)


def _is_back(seen: Observation, since: float, sent: str) -> bool:
    """Raises Failed as soon as it is clear that the attempt came to nothing."""
    if seen.process == "gone":
        raise Failed(f"{sent} was sent, and then the session ended")
    if seen.file and seen.file.bridge_id:
        return True
    notice = seen.transcript.notice
    if notice and notice.kind == "said" and since <= notice.at <= seen.now + 1:
        raise Failed(f"{sent} was sent, and it said: {phrases.without_advice(notice.text)}")
    return False

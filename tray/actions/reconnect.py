"""These actions reconnect Remote Control: Reconnect, Last try and Take back.

All of them run `ReconnectOne`. It makes the session run `/remote-control`, with the reconnect key
where that is bound and otherwise by pasting, and then waits for the link to come up (see
`reconnect_effect.py`). A press that has to wait is carried out by `pending_reconnect.py`.
"""

from collections.abc import Sequence
from enum import Enum
from typing import ClassVar

from tray.actions import keystrokes, reconnect_effect
from tray.actions.action import AnyTask, Effect, NotWanted, SessionAction, Task, not_running_error
from tray.base import paths, waiting
from tray.base.errors import NothingToDo, NotNow, Refused, StoreError
from tray.base.waiting import Cancel
from tray.claude import commands, input_box
from tray.judge import facts
from tray.judge.rules import classify
from tray.judge.safety import (
    Obstacle,
    Refusal,
    is_mid_frame,
    refusal_to_paste,
    refusal_to_reconnect,
)
from tray.model import Activity, AnySession, Link, Observation, Session, Snapshot, Verdict
from tray.model.hints import RESTART_BY_HAND_ADVICE
from tray.model.sessions import MAX_FAILED_ATTEMPTS
from tray.model.targets import is_running, short_target_of
from tray.scanning.machine import Machine
from tray.scanning.outages import Route, ServiceCheck
from tray.scanning.read_session import LiveSession
from tray.store.rate_guard import RateGuard
from tray.terminal import Ability

_NO_EFFECT = "the reconnect key had no effect"
_BY_HAND = f"Run {commands.RECONNECT} in the session yourself."
_WHY_NOT_WANTED = {
    Link.OFF: "Remote Control is off in it, and claude-tray never turns that on",
    Link.HELD_ELSEWHERE: "it is open on another device or terminal",
    Link.LOCKED_OUT: "Remote Control is locked out until the session restarts",
    Link.UNKNOWN: "nothing shows that Remote Control dropped",
}


class _Method(Enum):
    """How the command was run, with the words for the report."""

    KEY = "with one keystroke"
    PASTE = f"by pasting {commands.RECONNECT}"
    PASTE_AFTER_THE_KEY = f"by pasting {commands.RECONNECT}, since {_NO_EFFECT}"


class Reconnect(SessionAction):
    """Reconnect the sessions whose Remote Control has dropped."""

    name = "reconnect"
    label = "Reconnect"
    past_tense = "reconnected"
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
        super().__init__(machine, cancel)
        self.take_back = take_back  # also reconnect a session that is open elsewhere
        self.force = force  # even if the rate guard says no
        self.automatic = automatic
        self.may_wait = may_wait  # keep what cannot be done now, for a tray to carry out
        self.rate_guard = guard or machine.rate_guard
        self.service = ServiceCheck()

    @staticmethod
    def is_offered(session: AnySession) -> bool:
        """Return True if the link has dropped, can be reconnected, and has attempts left."""
        if not (isinstance(session, Session) and session.can_be_reconnected):
            return False
        # A dialog hides the drop from the verdict. A press is then kept until it is answered.
        is_at_a_dialog = session.verdict is Verdict.NEEDS_HUMAN or session.activity is Activity.GATE
        is_behind_a_dialog = is_at_a_dialog and session.link is Link.DROPPED
        is_dropped = session.verdict is Verdict.RECONNECTABLE or is_behind_a_dialog
        return is_dropped and session.failed_attempts < MAX_FAILED_ATTEMPTS

    @property
    def is_unasked(self) -> bool:
        """True if no person asked for this reconnect.

        The rate guard then demands its longer interval, and Claude Code's service is probed first.
        A pending press is `automatic`, since the tray picks its moment, but is not unasked.
        """
        return self.automatic

    def default_sessions(self, snapshot: Snapshot) -> Sequence[Session]:
        """Return every session. Each task then skips its session if that needs no reconnect."""
        return snapshot.sessions

    def task_for(self, session: Session) -> AnyTask:
        return ReconnectOne(self, session)


class ReconnectOne(Task[Session]):
    """Reconnect one session."""

    needs_pane_lock = True
    action: Reconnect

    def __init__(self, action: Reconnect, session: Session) -> None:
        """Set the task up. Raises Refused if the session could not be observed."""
        super().__init__(action, session)
        if session.observation is None:
            raise Refused(session.evidence)
        self._first_seen = session.observation
        self._left_a_paste = False  # an earlier attempt pasted the command, and stopped there

    def check(self) -> None:
        """Raise Refused unless a reconnect is needed, safe, and allowed by the rate guard.

        Also note whether an earlier attempt left the command in the input box, for `run` to submit.
        """
        seen = self._first_seen
        if is_mid_frame(seen):
            seen = self.machine.live_session(seen).observe_before_typing()

        # Only a person's retry finishes a paste: the user may be in the middle of something.
        if not self.action.automatic and _box_holds_the_command(seen):
            self._left_a_paste = self.machine.action_log.left_text_in_box(
                seen.key, self.action.name
            )

        self.check_wanted_and_safe(seen)
        if not self.session.has_key and (why := self._why_not_paste_automatically()):
            raise NotNow(why)
        self.action.rate_guard.check(
            seen.key, seen.memory, automatic=self.action.is_unasked, force=self.action.force
        )

    def preview(self) -> str:
        method = _Method.KEY if self.session.has_key else _Method.PASTE
        return f"would be {self.action.past_tense} {method.value}"

    def prepare(self) -> None:
        """If no person asked, probe Claude Code's service, and raise Refused unless it answers.

        So no automatic attempt is spent during an outage.
        """
        if self.action.is_unasked:
            probe_url = self.machine.settings.config.probe_url
            self.action.service.check(Route.for_process(self.session.pid or 0, probe_url))

    def run(self) -> Effect:
        """Spend an attempt: make the session run `/remote-control`, and wait for the link.

        If another attempt has just failed, this waits first. A success is stored in the rate guard.
        Raises Refused if the command was not run, and Failed if the link did not come up.
        """
        live = self.machine.live_session(self._first_seen)
        self._wait_out_a_failed_attempt(live)
        seen = live.observe_before_typing()
        self.check_wanted_and_safe(seen)
        method = self._claim_attempt_and_send(live, seen)
        sent = "the reconnect key" if method is _Method.KEY else commands.RECONNECT
        reconnect_effect.wait_until_connected(live, seen, sent)
        self.action.rate_guard.record_success(self.session.key)
        return Effect(f"{self.action.past_tense} {method.value}")

    def record_failure(self, error: Exception) -> None:
        """Forget the session's pending press, unless the error is a refusal or a StoreError."""
        was_attempted = not isinstance(error, Refused | StoreError)
        if was_attempted:  # a pending press gets only one attempt
            self.machine.pending_presses.forget(self.session.key)

    def keep_for_later(self) -> bool:
        """Store the press as pending, and return True if it is kept.

        It is not kept if it is automatic or forced, if `may_wait` is off, if the session cannot be
        reconnected or has no attempts left, or if the drop is already over.
        """
        action, session = self.action, self.session
        is_a_plain_press = action.may_wait and not (action.automatic or action.force)
        has_a_chance = session.can_be_reconnected and session.failed_attempts < MAX_FAILED_ATTEMPTS
        if not (is_a_plain_press and has_a_chance):
            return False
        up_at = facts.link_history(self._first_seen).up_at
        return self.machine.pending_presses.remember(session.key, session.link, up_at)

    def check_wanted_and_safe(self, seen: Observation) -> None:
        """Raise Refused unless the session needs reconnecting, and it is safe to type there.

        The error is NothingToDo if it is connected or reconnecting, NotWanted if its link is not
        one to reconnect, and NotNow if the obstacle can pass.
        """
        if not is_running(self.session):
            raise not_running_error(self.session)
        if seen.process == "gone":
            raise Refused("it ended, or its pane was closed, a moment ago")
        try:
            judgement = classify(seen, self.machine.rules)
        except Exception as error:  # from a rule that a user of the library has added
            raise Refused(f"one of your rules failed: {error!r}") from error

        refusal = refusal_to_reconnect(seen)
        is_taking_back = self.action.take_back and judgement.verdict == Verdict.HELD_ELSEWHERE
        if judgement.verdict == Verdict.RECONNECTABLE or is_taking_back:
            if refusal and not self._box_holds_our_paste(seen):
                raise self._not_now(refusal)
            return

        # It is not to be reconnected. What follows only finds the best way to say why.
        link = judgement.link
        if seen.process in facts.HALTED_STATES or seen.is_server:
            raise NotWanted(str(refusal))
        if link is Link.CONNECTED:
            raise NothingToDo("it is already connected")
        if link is Link.RECONNECTING:
            raise NothingToDo(f"it is already reconnecting: {judgement.evidence}")
        if not (link is Link.DROPPED or (link is Link.HELD_ELSEWHERE and self.action.take_back)):
            raise NotWanted(_WHY_NOT_WANTED[link], advice=self._advice_for(link))
        if judgement.verdict is Verdict.NEEDS_LOGIN:
            raise Refused("it is logged out", advice=f"Run {commands.LOG_IN} in the session first.")
        if refusal:
            raise self._not_now(refusal)
        raise Refused(judgement.evidence)

    def _not_now(self, refusal: Refusal) -> Refused:
        """Return the NotNow for this obstacle, with advice on how to get the link back."""
        if not self.session.can_be_reconnected:
            return NotNow(str(refusal), advice=_BY_HAND)
        return refusal.as_error(NotNow)

    def _advice_for(self, link: Link) -> str | None:
        """Return what the user can do about a link that Reconnect leaves alone, or None."""
        target = short_target_of(self.session)
        if link is Link.HELD_ELSEWHERE:
            command = f"{paths.APP} reconnect {target} --include-held-elsewhere --apply"
            return f"To move it here, use Take back, or run `{command}`."
        if link is Link.LOCKED_OUT and not self.session.can(Ability.CAPTURE):
            return RESTART_BY_HAND_ADVICE
        if link is Link.LOCKED_OUT:
            return f"Use Restart, or run `{paths.APP} restart {target} --apply`."
        if link is Link.OFF:
            return f"To turn it on, run {commands.RECONNECT} in the session."
        return None

    def _wait_out_a_failed_attempt(self, live: LiveSession) -> None:
        """If an attempt has just failed, wait until Claude Code would take another.

        Until then the command would only open a panel. Raises NotNow if the wait times out.
        """
        if not facts.reconnect_has_just_failed(self._first_seen):
            return

        def has_settled() -> bool:
            return not facts.reconnect_has_just_failed(live.observe())

        if not waiting.poll(has_settled, facts.SETTLE_SECONDS + 1, pause=0.5, cancel=self.cancel):
            raise NotNow(
                "another attempt failed a moment ago", advice="Try again in a few seconds."
            )

    def _claim_attempt_and_send(self, live: LiveSession, seen: Observation) -> _Method:
        """Claim an attempt from the rate guard, run the command, and return how that was done.

        Raises Refused if the guard says no. If the command surely did not run, the attempt is given
        back before the error is passed on.
        """
        give_back_the_attempt = self.action.rate_guard.claim(
            seen.key,
            facts.link_history(seen),
            seen.now,
            automatic=self.action.is_unasked,
            force=self.action.force,
        )
        try:
            return self._run_the_command(live, seen)
        except (Refused, StoreError, keystrokes.LeftInBox):  # the command has not run
            give_back_the_attempt()
            raise

    def _run_the_command(self, live: LiveSession, seen: Observation) -> _Method:
        """Make the session run `/remote-control`, and return how that was done.

        The command is pasted if the reconnect key is not bound, or has no effect. A paste that an
        earlier attempt left is only submitted. Raises Refused or Failed, as `keystrokes` does.
        """
        is_pasted = self._box_holds_our_paste(seen)
        method = _Method.PASTE

        if seen.key_bindings.reconnect and not is_pasted:
            before = keystrokes.press_reconnect_key(live, seen, self.check_wanted_and_safe)
            if reconnect_effect.key_has_run_the_command(live, before):
                return _Method.KEY
            seen = live.observe()
            self._check_pasting_may_follow_the_key(seen)
            method = _Method.PASTE_AFTER_THE_KEY

        text = input_box.command_to_paste(commands.RECONNECT, seen.key_bindings)
        keystrokes.submit(live, seen, text, pasted=is_pasted)
        return method

    def _check_pasting_may_follow_the_key(self, seen: Observation) -> None:
        """Raise Refused unless the command may be pasted, now that the key has had no effect."""
        self.check_wanted_and_safe(seen)
        if not self.session.can(Ability.TYPE):
            raise Refused(_NO_EFFECT, advice=_BY_HAND)
        if why := refusal_to_paste(seen) or self._why_not_paste_automatically():
            raise NotNow(f"{_NO_EFFECT}, and {why}")

    def _why_not_paste_automatically(self) -> str | None:
        """Return why the tray must not paste by itself just now, or None."""
        if self.action.automatic and self.session.attended:
            return "someone typed in its pane a moment ago"
        return None

    def _box_holds_our_paste(self, seen: Observation) -> bool:
        """Return True if the box holds just the command, and an earlier attempt left it there."""
        return self._left_a_paste and _box_holds_the_command(seen)


class LastTry(Reconnect):
    """Reconnect although the attempts are used up, at the risk of locking Remote Control out."""

    label = "Last try"
    cli_flags = ("--apply", "--force")
    has_button = False

    def __init__(self, machine: Machine, cancel: Cancel | None = None) -> None:
        super().__init__(machine, cancel, force=True)

    @staticmethod
    def is_offered(session: AnySession) -> bool:
        """Return True if the link has dropped, and its attempts are used up."""
        return is_out_of_attempts(session)


class TakeBack(Reconnect):
    """Reconnect a session whose Remote Control is held elsewhere, which takes it from there."""

    label = "Take back"
    cli_flags = ("--apply", "--include-held-elsewhere")
    has_button = False

    def __init__(self, machine: Machine, cancel: Cancel | None = None) -> None:
        super().__init__(machine, cancel, take_back=True)

    @staticmethod
    def is_offered(session: AnySession) -> bool:
        """Return True if the session's link is held elsewhere, and it can be reconnected."""
        if not (isinstance(session, Session) and session.can_be_reconnected):
            return False
        return session.verdict is Verdict.HELD_ELSEWHERE


def is_out_of_attempts(session: AnySession) -> bool:
    """Return True if the session has dropped, and one more failure would lock it out."""
    if not (isinstance(session, Session) and session.can_be_reconnected):
        return False
    return (
        session.verdict is Verdict.RECONNECTABLE and session.failed_attempts >= MAX_FAILED_ATTEMPTS
    )


def _box_holds_the_command(seen: Observation) -> bool:
    """Return True if the input box holds just `/remote-control`, and nothing else is in the way."""
    refusal = refusal_to_paste(seen)
    if refusal is None or refusal.obstacle is not Obstacle.UNSENT_TEXT:
        return False
    command = input_box.command_to_paste(commands.RECONNECT, seen.key_bindings)
    return input_box.holds_only(seen.screen, command)

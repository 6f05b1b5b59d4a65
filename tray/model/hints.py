"""This module says what to do about a session, for the menu, notifications and commands alike.

`hint_for` gives the usual advice for a verdict, and `hint_of` adapts it to one session.
"""

from collections.abc import Sequence

from tray.base import paths
from tray.base.text import one_line, time_of_day
from tray.claude import commands
from tray.model import Activity, AnySession, Link, Session, Turn, Verdict
from tray.model.sessions import MAX_FAILED_ATTEMPTS
from tray.model.wording import is_stalled_by_limit
from tray.terminal import KITTY, Ability

# {where} becomes " in " and the session's place, or nothing.
_HINTS = {
    Verdict.UNREACHABLE: "Check the network and that ssh works. claude-tray keeps trying.",
    Verdict.SERVER_MODE: "Restart the server{where}. Its sessions come back for about 4 hours.",
    Verdict.NO_CLAUDE: "Resume brings the conversation back{where}. Dismiss forgets it.",
    Verdict.NEEDS_TRUST: "Answer the folder-trust prompt{where}.",
    Verdict.NEEDS_HUMAN: "Answer or close the dialog{where}.",
    Verdict.NEEDS_LOGIN: f"Run {commands.LOG_IN}{{where}}.",
    Verdict.HELD_ELSEWHERE: "Carry on where it is open now, or use Take back to move it here.",
    Verdict.LOCKED_OUT: "Restart the session{where}. The conversation is kept.",
    Verdict.RECONNECTING: "Give it a moment. If this lasts, check the network.",
    Verdict.RECONNECTABLE: f"Press Reconnect, or run {commands.RECONNECT}{{where}}.",
    Verdict.API_STALLED: "Read the error{where}. Once it has passed, send a message to go on.",
}
OPEN_TWICE_ADVICE = f"Leave one with {commands.EXIT}."
OUTAGE_ADVICE = "The service does not answer. Check the network, and look for a captive portal."
_RECONNECT_KEY_ADVICE = f"After `{paths.APP} setup`, it works mid-turn and over a draft."
_CONTINUE_ADVICE_END = "it to check its work and go on."
# With these verdicts, the hint of a session that was cut off also says how to continue it.
_VERDICTS_TO_CONTINUE = (Verdict.NO_CLAUDE, Verdict.API_STALLED)


def hint_for(verdict: Verdict | str, tmux_name: str | None = None) -> str | None:
    """Return how to fix this verdict, or None for `connected`, `local_only` and `unknown`.

    `tmux_name` is the place to name in the hint. Raises ValueError if there is no such verdict.
    """
    template = _HINTS.get(Verdict(verdict))
    if template is None:
        return None
    where = f" in {one_line(tmux_name, 80)}" if tmux_name else ""
    return template.format(where=where)


def hint_of(session: Session, *, include_place: bool = True) -> str | None:
    """Return all the advice for this session, or None if there is none.

    With `include_place=False`, the advice does not say where the session runs.
    """
    if session.held_back:
        return f"Held back: {session.held_back}. {held_back_resume_hint([session])}"
    parts = [
        _verdict_hint(session, include_place=include_place),
        _open_twice_hint(session),
        lost_flags_hint(session),
    ]
    return " ".join(part for part in parts if part) or None


def _verdict_hint(session: Session, *, include_place: bool) -> str | None:
    """Return the advice for the session's verdict, adapted to the rest of its state.

    Return None if there is nothing to advise, as for a session that is healthy or starting.
    """
    if is_stalled_by_limit(session):
        return usage_limit_hint(session)
    if session.starting:
        return None

    has_a_place = session.position or (session.terminal and session.pid)
    place = session.place if has_a_place and include_place else None
    hint = hint_for(session.verdict, tmux_name=place)
    if session.outage and hint is None:
        return OUTAGE_ADVICE
    if session.is_blocked_by_auto_mode and session.verdict is Verdict.NEEDS_HUMAN:
        return "Tell it whether it may, or mark it as read."
    if session.stuck and session.can(Ability.CAPTURE):
        return hint_for(Verdict.LOCKED_OUT, tmux_name=place)  # which says to restart it
    if session.verdict is Verdict.NEEDS_HUMAN and session.pending:
        return f"{hint} It will then be reconnected."
    if session.verdict in (Verdict.RECONNECTABLE, Verdict.HELD_ELSEWHERE):
        return reconnect_obstacle_hint(session) or hint

    if session.turn is not Turn.INTERRUPTED:
        return hint
    if hint and session.verdict not in _VERDICTS_TO_CONTINUE:
        return hint
    advice_start = "Continue tells" if session.can_be_continued else "Tell"
    return f"{hint or 'Its turn was cut off.'} {advice_start} {_CONTINUE_ADVICE_END}"


def _open_twice_hint(session: Session) -> str | None:
    """Return the advice for a session that is open twice, or None if it is not."""
    if not session.also_open_in:
        return None
    return f"It is also open in {session.also_open_in}. {OPEN_TWICE_ADVICE}"


def lost_flags_hint(session: Session) -> str | None:
    """Return the advice for a session that its terminal resumed without its flags, or None."""
    if not session.lacks:
        return None
    fix = "Restart it with its flags" if session.pane else "Leave it and start it again"
    return f"Its terminal resumed it without {session.lacks}. {fix}, or keep it as it is."


def usage_limit_hint(session: Session) -> str:
    """Return the advice for a session at a usage limit: when that resets, and what follows."""
    until = f"Limited until {session.limited_until or 'the limit resets'}"
    if session.turn is Turn.LIMITED:
        return f"{until}, then goes on by itself."
    if session.activity is Activity.GATE:
        return f"{until}. Its menu asks whether to go on by itself then."
    advice_start = "Continue tells" if session.can_be_continued else "tell"
    return f"{until}. After that, {advice_start} {_CONTINUE_ADVICE_END}"


def reconnect_obstacle_hint(session: Session) -> str | None:
    """Return advice on what delays or prevents Reconnect or Take back, or None if nothing does.

    The text replaces the usual advice to press that button.
    """
    refusal = session.reconnect_refusal
    is_dropped = session.link is not Link.HELD_ELSEWHERE
    button = "Reconnect" if is_dropped else "Take back"
    past_tense = "reconnected" if is_dropped else "taken back"

    if session.pending:
        for_now = f"; for now, {refusal}" if refusal else ""
        return f"It will be {past_tense} as soon as it can be{for_now}."
    if not session.can_be_reconnected:
        return _reconnect_by_hand_hint(session, button, past_tense)
    if is_dropped and session.failed_attempts >= MAX_FAILED_ATTEMPTS:
        return (
            f"{session.failed_attempts} attempts have failed, and one more would lock Remote "
            "Control out. Restart it, or use Last try."
        )
    if session.next_try:
        when = time_of_day(session.next_try, seconds=True)
        return f"The next automatic try is at {when}. Reconnect does not wait that long."
    if refusal is None:
        return None
    hint = (
        f"It cannot be {past_tense} just now: {refusal}. "
        f"{button} waits, and does it as soon as it can."
    )
    ignores_the_key = session.observation is not None and session.observation.is_in_safe_mode
    return hint if session.has_key or ignores_the_key else f"{hint} {_RECONNECT_KEY_ADVICE}"


def _reconnect_by_hand_hint(session: Session, button: str, past_tense: str) -> str:
    """Return the advice to run `/remote-control` by hand, where claude-tray cannot do it.

    `button` is "Reconnect" or "Take back", and `past_tense` is "reconnected" or "taken back".
    """
    by_hand = f"Run {commands.RECONNECT} in it."
    if session.can(Ability.KEY):
        return f"{by_hand} After `{paths.APP} setup`, {button} does that."
    hint = f"{by_hand} It cannot be {past_tense} from here: {session.refusal}."
    if session.terminal == KITTY:  # "open one" means a way in, which in kitty is its socket
        hint += f" `{paths.APP} doctor` says how to open one."
    return hint


def held_back_resume_hint(held_back: Sequence[AnySession]) -> str:
    """Return a sentence that names the menu items that can resume these held-back sessions."""
    for session in held_back:
        if session.launcher:
            return f"Resume through {session.launcher} and Resume anyway are in the menu."
    return "Resume anyway is in the menu."

"""This module says what to do about a session, for the menu, notifications and commands alike.

`hint_for` gives the usual advice for a verdict, and `hint_of` adapts it to one session.
"""

from collections.abc import Sequence

from tray.base import paths
from tray.base.text import one_line, time_of_day
from tray.claude import commands
from tray.model import Activity, AnySession, Link, Session, Turn, Verdict
from tray.model.sessions import MAX_FAILED_ATTEMPTS
from tray.model.wording import aimed_at_host, is_stalled_by_limit, limit_reset_time
from tray.terminal import KITTY, Ability

# {where} becomes " in " and the session's place, or nothing.
_HINTS = {
    Verdict.UNREACHABLE: "Check your network, and that ssh works. claude-tray keeps trying.",
    Verdict.SERVER_MODE: "Restart the server{where} within about 4 hours to get its sessions back.",
    Verdict.NO_CLAUDE: "Press Resume to bring it back{where}, or Dismiss to close it.",
    Verdict.NEEDS_TRUST: "Answer the folder-trust prompt{where}.",
    Verdict.NEEDS_HUMAN: "Answer or close the dialog{where}.",
    Verdict.NEEDS_LOGIN: f"Run {commands.LOG_IN}{{where}}.",
    Verdict.HELD_ELSEWHERE: "Carry on where it is open now, or use Take back to move it here.",
    Verdict.LOCKED_OUT: "Restart the session{where}. The conversation is kept.",
    Verdict.RECONNECTING: "Claude Code is retrying by itself. If this lasts, check your network.",
    Verdict.RECONNECTABLE: f"Press Reconnect, or run {commands.RECONNECT}{{where}}.",
    Verdict.API_STALLED: "Read the error{where}. Once it has passed, send a message to go on.",
}
ANSWER_IT_ADVICE = "Answer it in the session."
RESTART_BY_HAND_ADVICE = "Exit it and start it again yourself."
OPEN_TWICE_ADVICE = f"Close one of the two with {commands.EXIT}."
# For a notification that says "Click to reconnect it", and need not name that button too.
_HINTS_BESIDE_A_CLICK = {
    Verdict.NO_CLAUDE: "To close it instead, press Dismiss.",
    Verdict.RECONNECTABLE: f"You can also run {commands.RECONNECT}{{where}}.",
}
UNAVAILABLE_FILES_ADVICE = "Resume the session once its files are back, or dismiss it."
OUTAGE_ADVICE = (
    "Anthropic's service does not answer. Check your network, and whether it wants you to sign in."
)
_RECONNECT_KEY_ADVICE = (
    f"Run `{paths.APP} setup` to let Reconnect work during a turn and with text in the prompt."
)
_HIDDEN_PROMPT_ADVICE = (
    f"If the prompt does not come back, run {commands.RECONNECT} in the session yourself."
)
# With these verdicts, the hint of a session that was cut off also says how to continue it.
_VERDICTS_TO_CONTINUE = (Verdict.NO_CLAUDE, Verdict.API_STALLED)


def hint_for(verdict: Verdict | str, tmux_name: str | None = None) -> str | None:
    """Return how to fix this verdict, or None for `connected`, `local_only` and `unknown`.

    `tmux_name` is the place to name in the hint. Raises ValueError if there is no such verdict.
    """
    template = _HINTS.get(Verdict(verdict))
    if template is None:
        return None
    return template.format(where=_in_place(tmux_name))


def hint_beside_a_click(sessions: Sequence[Session]) -> str | None:
    """Return the advice that is left once a click offers to reconnect or resume these sessions.

    Returns None if any of them needs more than the usual advice for a drop or a crash.
    """
    first = sessions[0]
    template = _HINTS_BESIDE_A_CLICK.get(first.verdict)
    usual_hint = hint_for(first.verdict)
    needs_more = any(hint_of(session, include_place=False) != usual_hint for session in sessions)
    if template is None or needs_more:
        return None
    return template.format(where=_in_place(first.place if len(sessions) == 1 else None))


def _in_place(place: str | None) -> str:
    """Return words such as " in work:1", or "" for no place."""
    return f" in {one_line(place, 80)}" if place else ""


def hint_of(session: Session, *, include_place: bool = True) -> str | None:
    """Return all the advice for this session, or None if there is none.

    With `include_place=False`, the advice does not say where the session runs.
    """
    if session.held_back:
        return f"It is held back: {session.held_back}. {held_back_resume_hint([session])}"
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
        return "Tell it whether it may go ahead, or use Mark as read."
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
    if session.verdict is Verdict.NO_CLAUDE:
        return f"{hint} Continue also sends it back to work, since its turn was cut off."
    if session.verdict is Verdict.API_STALLED:
        return f"Read the error{_in_place(place)}. Once it has passed, {_how_to_continue(session)}."
    return f"Its turn was cut off. To go on, {_how_to_continue(session)}."


def _how_to_continue(session: Session) -> str:
    """Return the clause that says how to send a session that was cut off back to work."""
    if session.can_be_continued:
        return "press Continue"
    return "tell it to check its work and carry on"


def _open_twice_hint(session: Session) -> str | None:
    """Return the advice for a session that is open twice, or None if it is not."""
    if not session.also_open_in:
        return None
    return f"It is also open in {session.also_open_in}. {OPEN_TWICE_ADVICE}"


def lost_flags_hint(session: Session) -> str | None:
    """Return the advice for a session that its terminal resumed without its flags, or None."""
    if not session.lacks:
        return None
    fix = "Use Restart with its flags" if session.pane else "Exit it and start it again yourself"
    return f"Its terminal resumed it without {session.lacks}. {fix}, or use Keep as it is."


def usage_limit_hint(session: Session) -> str:
    """Return the advice for a session at a usage limit: when that resets, and what follows."""
    until = f"It has to wait until {limit_reset_time(session) or 'the limit resets'}"
    if session.turn is Turn.LIMITED:
        return f"{until}, and then goes on by itself."
    if session.activity is Activity.GATE:
        return f"{until}. Answer its menu to say whether it should go on by itself then."
    return f"{until}. After that, {_how_to_continue(session)}."


def reconnect_obstacle_hint(session: Session) -> str | None:
    """Return advice on what delays or prevents Reconnect or Take back, or None if nothing does.

    The text replaces the usual advice to press that button.
    """
    refusal = session.reconnect_refusal
    is_dropped = session.link is not Link.HELD_ELSEWHERE
    button = "Reconnect" if is_dropped else "Take back"
    past_tense = "reconnected" if is_dropped else "taken back"

    # Claude Code can garble its screen, and the prompt may then never come back by itself.
    way_out = f" {_HIDDEN_PROMPT_ADVICE}" if session.prompt_is_hidden else ""

    if session.pending:
        for_now = f" For now, {refusal}." if refusal else ""
        return f"It will be {past_tense} as soon as possible.{for_now}{way_out}"
    if not session.can_be_reconnected:
        return _reconnect_by_hand_hint(session, button)
    if is_dropped and session.failed_attempts >= MAX_FAILED_ATTEMPTS:
        return (
            f"{session.failed_attempts} attempts have failed, and one more would lock Remote "
            "Control out. Restart the session, or use Last try."
        )
    if session.next_try:
        when = time_of_day(session.next_try, seconds=True)
        return f"The next automatic try is at {when}. Press Reconnect to try sooner."
    if refusal is None:
        return None
    hint = (
        f"It cannot be {past_tense} just now: {refusal}. "
        f"If you press {button}, the tray will do it as soon as it can.{way_out}"
    )
    ignores_the_key = session.observation is not None and session.observation.is_in_safe_mode
    if session.has_key or ignores_the_key:
        return hint
    return f"{hint} {aimed_at_host(_RECONNECT_KEY_ADVICE, session.host)}"


def _reconnect_by_hand_hint(session: Session, button: str) -> str:
    """Return the advice to run `/remote-control` by hand, where claude-tray cannot do it.

    `button` is "Reconnect" or "Take back".
    """
    hint = f"Run {commands.RECONNECT} in the session"
    if session.can(Ability.KEY):
        hint += f". To get a {button} button for it, run `{paths.APP} setup`."
    else:
        hint += f" yourself, since {session.refusal}." if session.refusal else "."
        if session.terminal == KITTY:
            hint += f" To see how to allow that, run `{paths.APP} doctor`."
    return aimed_at_host(hint, session.host)


def held_back_resume_hint(held_back: Sequence[AnySession]) -> str:
    """Return a sentence that says how to resume these held-back sessions from the menu."""
    if all(session.files_unavailable for session in held_back):
        return UNAVAILABLE_FILES_ADVICE
    for session in held_back:
        if session.launcher:
            return f"In the menu, use Resume through {session.launcher}, or Resume anyway."
    return "To accept that, use Resume anyway in the menu."

"""This module puts sessions into words, so that the menu, notifications and commands agree.

After the tables of phrases come three parts: hints, which say what to do about a session; states
and labels, which say in a few words how it is; and lines about several sessions.
"""

import os
from collections.abc import Sequence
from typing import NamedTuple

from tray.base import paths
from tray.base.text import count_noun, join_names, one_line, time_of_day
from tray.claude import commands
from tray.model import (
    COLOURS,
    LOCAL,
    Absent,
    Activity,
    AnySession,
    Colour,
    Link,
    Outcome,
    Session,
    Snapshot,
    Turn,
    Verdict,
)
from tray.model.groups import Group, Sign, group_of, sessions_by_group
from tray.model.sessions import MAX_FAILED_ATTEMPTS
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
GLYPHS = {
    Sign.RED: "✖",
    Sign.AMBER: "▲",
    Sign.BLUE: "■",
    Sign.GREEN: "✔",
    Sign.GREY: "?",
    Sign.WORKING: "●",
    Sign.IDLE: "○",
}
OPEN_TWICE_ADVICE = f"Leave one with {commands.EXIT}."
PENDING_NOTE = "The tray does it as soon as it can."
OUTAGE_ADVICE = "The service does not answer. Check the network, and look for a captive portal."
_RECONNECT_KEY_ADVICE = f"After `{paths.APP} setup`, it works mid-turn and over a draft."
_CONTINUE_ADVICE_END = "it to check its work and go on."
# With these verdicts, the hint of a session that was cut off also says how to continue it.
_VERDICTS_TO_CONTINUE = (Verdict.NO_CLAUDE, Verdict.API_STALLED)
_STATES = {
    Verdict.UNREACHABLE: "stale, host unreachable",
    Verdict.SERVER_MODE: "server died",
    Verdict.NO_CLAUDE: "crashed",
    Verdict.NEEDS_TRUST: "asks to trust its folder",
    Verdict.NEEDS_HUMAN: "waiting for you",
    Verdict.NEEDS_LOGIN: "logged out",
    Verdict.HELD_ELSEWHERE: "open elsewhere",
    Verdict.LOCKED_OUT: "Remote Control locked out",
    Verdict.RECONNECTING: "reconnecting",
    Verdict.RECONNECTABLE: "Remote Control dropped",
    Verdict.API_STALLED: "stalled on an API error",
    Verdict.CONNECTED: "connected",
    Verdict.LOCAL_ONLY: "local only",
    Verdict.UNKNOWN: "state unknown",
}
# Any other group is called by the name of its enum member, in lower case.
_GROUP_NAMES = {
    Group.NEEDS_YOU: "need you",
    Group.ELSEWHERE: "open elsewhere",
    Group.STILL_RUNNING: "with background work",
}
# The singular, which follows a session's name, and the plural, which follows "3 sessions".
_HEADLINES = {
    Verdict.UNREACHABLE: ("does not answer", "do not answer"),
    Verdict.SERVER_MODE: ("died", "died"),
    Verdict.NO_CLAUDE: ("crashed", "crashed"),
    Verdict.NEEDS_TRUST: ("asks to trust its folder", "ask to trust their folders"),
    Verdict.NEEDS_HUMAN: ("is waiting for you", "are waiting for you"),
    Verdict.NEEDS_LOGIN: ("is logged out", "are logged out"),
    Verdict.HELD_ELSEWHERE: ("is open elsewhere", "are open elsewhere"),
    Verdict.LOCKED_OUT: ("is locked out of Remote Control", "are locked out of Remote Control"),
    Verdict.RECONNECTING: ("is still reconnecting", "are still reconnecting"),
    Verdict.RECONNECTABLE: ("lost Remote Control", "lost Remote Control"),
    Verdict.API_STALLED: ("is stalled on an API error", "are stalled on API errors"),
    Verdict.UNKNOWN: ("is in a state that is not known", "are in states that are not known"),
}


# Hints: what to do about a session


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
    hints = [
        _verdict_hint(session, include_place=include_place),
        _open_twice_hint(session),
        lost_flags_hint(session),
    ]
    return " ".join(hint for hint in hints if hint) or None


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


def is_stalled_by_limit(session: Session) -> bool:
    """Return True if the session is at a usage limit, and its verdict is `api_stalled`.

    It makes no difference whether the session will go on by itself after the reset.
    """
    return has_hit_a_limit(session) and session.verdict is Verdict.API_STALLED


def has_hit_a_limit(session: Session) -> bool:
    """Return True if the session is at a usage limit, even if its verdict is something worse."""
    return session.turn is Turn.LIMITED or session.limited_until is not None


# States and labels: how a session is


def state_of(session: Session) -> str:
    """Return the session's state in a few words, such as "logged out" or "crashed, cut off".

    For a healthy session that is what it is doing, such as "working". "open twice" and "flags
    lost" replace the words for a healthy session, and follow those for any other.
    """
    problems = []
    if session.also_open_in:
        problems.append("open twice")
    if session.lacks:
        problems.append("flags lost")

    is_otherwise_healthy = COLOURS[session.verdict] is Colour.GREEN and not session.stale
    if problems and is_otherwise_healthy:
        return ", ".join(problems)
    return ", ".join([_main_state(session), *problems])


def _main_state(session: Session) -> str:
    """Return the session's state in a few words, apart from "open twice" and "flags lost"."""
    state = _STATES[session.verdict]
    if session.stale:
        return state if session.verdict is Verdict.UNREACHABLE else "stale"
    if session.starting:
        return _group_name(Group.STARTING)
    if session.pending:
        return f"{state}, reconnect pending"
    if session.next_try:
        return f"{state}, next try at {time_of_day(session.next_try, seconds=True)}"
    if session.activity is Activity.GATE and session.link in (Link.DROPPED, Link.LOCKED_OUT):
        return f"{state}, and dropped"
    if is_stalled_by_limit(session):
        return f"limited until {session.limited_until}" if session.limited_until else "limited"

    is_cut_off = session.turn is Turn.INTERRUPTED
    if COLOURS[session.verdict] is Colour.GREEN:
        return "cut off" if is_cut_off else _healthy_state(session)
    if is_cut_off and session.verdict is not Verdict.API_STALLED:
        return f"{state}, cut off"
    return state


def _healthy_state(session: Session) -> str:
    """Return what a session with a green verdict is doing, such as "working" or "idle"."""
    group = group_of(session)
    if group is Group.STILL_RUNNING:
        return f"replied, {background_text(session)}"
    if group is Group.SCHEDULED:
        return background_text(session)
    return _group_name(group)


def link_label(session: Session) -> str:
    """Return "connected", "local only" or "teammate" for a green verdict, and otherwise "".

    A stale session also gives "". The label goes beside `state_of`, which gives only the turn of a
    healthy session.
    """
    if COLOURS[session.verdict] is not Colour.GREEN or session.stale:
        return ""
    return "teammate" if session.lead else _STATES[session.verdict]


def state_of_absent(absent: Absent) -> str:
    """Return the state of a session that does not run, such as "parked" or "to resume, cut off"."""
    if absent.is_closed:
        return "closed"
    if absent.is_parked:
        state = "parked, held back" if absent.held_back else "parked"
    elif absent.held_back:
        state = "held back"
    else:
        state = "resume pending" if absent.pending else "to resume"
    return f"{state}, cut off" if absent.turn is Turn.INTERRUPTED else state


def verdict_label(verdict: Verdict) -> str:
    """Return the verdict as a capitalized label, such as "Logged out"."""
    words = _STATES[verdict].removeprefix("stale, ")
    return _upper_first(words)


def headline(verdict: Verdict, subject: str, *, plural: bool = False) -> str:
    """Return a title such as "api crashed". `subject` is a name, or a count like "3 sessions"."""
    fallback = (f"is {_STATES[verdict]}", f"are {_STATES[verdict]}")
    singular_words, plural_words = _HEADLINES.get(verdict, fallback)
    return f"{subject} {plural_words if plural else singular_words}"


def quoted_reply(session: Session) -> str:
    """Return the excerpt of a finished session's reply in quotation marks, or "" if it has none."""
    return f"“{session.last_words}”" if session.last_words else ""


def background_text(session: Session) -> str:
    """Return "still running: ..." for the session's background work, or else "next runs at ...".

    Return "" if nothing runs in the background and nothing is scheduled.
    """
    if running := session.still_running:
        descriptions = [work.description for work in running]
        return f"still running: {join_names(descriptions, 3)}"
    return f"next runs at {time_of_day(session.next_run)}" if session.next_run else ""


def label_with_task(session: AnySession | Outcome, task_length: int = 60) -> str:
    """Return the label and the task, if there is one, such as "api (work:1) · Fix the login".

    The task is cut to `task_length` characters.
    """
    if not session.task:
        return session.label
    return f"{session.label} · {one_line(session.task, task_length)}"


def message_of(outcome: Outcome) -> str:
    """Return the outcome's message, followed by `PENDING_NOTE` if the tray will act later."""
    return f"{outcome.message}. {PENDING_NOTE}" if outcome.pending else outcome.message


# Several sessions


def summary(snapshot: Snapshot) -> str:
    """Return the whole snapshot in one line, such as "1 needs you, 2 working".

    Idle sessions are counted only if there is nothing else to report.
    """
    parts = [
        group_count_text(group, len(members))
        for group, members in sessions_by_group(snapshot.sessions).items()
        if group is not Group.IDLE
    ]
    if resumable := sum(not lost.held_back for lost in snapshot.lost):
        parts.append(f"{resumable} to resume")
    if held_back := len(snapshot.lost) - resumable:
        parts.append(f"{held_back} held back")
    if unreachable := sum(host.state == "unreachable" for host in snapshot.hosts):
        parts.append(f"{count_noun(unreachable, 'host')} unreachable")
    if len(snapshot.blind_spots) > len(snapshot.offline_hosts):
        parts.append("not up to date")
    elif LOCAL in snapshot.offline_hosts:
        parts.append("no network")
    elif snapshot.offline_hosts:
        parts.append(f"no network on {join_names(sorted(snapshot.offline_hosts))}")
    elif any(session.outage for session in snapshot.sessions):
        parts.append("the service does not answer")

    if parts:
        return _upper_first(", ".join(parts))
    if not snapshot.sessions:
        return f"{len(snapshot.parked)} parked" if snapshot.parked else "No sessions"
    return f"{count_noun(len(snapshot.sessions), 'session')}, all well"


def group_count_text(group: Group, number: int) -> str:
    """Return the size of a group in words, such as "1 needs you" or "3 working"."""
    if group is Group.NEEDS_YOU and number == 1:
        return "1 needs you"
    return f"{number} {_group_name(group)}"


def cut_off_count_text(number: int) -> str:
    """Return a phrase such as "2 were cut off mid-turn"."""
    verb = "was" if number == 1 else "were"
    return f"{number} {verb} cut off mid-turn"


class ListedSession(NamedTuple):
    """A session as a row of the menu or of `status`."""

    session: Session
    lead: Session | None = None  # the session that this teammate is listed under

    @property
    def name(self) -> str:
        """The session's title, after "↳" if it is listed under its lead."""
        return f"↳ {self.session.title}" if self.lead else self.session.title


def with_teammates_indented(sessions: Sequence[Session]) -> list[ListedSession]:
    """Return the sessions as rows, with each teammate right after its lead.

    A teammate that is not green, or whose lead is not among the sessions, stays where it was.
    """
    conversations = {(session.host, session.id) for session in sessions}
    indented = []
    for session in sessions:
        has_its_lead = session.lead and (session.host, session.lead) in conversations
        if has_its_lead and session.colour is Colour.GREEN:
            indented.append(session)

    rows = []
    listed_conversations = set()
    for session in sessions:
        if session.lead and session in indented:
            continue
        rows.append(ListedSession(session))
        if (session.host, session.id) in listed_conversations:
            continue  # it is open twice, and its teammates are under the first copy
        listed_conversations.add((session.host, session.id))
        for teammate in indented:
            if teammate.host == session.host and teammate.lead == session.id:
                rows.append(ListedSession(teammate, lead=session))
    return rows


def account_labels(sessions: Sequence[Session]) -> dict[str, str]:
    """Return a short label for each Claude home, by path, on hosts that use more than one.

    The labels are the folders' names. If any two of those are the same, all labels are paths.
    """
    in_use = {(session.host, session.home) for session in sessions}
    hosts = [host for host, _ in in_use]
    homes = {home for host, home in in_use if hosts.count(host) > 1}

    labels = {home: os.path.basename(home) for home in homes}
    if len(set(labels.values())) < len(labels):
        labels = {home: paths.with_tilde(home) for home in homes}
    return {home: one_line(label, 40) for home, label in labels.items()}


def terminal_wait_lines(lost: Sequence[Absent]) -> list[str]:
    """Return a line for each reason why lost sessions wait for a terminal, with their titles."""
    titles_by_reason: dict[str, list[str]] = {}
    for session in lost:
        if session.waits_for:
            titles_by_reason.setdefault(session.waits_for, []).append(session.title)
    return [
        f"Waiting, since {reason}: {join_names(titles)}"
        for reason, titles in titles_by_reason.items()
    ]


def _group_name(group: Group) -> str:
    """Return the words for a group that follow a count, such as "need you" or "working"."""
    return _GROUP_NAMES.get(group, group.name.lower())


def _upper_first(text: str) -> str:
    """Capitalize the first letter. `str.capitalize` would also put the rest in lower case."""
    return text[0].upper() + text[1:]

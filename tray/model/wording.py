"""This module puts sessions into words, so that the menu, notifications and commands agree.

After the tables of phrases come states and labels, which say in a few words how a session is, and
then lines about several sessions. What to do about a session is in `hints.py`.
"""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from tray.base import paths
from tray.base.text import (
    capitalized,
    count_noun,
    join_names,
    one_line,
    time_of_day,
    with_full_stop,
)
from tray.model import (
    COLOURS,
    LOCAL,
    Absent,
    Activity,
    AnySession,
    Colour,
    Link,
    Outcome,
    Result,
    Session,
    Snapshot,
    Turn,
    Verdict,
)
from tray.model.groups import Group, Sign, group_of, sessions_by_group

GLYPHS = {
    Sign.RED: "✖",
    Sign.AMBER: "▲",
    Sign.BLUE: "■",
    Sign.GREEN: "✔",
    Sign.GREY: "?",
    Sign.WORKING: "●",
    Sign.IDLE: "○",
}
_PENDING_NOTE = "The tray will do it as soon as it can."
_QUOTED_COMMAND = re.compile(rf"`({paths.APP} [^`]+)`")
# What follows a session's name when an action was refused, by the action's name.
_NOT_DONE = {
    "attach": "was not shown",
    "continue": "was not continued",
    "dismiss": "was not dismissed",
    "mark-read": "was not marked as read",
    "park": "was not parked",
    "reconnect": "was not reconnected",
    "restart": "was not restarted",
    "resume": "was not resumed",
    "send": "was not sent the prompt",
    "up": "was not started",
}
_STATES = {
    Verdict.UNREACHABLE: "host does not answer",
    Verdict.SERVER_MODE: "Remote Control server crashed",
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
    Group.STALE: "with no news",
}
# The singular, which follows a session's name, and the plural, which follows "3 sessions".
_HEADLINES = {
    Verdict.UNREACHABLE: ("does not answer", "do not answer"),
    Verdict.SERVER_MODE: ("crashed", "crashed"),
    Verdict.NO_CLAUDE: ("crashed", "crashed"),
    Verdict.NEEDS_TRUST: ("asks to trust its folder", "ask to trust their folders"),
    Verdict.NEEDS_HUMAN: ("is waiting for you", "are waiting for you"),
    Verdict.NEEDS_LOGIN: ("is logged out", "are logged out"),
    Verdict.HELD_ELSEWHERE: ("is open elsewhere", "are open elsewhere"),
    Verdict.LOCKED_OUT: ("is locked out of Remote Control", "are locked out of Remote Control"),
    Verdict.RECONNECTING: ("is still reconnecting", "are still reconnecting"),
    Verdict.RECONNECTABLE: ("lost Remote Control", "lost Remote Control"),
    Verdict.API_STALLED: ("is stalled on an API error", "are stalled on API errors"),
    Verdict.UNKNOWN: ("is in an unknown state", "are in an unknown state"),
}


# States and labels: how a session is


def is_stalled_by_limit(session: Session) -> bool:
    """Return True if the session is at a usage limit, and its verdict is `api_stalled`.

    It makes no difference whether the session will go on by itself after the reset.
    """
    return has_hit_a_limit(session) and session.verdict is Verdict.API_STALLED


def has_hit_a_limit(session: Session) -> bool:
    """Return True if the session is at a usage limit, even if its verdict is something worse."""
    return session.turn is Turn.LIMITED or session.limited_until is not None


def limit_reset_time(session: Session) -> str | None:
    """Return when the session's usage limit resets, such as "3 pm", or None if that is not known.

    These are Claude Code's own words, except for a session on a host, whose time zone may differ.
    """
    if session.host != LOCAL and session.limit_resets_at:
        return time_of_day(session.limit_resets_at)
    return session.limited_until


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
        return state if session.verdict is Verdict.UNREACHABLE else "no news"
    if session.starting:
        return _group_name(Group.STARTING)
    if session.pending:
        return f"{state}, reconnect pending"
    if session.next_try:
        return f"{state}, next try at {time_of_day(session.next_try, seconds=True)}"
    if session.activity is Activity.GATE and session.link in (Link.DROPPED, Link.LOCKED_OUT):
        return f"{state}, Remote Control dropped"
    if is_stalled_by_limit(session):
        reset_time = limit_reset_time(session)
        return f"usage limit until {reset_time}" if reset_time else "at a usage limit"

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
    return capitalized(_STATES[verdict])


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


# Outcomes


def outcome_line(outcome: Outcome) -> str:
    """Return a line that says what an action did to which session, and what to do next.

    For example: "api (work:1) was not reconnected: a dialog is open. Answer or close it first."
    """
    # A TARGET that meant no session is in the message already. `up` may be for a new session.
    if outcome.refusal and outcome.verdict is None and outcome.action != "up":
        return message_of(outcome)
    subject = outcome.label
    if outcome.pending:
        subject = f"{subject} has to wait"
    elif outcome.result is Result.REFUSED and outcome.action in _NOT_DONE:
        subject = f"{subject} {_NOT_DONE[outcome.action]}"
    return f"{subject}: {message_of(outcome)}"


def message_of(outcome: Outcome) -> str:
    """Return the outcome's message with a full stop, followed by the next step."""
    message = with_full_stop(outcome.message)
    next_step = _PENDING_NOTE if outcome.pending else outcome.advice
    if next_step:
        message = f"{message} {next_step}"
    return aimed_at_host(message, outcome.host)


def aimed_at_host(text: str, host: str | None) -> str:
    """Add `--host` to each claude-tray command that the text has in backticks.

    The text is unchanged for this machine, and so is a command that has the option already.
    """
    if host in (None, LOCAL):
        return text

    def add_the_option(quoted: re.Match[str]) -> str:
        return quoted[0] if " --host " in quoted[1] else f"`{quoted[1]} --host {host}`"

    return _QUOTED_COMMAND.sub(add_the_option, text)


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
        parts.append("cannot see everything")
    elif LOCAL in snapshot.offline_hosts:
        parts.append("no network")
    elif snapshot.offline_hosts:
        parts.append(f"no network on {join_names(sorted(snapshot.offline_hosts))}")
    elif any(session.outage for session in snapshot.sessions):
        parts.append("Anthropic's service does not answer")

    if parts:
        return capitalized(", ".join(parts))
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
        f"{join_names(titles)} cannot be resumed yet: {reason}."
        for reason, titles in titles_by_reason.items()
    ]


def _group_name(group: Group) -> str:
    """Return the words for a group that follow a count, such as "need you" or "working"."""
    return _GROUP_NAMES.get(group, group.name.lower())

"""What each verdict means and what to do about it: the wording for every surface."""

import os
from collections.abc import Sequence

from tray.base import paths
from tray.base.text import count, listed, plain, time_of_day
from tray.claude import commands
from tray.model import (
    COLOURS,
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
from tray.model.groups import Group, Sign, group_of, grouped
from tray.model.sessions import MOST_FAILURES
from tray.terminal import KITTY, Ability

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
LEAVE_ONE = f"Leave one with {commands.EXIT}."
PENDING = "The tray does it as soon as it can."
OUTAGE_ADVICE = "The service does not answer. Check the network, and look for a captive portal."
KEY_GAIN = f"After `{paths.APP} setup`, it works mid-turn and over a draft."
_TO_GO_ON = "it to check its work and go on."
_CONTINUED = (Verdict.NO_CLAUDE, Verdict.API_STALLED)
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
_TALLIED = {
    Group.NEEDS_YOU: "need you",
    Group.ELSEWHERE: "open elsewhere",
    Group.STILL_RUNNING: "with background work",
}
# What follows a session's name in a headline, and what follows "3 sessions".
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


def hint_for(verdict: Verdict | str, tmux_name: str | None = None) -> str | None:
    """How to fix it; None for `connected`, `local_only` and `unknown`."""
    hint = _HINTS.get(Verdict(verdict))
    return hint and hint.format(where=f" in {plain(tmux_name, 80)}" if tmux_name else "")


def hint_of(session: Session, *, with_its_place: bool = True) -> str | None:
    if session.held_back:
        return f"Held back: {session.held_back}. {ways_to_resume([session])}"
    hints = _of_its_verdict(session, with_its_place), _of_its_twin(session), of_its_flags(session)
    return " ".join(filter(None, hints)) or None


def ways_to_resume(held_back: Sequence[AnySession]) -> str:
    if launcher := next((one.launcher for one in held_back if one.launcher), None):
        return f"Resume through {launcher} and Resume anyway are in the menu."
    return "Resume anyway is in the menu."


def _of_its_twin(session: Session) -> str | None:
    return session.also_open_in and f"It is also open in {session.also_open_in}. {LEAVE_ONE}"


def of_its_flags(session: Session) -> str | None:
    if not session.lacks:
        return None
    mend = "Restart it with its flags" if session.pane else "Leave it and start it again"
    return f"Its terminal resumed it without {session.lacks}. {mend}, or keep it as it is."


def of_its_limit(session: Session) -> str:
    until = f"Limited until {session.limited_until or 'the limit resets'}"
    if session.turn is Turn.LIMITED:
        return f"{until}, then goes on by itself."
    if session.activity is Activity.GATE:
        return f"{until}. Its menu asks whether to go on by itself then."
    teller = "Continue tells" if session.can_be_continued else "tell"
    return f"{until}. After that, {teller} {_TO_GO_ON}"


def _of_its_verdict(session: Session, with_its_place: bool) -> str | None:
    if is_limited(session):
        return of_its_limit(session)
    is_there = session.position or (session.terminal and session.pid)
    place = session.place if is_there and with_its_place else None
    hint = hint_for(session.verdict, tmux_name=place)
    if session.starting:
        return None
    if session.outage and hint is None:
        return OUTAGE_ADVICE
    if session.is_blocked and session.verdict is Verdict.NEEDS_HUMAN:
        return "Tell it whether it may, or mark it as read."
    if session.stuck and session.can(Ability.CAPTURE):
        return hint_for(Verdict.LOCKED_OUT, tmux_name=place)
    if session.verdict is Verdict.NEEDS_HUMAN and session.pending:
        return f"{hint} It will then be reconnected."
    if session.verdict in (Verdict.RECONNECTABLE, Verdict.HELD_ELSEWHERE):
        return what_holds_up_reconnect(session) or hint
    if session.turn is not Turn.INTERRUPTED or (hint and session.verdict not in _CONTINUED):
        return hint
    teller = "Continue tells" if session.can_be_continued else "Tell"
    return f"{hint or 'Its turn was cut off.'} {teller} {_TO_GO_ON}"


def is_limited(session: Session) -> bool:
    """By a usage limit, whether or not it will go on by itself."""
    return has_hit_a_limit(session) and session.verdict is Verdict.API_STALLED


def has_hit_a_limit(session: Session) -> bool:
    """Return True even where a worse trouble decides the verdict."""
    return session.turn is Turn.LIMITED or session.limited_until is not None


def quoted(session: Session) -> str:
    """Return the excerpt of a finished session's reply."""
    return f"“{session.last_words}”" if session.last_words else ""


def background_of(session: Session) -> str:
    """Return what still runs after its reply, or else when it next runs."""
    if running := session.still_running:
        return f"still running: {listed([work.description for work in running], 3)}"
    return f"next runs at {time_of_day(session.next_run)}" if session.next_run else ""


def with_its_task(subject: AnySession | Outcome, most: int = 60) -> str:
    """Return its label and what it is about, which tells sessions in one folder apart."""
    return f"{subject.label} · {plain(subject.task, most)}" if subject.task else subject.label


def what_holds_up_reconnect(session: Session) -> str | None:
    """In place of the advice to press Reconnect, or Take back."""
    why, is_dropped = session.reconnect_refusal, session.link is not Link.HELD_ELSEWHERE
    button, done = ("Reconnect", "reconnected") if is_dropped else ("Take back", "taken back")
    if session.pending:
        return f"It will be {done} as soon as it can be{f'; for now, {why}' if why else ''}."
    if not session.can_be_reconnected:
        if session.can(Ability.KEY):
            return f"Run {commands.RECONNECT} in it. After `{paths.APP} setup`, {button} does that."
        way_in = f" `{paths.APP} doctor` says how to open one." * (session.terminal == KITTY)
        why_not = f"It cannot be {done} from here: {session.refusal}.{way_in}"
        return f"Run {commands.RECONNECT} in it. {why_not}"
    if is_dropped and session.failed_attempts >= MOST_FAILURES:
        return (
            f"{session.failed_attempts} attempts have failed, and one more would lock Remote "
            "Control out. Restart it, or use Last try."
        )
    if session.next_try:
        when = time_of_day(session.next_try, seconds=True)
        return f"The next automatic try is at {when}. Reconnect does not wait that long."
    if why is None:
        return None
    kept = f"{button} waits, and does it as soon as it can."
    key = "" if session.has_key else f" {KEY_GAIN}"
    return f"It cannot be {done} just now: {why}. {kept}{key}"


def message_of(outcome: Outcome) -> str:
    return f"{outcome.message}. {PENDING}" if outcome.pending else outcome.message


def cut_off(number: int) -> str:
    return f"{number} {'was' if number == 1 else 'were'} cut off mid-turn"


def state_of_lost(lost: Absent) -> str:
    state = "held back" if lost.held_back else "resume pending" if lost.pending else "to resume"
    return f"{state}, cut off" if lost.turn is Turn.INTERRUPTED else state


def under_their_leads(sessions: Sequence[Session]) -> list[tuple[Session, str]]:
    """Each with its name as it is listed. A teammate that needs the user keeps its own rank."""
    ids = {(session.host, session.id) for session in sessions}
    led = [s for s in sessions if s.lead and (s.host, s.lead) in ids and s.colour is Colour.GREEN]
    in_order = []
    for session in (session for session in sessions if not (session.lead and session in led)):
        team = (one for one in led if (one.host, one.lead) == (session.host, session.id))
        in_order += [(session, session.title), *((one, f"↳ {one.title}") for one in team)]
    return in_order


def headline(verdict: Verdict, subject: str, *, plural: bool = False) -> str:
    words = _HEADLINES.get(verdict, (f"is {_STATES[verdict]}", f"are {_STATES[verdict]}"))
    return f"{subject} {words[plural]}"


def words_for(verdict: Verdict) -> str:
    words = _STATES[verdict].removeprefix("stale, ")
    return words[0].upper() + words[1:]


def state_of(session: Session) -> str:
    """The session's state in plain words: its turn, where nothing is wrong."""
    amiss = ["open twice"] * bool(session.also_open_in) + ["flags lost"] * bool(session.lacks)
    is_otherwise_well = COLOURS[session.verdict] is Colour.GREEN and not session.stale
    return ", ".join(amiss if amiss and is_otherwise_well else [_own_state_of(session), *amiss])


def _own_state_of(session: Session) -> str:
    words = _STATES[session.verdict]
    if session.stale:
        return words if session.verdict is Verdict.UNREACHABLE else "stale"
    if session.starting:
        return name_of(Group.STARTING)
    if session.pending:
        return f"{words}, reconnect pending"
    if session.next_try:
        return f"{words}, next try at {time_of_day(session.next_try, seconds=True)}"
    if session.activity is Activity.GATE and session.link in (Link.DROPPED, Link.LOCKED_OUT):
        return f"{words}, and dropped"
    if is_limited(session):
        return f"limited until {session.limited_until}" if session.limited_until else "limited"
    is_cut_off = session.turn is Turn.INTERRUPTED
    if COLOURS[session.verdict] is Colour.GREEN:
        return "cut off" if is_cut_off else _state_of_one_that_is_well(session)
    return words + ", cut off" * (is_cut_off and session.verdict is not Verdict.API_STALLED)


def _state_of_one_that_is_well(session: Session) -> str:
    group = group_of(session)
    if group is Group.STILL_RUNNING:
        return f"replied, {background_of(session)}"
    return background_of(session) if group is Group.SCHEDULED else name_of(group)


def link_of(session: Session) -> str:
    """What `state_of` leaves out of one that is well."""
    if COLOURS[session.verdict] is not Colour.GREEN or session.stale:
        return ""
    return "teammate" if session.lead else _STATES[session.verdict]


def name_of(group: Group) -> str:
    return _TALLIED.get(group, group.name.lower())


def tally(group: Group, number: int) -> str:
    is_one_in_need = group is Group.NEEDS_YOU and number == 1
    return "1 needs you" if is_one_in_need else f"{number} {name_of(group)}"


def summary(snapshot: Snapshot) -> str:
    """The whole snapshot in one line. The idle are no news."""
    groups = grouped(snapshot.sessions)
    parts = [tally(kind, len(group)) for kind, group in groups.items() if kind is not Group.IDLE]
    if ready := sum(not lost.held_back for lost in snapshot.lost):
        parts.append(f"{ready} to resume")
    if held_back := len(snapshot.lost) - ready:
        parts.append(f"{held_back} held back")
    if silent := sum(host.state == "unreachable" for host in snapshot.hosts):
        parts.append(f"{count(silent, 'host')} unreachable")
    if snapshot.blind_spots:
        is_only_offline = snapshot.is_offline and len(snapshot.blind_spots) == 1
        parts.append("no network" if is_only_offline else "not up to date")
    elif any(session.outage for session in snapshot.sessions):
        parts.append("the service does not answer")
    if parts or not snapshot.sessions:
        line = ", ".join(parts) or "no sessions"
        return line[0].upper() + line[1:]
    return f"{count(len(snapshot.sessions), 'session')}, all well"


def account_labels(sessions: Sequence[Session]) -> dict[str, str]:
    """A short name for each Claude home, where a host has more than one in use."""
    in_use = {(session.host, session.home) for session in sessions}
    hosts = [host for host, _ in in_use]
    homes = {home for host, home in in_use if hosts.count(host) > 1}
    names = {home: os.path.basename(home) for home in homes}
    is_distinct = len(set(names.values())) == len(names)
    return {home: plain(names[home] if is_distinct else paths.tilde(home), 40) for home in homes}


def waiting_for_terminals(lost: Sequence[Absent]) -> list[str]:
    """A line for each reason."""
    lines = []
    for why in dict.fromkeys(filter(None, (one.waits_for for one in lost))):
        waiting = [one.title for one in lost if one.waits_for == why]
        lines.append(f"Waiting, since {why}: {listed(waiting)}")
    return lines

"""What alerts say, which buttons they carry, and what a click on them does. Pure."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from tray.actions import offers
from tray.actions.dismiss import Dismiss
from tray.actions.offers import Request
from tray.actions.reconnect import Reconnect
from tray.actions.resume import Resume
from tray.actions.show import Show
from tray.alerts.episodes import FINISHED, FLAGS_LOST, OFFLINE, OUTAGE, QUESTIONS, Alert
from tray.base import paths
from tray.base.text import count, listed, plain
from tray.model import (
    COLOURS,
    LOCAL,
    Absent,
    AnySession,
    Colour,
    Outcome,
    Session,
    Snapshot,
    Turn,
    Verdict,
)
from tray.model.groups import is_retrying
from tray.model.wording import (
    OUTAGE_ADVICE,
    background_of,
    cut_off,
    headline,
    hint_for,
    hint_of,
    is_limited,
    of_its_flags,
    of_its_limit,
    quoted,
    state_of,
    summary,
    waiting_for_terminals,
    ways_to_resume,
    what_holds_up_reconnect,
    with_its_task,
)

_MOST_LINES = 6
_LONGEST_TASK, _LONGEST_TASK_IN_A_LIST = 60, 30
MOST_BUTTONS = 3  # GNOME draws no more
_ON_A_CLICK = (Reconnect, Resume)  # a stray click must never restart, take back or continue
_WHAT_HAPPENED = {
    Verdict.SERVER_MODE: "The Remote Control server stopped with an error.",
    Verdict.NO_CLAUDE: "It ended, and nobody had closed it.",
    Verdict.HELD_ELSEWHERE: "Another device or terminal has taken it over.",
    Verdict.LOCKED_OUT: "Remote Control failed too often, and refuses until a restart.",
    Verdict.RECONNECTABLE: "Your phone and claude.ai cannot reach it.",
    Verdict.API_STALLED: "Its turn ended in an error.",
}


class Message(NamedTuple):
    title: str
    body: str
    colour: Colour
    buttons: tuple[Request, ...] = ()
    lasting: bool = True  # stays until it is withdrawn or closed
    click: Request | None = None  # on its body
    advice: str = ""  # follows the body
    sessions: int = 0  # how many it is about, where the click may be for fewer

    @property
    def text(self) -> str:
        return joined(self.body, self.advice)

    @property
    def must_stay(self) -> bool:
        """Whether it is worth the highest urgency, on a desktop that would else put it away."""
        offers_to_resume = any(button.action is Resume for button in self.buttons)
        return self.lasting and (self.colour is Colour.RED or offers_to_resume)

    def text_inviting(self, gesture: str) -> str:
        """With what a click does, early on, since a desktop may cut the text after one line."""
        if self.click is None:
            return self.text
        first, *others = self.click.sessions
        whom = "it" if first.label in self.title else first.label
        if self.click.action is not Show and self.sessions > len(self.click.sessions):
            whom = f"{len(self.click.sessions)} of the {self.sessions}"
        elif others:
            whom = f"all {len(others) + 1}"
        invitation = f"{gesture} to {self.click.action.label.lower()} {whom}."
        if self.click.action is Show:
            return joined(self.body, invitation, self.advice)
        return joined(invitation, self.text)


def joined(*lines: str) -> str:
    return "\n".join(filter(None, lines))


NO_TRAY_ON_GNOME = Message(
    "GNOME shows no tray icons by itself",
    "Install and enable the extension AppIndicator and KStatusNotifierItem Support "
    "(gnome-shell-extension-appindicator), then log in again. Notifications work without it.",
    Colour.GREY,
)
_OFFLINE = Message(
    "This machine has no network",
    "Remote Control is cut off, whatever a session shows. No reconnect is tried until it is back.",
    Colour.AMBER,
)


def about(alert: Alert) -> Message:
    sessions = alert.sessions
    if alert.kind == OFFLINE:
        return _OFFLINE
    if alert.kind == OUTAGE:
        title = f"Your phone may not reach {count(len(sessions), 'session')}"
        return Message(title, OUTAGE_ADVICE, Colour.GREY)
    if not sessions:
        return _about_hosts(alert)
    (title, body, advice), buttons = _about_sessions(alert), buttons_for(sessions)
    # At a dialog the question is the news, even where a drop behind it offers Reconnect.
    is_a_question = alert.kind != Verdict.RECONNECTABLE and sessions[0].verdict in QUESTIONS
    return Message(
        title=titled(title, sessions[0]) if len(sessions) == 1 else title,
        body=body,
        colour=min(sessions, key=lambda one: one.rank).colour,
        buttons=buttons,
        click=click_for(() if is_a_question else buttons, sessions),
        advice=advice,
        sessions=len(sessions),
    )


def _about_sessions(alert: Alert) -> tuple[str, str, str]:
    """The title, the body and the advice."""
    sessions, are_several = alert.sessions, len(alert.sessions) > 1
    first, hint = sessions[0], hint_of(sessions[0]) or ""
    subject = count(len(sessions), "session") if are_several else first.label
    names = named(sessions) if are_several else ""
    each = [f"{host.name}: does not answer" for host in alert.hosts]
    each += [_line_of(one, plain(_said(one), 120) or state_of(one)) for one in sessions]
    if alert.kind == FINISHED:
        title = f"{subject} {'replied' if any(one.background for one in sessions) else 'finished'}"
        return title, cut(each) if are_several else _said(first, between="\n"), ""
    if alert.kind == FLAGS_LOST:
        title = f"{subject} came back without {'their' if are_several else 'its'} flags"
        lacks = [f"{one.label}: {plain(one.lacks or '', 120)}" for one in sessions]
        return title, cut(lacks) if are_several else of_its_flags(first) or "", ""
    if alert.is_about_a_limit:
        return (
            f"{subject} {'have' if are_several else 'has'} hit a usage limit",
            joined(of_its_limit(first), names),
            "",
        )
    if alert.kind == "mixed" or any(map(is_limited, sessions)):
        return f"{subject} {'need' if are_several else 'needs'} you", cut(each), hint
    verdict = Verdict(alert.kind)
    title = headline(verdict, subject, plural=are_several)
    account = _account_of(sessions) if verdict is Verdict.NEEDS_LOGIN else ""
    if are_several:
        who = cut(each) if verdict in QUESTIONS else names
        return title, joined(who, account), _hint_for_all(verdict, sessions)
    if verdict is not first.verdict:  # a drop behind a dialog
        return title, _what_happened(verdict, first), what_holds_up_reconnect(first) or ""
    return title, joined(first.detail or _what_happened(verdict, first), account), hint


def titled(title: str, subject: AnySession | Outcome) -> str:
    """Return the title with the session's task after it."""
    return f"{title} · {plain(subject.task, _LONGEST_TASK)}" if subject.task else title


def named(subjects: Sequence[AnySession | Outcome]) -> str:
    """Return their labels, on one line; or with their tasks, each on a line of its own."""
    if any(one.task for one in subjects):
        return cut([_in_a_list(one) for one in subjects])
    return listed([one.label for one in subjects])


def _line_of(session: Session, news: str) -> str:
    return f"{_in_a_list(session)}{' —' if session.task else ':'} {news}"


def _in_a_list(subject: AnySession | Outcome) -> str:
    return with_its_task(subject, _LONGEST_TASK_IN_A_LIST)


def _said(session: Session, between: str = " ") -> str:
    """Return its question; or what still runs, and its reply."""
    if session.verdict in QUESTIONS:
        return session.detail or ""
    if session.colour is not Colour.GREEN:
        return ""
    parts = [quoted(session)]
    if work := background_of(session):
        parts.insert(0, f"{work[0].upper()}{work[1:]}.")
    return between.join(parts).strip()


def _what_happened(verdict: Verdict, session: Session) -> str:
    if is_retrying(session):
        return "It has been trying again for some minutes."
    return _WHAT_HAPPENED.get(verdict, "")


def _account_of(sessions: Sequence[Session]) -> str:
    (host, home), *others = {(session.host, session.home) for session in sessions}
    where = "" if host == LOCAL else f" on {host}"
    return "" if others else f"Account: {paths.tilde(home)}{where}"


def _hint_for_all(verdict: Verdict, sessions: Sequence[Session]) -> str:
    if verdict is Verdict.RECONNECTABLE and any(map(what_holds_up_reconnect, sessions)):
        held_up: dict[str, list[str]] = defaultdict(list)
        for session in sessions:
            if why := what_holds_up_reconnect(session):
                held_up[why].append(session.label)
        return cut([f"{listed(labels)}: {why}" for why, labels in held_up.items()])
    return hint_for(Verdict.LOCKED_OUT if all(one.stuck for one in sessions) else verdict) or ""


def _about_hosts(alert: Alert) -> Message:
    hosts, verdict = alert.hosts, Verdict.UNREACHABLE
    subject = hosts[0].name if len(hosts) == 1 else count(len(hosts), "host")
    cause = f"{listed([host.name for host in hosts])}. Is this machine offline?"
    body = f"{hosts[0].error or '' if len(hosts) == 1 else cause}\n{hint_for(verdict)}".strip()
    return Message(headline(verdict, subject, plural=len(hosts) > 1), body, COLOURS[verdict])


def offer(lost: tuple[Absent, ...]) -> Message:
    hosts = {one.host for one in lost}
    where = f" on {listed(sorted(hosts))}" if LOCAL not in hosts else ""
    were = "was" if len(lost) == 1 else "were"
    title = f"{count(len(lost), 'session')}{where} {were} running {_before_the_loss(lost)}"
    ready = [one for one in lost if not one.held_back]
    lines = []  # the warnings come first, since a desktop may cut a long list short
    if bypassed := [_among(one, lost) for one in ready if one.bypasses]:
        lines.append(f"With permissions bypassed: {listed(bypassed)}")
    if interrupted := [_among(one, lost) for one in ready if one.turn is Turn.INTERRUPTED]:
        lines.append(f"{cut_off(len(interrupted))}: {listed(interrupted)}")
    lines += [named(ready), *waiting_for_terminals(ready)]
    body = joined(*lines, cut(held_back(lost)), "" if ready else ways_to_resume(lost))
    resume_all = Request(Resume, tuple(ready)) if ready else None
    dismiss = Request(Dismiss, lost)
    buttons = (resume_all, dismiss) if resume_all else (dismiss,)
    return Message(title, body, Colour.BLUE, buttons, click=resume_all)


def _among(one: Absent, lost: Sequence[Absent]) -> str:
    """Return its title, with its place if another has that title too."""
    return one.label if sum(other.title == one.title for other in lost) > 1 else one.title


def _before_the_loss(lost: Sequence[Absent]) -> str:
    causes = {one.lost_with for one in lost}
    if causes == {"restart"}:
        return "before the restart"
    if causes == {"logout"}:
        return "before the logout"
    if causes == {"terminal"}:
        terminals = {one.terminal for one in lost}
        name = terminals.pop() if len(terminals) == 1 else None
        return f"before {name or ('its terminal' if len(lost) == 1 else 'their terminals')} ended"
    return f"before {'it was' if len(lost) == 1 else 'they were'} lost"


def held_back(lost: Sequence[Absent]) -> list[str]:
    return [
        titled(f"{one.label} is held back: {one.held_back}", one) for one in lost if one.held_back
    ]


def overview(snapshot: Snapshot) -> Message:
    """In place of the menu, on a tray that draws none."""
    lines = [_line_of(session, state_of(session)) for session in snapshot.sessions]
    buttons = buttons_for((*snapshot.sessions, *snapshot.lost))
    return Message(summary(snapshot), cut(lines), snapshot.colour, buttons, bool(buttons))


def buttons_for(subjects: tuple[AnySession, ...]) -> tuple[Request, ...]:
    requests = (offers.for_all(a, subjects) for a in offers.ACTIONS if a.has_button)
    return tuple(request for request in requests if request.sessions)[:MOST_BUTTONS]


def click_for(buttons: Sequence[Request], subjects: tuple[AnySession, ...]) -> Request | None:
    """The first button where a click may do that, and else Show for the first subject."""
    if buttons and buttons[0].action in _ON_A_CLICK and subjects[0] in buttons[0].sessions:
        return buttons[0]
    showing = offers.for_all(Show, subjects)
    return showing if showing.sessions else None


def cut(lines: list[str]) -> str:
    rest = len(lines) - _MOST_LINES
    return "\n".join(lines[:_MOST_LINES] + ([f"and {rest} more"] if rest > 0 else []))

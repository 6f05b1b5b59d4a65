"""What alerts say, which buttons they carry, and what a click on them does. Pure."""

from collections.abc import Sequence
from typing import NamedTuple

from tray.actions import offers
from tray.actions.dismiss import Dismiss
from tray.actions.offers import Request
from tray.actions.reconnect import Reconnect
from tray.actions.resume import Resume
from tray.actions.show import Show
from tray.alerts.episodes import Alert
from tray.alerts.problems import FINISHED, FLAGS_LOST, OFFLINE, QUESTIONS
from tray.base import paths
from tray.base.text import count, listed, plain
from tray.model import COLOURS, LOCAL, Absent, Colour, Session, Snapshot, Subject, Turn, Verdict
from tray.model.standing import is_retrying
from tray.model.wording import (
    cut_off,
    headline,
    hint_for,
    hint_of,
    is_limited,
    of_its_flags,
    quoted,
    state_of,
    summary,
    waiting_for_terminals,
    ways_to_resume,
    what_holds_up_reconnect,
)

_MOST_LINES = 6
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

    @property
    def text(self) -> str:
        return joined(self.body, self.advice)

    @property
    def is_urgent(self) -> bool:
        """Some desktops put any other away after a few seconds."""
        offers_to_resume = any(button.action is Resume for button in self.buttons)
        return self.lasting and (self.colour is Colour.RED or offers_to_resume)

    def text_inviting(self, gesture: str) -> str:
        """With what a click does, early on, since a desktop may cut the text after one line."""
        if self.click is None:
            return self.text
        first, *others = self.click.subjects
        whom = "it" if first.label in self.title else first.title
        whom = f"all {len(others) + 1}" if others else whom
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
    if not sessions:
        return _about_hosts(alert)
    (title, body, advice), buttons = _about_sessions(alert), buttons_for(sessions)
    # At a dialog the question is the news, even where a drop behind it offers Reconnect.
    click = click_for(buttons if sessions[0].verdict not in QUESTIONS else (), sessions)
    return Message(title, body, sessions[0].colour, buttons, click=click, advice=advice)


def _about_sessions(alert: Alert) -> tuple[str, str, str]:
    """The title, the body and the advice."""
    sessions, are_several = alert.sessions, len(alert.sessions) > 1
    first, hint = sessions[0], hint_of(sessions[0]) or ""
    subject = count(len(sessions), "session") if are_several else first.label
    names = listed([session.label for session in sessions]) * are_several
    each = [f"{host.name}: does not answer" for host in alert.hosts]
    each += [f"{one.label}: {plain(_said(one), 120) or state_of(one)}" for one in sessions]
    if alert.kind == FINISHED:
        return f"{subject} finished", cut(each) if are_several else quoted(first), ""
    if alert.kind == FLAGS_LOST:
        title = f"{subject} came back without {'their' if are_several else 'its'} flags"
        lacks = [f"{one.label}: {plain(one.lacks or '', 120)}" for one in sessions]
        return title, cut(lacks) if are_several else of_its_flags(first) or "", ""
    if all(map(is_limited, sessions)) and not alert.hosts:
        return (
            f"{subject} {'have' if are_several else 'has'} hit a usage limit",
            joined(hint, names),
            "",
        )
    if alert.kind == "mixed" or any(map(is_limited, sessions)):
        return f"{subject} {'need' if are_several else 'needs'} you", cut(each), hint
    title = headline(first.verdict, subject, plural=are_several)
    account = _account_of(sessions) if first.verdict is Verdict.NEEDS_LOGIN else ""
    if not are_several:
        return title, joined(first.detail or _what_happened(first), account), hint
    who = cut(each) if first.verdict in QUESTIONS else names
    return title, joined(who, account), _hint_for_all(sessions)


def _said(session: Session) -> str:
    if session.verdict in QUESTIONS:
        return session.detail or ""
    return quoted(session) if session.colour is Colour.GREEN else ""


def _what_happened(session: Session) -> str:
    if is_retrying(session):
        return "It has been trying again for some minutes."
    return _WHAT_HAPPENED.get(session.verdict, "")


def _account_of(sessions: Sequence[Session]) -> str:
    (host, home), *others = {(session.host, session.home) for session in sessions}
    where = "" if host == LOCAL else f" on {host}"
    return "" if others else f"Account: {paths.tilde(home)}{where}"


def _hint_for_all(sessions: Sequence[Session]) -> str:
    """They have one verdict."""
    verdict = sessions[0].verdict
    if verdict is Verdict.RECONNECTABLE and any(map(what_holds_up_reconnect, sessions)):
        return cut([f"{one.title}: {hint_of(one)}" for one in sessions])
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
    lines = [listed([one.label for one in ready])]
    if bypassed := [one.title for one in ready if one.bypasses]:
        lines.append(f"With permissions bypassed: {listed(bypassed)}")
    if interrupted := [one.title for one in ready if one.turn is Turn.INTERRUPTED]:
        lines.append(f"{cut_off(len(interrupted))}: {listed(interrupted)}")
    lines += waiting_for_terminals(ready)
    body = joined(*lines, cut(held_back(lost)), "" if ready else ways_to_resume(lost))
    resume_all = Request(Resume, tuple(ready)) if ready else None
    dismiss = Request(Dismiss, lost)
    buttons = (resume_all, dismiss) if resume_all else (dismiss,)
    return Message(title, body, Colour.BLUE, buttons, click=resume_all)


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
    return [f"{one.label} is held back: {one.held_back}." for one in lost if one.held_back]


def overview(snapshot: Snapshot) -> Message:
    """In place of the menu, on a tray that draws none."""
    lines = [f"{session.label}: {state_of(session)}" for session in snapshot.sessions]
    buttons = buttons_for((*snapshot.sessions, *snapshot.lost))
    return Message(summary(snapshot), cut(lines), snapshot.colour, buttons, bool(buttons))


def buttons_for(subjects: tuple[Subject, ...]) -> tuple[Request, ...]:
    requests = (offers.for_all(a, subjects) for a in offers.ACTIONS if a.has_button)
    return tuple(request for request in requests if request.subjects)[:MOST_BUTTONS]


def click_for(buttons: Sequence[Request], subjects: tuple[Subject, ...]) -> Request | None:
    """The first button where a click may do that, and else Show for the first subject."""
    if buttons and buttons[0].action in _ON_A_CLICK and subjects[0] in buttons[0].subjects:
        return buttons[0]
    showing = offers.for_all(Show, subjects)
    return showing if showing.subjects else None


def cut(lines: list[str]) -> str:
    rest = len(lines) - _MOST_LINES
    return "\n".join(lines[:_MOST_LINES] + ([f"and {rest} more"] if rest > 0 else []))

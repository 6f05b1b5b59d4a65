"""This module words the notifications, and chooses their buttons and their click. It does no I/O.

`alert_message` words an alert, `resume_offer_message` the offer to resume lost sessions, and
`overview_message` a whole snapshot. The helpers at the end are shared with `reports`, which words
the result of a press.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tray.actions import offers
from tray.actions.dismiss import Dismiss
from tray.actions.offers import Request
from tray.actions.reconnect import Reconnect
from tray.actions.resume import Resume
from tray.actions.show import Show
from tray.alerts.episodes import MIXED, Alert
from tray.alerts.problems import FINISHED, FLAGS_LOST, OFFLINE, OUTAGE, QUESTIONS
from tray.base import paths
from tray.base.text import capitalized, count_noun, join_names, one_line
from tray.model import (
    COLOURS,
    LOCAL,
    Absent,
    AnySession,
    Colour,
    Host,
    Outcome,
    Session,
    Snapshot,
    Turn,
    Verdict,
)
from tray.model.groups import is_retrying
from tray.model.hints import (
    OUTAGE_ADVICE,
    held_back_resume_hint,
    hint_beside_a_click,
    hint_for,
    hint_of,
    lost_flags_hint,
    reconnect_obstacle_hint,
    usage_limit_hint,
)
from tray.model.wording import (
    background_text,
    cut_off_count_text,
    headline,
    is_stalled_by_limit,
    label_with_task,
    quoted_reply,
    state_of,
    summary,
    terminal_wait_lines,
)

MAX_BUTTONS = 3  # GNOME draws no more
_MAX_LINES = 6
_MAX_TASK_LENGTH = 60
_MAX_TASK_LENGTH_IN_LIST = 30
_MAX_DETAIL_LENGTH_IN_LIST = 120
_SAFE_ON_CLICK = (Reconnect, Resume)  # a stray click must never restart, take back or continue
_WHAT_HAPPENED = {
    Verdict.SERVER_MODE: "The Remote Control server stopped with an error.",
    Verdict.NO_CLAUDE: "It ended without being closed.",
    Verdict.HELD_ELSEWHERE: "Another device or terminal has taken it over.",
    Verdict.LOCKED_OUT: "Reconnecting failed too often, so Claude Code has stopped trying.",
    Verdict.RECONNECTABLE: "Your phone and claude.ai cannot reach it.",
    Verdict.API_STALLED: "Its turn ended in an error.",
}


class Message(NamedTuple):
    """The content of a notification, independent of the desktop that shows it."""

    title: str
    body: str
    colour: Colour
    buttons: tuple[Request, ...] = ()
    is_persistent: bool = True  # it stays on screen until it is withdrawn or closed
    click: Request | None = None  # what a click on its body does
    advice: str = ""  # what to do next, shown after the body
    session_count: int = 0  # how many sessions it is about; the click may act on fewer
    advice_beside_click: str | None = None  # replaces advice that would repeat the click hint

    @property
    def text(self) -> str:
        """Return the body, followed by the advice."""
        return join_lines(self.body, self.advice)

    @property
    def needs_highest_urgency(self) -> bool:
        """Return True if the message is persistent, and is red or has a Resume button.

        It then gets the highest urgency on a desktop that hides less urgent notifications.
        """
        offers_to_resume = any(button.action is Resume for button in self.buttons)
        return self.is_persistent and (self.colour is Colour.RED or offers_to_resume)

    def text_with_click_hint(self, gesture: str) -> str:
        """Return the text with a line that says what a click does, such as "Click to resume it."

        `gesture` is that line's first word. The line comes first, since a desktop may cut the text
        after one line, but for Show it follows the body. With no `click`, no line is added.
        """
        if self.click is None:
            return self.text
        verb = self.click.action.label.lower()
        invitation = f"{gesture} to {verb} {self._name_click_targets(self.click)}."
        if self.click.action is Show:
            return join_lines(self.body, invitation, self.advice)
        return join_lines(invitation, self.body, self.advice_beside_click or self.advice)

    def _name_click_targets(self, click: Request) -> str:
        """Return the words for the sessions that a click acts on: "all 3", "2 of the 3" or a label.

        A single session is "it" if its label is already in the title.
        """
        target_count = len(click.sessions)
        if click.action is not Show and self.session_count > target_count:
            return f"{target_count} of the {self.session_count}"
        if target_count > 1:
            return f"all {target_count}"
        label = click.sessions[0].label
        return "it" if label in self.title else label


class _Wording(NamedTuple):
    """The text of an alert about sessions."""

    title: str
    body: str
    advice: str = ""


NO_TRAY_ON_GNOME = Message(
    "GNOME shows no tray icons by itself",
    "Install and enable the extension AppIndicator and KStatusNotifierItem Support "
    "(gnome-shell-extension-appindicator), then log in again. Notifications work without it.",
    Colour.GREY,
)
_OFFLINE_ADVICE = (
    "Your phone cannot reach its sessions, even if they say that they are connected. "
    "No reconnect is tried until the network is back."
)


def alert_message(alert: Alert) -> Message:
    """Return the notification for an alert."""
    sessions = alert.sessions
    if alert.kind == OFFLINE:
        machine = alert.hosts[0].name if alert.hosts else "This machine"
        return Message(f"{machine} has no network", _OFFLINE_ADVICE, Colour.AMBER)
    if alert.kind == OUTAGE:
        title = f"Your phone may not reach {count_noun(len(sessions), 'session')}"
        return Message(title, OUTAGE_ADVICE, Colour.GREY)
    if not sessions:
        return _unreachable_hosts_message(alert.hosts)

    first = sessions[0]
    wording = _word_one_session(alert, first) if len(sessions) == 1 else _word_several(alert)
    buttons = buttons_for(sessions)
    # At a dialog the click shows the question, even if a drop behind it offers Reconnect.
    is_question = alert.kind != Verdict.RECONNECTABLE and first.verdict in QUESTIONS
    return Message(
        title=with_task(wording.title, first) if len(sessions) == 1 else wording.title,
        body=wording.body,
        colour=min(sessions, key=lambda session: session.rank).colour,
        buttons=buttons,
        click=click_for(() if is_question else buttons, sessions),
        advice=wording.advice,
        session_count=len(sessions),
        advice_beside_click=hint_beside_a_click(sessions),
    )


def _word_one_session(alert: Alert, session: Session) -> _Wording:
    """Return the text of an alert that is about just this session."""
    label = session.label
    if alert.kind == FINISHED:
        verb = "replied" if session.background else "finished"
        return _Wording(f"{label} {verb}", _question_or_reply(session, separator="\n"))
    if alert.kind == FLAGS_LOST:
        return _Wording(f"{label} came back without its flags", lost_flags_hint(session) or "")
    if alert.is_usage_limit:
        return _Wording(f"{label} has hit a usage limit", usage_limit_hint(session))

    hint = hint_of(session) or ""
    if alert.kind == MIXED or is_stalled_by_limit(session):
        return _Wording(f"{label} needs you", _list_problems(alert), hint)

    verdict = Verdict(alert.kind)
    title = headline(verdict, label)
    if verdict is not session.verdict:  # a drop behind a dialog
        advice = reconnect_obstacle_hint(session) or ""
        return _Wording(title, _what_happened(verdict, session), advice)
    detail = session.detail or _what_happened(verdict, session)
    return _Wording(title, join_lines(detail, _account_line(verdict, [session])), hint)


def _word_several(alert: Alert) -> _Wording:
    """Return the text of an alert that is about two or more sessions."""
    sessions = alert.sessions
    first = sessions[0]
    counted = count_noun(len(sessions), "session")
    if alert.kind == FINISHED:
        verb = "replied" if any(session.background for session in sessions) else "finished"
        return _Wording(f"{counted} {verb}", _list_problems(alert))
    if alert.kind == FLAGS_LOST:
        lines = [
            f"{session.label}: {one_line(session.lacks or '', _MAX_DETAIL_LENGTH_IN_LIST)}"
            for session in sessions
        ]
        return _Wording(f"{counted} came back without their flags", first_lines(lines))
    if alert.is_usage_limit:
        body = join_lines(usage_limit_hint(first), _list_names(sessions))
        return _Wording(f"{counted} have hit a usage limit", body)
    if alert.kind == MIXED or any(is_stalled_by_limit(session) for session in sessions):
        return _Wording(f"{counted} need you", _list_problems(alert), hint_of(first) or "")

    verdict = Verdict(alert.kind)
    listing = _list_problems(alert) if verdict in QUESTIONS else _list_names(sessions)
    return _Wording(
        title=headline(verdict, counted, plural=True),
        body=join_lines(listing, _account_line(verdict, sessions)),
        advice=_hint_for_several(verdict, sessions),
    )


def _list_problems(alert: Alert) -> str:
    """Return a line for each unreachable host, and for each session its question, reply or state.

    The lines are joined, and cut off after six.
    """
    lines = [f"{host.name}: does not answer" for host in alert.hosts]
    for session in alert.sessions:
        detail = one_line(_question_or_reply(session), _MAX_DETAIL_LENGTH_IN_LIST)
        lines.append(_session_line(session, detail or state_of(session)))
    return first_lines(lines)


def _list_names(sessions: Sequence[AnySession]) -> str:
    """Return the sessions' labels on one line, or if any has a task, a line for each session."""
    if any(session.task for session in sessions):
        lines = [label_with_task(session, _MAX_TASK_LENGTH_IN_LIST) for session in sessions]
        return first_lines(lines)
    return join_names([session.label for session in sessions])


def _session_line(session: Session, detail: str) -> str:
    """Return a session's line in a list: its label, its task if it has one, and the detail."""
    separator = " —" if session.task else ":"
    return f"{label_with_task(session, _MAX_TASK_LENGTH_IN_LIST)}{separator} {detail}"


def _question_or_reply(session: Session, separator: str = " ") -> str:
    """Return the session's question or, if it is green, its background work and its last reply.

    Returns "" if there is neither. `separator` goes between the work and the reply.
    """
    if session.verdict in QUESTIONS:
        return session.detail or ""
    if session.colour is not Colour.GREEN:
        return ""
    parts = [quoted_reply(session)]
    if work := background_text(session):
        parts.insert(0, f"{capitalized(work)}.")
    return separator.join(parts).strip()


def _what_happened(verdict: Verdict, session: Session) -> str:
    """Return a sentence that explains the verdict, or "" if its title says it all."""
    if is_retrying(session):
        return "It has been trying again for some minutes."
    return _WHAT_HAPPENED.get(verdict, "")


def _account_line(verdict: Verdict, sessions: Sequence[Session]) -> str:
    """Return a line that names the account, if the verdict is a logout of one account. Else ""."""
    accounts = {(session.host, session.home) for session in sessions}
    if verdict is not Verdict.NEEDS_LOGIN or len(accounts) > 1:
        return ""
    host, home = accounts.pop()
    where = "" if host == LOCAL else f" on {host}"
    return f"Account: {paths.with_tilde(home)}{where}"


def _hint_for_several(verdict: Verdict, sessions: Sequence[Session]) -> str:
    """Return the advice for sessions with the same verdict, or "" if there is none.

    If something holds up the reconnect of any dropped session, return those reasons instead.
    """
    if verdict is Verdict.RECONNECTABLE:
        held_up = []
        for session in sessions:
            if obstacle := reconnect_obstacle_hint(session):
                held_up.append((session.label, obstacle))
        if held_up:
            return first_lines(lines_by_reason(held_up))
    if all(session.stuck for session in sessions):
        return hint_for(Verdict.LOCKED_OUT) or ""
    return hint_for(verdict) or ""


def _unreachable_hosts_message(hosts: Sequence[Host]) -> Message:
    """Return the notification that these hosts do not answer, with advice on what to do."""
    verdict = Verdict.UNREACHABLE
    if len(hosts) == 1:
        title = headline(verdict, hosts[0].name)
        cause = hosts[0].error or ""
    else:
        title = headline(verdict, count_noun(len(hosts), "host"), plural=True)
        cause = f"{join_names([host.name for host in hosts])}. Is this machine offline?"
    return Message(title, f"{cause}\n{hint_for(verdict)}".strip(), COLOURS[verdict])


def resume_offer_message(lost: tuple[Absent, ...]) -> Message:
    """Return the notification that offers to resume the lost sessions, or to dismiss them.

    Held-back sessions are listed, but Resume leaves them out. If all are held back, there is only
    Dismiss.
    """
    hosts = {session.host for session in lost}
    where = "" if LOCAL in hosts else f" on {join_names(sorted(hosts))}"
    were = "was" if len(lost) == 1 else "were"
    title = f"{count_noun(len(lost), 'session')}{where} {were} running {_when_they_ran(lost)}"

    ready = tuple(session for session in lost if not session.held_back)
    lines = [
        *_resume_warnings(ready, lost),  # first, since a desktop may cut a long list short
        _list_names(ready),
        *terminal_wait_lines(ready),
        first_lines(held_back_lines(lost)),
    ]
    dismiss = Request(Dismiss, lost)
    if not ready:
        return Message(
            title, join_lines(*lines, held_back_resume_hint(lost)), Colour.BLUE, buttons=(dismiss,)
        )
    resume_all = Request(Resume, ready, is_for_all=True)
    return Message(
        title, join_lines(*lines), Colour.BLUE, buttons=(resume_all, dismiss), click=resume_all
    )


def _resume_warnings(ready: Sequence[Absent], lost: Sequence[Absent]) -> list[str]:
    """Return lines that name which of `ready` bypass permissions, and which were cut off.

    `ready` are the sessions to resume. `lost` are all the lost ones, to tell equal titles apart.
    """
    bypassing = [_distinct_name(session, lost) for session in ready if session.bypasses]
    interrupted = [
        _distinct_name(session, lost) for session in ready if session.turn is Turn.INTERRUPTED
    ]
    lines = []
    if bypassing:
        lines.append(f"With permissions bypassed: {join_names(bypassing)}")
    if interrupted:
        lines.append(cut_off_line(interrupted))
    return lines


def _distinct_name(session: Absent, lost: Sequence[Absent]) -> str:
    """Return the session's title, with its place if another lost session has that title too."""
    with_this_title = [other for other in lost if other.title == session.title]
    return session.label if len(with_this_title) > 1 else session.title


def _when_they_ran(lost: Sequence[Absent]) -> str:
    """Return the end of the offer's title, such as "before the restart"."""
    is_single = len(lost) == 1
    causes = {session.lost_with for session in lost}
    if causes == {"restart"}:
        return "before the restart"
    if causes == {"logout"}:
        return "before the logout"
    if causes == {"terminal"}:
        terminals = {session.terminal for session in lost}
        if len(terminals) == 1 and (name := terminals.pop()):
            return f"before {name} ended"
        return "before its terminal ended" if is_single else "before their terminals ended"
    return "before it was lost" if is_single else "before they were lost"


def overview_message(snapshot: Snapshot) -> Message:
    """Return a notification that lists every session, for a tray that cannot draw the menu."""
    lines = [_session_line(session, state_of(session)) for session in snapshot.sessions]
    buttons = buttons_for((*snapshot.sessions, *snapshot.lost))
    return Message(
        title=summary(snapshot),
        body=first_lines(lines),
        colour=snapshot.colour,
        buttons=buttons,
        is_persistent=bool(buttons),
    )


def buttons_for(sessions: tuple[AnySession, ...]) -> tuple[Request, ...]:
    """Return a request for each action that has a button and that any of the sessions offers.

    Each request is for just the sessions that offer its action. Only the first three are returned.
    """
    requests = (
        offers.request_for(action, sessions) for action in offers.ACTIONS if action.has_button
    )
    return tuple(request for request in requests if request.sessions)[:MAX_BUTTONS]


def click_for(buttons: Sequence[Request], sessions: tuple[AnySession, ...]) -> Request | None:
    """Return what a click on the notification's body does, or None for nothing.

    That is the first button, if it is Reconnect or Resume and acts on the first session. Otherwise
    it is Show, for the first session that can be shown.
    """
    if buttons and buttons[0].action in _SAFE_ON_CLICK and sessions[0] in buttons[0].sessions:
        return buttons[0]
    show = offers.request_for(Show, sessions)
    return show if show.sessions else None


def with_task(text: str, session: AnySession | Outcome) -> str:
    """Return the text, followed by the session's task if it has one."""
    return f"{text} · {one_line(session.task, _MAX_TASK_LENGTH)}" if session.task else text


def held_back_lines(lost: Sequence[Absent]) -> list[str]:
    """Return a line for each session that is held back, with the reason."""
    return [
        with_task(f"{session.label} is held back: {session.held_back}", session)
        for session in lost
        if session.held_back
    ]


def cut_off_line(names: list[str]) -> str:
    """Return a line such as "2 were cut off mid-turn: api, web"."""
    return f"{cut_off_count_text(len(names))}: {join_names(names)}"


def lines_by_reason(labels_and_reasons: Iterable[tuple[str, str]]) -> list[str]:
    """Return a line for each distinct reason, which begins with the labels that share it."""
    labels_by_reason: dict[str, list[str]] = defaultdict(list)
    for label, reason in labels_and_reasons:
        labels_by_reason[reason].append(label)
    return [f"{join_names(labels)}: {reason}" for reason, labels in labels_by_reason.items()]


def first_lines(lines: list[str]) -> str:
    """Join the first six lines, and add a line such as "and 2 more" if there are others."""
    shown = lines[:_MAX_LINES]
    if len(lines) > _MAX_LINES:
        shown.append(f"and {len(lines) - _MAX_LINES} more")
    return "\n".join(shown)


def join_lines(*lines: str) -> str:
    """Join the lines, leaving out the empty ones."""
    return "\n".join(line for line in lines if line)

"""What notifications say, and which buttons they carry. Pure."""

from collections.abc import Sequence
from typing import NamedTuple

from tray.actions import offers
from tray.actions.offers import Request
from tray.actions.resume import Resume
from tray.alerts.episodes import FINISHED, Alert
from tray.base import paths
from tray.base.text import count, listed
from tray.claude import notices, relaunch
from tray.model import (
    COLOURS,
    LOCAL,
    Absent,
    Colour,
    Outcome,
    Result,
    Session,
    Snapshot,
    Subject,
    Verdict,
)
from tray.model.wording import headline, hint_for, hint_of, state_of, summary

_MOST_LINES = 6
_MOST_BUTTONS = 3  # GNOME draws no more


class Message(NamedTuple):
    title: str
    body: str
    colour: Colour
    buttons: tuple[Request, ...] = ()
    lasting: bool = True  # stays until it is withdrawn or closed


def about(alert: Alert) -> Message:
    sessions = alert.sessions
    if not sessions:
        return _about_hosts(alert)
    first, buttons = sessions[0], buttons_for(sessions)
    subject = first.label if len(sessions) == 1 else count(len(sessions), "session")
    names = listed([session.label for session in sessions])
    if alert.kind == FINISHED:
        body = names if len(sessions) > 1 else "It is ready for your next message."
        return Message(f"{subject} finished a long turn", body, Colour.GREEN, buttons)
    if alert.kind == "mixed":
        lines = [f"{host.name}: does not answer" for host in alert.hosts]
        lines += [f"{session.label}: {state_of(session)}" for session in sessions]
        body = f"{_cut(lines)}\n{hint_of(first) or ''}"
        return Message(f"{subject} need attention", body, first.colour, buttons)
    title = headline(first.verdict, subject, plural=len(sessions) > 1)
    if len(sessions) == 1:
        lines = [first.detail or _cause(first), hint_of(first) or ""]
    else:
        lines = [names, hint_for(first.verdict) or ""]
    if first.verdict is Verdict.NEEDS_LOGIN and len({(s.host, s.home) for s in sessions}) == 1:
        host = "" if first.host == LOCAL else f" on {first.host}"
        lines.insert(1, f"Account: {paths.tilde(first.home)}{host}")
    return Message(title, "\n".join(filter(None, lines)), first.colour, buttons)


def _cause(session: Session) -> str:
    if session.verdict in (Verdict.NEEDS_HUMAN, Verdict.NEEDS_TRUST):
        return ""
    cause = notices.cause_in(session.evidence)
    return cause[:1].upper() + cause[1:]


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
    title = f"{count(len(lost), 'session')}{where} {were} running before the restart"
    lines = [listed([one.label for one in lost])]
    if bypassed := [one.name for one in lost if relaunch.bypasses(one.flags)]:
        lines.append(f"With permissions bypassed: {listed(bypassed)}")
    return Message(title, "\n".join(lines), Colour.BLUE, (Request(Resume, lost),))


def overview(snapshot: Snapshot) -> Message:
    """In place of the menu, on a tray that draws none."""
    lines = [f"{session.label}: {state_of(session)}" for session in snapshot.sessions]
    buttons = buttons_for((*snapshot.sessions, *snapshot.lost))
    return Message(summary(snapshot), _cut(lines), snapshot.colour, buttons, bool(buttons))


def buttons_for(subjects: tuple[Subject, ...]) -> tuple[Request, ...]:
    requests = (offers.for_all(a, subjects) for a in offers.ACTIONS if a.has_button)
    return tuple(request for request in requests if request.subjects)[:_MOST_BUTTONS]


def report(request: Request, outcomes: Sequence[Outcome]) -> Message:
    """What a press came to. What did not come back can be tried again."""
    missed = {(outcome.host, outcome.id) for outcome in outcomes if not outcome.ok}
    again = tuple(one for one in request.subjects if (one.host, one.id) in missed)
    buttons = buttons_for(again) if request.action is Resume else ()
    first, done = outcomes[0], sum(outcome.result is Result.DONE for outcome in outcomes)
    verb, all_ok = request.action.done, all(outcome.ok for outcome in outcomes)
    if len(outcomes) > 1:
        title = f"{done} of {count(len(outcomes), 'session')} {verb}"
        lines = [f"{o.label}: {o.message}" for o in outcomes if o.result is not Result.DONE]
        body = _cut(lines) or listed([outcome.label for outcome in outcomes])
    elif done:
        title, body = (
            f"{first.label} {verb}",
            "" if first.message == verb else sentence(first.message),
        )
    else:
        title = f"{first.label}: nothing to do" if all_ok else f"{first.label} was not {verb}"
        body = sentence(first.message)
    return Message(title, body, Colour.GREEN if all_ok else Colour.AMBER, buttons, not all_ok)


def sentence(clause: str) -> str:
    return clause[:1].upper() + clause[1:] + ("" if clause.endswith((".", "?", '"')) else ".")


def _cut(lines: list[str]) -> str:
    rest = len(lines) - _MOST_LINES
    return "\n".join(lines[:_MOST_LINES] + ([f"and {rest} more"] if rest > 0 else []))

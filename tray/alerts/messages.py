"""What notifications say, and which buttons they carry. Pure."""

from collections.abc import Sequence
from typing import NamedTuple

from tray.actions import offers
from tray.actions.continuing import Continue
from tray.actions.offers import Request
from tray.actions.pending import CancelReconnect
from tray.actions.resume import Resume
from tray.alerts.episodes import FINISHED, OFFLINE, Alert
from tray.base import paths
from tray.base.text import count, listed
from tray.claude import notices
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
    Turn,
    Verdict,
)
from tray.model.wording import (
    ANYWAY,
    PENDING,
    cut_off,
    headline,
    hint_for,
    hint_of,
    message_of,
    state_of,
    summary,
    what_holds_up_reconnect,
)

_MOST_LINES = 6
_MOST_BUTTONS = 3  # GNOME draws no more


class Message(NamedTuple):
    title: str
    body: str
    colour: Colour
    buttons: tuple[Request, ...] = ()
    lasting: bool = True  # stays until it is withdrawn or closed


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
        lines = [names, _hint_for_all(sessions)]
    if first.verdict is Verdict.NEEDS_LOGIN and len({(s.host, s.home) for s in sessions}) == 1:
        host = "" if first.host == LOCAL else f" on {first.host}"
        lines.insert(1, f"Account: {paths.tilde(first.home)}{host}")
    return Message(title, "\n".join(filter(None, lines)), first.colour, buttons)


def _hint_for_all(sessions: Sequence[Session]) -> str:
    """They have one verdict."""
    verdict = sessions[0].verdict
    if verdict is Verdict.RECONNECTABLE and any(map(what_holds_up_reconnect, sessions)):
        return _cut([f"{one.name}: {hint_of(one)}" for one in sessions])
    return hint_for(Verdict.LOCKED_OUT if all(one.stuck for one in sessions) else verdict) or ""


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
    ready = [one for one in lost if not one.held_back]
    lines = [listed([one.label for one in ready])]
    if bypassed := [one.name for one in ready if one.bypasses]:
        lines.append(f"With permissions bypassed: {listed(bypassed)}")
    if interrupted := [one.name for one in ready if one.turn is Turn.INTERRUPTED]:
        lines.append(f"{cut_off(len(interrupted))}: {listed(interrupted)}")
    body = "\n".join(filter(None, [*lines, _cut(_held_back(lost)), "" if ready else ANYWAY]))
    return Message(title, body, Colour.BLUE, (Request(Resume, tuple(ready)),) if ready else ())


def _held_back(lost: Sequence[Absent]) -> list[str]:
    return [f"{one.label} is held back: {one.held_back}." for one in lost if one.held_back]


def overview(snapshot: Snapshot) -> Message:
    """In place of the menu, on a tray that draws none."""
    lines = [f"{session.label}: {state_of(session)}" for session in snapshot.sessions]
    buttons = buttons_for((*snapshot.sessions, *snapshot.lost))
    return Message(summary(snapshot), _cut(lines), snapshot.colour, buttons, bool(buttons))


def buttons_for(subjects: tuple[Subject, ...]) -> tuple[Request, ...]:
    requests = (offers.for_all(a, subjects) for a in offers.ACTIONS if a.has_button)
    return tuple(request for request in requests if request.subjects)[:_MOST_BUTTONS]


def report(request: Request, outcomes: Sequence[Outcome], lost: Sequence[Absent] = ()) -> Message:
    """What a press came to. `lost` are those of its host, which Resume all may have left out."""
    handled = {outcome.id for outcome in outcomes}
    is_for_all = request.action is Resume and (request.is_for_all or request.automatic)
    left_out = _held_back([one for one in lost if is_for_all and one.id not in handled])
    interrupted = [outcome for outcome in outcomes if outcome.turn is Turn.INTERRUPTED]
    if len(outcomes) + len(left_out) > 1:
        title, body = _about_several(request, outcomes, left_out, interrupted)
    else:
        title, body = _about_one(request, outcomes[0])
    missed = _subjects_of(request, [outcome for outcome in outcomes if not outcome.ok])
    buttons = buttons_for(missed) if issubclass(request.action, Resume) else ()
    if interrupted:
        buttons = (Request(Continue, _subjects_of(request, interrupted)), *buttons)[:_MOST_BUTTONS]
    if pending := [outcome for outcome in outcomes if outcome.pending]:
        buttons = (Request(CancelReconnect, _subjects_of(request, pending)),)
    if pending and all(outcome.ok or outcome.pending for outcome in outcomes):
        return Message(title, body, Colour.BLUE, buttons, lasting=False)
    all_ok = all(outcome.ok for outcome in outcomes) and not left_out
    colour = Colour.GREEN if all_ok and not interrupted else Colour.AMBER
    return Message(title, body, colour, buttons, colour is Colour.AMBER)


def _about_several(
    request: Request, outcomes: Sequence[Outcome], left_out: list[str], interrupted: list[Outcome]
) -> tuple[str, str]:
    done = [outcome for outcome in outcomes if outcome.result is Result.DONE]
    total = count(len(outcomes) + len(left_out), "session")
    details = [f"{o.label}: {message_of(o)}" for o in outcomes if o.result is not Result.DONE]
    details += left_out + [f"{o.label}: {'; '.join(o.notes)}" for o in done if o.notes]
    lines = [listed([outcome.label for outcome in done])]
    if interrupted:
        lines.append(f"{cut_off(len(interrupted))}: {listed([o.name for o in interrupted])}")
    body = "\n".join(filter(None, [*lines, _cut(details)]))
    return f"{len(done)} of {total} {request.action.done}", body


def _about_one(request: Request, outcome: Outcome) -> tuple[str, str]:
    verb, said = request.action.done, sentence(outcome.message)
    if outcome.result is Result.DONE:
        return f"{outcome.label} {verb}", "" if outcome.message == verb else said
    if outcome.pending:
        return f"{outcome.label} will be {verb}", f"{said} {PENDING}"
    what = ": nothing to do" if outcome.ok else f" was not {verb}"
    return outcome.label + what, said


def _subjects_of(request: Request, outcomes: Sequence[Outcome]) -> tuple[Subject, ...]:
    meant = {(outcome.host, outcome.id) for outcome in outcomes}
    return tuple(one for one in request.subjects if (one.host, one.id) in meant)


def sentence(clause: str) -> str:
    return clause[:1].upper() + clause[1:] + ("" if clause.endswith((".", "?", '"')) else ".")


def _cut(lines: list[str]) -> str:
    rest = len(lines) - _MOST_LINES
    return "\n".join(lines[:_MOST_LINES] + ([f"and {rest} more"] if rest > 0 else []))

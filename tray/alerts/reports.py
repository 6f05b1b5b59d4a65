"""What a press came to, and for how long that is worth saying. Pure."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from tray.actions.offers import Request
from tray.actions.reconnect import CancelReconnect, Reconnect
from tray.actions.resume import Resume
from tray.actions.send import Continue
from tray.actions.show import Show
from tray.alerts.messages import (
    MOST_BUTTONS,
    Message,
    buttons_for,
    click_for,
    cut,
    held_back,
    joined,
    titled,
)
from tray.base.text import count, listed
from tray.model import AnySession, Colour, Outcome, Result, Session, Snapshot, Turn, Verdict
from tray.model.targets import target_of
from tray.model.wording import PENDING, cut_off, hint_of, message_of
from tray.terminal import TMUX


class Report(NamedTuple):
    message: Message
    open_ends: frozenset[tuple[str, str | None]] = frozenset()  # the unmended, by host and id

    def is_outdated(self, now: Snapshot) -> bool:
        """Once each is seen to be well, or closed. One that is missing may only be starting."""
        well = (session for session in now.sessions if session.colour is Colour.GREEN)
        settled: list[AnySession] = [*well, *now.closed]
        return bool(self.open_ends) and self.open_ends <= {(one.host, one.id) for one in settled}


def report(request: Request, outcomes: Sequence[Outcome], now: Snapshot | None = None) -> Report:
    """`now` has the lost that Resume all has left out, and the sessions as they have come back."""
    now, host = now or Snapshot(), request.sessions[0].host
    handled = {outcome.id for outcome in outcomes}
    is_for_all = request.action is Resume and (request.is_for_all or request.automatic)
    lost = (one for one in now.lost if is_for_all and one.host == host)
    left_out = [one for one in lost if one.held_back and one.id not in handled]
    interrupted = [outcome for outcome in outcomes if outcome.turn is Turn.INTERRUPTED]
    missed = [outcome for outcome in outcomes if not outcome.ok]
    by_hand = _beyond_reconnect(request, now)
    if len(outcomes) + len(left_out) + len(by_hand) > 1:
        reasons = [*held_back(left_out), *(f"{one.label}: {hint_of(one)}" for one in by_hand)]
        title, body = _about_several(request, outcomes, reasons, interrupted)
    else:
        title, body = _about_one(request, outcomes[0])
        title = titled(title, outcomes[0])
    unmended: list[Outcome | AnySession] = [*missed, *interrupted, *left_out, *by_hand]
    open_ends = frozenset((one.host, one.id) for one in unmended)
    buttons = _buttons(request, missed, interrupted)
    if showing := _showing_the_moved(request, outcomes):
        buttons = (*buttons[: MOST_BUTTONS - 1], showing)
        if not open_ends:
            return Report(Message(title, body, Colour.GREEN, buttons, click=showing))
    if missed and all(outcome.pending for outcome in missed) and not by_hand:
        return Report(Message(title, body, Colour.BLUE, buttons, lasting=bool(showing)), open_ends)
    if (
        not open_ends or request.action.effect_is_visible
    ):  # which says nothing of a session's health
        colour = Colour.AMBER if open_ends else Colour.GREEN
        return Report(Message(title, body, colour, lasting=False))
    click = click_for((), tuple(s for s in now.sessions if (s.host, s.id) in open_ends))
    return Report(Message(title, body, Colour.AMBER, buttons, click=click), open_ends)


def _beyond_reconnect(request: Request, now: Snapshot) -> list[Session]:
    """Return the dropped sessions that Reconnect all could not take, so that its count is whole."""
    if request.action is not Reconnect or not request.is_for_all:
        return []
    asked = {(one.host, target_of(one)) for one in request.sessions}
    dropped = (s for s in now.sessions if s.verdict is Verdict.RECONNECTABLE)
    others = (s for s in dropped if (s.host, s.key) not in asked and not Reconnect.is_offered(s))
    return [session for session in others if session.host == request.sessions[0].host]


def _buttons(
    request: Request, missed: list[Outcome], interrupted: list[Outcome]
) -> tuple[Request, ...]:
    is_resume = issubclass(request.action, Resume)
    pending = [outcome for outcome in missed if outcome.pending]
    if pending and issubclass(request.action, Reconnect):
        return (Request(CancelReconnect, _subjects_of(request, pending)),)
    failed = [outcome for outcome in missed if not outcome.pending]
    again = buttons_for(_subjects_of(request, failed)) if is_resume else ()
    can_be_told = [outcome for outcome in interrupted if outcome.terminal in (None, TMUX)]
    going_on = [Request(Continue, _subjects_of(request, can_be_told))] if can_be_told else []
    return (*going_on, *again)[:MOST_BUTTONS]


def _showing_the_moved(request: Request, outcomes: Sequence[Outcome]) -> Request | None:
    """They are in a tmux session that the user may never have seen."""
    in_tmux = [one for one in outcomes if one.result is Result.DONE and one.terminal == TMUX]
    moved = (one for one in _subjects_of(request, in_tmux) if one.terminal not in (None, TMUX))
    return next((Request(Show, (one,)) for one in moved), None)


def _about_several(
    request: Request, outcomes: Sequence[Outcome], left_out: list[str], interrupted: list[Outcome]
) -> tuple[str, str]:
    done = [outcome for outcome in outcomes if outcome.result is Result.DONE]
    total = count(len(outcomes) + len(left_out), "session")
    undone: dict[str, list[str]] = defaultdict(list)
    for outcome in (one for one in outcomes if one.result is not Result.DONE):
        undone[message_of(outcome)].append(outcome.label)
    details = [f"{listed(labels)}: {why}" for why, labels in undone.items()]
    details += left_out + [f"{o.label}: {'; '.join(o.notes)}" for o in done if o.notes]
    lines = [listed([outcome.label for outcome in done])]
    if interrupted:
        lines.append(f"{cut_off(len(interrupted))}: {listed([o.title for o in interrupted])}")
    body = joined(*lines, cut(details))
    return f"{len(done)} of {total} {request.action.past_tense}", body


def _about_one(request: Request, outcome: Outcome) -> tuple[str, str]:
    verb, said = request.action.past_tense, _sentence(outcome.message)
    if outcome.result is Result.DONE:
        return f"{outcome.label} {verb}", "" if outcome.message == verb else said
    if outcome.pending:
        return f"{outcome.label} will be {verb}", f"{said} {PENDING}"
    what = ": nothing to do" if outcome.ok else f" was not {verb}"
    return outcome.label + what, said


def _subjects_of(request: Request, outcomes: Sequence[Outcome]) -> tuple[AnySession, ...]:
    meant = {(outcome.host, outcome.id) for outcome in outcomes}
    return tuple(one for one in request.sessions if (one.host, one.id) in meant)


def _sentence(clause: str) -> str:
    return clause[:1].upper() + clause[1:] + ("" if clause.endswith((".", "?", '"')) else ".")

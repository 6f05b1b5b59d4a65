"""This module words the notification that reports the result of a press. It does no I/O."""

from collections.abc import Sequence
from typing import NamedTuple

from tray.actions.offers import PLANNED_ACTIONS, Request
from tray.actions.pending_reconnect import CancelReconnect
from tray.actions.reconnect import Reconnect
from tray.actions.resume import Resume
from tray.actions.send import Continue
from tray.actions.show import Show
from tray.alerts.messages import (
    MAX_BUTTONS,
    Message,
    buttons_for,
    click_for,
    cut_off_line,
    first_lines,
    held_back_lines,
    join_lines,
    lines_by_reason,
    with_task,
)
from tray.base.text import as_sentence, count_noun, join_names
from tray.model import (
    Absent,
    AnySession,
    Colour,
    Outcome,
    Result,
    Session,
    Snapshot,
    Turn,
    Verdict,
)
from tray.model.hints import hint_of
from tray.model.targets import target_of
from tray.model.wording import aimed_at_host, message_of
from tray.terminal import TMUX


class Report(NamedTuple):
    """The notification about a press, with the sessions that keep it on screen."""

    message: Message
    # The host and id of each session that still needs attention after the press.
    unresolved: frozenset[tuple[str, str | None]] = frozenset()

    def is_outdated(self, snapshot: Snapshot) -> bool:
        """Return True if it had unresolved sessions, and all are now green, parked or closed.

        A session that is missing from the snapshot stays unresolved, since it may be starting.
        """
        well = (session for session in snapshot.sessions if session.colour is Colour.GREEN)
        resolved: list[AnySession] = [*well, *snapshot.parked, *snapshot.closed]
        resolved_ids = {(session.host, session.id) for session in resolved}
        return bool(self.unresolved) and self.unresolved <= resolved_ids


def build_report(
    request: Request, outcomes: Sequence[Outcome], snapshot: Snapshot | None = None
) -> Report:
    """Return the report on a request whose sessions are all on one host.

    `outcomes` must not be empty. The snapshot supplies the sessions that Resume all or Reconnect
    all had to leave out, and the resumed sessions as they are now.
    """
    snapshot = snapshot or Snapshot()
    held_back = _left_out_of_resume_all(request, outcomes, snapshot)
    manual = _left_out_of_reconnect_all(request, snapshot)
    not_ok = [outcome for outcome in outcomes if not outcome.ok]
    interrupted = [outcome for outcome in outcomes if outcome.turn is Turn.INTERRUPTED]
    need_attention: list[Outcome | AnySession] = [*not_ok, *interrupted, *held_back, *manual]
    unresolved = frozenset((session.host, session.id) for session in need_attention)

    left_out_lines = held_back_lines(held_back)
    left_out_lines += [f"{session.label}: {hint_of(session)}" for session in manual]
    if len(outcomes) + len(left_out_lines) > 1:
        title, body = _word_several_outcomes(request, outcomes, left_out_lines)
    else:
        title, body = _word_one_outcome(request, outcomes[0])
        title = with_task(title, outcomes[0])

    buttons = _follow_up_buttons(request, not_ok, interrupted)
    show_moved = _show_session_moved_to_tmux(request, outcomes)
    if show_moved:
        buttons = (*buttons[: MAX_BUTTONS - 1], show_moved)

    if show_moved and not unresolved:
        return Report(Message(title, body, Colour.GREEN, buttons=buttons, click=show_moved))
    # Their sessions are green whatever the outcome, so that must not withdraw a report on these.
    is_planned = issubclass(request.action, PLANNED_ACTIONS)
    if not_ok and all(outcome.pending for outcome in not_ok) and not manual:
        message = Message(title, body, Colour.BLUE, buttons=buttons, is_persistent=bool(show_moved))
        return Report(message) if is_planned else Report(message, unresolved)
    if not unresolved:
        return Report(Message(title, body, Colour.GREEN, is_persistent=False))
    if is_planned:
        return Report(Message(title, body, Colour.AMBER))
    if request.action.effect_is_visible:
        # A failed Show, for example, says nothing of the session's health, so it does not stay.
        return Report(Message(title, body, Colour.AMBER, is_persistent=False))

    to_show = tuple(
        session for session in snapshot.sessions if (session.host, session.id) in unresolved
    )
    message = Message(title, body, Colour.AMBER, buttons=buttons, click=click_for((), to_show))
    return Report(message, unresolved)


def _left_out_of_resume_all(
    request: Request, outcomes: Sequence[Outcome], snapshot: Snapshot
) -> list[Absent]:
    """Return the held-back sessions of the request's host that the request did not try.

    The list is empty unless the request is Resume all or an automatic resume.
    """
    if request.action is not Resume or not (request.is_for_all or request.automatic):
        return []
    host = request.sessions[0].host
    tried = {outcome.id for outcome in outcomes}
    return [
        lost
        for lost in snapshot.lost
        if lost.host == host and lost.held_back and lost.id not in tried
    ]


def _left_out_of_reconnect_all(request: Request, snapshot: Snapshot) -> list[Session]:
    """Return the dropped sessions of the request's host that Reconnect all could not take.

    Those are the ones that do not offer Reconnect. The list is empty for any other request.
    """
    if request.action is not Reconnect or not request.is_for_all:
        return []
    host = request.sessions[0].host
    requested = {(session.host, target_of(session)) for session in request.sessions}
    left_out = []
    for session in snapshot.sessions:
        if session.host != host or session.verdict is not Verdict.RECONNECTABLE:
            continue
        if (session.host, session.key) not in requested and not Reconnect.is_offered(session):
            left_out.append(session)
    return left_out


def _word_several_outcomes(
    request: Request, outcomes: Sequence[Outcome], left_out_lines: list[str]
) -> tuple[str, str]:
    """Return a title such as "2 of 3 sessions resumed", and a body with the details.

    `left_out_lines` has one line for each session that was not tried. Those count in the total.
    """
    done = [outcome for outcome in outcomes if outcome.result is Result.DONE]
    not_done = [outcome for outcome in outcomes if outcome.result is not Result.DONE]
    total = count_noun(len(outcomes) + len(left_out_lines), "session")
    title = f"{len(done)} of {total} {request.action.past_tense}"

    lines = [join_names([outcome.label for outcome in done])]
    if interrupted := [outcome.title for outcome in outcomes if outcome.turn is Turn.INTERRUPTED]:
        lines.append(cut_off_line(interrupted))

    details = lines_by_reason((outcome.label, message_of(outcome)) for outcome in not_done)
    details += left_out_lines
    for outcome in done:
        if outcome.notes:
            notes = aimed_at_host("; ".join(outcome.notes), outcome.host)
            details.append(f"{outcome.label}: {notes}")
    return title, join_lines(*lines, first_lines(details))


def _word_one_outcome(request: Request, outcome: Outcome) -> tuple[str, str]:
    """Return the title and the body of a report about a single session."""
    verb = request.action.past_tense
    detail = as_sentence(message_of(outcome))
    if outcome.result is Result.DONE:
        return _word_success(outcome, verb)
    if outcome.pending:
        return f"{outcome.label} will be {verb}", detail
    if outcome.ok:
        return f"{outcome.label}: nothing to do", detail
    if outcome.result is Result.FAILED:  # a part of it may have been done
        return f"{request.action.label_for(request.sessions[0])} failed for {outcome.label}", detail
    return f"{outcome.label} was not {verb}", detail


def _word_success(outcome: Outcome, verb: str) -> tuple[str, str]:
    """Return the title and the body for one success, without saying the verb in both.

    A message such as "updated to 2.1.358; ..." begins with the verb, and that part is the title.
    """
    first_part, _, other_parts = outcome.message.partition("; ")
    if not first_part.startswith(verb):
        return f"{outcome.label} {verb}", as_sentence(message_of(outcome))
    body = as_sentence(aimed_at_host(other_parts, outcome.host)) if other_parts else ""
    return f"{outcome.label} {first_part}", body


def _follow_up_buttons(
    request: Request, not_ok: list[Outcome], interrupted: list[Outcome]
) -> tuple[Request, ...]:
    """Return the buttons for the report on a request, three at most.

    If a reconnect is pending, there is only Cancel. Otherwise there is Continue for the sessions in
    `interrupted` that are in tmux or in no known terminal, and after a Resume whatever is on offer
    for the sessions that could not be resumed.
    """
    pending = [outcome for outcome in not_ok if outcome.pending]
    if pending and issubclass(request.action, Reconnect):
        return (Request(CancelReconnect, _sessions_for(request, pending)),)

    buttons = []
    if can_be_typed_in := [outcome for outcome in interrupted if outcome.terminal in (None, TMUX)]:
        buttons.append(Request(Continue, _sessions_for(request, can_be_typed_in)))
    if issubclass(request.action, Resume):
        failed = [outcome for outcome in not_ok if not outcome.pending]
        buttons.extend(buttons_for(_sessions_for(request, failed)))
    return tuple(buttons[:MAX_BUTTONS])


def _show_session_moved_to_tmux(request: Request, outcomes: Sequence[Outcome]) -> Request | None:
    """Return a Show request for the first session that moved to tmux from another terminal.

    Returns None if none did. Such a session is in a tmux session that the user may never have seen.
    """
    in_tmux = [
        outcome
        for outcome in outcomes
        if outcome.result is Result.DONE and outcome.terminal == TMUX
    ]
    for session in _sessions_for(request, in_tmux):
        if session.terminal not in (None, TMUX):
            return Request(Show, (session,))
    return None


def _sessions_for(request: Request, outcomes: Sequence[Outcome]) -> tuple[AnySession, ...]:
    """Return the sessions of the request that these outcomes are about."""
    ids = {(outcome.host, outcome.id) for outcome in outcomes}
    return tuple(session for session in request.sessions if (session.host, session.id) in ids)

"""This module builds the `Session` that the user sees from an `Observation`. Nothing here does I/O.

`describe` is the main function. After it come the steps that a scan applies to the sessions that
it has built (a program's own rules, marking duplicates and leads), and the text for `explain`.
"""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from tray.base import paths
from tray.base.text import join_names, one_line, to_iso
from tray.claude import commands, links
from tray.claude.transcripts.conversation import TurnSource
from tray.judge import facts, turns
from tray.judge.rules import Rule, classify
from tray.judge.safety import Obstacle, refusal_to_end, refusal_to_reconnect, refusal_to_type
from tray.model import (
    Activity,
    Judgement,
    Link,
    Memory,
    Observation,
    ScanWarning,
    Session,
    Verdict,
    WarningKind,
    hints,
    wording,
)
from tray.terminal import Ability

RECONNECTABLE_LINKS = (Link.DROPPED, Link.HELD_ELSEWHERE)  # Reconnect or Take back can fix these
_STUCK_SECONDS = 1800  # a session that has been reconnecting for longer than this is stuck
_MAX_NAME_LENGTH = 80
_MAX_VERSION_LENGTH = 40
_INPUT_ABILITIES = Ability.KEY | Ability.TYPE


def describe(seen: Observation) -> tuple[Session, Memory]:
    """Judge an observation. Return the session to show, and the memory to store for its process.

    Fields that need more than the observation, such as `turn`, are left at their defaults.
    """
    judgement = classify(seen)
    memory = _updated_memory(seen, judgement)

    pane = seen.pane
    is_asking = judgement.verdict in (Verdict.NEEDS_HUMAN, Verdict.NEEDS_TRUST)
    needs_reconnect = judgement.link in RECONNECTABLE_LINKS
    reconnect_refusal = refusal_to_reconnect(seen) if needs_reconnect else None
    reconnect_obstacle = reconnect_refusal.obstacle if reconnect_refusal else None
    is_retrying = judgement.verdict is Verdict.RECONNECTING and not seen.home_state.is_offline
    restart_refusal = refusal_to_end(seen)
    version = seen.file.version if seen.file else None
    error = facts.last_turn_error(seen)
    session = Session(
        key=seen.key,
        id=_conversation_id(seen),
        name=_session_name(seen),
        verdict=Verdict(judgement.verdict),
        link=judgement.link,
        activity=judgement.activity,
        evidence=judgement.evidence,
        refusal=refusal_to_type(seen),
        since=memory.since,
        home=str(seen.home),
        cwd=seen.cwd,
        pid=seen.pid,
        pane=pane.id if pane else None,
        socket=pane.socket if pane else None,
        position=one_line(pane.position) if pane else None,
        url=_page_url(seen) if judgement.link is Link.CONNECTED else None,
        detail=facts.question_of(seen) if is_asking else None,
        observation=seen if memory == seen.memory else replace(seen, memory=memory),
        lead=seen.invocation.lead or None,
        has_key=bool(seen.key_bindings.reconnect),
        reconnect_refusal=str(reconnect_refusal) if reconnect_refusal else None,
        prompt_is_hidden=reconnect_obstacle is Obstacle.NO_BOX,
        pending=memory.pending is not None,
        stuck=is_retrying and not seen.is_server and seen.now - memory.since > _STUCK_SECONDS,
        folder_name=folder_name(seen.cwd) if seen.file and seen.file.is_unnamed else None,
        limited_until=error.limited_until if error else None,
        limit_resets_at=error.resets_at if error and error.resets_at else None,
        terminal=_terminal_name(seen),
        abilities=_abilities(seen),
        task=seen.conversation.task,
        background=turns.background_of(seen),
        next_run=turns.next_run(seen),
        scheduled_round=seen.conversation.turn_start.source is TurnSource.SCHEDULE,
        in_editor=seen.editor is not None,
        outage=seen.is_in_an_outage,
        starting=_is_starting(seen, judgement),
        version=one_line(version, _MAX_VERSION_LENGTH) if version else None,
        update_pending=memory.update_pending,
        restart_refusal=str(restart_refusal) if restart_refusal else None,
    )
    return session, memory


def may_change_with_time(seen: Observation) -> bool:
    """Return True if the same observation could be judged differently a few seconds later.

    `seen.memory` must be as `describe` updated it. The end of `starting` is not covered here.
    """
    memory = seen.memory
    if memory.verdict == Verdict.RECONNECTING or seen.link_is_silent:
        return True
    if turns.background_of(seen):
        return True
    if seen.now < memory.up_at:  # the clock has been set back
        return True
    if memory.attempts and seen.now - memory.attempts[-1] < facts.SETTLE_SECONDS:
        return True
    noticed_at = memory.notice.at if memory.notice else 0
    return seen.now - noticed_at < facts.SETTLE_SECONDS


def folder_name(cwd: str) -> str | None:
    """Return the last part of the path as one line of at most 80 characters, or None if empty."""
    return one_line(os.path.basename(cwd), _MAX_NAME_LENGTH) or None


def _conversation_id(seen: Observation) -> str | None:
    """Return the id in the session file, or else the ledger's, or None if neither is known."""
    if seen.file:
        return seen.file.session_id
    return seen.known_as.id if seen.known_as else None


def _session_name(seen: Observation) -> str:
    """Return the name from the session file, ledger or command line; else the folder or pid."""
    name = None
    if seen.file:
        name = seen.file.name
    elif seen.known_as:
        name = seen.known_as.name
    name = name or commands.session_name_in(seen.invocation) or ""

    folder = os.path.basename(seen.cwd)
    if seen.is_server:
        folder += " server"
    return (
        one_line(name, _MAX_NAME_LENGTH) or one_line(folder, _MAX_NAME_LENGTH) or f"pid {seen.pid}"
    )


def _terminal_name(seen: Observation) -> str | None:
    """Return the name of the pane's terminal, or else of the terminal program, or None."""
    if seen.pane:
        return seen.pane.terminal
    return seen.terminal_program.name if seen.terminal_program else None


def _abilities(seen: Observation) -> Ability:
    """Return what the terminal can do with the session's pane. Without a pane, that is nothing.

    KEY and TYPE are left out if the session runs inside another program, such as Neovim.
    """
    if seen.pane is None:
        return Ability(0)
    if seen.is_nested:
        return seen.pane.abilities & ~_INPUT_ABILITIES
    return seen.pane.abilities


def _is_starting(seen: Observation, judgement: Judgement) -> bool:
    """Return True if the session seems to be just starting or exiting, rather than in trouble.

    That is so before `grace_until`, if it is `unknown` and has no session file, or is
    `reconnecting` and has never been connected. A halted or unreadable session never counts.
    """
    if seen.now >= seen.grace_until or seen.process in facts.HALTED_STATES or seen.blind:
        return False
    if judgement.verdict is Verdict.RECONNECTING:
        has_been_up = seen.file and seen.file.was_connected and seen.memory.up_at
        return not has_been_up
    return judgement.verdict is Verdict.UNKNOWN and seen.file is None


def _page_url(seen: Observation) -> str | None:
    """Return the URL of the session's page on claude.ai, or None if it is not known."""
    if seen.is_server and seen.screen:
        return links.server_mode_page_url(seen.screen)
    return links.session_page_url(seen.file)


def _updated_memory(seen: Observation, judgement: Judgement) -> Memory:
    """Return `seen.memory` with the link's history, the verdict and its start brought up to date.

    A pending press on Reconnect is dropped if the link has come up, or has another kind of trouble.
    """
    memory = facts.link_history(seen)
    connected = judgement.link is Link.CONNECTED
    if connected and (memory.attempts or not memory.connected):  # the link has just come up
        memory = memory._replace(up_at=seen.now, attempts=())

    # A pending press is kept only for the drop, and the kind of drop, that it was meant for.
    is_the_same_drop = memory.up_at <= seen.memory.up_at
    # `memory.pending` holds the `Link` that the press found.
    may_be_the_same_link = judgement.link in (memory.pending, Link.RECONNECTING, Link.UNKNOWN)
    pending = memory.pending if is_the_same_drop and may_be_the_same_link else None

    silent_since: float = 0
    if seen.link_is_silent:
        silent_since = memory.silent_since or seen.now

    if memory.verdict == judgement.verdict:
        since = memory.since
    elif memory.verdict:
        since = seen.now
    else:  # this is the first scan of the process
        since = _estimate_verdict_start(seen, judgement) or seen.now

    return memory._replace(
        connected=connected,
        verdict=judgement.verdict,
        since=min(since, seen.now),
        pending=pending,
        silent_since=silent_since,
    )


def _estimate_verdict_start(seen: Observation, judgement: Judgement) -> float:
    """Estimate from the files when a verdict began that no earlier scan saw. 0 means unknown."""
    if seen.file is None:
        return 0
    notice = facts.current_notice(seen)
    error = facts.last_turn_error(seen)
    if error and judgement.verdict in (Verdict.API_STALLED, Verdict.NEEDS_LOGIN):
        began_at = error.at
    elif judgement.activity is Activity.GATE or judgement.verdict is Verdict.API_STALLED:
        began_at = seen.file.status_at
    elif notice and judgement.verdict is not Verdict.LOCAL_ONLY:
        began_at = notice.at
    else:
        began_at = 0
    return max(began_at, seen.file.started_at)


def with_custom_rules(session: Session, rules: Sequence[Rule]) -> Session:
    """Return the session with the verdict and evidence that a program's own rules give it.

    A rule that raises makes the verdict `unknown`. A session without an `observation` is returned
    unchanged. Nothing is stored.
    """
    seen = session.observation
    if seen is None:
        return session
    try:
        judgement = classify(seen, rules)
        verdict = Verdict(judgement.verdict)
        evidence = judgement.evidence
    except Exception as error:
        verdict = Verdict.UNKNOWN
        evidence = one_line(f"one of your rules failed: {error!r}")

    since = session.since
    if verdict is not session.verdict and seen.now:
        since = seen.now
    return replace(session, verdict=verdict, evidence=evidence, since=since)


def mark_duplicates(sessions: Sequence[Session]) -> list[Session]:
    """Return the sessions, with `also_open_in` set on each whose conversation is open twice."""
    duplicates_by_id = _duplicates_by_id(sessions)
    marked = []
    for session in sessions:
        duplicates = duplicates_by_id.get(session.id, [])
        if session in duplicates:
            other_places = [other.place for other in duplicates if other is not session]
            session = replace(session, also_open_in=join_names(other_places))
        marked.append(session)
    return marked


def mark_leads(sessions: Sequence[Session]) -> list[Session]:
    """Return the sessions, with a `restart_refusal` on each that leads running teammates."""
    lead_ids = {session.lead for session in sessions if session.lead}
    marked = []
    for session in sessions:
        if session.id in lead_ids and not session.restart_refusal:
            session = replace(session, restart_refusal="its teammates are still running")
        marked.append(session)
    return marked


def duplicate_warnings(sessions: Sequence[Session]) -> list[ScanWarning]:
    """Return a warning for each conversation that is open in more than one process."""
    warnings = []
    for duplicates in _duplicates_by_id(sessions).values():
        labels = join_names(sorted(session.label for session in duplicates))
        problem = f"One conversation is open in two places, and each copy can act on it: {labels}."
        text = f"{problem} {hints.OPEN_TWICE_ADVICE}"
        warnings.append(ScanWarning(WarningKind.OPEN_TWICE, text))
    return warnings


def _duplicates_by_id(sessions: Sequence[Session]) -> dict[str | None, list[Session]]:
    """Return the live sessions of each conversation that has more than one, by conversation id."""
    by_id: dict[str | None, list[Session]] = defaultdict(list)
    for session in sessions:
        seen = session.observation
        if session.id and seen and seen.process not in ("gone", "defunct"):
            by_id[session.id].append(session)
    return {session_id: members for session_id, members in by_id.items() if len(members) > 1}


def explanation_of(session: Session) -> dict[str, str]:
    """Return the lines that `explain` prints, as text by heading. One with no text is left out."""
    lines = {
        "task": session.task,
        "because": session.evidence,
        "detail": session.detail,
        "background": wording.background_text(session),
    }
    seen = session.observation
    if seen and seen.process != "gone":
        lines |= _process_explanation(session, seen)
    lines |= {
        "attempts": f"{session.failed_attempts} failed" if session.failed_attempts else None,
        "since": to_iso(session.since),
        "id": session.id,
        "folder": paths.with_tilde(session.cwd),
        "hint": hints.hint_of(session),
    }
    return {heading: text for heading, text in lines.items() if text}


def _process_explanation(session: Session, seen: Observation) -> dict[str, str | None]:
    """Return the lines of `explain` about the session's process, by heading. None omits a line."""
    link, link_evidence = facts.link_of(seen)
    activity, activity_evidence = facts.activity_of(seen)
    return {
        "link": f"{link}: {link_evidence}",
        "activity": f"{activity}: {activity_evidence}",
        "typing": f"refused: {session.refusal}" if session.refusal else "safe",
        "key": "bound" if session.has_key else "not bound. Run `claude-tray setup` to bind it.",
        "reconnect": f"refused: {session.reconnect_refusal}" if session.reconnect_refusal else None,
        "process": f"pid {seen.pid}, {seen.process}",
        "version": f"{session.version}, outdated" if session.outdated else session.version,
        "pane": f"{seen.pane.id} on {paths.with_tilde(seen.pane.socket)}" if seen.pane else None,
    }

"""From an observation to the session that every surface shows. Pure.

A conversation that is open in more than one process. Pure.

Why a session has its verdict.
"""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from tray.base import paths
from tray.base.text import iso, listed, plain
from tray.claude import commands, links
from tray.claude.transcripts.conversation import Source
from tray.judge import facts, turns
from tray.judge.rules import Rule, classify
from tray.judge.safety import refusal_to_reconnect, refusal_to_type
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
    wording,
)
from tray.model.wording import LEAVE_ONE
from tray.terminal import Ability

MENDABLE = (Link.DROPPED, Link.HELD_ELSEWHERE)
_STUCK_SECONDS = 1800
_SENDS_KEYS = Ability.KEY | Ability.TYPE


def describe(seen: Observation) -> tuple[Session, Memory]:
    """The session, and what to remember of it from now on."""
    judgement = classify(seen)
    memory = _remember(seen, judgement)
    pane = seen.pane
    is_asking = judgement.verdict in (Verdict.NEEDS_HUMAN, Verdict.NEEDS_TRUST)
    in_the_way = refusal_to_reconnect(seen) if judgement.link in MENDABLE else None
    is_retrying = judgement.verdict is Verdict.RECONNECTING and not seen.home_state.is_offline
    session = Session(
        key=seen.key,
        id=id_of(seen),
        name=name_of(seen),
        verdict=Verdict(judgement.verdict),
        link=judgement.link,
        activity=judgement.activity,
        evidence=judgement.evidence,
        refusal=refusal_to_type(seen),
        since=memory.since,
        home=str(seen.home),
        cwd=seen.cwd,
        pid=seen.pid,
        pane=pane and pane.id,
        socket=pane and pane.socket,
        position=pane and plain(pane.position),
        url=_url(seen) if judgement.link is Link.CONNECTED else None,
        detail=facts.question_of(seen) if is_asking else None,
        observation=seen if memory == seen.memory else replace(seen, memory=memory),
        lead=seen.invocation.lead or None,
        has_key=bool(seen.key_bindings.reconnect),
        reconnect_refusal=in_the_way and str(in_the_way),
        pending=memory.pending is not None,
        stuck=is_retrying and not seen.is_server and seen.now - memory.since > _STUCK_SECONDS,
        folder_name=folder_name(seen.cwd) if seen.file and seen.file.is_unnamed else None,
        limited_until=error.limited_until if (error := facts.failed_turn(seen)) else None,
        terminal=pane.terminal if pane else seen.terminal_program and seen.terminal_program.name,
        abilities=_abilities(seen),
        task=seen.conversation.task,
        background=turns.background_of(seen),
        next_run=turns.next_run(seen),
        scheduled_round=seen.conversation.opening.source is Source.SCHEDULE,
        in_editor=seen.editor is not None,
        outage=seen.is_in_an_outage,
        starting=_is_starting(seen, judgement),
    )
    return session, memory


def may_change_with_time(seen: Observation) -> bool:
    """Whether the same observation could be judged otherwise in a few seconds."""
    memory = seen.memory
    if memory.verdict == Verdict.RECONNECTING or seen.link_is_silent:
        return True
    if turns.background_of(seen):
        return True
    moments = [*memory.attempts[-1:], memory.notice.at if memory.notice else 0]
    return seen.now < memory.up_at or any(seen.now - at < facts.SETTLE_SECONDS for at in moments)


def id_of(seen: Observation) -> str | None:
    if seen.file is None:
        return seen.known_as and seen.known_as[0]
    return seen.file.session_id


def name_of(seen: Observation) -> str:
    known = seen.file.name if seen.file else seen.known_as and seen.known_as[1]
    given = known or commands.name_given(seen.invocation) or ""
    folder = os.path.basename(seen.cwd) + (" server" if seen.is_server else "")
    return plain(given, 80) or plain(folder, 80) or f"pid {seen.pid}"


def folder_name(cwd: str) -> str | None:
    return plain(os.path.basename(cwd), 80) or None


def _abilities(seen: Observation) -> Ability:
    if seen.pane is None:
        return Ability(0)
    return seen.pane.abilities & ~_SENDS_KEYS if seen.is_nested else seen.pane.abilities


def _is_starting(seen: Observation, judgement: Judgement) -> bool:
    """Return True while a session only lacks its file, or makes its first connection."""
    if seen.now >= seen.grace_until or seen.process in facts.HALTED or seen.blind:
        return False
    if judgement.verdict is Verdict.RECONNECTING:
        return not (seen.file and seen.file.was_connected and seen.memory.up_at)
    return judgement.verdict is Verdict.UNKNOWN and seen.file is None


def _url(seen: Observation) -> str | None:
    if seen.is_server and seen.screen:
        return links.page_of_server(seen.screen)
    return links.page_of_session(seen.file)


def _remember(seen: Observation, judgement: Judgement) -> Memory:
    memory = facts.recall(seen)
    connected = judgement.link is Link.CONNECTED
    if connected and (memory.attempts or not memory.connected):
        memory = memory._replace(up_at=seen.now, attempts=())
    is_the_same_drop = memory.up_at <= seen.memory.up_at
    may_still_be = (memory.pending, Link.RECONNECTING, Link.UNKNOWN)
    if not (is_the_same_drop and judgement.link in may_still_be):
        memory = memory._replace(pending=None)
    silent_since = (memory.silent_since or seen.now) if seen.link_is_silent else 0
    memory = memory._replace(silent_since=silent_since)
    since = min(memory.since, seen.now)
    if memory.verdict != judgement.verdict:
        since = seen.now if memory.verdict else min(_began(seen, judgement) or seen.now, seen.now)
    return memory._replace(connected=connected, verdict=judgement.verdict, since=since)


def _began(seen: Observation, judgement: Judgement) -> float:
    """The files' best word on a state that began before anyone was watching."""
    if seen.file is None:
        return 0
    notice, error = facts.current_notice(seen), facts.failed_turn(seen)
    moment = notice.at if notice and judgement.verdict is not Verdict.LOCAL_ONLY else 0
    if judgement.activity is Activity.GATE or judgement.verdict is Verdict.API_STALLED:
        moment = seen.file.status_at
    if error and judgement.verdict in (Verdict.API_STALLED, Verdict.NEEDS_LOGIN):
        moment = error.at
    return max(moment, seen.file.started_at)


def by_other_rules(session: Session, rules: Sequence[Rule]) -> Session:
    """As a program's own rules see it. Nothing is remembered of that, and no rule can break it."""
    seen = session.observation
    if seen is None:
        return session
    try:
        judgement = classify(seen, rules)
        verdict, evidence = Verdict(judgement.verdict), judgement.evidence
    except Exception as error:
        verdict, evidence = Verdict.UNKNOWN, plain(f"a rule failed: {error!r}")
    since = session.since if verdict is session.verdict else seen.now or session.since
    return replace(session, verdict=verdict, evidence=evidence, since=since)


def mark_duplicates(sessions: Sequence[Session]) -> list[Session]:
    twins = _duplicates(sessions)

    def marked(session: Session) -> Session:
        copies = twins.get(session.id, [])
        if session not in copies:
            return session
        others = [one.place for one in copies if one is not session]
        return replace(session, also_open_in=listed(others))

    return list(map(marked, sessions))


def duplicate_warnings(sessions: Sequence[Session]) -> list[ScanWarning]:
    return [
        ScanWarning(
            WarningKind.OPEN_TWICE,
            f"One conversation is open as {listed(sorted(one.label for one in copies))}, "
            f"and each can act on it. {LEAVE_ONE}",
        )
        for copies in _duplicates(sessions).values()
    ]


def _duplicates(sessions: Sequence[Session]) -> dict[str | None, list[Session]]:
    copies: dict[str | None, list[Session]] = defaultdict(list)
    for session in sessions:
        seen = session.observation
        if session.id and seen and seen.process not in ("gone", "defunct"):
            copies[session.id].append(session)
    return {conversation: group for conversation, group in copies.items() if len(group) > 1}


def explanation_of(session: Session) -> dict[str, str]:
    found = {
        "task": session.task,
        "because": session.evidence,
        "detail": session.detail,
        "background": wording.background_of(session),
    }
    if (seen := session.observation) and seen.process != "gone":
        found |= {
            "link": "{}: {}".format(*facts.link_of(seen)),
            "activity": "{}: {}".format(*facts.activity_of(seen)),
            "typing": f"refused: {session.refusal}" if session.refusal else "safe",
            "key": "bound" if session.has_key else "not bound; `claude-tray setup` adds it",
            "reconnect": session.reconnect_refusal and f"refused: {session.reconnect_refusal}",
            "process": f"pid {seen.pid}, {seen.process}",
            "version": seen.file.version if seen.file else None,
            "pane": seen.pane and f"{seen.pane.id} on {paths.tilde(seen.pane.socket)}",
        }
    found |= {
        "attempts": f"{session.failed_attempts} failed" if session.failed_attempts else None,
        "since": iso(session.since),
        "id": session.id,
        "folder": paths.tilde(session.cwd),
        "hint": wording.hint_of(session),
    }
    return {heading: text for heading, text in found.items() if text}

"""The JSON that commands print. See docs/commands.md.

Each field is a promise, so each is named here: a new attribute does not become one by itself.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from tray.base.text import iso
from tray.model import Absent, Check, Host, Outcome, Session, Snapshot, Subject
from tray.model.wording import hint_of
from tray.terminal import Ability

if TYPE_CHECKING:
    from tray.claude import PostMortem, Prompt, Summary

FORMAT = 1
Json = dict[str, Any]


def document(**fields: object) -> Json:
    return {"format": FORMAT, **fields}


def snapshot_json(snapshot: Snapshot) -> Json:
    return document(
        worst=snapshot.worst,
        sessions=[session_json(session) for session in snapshot.sessions],
        lost=[absent_json(absent) for absent in snapshot.lost],
        closed=[absent_json(absent) for absent in snapshot.closed],
        hosts=[host_json(host) for host in snapshot.hosts],
        blind_spots=snapshot.blind_spots,
        warnings=snapshot.warnings,
    )


def host_json(host: Host) -> Json:
    return {"name": host.name, "state": host.state, **({"error": host.error} if host.error else {})}


def session_json(session: Session) -> Json:
    return {
        "key": session.key,
        "id": session.id,
        "name": session.name,
        "verdict": session.verdict,
        "link": session.link,
        "activity": session.activity,
        "evidence": session.evidence,
        "refusal": session.refusal,
        "since": iso(session.since),
        "host": session.host,
        "home": session.home,
        "cwd": session.cwd,
        "pid": session.pid,
        "pane": session.pane,
        "socket": session.socket,
        "position": session.position,
        "url": session.url,
        "detail": session.detail,
        "failed_attempts": session.failed_attempts,
        "attended": session.attended,
        "stale": session.stale,
        "hint": hint_of(session),
        **_turn_json(session),
        "lead": session.lead,
        "held_back": session.held_back,
        "has_key": session.has_key,
        "reconnect_refusal": session.reconnect_refusal,
        "pending": session.pending,
        "stuck": session.stuck,
        "title": session.title,
        "last_words": session.last_words,
        "limited_until": session.limited_until,
        "in_view": session.in_view,
        "terminal": session.terminal,
        "abilities": [str(one.name).lower() for one in Ability if session.can(one)],
        "also_open_in": session.also_open_in,
        "lacks": session.lacks,
        "launcher": session.launcher,
        "continue_at": session.continue_at and iso(session.continue_at),
    }


def absent_json(absent: Absent) -> Json:
    return {
        "id": absent.id,
        "name": absent.name,
        "host": absent.host,
        "cwd": absent.cwd,
        "position": absent.position,
        "last_seen": iso(absent.last_seen),
        "flags": absent.flags,
        "loss": absent.loss,
        "error": absent.error,
        **_turn_json(absent),
        "held_back": absent.held_back,
        "bypasses": absent.bypasses,
        "title": absent.title,
        "terminal": absent.terminal,
        "waits_for": absent.waits_for,
        "pending": absent.pending,
        "launcher": absent.launcher,
        "lost_with": absent.lost_with,
    }


def _turn_json(subject: Subject) -> Json:
    since = subject.turn_since if subject.turn else None
    return {"turn": subject.turn, "turn_since": iso(since) if since else None}


def outcome_json(outcome: Outcome) -> Json:
    """As the log keeps it."""
    return {
        "action": outcome.action,
        "result": outcome.result,
        "message": outcome.message,
        "name": outcome.name,
        "id": outcome.id,
        "host": outcome.host,
        "position": outcome.position,
        "title": outcome.title,
        "terminal": outcome.terminal,
    }


def outcomes_json(outcomes: Iterable[Outcome]) -> Json:
    rows = [
        outcome_json(one)
        | {"refusal": one.refusal, "turn": one.turn, "notes": one.notes, "pending": one.pending}
        | {"verdict": one.verdict, "evidence": one.evidence}
        for one in outcomes
    ]
    return document(outcomes=rows)


def check_json(check: Check) -> Json:
    return {"name": check.name, "state": check.state, "found": check.found, "fix": check.fix}


def summary_json(summary: "Summary", state: str) -> Json:
    return {
        "id": summary.id,
        "path": str(summary.path) if summary.size else None,
        "title": summary.title,
        "first_message": summary.first_message,
        "turns": summary.turns,
        "cwd": summary.cwd,
        "forked_from": summary.forked_from,
        "started_at": summary.started_at and iso(summary.started_at),
        "updated_at": iso(summary.updated_at),
        "size": summary.size,
        "interactive": summary.interactive,
        "state": state,
        "live": state == "live",
    }


def post_mortem_json(found: "PostMortem") -> Json:
    return {
        "last_tool": found.last_tool,
        "command": found.command,
        "exit_code": found.exit_code,
        "result_tail": found.result_tail,
        "final_reply": found.final_reply,
        "interrupted": found.interrupted,
        "in_tool": found.in_tool,
        "last_at": found.last_at and iso(found.last_at),
    }


def prompt_json(prompt: "Prompt") -> Json:
    return {
        "text": prompt.text,
        "at": iso(prompt.at),
        "project": prompt.project,
        "session_id": prompt.session_id,
        "pasted": prompt.pasted,
    }

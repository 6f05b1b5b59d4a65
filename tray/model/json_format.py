"""The JSON that commands print, and that is read back from a host. See docs/commands.md.

Each field is a promise, so each is named here: a new attribute does not become one by itself. One
line in a table declares a field for both writing and reading.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from tray.base.masking import masked
from tray.base.text import iso
from tray.claude import links
from tray.claude.transcripts.background_work import Kind
from tray.model import (
    Absent,
    Activity,
    BackgroundWork,
    Check,
    Host,
    Link,
    Outcome,
    Result,
    Session,
    Snapshot,
    Turn,
    Verdict,
    json_fields,
)
from tray.model.json_fields import HANDLE, SWITCH, Fields, member, moment, number, text
from tray.model.wording import hint_of
from tray.terminal import Ability

if TYPE_CHECKING:
    from tray.claude import PostMortem, Prompt, Summary

FORMAT = 1
Json = json_fields.Json

_NAMING: Fields = {
    "id": HANDLE,
    "name": text(160, ""),
    "title": text(160, ""),
    "host": text(80, ""),
    "position": text(),
    "terminal": text(40),
}
_OF_ANY_SESSION: Fields = {
    **_NAMING,
    "task": text(),
    "cwd": text(default=""),
    "turn": member(Turn),
    "turn_since": moment(),
    "held_back": text(600),
    "launcher": text(40),
    "pending": SWITCH,
}
_BACKGROUND_WORK: Fields = {
    "kind": member(Kind, Kind.SHELL),
    "description": text(default=""),
    "since": moment(0),
}
SESSION: Fields = {
    "key": HANDLE,
    **_OF_ANY_SESSION,
    "verdict": member(Verdict, Verdict.UNKNOWN),
    "link": member(Link, Link.UNKNOWN),
    "activity": member(Activity, Activity.UNKNOWN),
    "evidence": text(default=""),
    "refusal": text(),
    "since": moment(0),
    "home": text(default=""),
    "pid": number(2**31),
    "pane": HANDLE,
    "socket": text(),
    "url": json_fields.matching(links.PAGE),
    "detail": json_fields.quotation(),
    "failed_attempts": number(100, 0),
    "attended": SWITCH,
    "stale": SWITCH,
    "lead": HANDLE,
    "has_key": SWITCH,
    "reconnect_refusal": text(),
    "stuck": SWITCH,
    "last_words": json_fields.quotation(),
    "limited_until": text(40),
    "in_view": SWITCH,
    "abilities": json_fields.flags(Ability),
    "also_open_in": text(),
    "lacks": text(600),
    "continue_at": moment(),
    "background": json_fields.objects(BackgroundWork, _BACKGROUND_WORK, 100),
    "next_run": moment(),
    "scheduled_round": SWITCH,
    "in_editor": SWITCH,
    "starting": SWITCH,
    "outage": SWITCH,
    "next_try": moment(),
}
ABSENT: Fields = {
    **_OF_ANY_SESSION,
    "last_seen": moment(0),
    "flags": json_fields.texts(100),
    "loss": text(80, ""),
    "error": text(),
    "bypasses": SWITCH,
    "waits_for": text(),
    "lost_with": text(20),
}
_LOGGED_OUTCOME: Fields = {
    "action": text(20, ""),
    "result": member(Result, Result.FAILED),
    "message": text(600, ""),
    **_NAMING,
}
OUTCOME: Fields = {
    **_LOGGED_OUTCOME,
    "turn": member(Turn),
    "notes": json_fields.texts(5),
    "pending": SWITCH,
    "verdict": member(Verdict),
    "evidence": text(),
    "task": text(),
}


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
    return json_fields.written(session, SESSION) | {"hint": hint_of(session)}


def absent_json(absent: Absent) -> Json:
    return json_fields.written(absent, ABSENT)


def outcome_json(outcome: Outcome) -> Json:
    """Return the outcome as the log keeps it."""
    return json_fields.written(outcome, _LOGGED_OUTCOME)


def outcomes_json(outcomes: Iterable[Outcome]) -> Json:
    rows = [json_fields.written(one, OUTCOME) | {"refusal": one.refusal} for one in outcomes]
    return document(outcomes=rows)


def session_from(row: Json, host: str, skew: int) -> Session:
    """Raises ValueError if the session has no key."""
    return Session(**_attributes(row, SESSION, host, skew, known_by="key"))


def absent_from(row: Json, host: str, skew: int) -> Absent:
    """Raises ValueError if the session has no id."""
    return Absent(**_attributes(row, ABSENT, host, skew, known_by="id"))


def outcome_from(row: Json, host: str) -> Outcome:
    return Outcome(**_attributes(row, OUTCOME, host, 0))


def _attributes(row: Json, table: Fields, host: str, skew: int, known_by: str = "") -> Json:
    found: dict[str, Any] = json_fields.read(row, table, skew) | {"host": host}
    if known_by:
        if found[known_by] is None:
            raise ValueError(f"it has no {known_by}")
        found["name"] = found["name"] or found[known_by]
    title = found.pop("title")
    return found | {"folder_name": title if title and title != found["name"] else None}


def check_json(check: Check) -> Json:
    return {"name": check.name, "state": check.state, "found": check.found, "fix": check.fix}


def summary_json(summary: "Summary", state: str) -> Json:
    return {
        "id": summary.id,
        "path": str(summary.path) if summary.size else None,
        "title": _masked(summary.title),
        "first_message": _masked(summary.first_message),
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
        "command": _masked(found.command),
        "exit_code": found.exit_code,
        "result_tail": _masked(found.result_tail),
        "final_reply": _masked(found.final_reply),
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


def _masked(quoted: str | None) -> str | None:
    return quoted and masked(quoted)

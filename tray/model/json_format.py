"""This module writes the JSON that commands print, and reads it back when another host sends it.

The tables below list the fields of sessions and outcomes. One line declares a field for both
writing and reading. Programs rely on every field, so an attribute is left out until it has a line.
"Adding a JSON field" in docs/architecture/extending.md has all the steps.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from tray.base.masking import mask_secrets
from tray.base.text import to_iso
from tray.claude import links
from tray.claude.transcripts.background_work import WorkKind
from tray.model import (
    Absent,
    Activity,
    BackgroundWork,
    Check,
    CostKind,
    Host,
    Link,
    Outcome,
    RebootCost,
    Result,
    Session,
    Snapshot,
    Turn,
    Verdict,
    json_fields,
)
from tray.model.hints import hint_of
from tray.model.json_fields import (
    BOOLEAN,
    IDENTIFIER,
    Fields,
    enum_member,
    flag_set,
    masked_text,
    object_list,
    positive_int,
    read_fields,
    text,
    text_list,
    text_matching,
    timestamp,
    write_fields,
)
from tray.terminal import Ability

if TYPE_CHECKING:
    from tray.claude import PostMortem, Prompt, Summary

FORMAT = 1  # the version of the JSON; adding a field does not change it
Json = json_fields.Json

_NAME_AND_PLACE: Fields = {
    "id": IDENTIFIER,
    "name": text(limit=160, default=""),
    "title": text(limit=160, default=""),
    "host": text(limit=80, default=""),
    "position": text(),
    "terminal": text(limit=40),
}
# The fields that running, lost, parked and closed sessions all have.
_ANY_SESSION: Fields = {
    **_NAME_AND_PLACE,
    "task": text(),
    "cwd": text(default=""),
    "turn": enum_member(Turn),
    "turn_since": timestamp(),
    "held_back": text(limit=600),
    "launcher": text(limit=40),
    "files_unavailable": BOOLEAN,
    "pending": BOOLEAN,
}
_BACKGROUND_WORK: Fields = {
    "kind": enum_member(WorkKind, default=WorkKind.SHELL),
    "description": text(default=""),
    "since": timestamp(default=0),
}
SESSION: Fields = {
    "key": IDENTIFIER,
    **_ANY_SESSION,
    "verdict": enum_member(Verdict, default=Verdict.UNKNOWN),
    "link": enum_member(Link, default=Link.UNKNOWN),
    "activity": enum_member(Activity, default=Activity.UNKNOWN),
    "evidence": text(default=""),
    "refusal": text(),
    "since": timestamp(default=0),
    "home": text(default=""),
    "pid": positive_int(below=2**31),
    "pane": IDENTIFIER,
    "socket": text(),
    "url": text_matching(links.PAGE_URL),
    "detail": masked_text(),
    "failed_attempts": positive_int(below=100, default=0),
    "attended": BOOLEAN,
    "stale": BOOLEAN,
    "lead": IDENTIFIER,
    "has_key": BOOLEAN,
    "reconnect_refusal": text(),
    "stuck": BOOLEAN,
    "last_words": masked_text(),
    "limited_until": text(limit=40),
    "in_view": BOOLEAN,
    "abilities": flag_set(Ability),
    "also_open_in": text(),
    "lacks": text(limit=600),
    "continue_at": timestamp(),
    "background": object_list(BackgroundWork, _BACKGROUND_WORK, max_items=100),
    "next_run": timestamp(),
    "scheduled_round": BOOLEAN,
    "in_editor": BOOLEAN,
    "starting": BOOLEAN,
    "outage": BOOLEAN,
    "next_try": timestamp(),
    "version": text(limit=40),
    "outdated": BOOLEAN,
    "update_pending": BOOLEAN,
    "update_refusal": text(),
    "restart_refusal": text(),
    "memory": positive_int(below=2**50),
    "limit_resets_at": timestamp(),
    "prompt_is_hidden": BOOLEAN,
}
ABSENT: Fields = {
    **_ANY_SESSION,
    "last_seen": timestamp(default=0),
    "flags": text_list(max_items=100),
    "loss": text(limit=80, default=""),
    "error": text(),
    "bypasses": BOOLEAN,
    "waits_for": text(),
    "lost_with": text(limit=20),
    "is_parked": BOOLEAN,
    "expires_at": timestamp(),
}
_REBOOT_COST: Fields = {
    "kind": enum_member(CostKind, default=CostKind.UNKNOWN),
    "description": text(limit=600, default=""),
    "key": IDENTIFIER,
    "host": text(limit=80, default=""),
}
# The part of an outcome that the action log keeps.
_LOGGED_OUTCOME: Fields = {
    "action": text(limit=20, default=""),
    "result": enum_member(Result, default=Result.FAILED),
    "message": text(limit=600, default=""),
    **_NAME_AND_PLACE,
}
OUTCOME: Fields = {
    **_LOGGED_OUTCOME,
    "turn": enum_member(Turn),
    "notes": text_list(max_items=5),
    "pending": BOOLEAN,
    "verdict": enum_member(Verdict),
    "evidence": text(),
    "task": text(),
    "advice": text(limit=600),
}


def document(**fields: object) -> Json:
    """Return the top-level object that a command prints: the format version, and these fields."""
    return {"format": FORMAT, **fields}


def snapshot_json(snapshot: Snapshot) -> Json:
    """Return the document that `status --json` prints."""
    return document(
        worst=snapshot.worst,
        sessions=[session_json(session) for session in snapshot.sessions],
        lost=[absent_json(absent) for absent in snapshot.lost],
        parked=[absent_json(absent) for absent in snapshot.parked],
        closed=[absent_json(absent) for absent in snapshot.closed],
        hosts=[host_json(host) for host in snapshot.hosts],
        blind_spots=snapshot.blind_spots,
        offline_hosts=snapshot.offline_hosts,
        warnings=snapshot.warnings,
        warning_kinds=[warning.kind for warning in snapshot.scan_warnings],
        reboot_costs=[write_fields(cost, _REBOOT_COST) for cost in snapshot.reboot_costs],
    )


def host_json(host: Host) -> Json:
    """Return the host's `name` and `state` as JSON, and its `error` only if it has one."""
    row: Json = {"name": host.name, "state": host.state}
    if host.error:
        row["error"] = host.error
    return row


def session_json(session: Session) -> Json:
    """Return the session as JSON: the fields of `SESSION`, and a `hint` that is never read back."""
    return write_fields(session, SESSION) | {"hint": hint_of(session)}


def absent_json(absent: Absent) -> Json:
    """Return a lost, parked or closed session as JSON, with the fields of the `ABSENT` table."""
    return write_fields(absent, ABSENT)


def logged_outcome_json(outcome: Outcome) -> Json:
    """Return the fields of an outcome that the action log keeps."""
    return write_fields(outcome, _LOGGED_OUTCOME)


def outcomes_json(outcomes: Iterable[Outcome]) -> Json:
    """Return the document that an action prints with `--json`."""
    rows = [write_fields(outcome, OUTCOME) | {"refusal": outcome.refusal} for outcome in outcomes]
    return document(outcomes=rows)


def session_from_json(row: Json, host: str, skew: int) -> Session:
    """Read a session that `host` sent. Raises ValueError if it has no valid key.

    `skew` is the number of seconds by which the host's clock is ahead.
    """
    return Session(**_read_attributes(row, SESSION, host=host, skew=skew, id_field="key"))


def absent_from_json(row: Json, host: str, skew: int) -> Absent:
    """Read an `Absent` that `host` sent. Raises ValueError if it has no valid id.

    `skew` is the number of seconds by which the host's clock is ahead.
    """
    return Absent(**_read_attributes(row, ABSENT, host=host, skew=skew, id_field="id"))


def reboot_cost_from_json(row: Json, host: str, skew: int) -> RebootCost:
    """Read a cost of rebooting that `host` sent. An unknown kind is read as `unknown`."""
    return RebootCost(**read_fields(row, _REBOOT_COST, skew))._replace(host=host)


def outcome_from_json(row: Json, host: str) -> Outcome:
    """Read an outcome that `host` sent. A missing or unknown result is read as `failed`."""
    return Outcome(**_read_attributes(row, OUTCOME, host=host, skew=0))


def _read_attributes(row: Json, table: Fields, *, host: str, skew: int, id_field: str = "") -> Json:
    """Return the constructor arguments for the session or outcome in a row that `host` sent.

    `host` replaces the row's own host. `id_field`, if given, names a field that also stands in for
    a missing name. Raises ValueError if that field is missing or invalid.
    """
    attributes = read_fields(row, table, skew)
    attributes["host"] = host
    if id_field:
        if attributes[id_field] is None:
            raise ValueError(f"it has no {id_field}")
        attributes["name"] = attributes["name"] or attributes[id_field]

    # `title` is a property, which returns `folder_name` if that is set, and otherwise `name`.
    title = attributes.pop("title")
    attributes["folder_name"] = title if title and title != attributes["name"] else None
    return attributes


def check_json(check: Check) -> Json:
    """Return one finding of `doctor` as JSON."""
    return {"name": check.name, "state": check.state, "found": check.found, "fix": check.fix}


def summary_json(summary: "Summary", state: str) -> Json:
    """Return a conversation as the `sessions` command lists it, with secrets masked.

    `state` is "live", "crashed", "lost", "parked" or "past".
    """
    return {
        "id": summary.id,
        "path": str(summary.path) if summary.size else None,
        "title": _masked_if_set(summary.title),
        "first_message": _masked_if_set(summary.first_message),
        "turns": summary.turns,
        "cwd": summary.cwd,
        "forked_from": summary.forked_from,
        "started_at": _iso_if_set(summary.started_at),
        "updated_at": to_iso(summary.updated_at),
        "size": summary.size,
        "interactive": summary.interactive,
        "state": state,
        "live": state == "live",
    }


def post_mortem_json(post_mortem: "PostMortem") -> Json:
    """Return how a conversation ended, as JSON for the `show` command, with secrets masked."""
    return {
        "last_tool": post_mortem.last_tool,
        "command": _masked_if_set(post_mortem.command),
        "exit_code": post_mortem.exit_code,
        "result_tail": _masked_if_set(post_mortem.result_tail),
        "final_reply": _masked_if_set(post_mortem.final_reply),
        "interrupted": post_mortem.interrupted,
        "in_tool": post_mortem.in_tool,
        "last_at": _iso_if_set(post_mortem.last_at),
    }


def prompt_json(prompt: "Prompt") -> Json:
    """Return a prompt as JSON for the `history` command. This does not mask its text."""
    return {
        "text": prompt.text,
        "at": to_iso(prompt.at),
        "project": prompt.project,
        "session_id": prompt.session_id,
        "pasted": prompt.pasted,
    }


def _masked_if_set(quotation: str | None) -> str | None:
    """Return the text with its secrets masked. None and "" are returned unchanged."""
    return mask_secrets(quotation) if quotation else quotation


def _iso_if_set(seconds: float | None) -> str | float | None:
    """Return a Unix time as ISO 8601. None and 0 are returned unchanged."""
    return to_iso(seconds) if seconds else seconds

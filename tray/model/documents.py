"""The JSON that commands print. See docs/commands.md."""

from collections.abc import Iterable
from typing import Any

from tray.base.text import iso
from tray.model import Absent, Host, Outcome, Session, Snapshot
from tray.model.wording import hint_of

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
    fields = {name: value for name, value in vars(session).items() if name != "observation"}
    return {**fields, "since": iso(session.since), "hint": hint_of(session)}


def absent_json(absent: Absent) -> Json:
    return {**vars(absent), "last_seen": iso(absent.last_seen)}


def outcomes_json(outcomes: Iterable[Outcome]) -> Json:
    return document(
        outcomes=[{**vars(outcome), "refusal": outcome.refusal} for outcome in outcomes]
    )

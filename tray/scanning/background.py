"""A background session is one session, shown in the pane that it left or is attached in."""

from dataclasses import replace

from tray.claude.statuses import is_background_job
from tray.model import Observation


def with_their_panes(observations: list[Observation]) -> list[Observation]:
    fronts = [seen for seen in observations if _job_shown_by(seen)]
    if not fronts:
        return observations
    merged, shown = [], set()
    for seen in observations:
        if front := next((front for front in fronts if _shows(front, seen)), None):
            shown |= {one.key for one in fronts if _shows(one, seen)}
            seen = replace(seen, pane=front.pane)
        merged.append(seen)
    return [seen for seen in merged if seen.key not in shown and not seen.invocation.attached_to]


def _job_shown_by(seen: Observation) -> str | None:
    return seen.file.parked_job_id if seen.file else seen.invocation.attached_to


def _shows(front: Observation, seen: Observation) -> bool:
    file = seen.file if is_background_job(seen.file) else None
    return file is not None and _job_shown_by(front) in (file.job_id, file.name)

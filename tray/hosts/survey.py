"""One look at this machine and at every host."""

from collections.abc import Iterator, Sequence

from tray.base.errors import Refused
from tray.hosts import registry
from tray.model import LOCAL, Snapshot
from tray.scanning.machine import Machine


def survey(machine: Machine, only: str | None = None) -> Snapshot:
    if only == LOCAL:
        return machine.scan()
    if only:
        return next(_ask([registry.named(only)]))
    listed = registry.load()
    answers = _ask(list(listed.remotes.values())) if listed.remotes else ()
    return Snapshot.merged([machine.scan(), listed.as_snapshot(), *answers])


def survey_to_act(machine: Machine, only: str | None) -> Snapshot:
    """Raises Refused if the one host is silent, which must not pass for having no sessions."""
    now = survey(machine, only)
    if only and (said := silences(now)):
        raise Refused(said[0])
    return now


def silences(now: Snapshot) -> list[str]:
    return [f"{h.name} is unreachable: {h.error}" for h in now.hosts if h.state == "unreachable"]


def _ask(remotes: Sequence[registry.Remote]) -> Iterator[Snapshot]:
    from tray.hosts import calls  # noqa: PLC0415 - most people have no host, and are spared ssh's

    return calls.statuses(remotes)

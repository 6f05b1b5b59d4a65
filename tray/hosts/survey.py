"""One look at this machine and at every host."""

from tray.hosts import calls, registry
from tray.model import LOCAL, Snapshot
from tray.scanning.machine import Machine


def survey(machine: Machine, only: str | None = None) -> Snapshot:
    if only == LOCAL:
        return machine.scan()
    if only:
        return next(calls.statuses([registry.named(only)]))
    listed = registry.load()
    answers = calls.statuses(list(listed.remotes.values()))
    return Snapshot.merged([machine.scan(), listed.as_snapshot(), *answers])

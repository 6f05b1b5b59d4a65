"""One look at this machine and at every host."""

from tray.errors import TrayError
from tray.hosts import registry
from tray.model import LOCAL, Snapshot
from tray.monitor import scan


def survey(only: str | None = None) -> Snapshot:
    if only == LOCAL:
        return scan()
    try:
        remotes = [registry.named(only)] if only else list(registry.load().values())
    except TrayError as error:
        if only:
            raise
        return Snapshot.merged([scan(), Snapshot(warnings=(str(error),))])
    if not remotes:
        return scan()
    from tray.hosts import calls

    answers = calls.statuses(remotes)
    return Snapshot.merged([Snapshot() if only else scan(), *answers])

"""A TARGET that means nothing here may be on a host. That is said, and never acted on."""

import contextlib

from tray.base.errors import TrayError
from tray.base.text import listed, plain
from tray.cli.base import Call, say
from tray.hosts import calls, registry
from tray.model import Snapshot, Subject, targets

_SECONDS = 4  # it is mostly a typo, so a silent host gets little patience
_TARGET_PARAMETERS = ("target", "conversation")


def point_to_other_hosts(call: Call) -> None:
    """After a command has failed, and has said why."""
    named = [*call.given.get("targets", ()), *filter(None, map(call.given.get, _TARGET_PARAMETERS))]
    if call.host or not named or not (remotes := list(registry.load().remotes.values())):
        return
    with contextlib.suppress(TrayError, OSError, KeyboardInterrupt):
        here = call.machine.look().snapshot
        known: list[Subject] = [*here.sessions, *here.lost]
        if missing := [target for target in named if not targets.could_mean(target, known)]:
            there = Snapshot.merged(list(calls.statuses(remotes, _SECONDS)))
            for line in dict.fromkeys(_where_is(target, there) for target in missing):
                if line:
                    say(line, err=True)


def _where_is(target: str, there: Snapshot) -> str | None:
    found = targets.could_mean(target, targets.everyone_in(there))
    current = [one for one in found if one not in there.closed]
    hosts = list(dict.fromkeys(one.host for one in current or found))
    if hosts:
        which = hosts[0] if len(hosts) == 1 else "with the one that you mean"
        return f"{plain(target)} is on {listed(hosts)}. Add --host {which}."
    silent = [host.name for host in there.hosts if host.state == "unreachable"]
    return f"{listed(silent)} did not answer, so it may be there." if silent else None

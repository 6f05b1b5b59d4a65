"""This module has the functions that `import tray` offers. See docs/api.md.

Each call builds a new `Machine`, so calls share nothing but the store.
"""

from collections.abc import Iterable, Sequence

from tray.actions import runner
from tray.actions.reconnect import Reconnect
from tray.actions.resume import Resume, ResumeServerMode
from tray.actions.runner import Progress
from tray.judge.rules import DEFAULT_RULES, Rule
from tray.model import Outcome, Snapshot
from tray.scanning.machine import Machine
from tray.store.rate_guard import RateGuard


def scan(rules: Sequence[Rule] = DEFAULT_RULES) -> Snapshot:
    """Scan every session on this machine once, update the ledger, and return the snapshot."""
    return Machine(rules).take_snapshot(with_memory=True)


def revive(
    sessions: Iterable[str] = (),
    *,
    apply: bool = False,
    include_held_elsewhere: bool = False,
    force: bool = False,
    automatic: bool = False,
    guard: RateGuard | None = None,
    rules: Sequence[Rule] = DEFAULT_RULES,
) -> list[Outcome]:
    """Reconnect the named sessions, or all whose Remote Control link has dropped.

    This is a dry run unless `apply` is true; then it types at each session and waits for the link.
    Returns one outcome for each session, with the reason if the session was left alone. Raises
    TrayError if nothing can be done at all, as when the settings have a mistake.

    `include_held_elsewhere` also takes a link back from another device or terminal. `force` goes
    past the limit on failed attempts. An `automatic` attempt is made only after the rate guard's
    longer interval, and once the service answers. `guard` replaces the default rate guard.
    """
    action = Reconnect(
        Machine(rules),
        take_back=include_held_elsewhere,
        force=force,
        automatic=automatic,
        may_wait=False,
        guard=guard,
    )
    return runner.run(action, sessions, apply=apply)


def restore(
    sessions: Iterable[str] = (), *, apply: bool = False, progress: Progress | None = None
) -> list[Outcome]:
    """Resume the named conversations, or all that were lost, and wait for them to come up.

    This is a dry run unless `apply` is true. Returns one outcome for each conversation, and passes
    each outcome to `progress` as soon as it is known. Raises TrayError as `revive` does.
    """
    return runner.run(Resume(Machine()), sessions, apply=apply, progress=progress)


def restart_server_mode(sessions: Iterable[str] = (), *, apply: bool = False) -> list[Outcome]:
    """Start the named Remote Control servers again, or all that died of an error.

    These are `claude remote-control` processes. This is a dry run unless `apply` is true. Returns
    one outcome for each server. Raises TrayError as `revive` does.
    """
    return runner.run(ResumeServerMode(Machine()), sessions, apply=apply)

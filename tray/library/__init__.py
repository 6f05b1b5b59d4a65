"""What `import tray` offers. Each call has a Machine of its own. See docs/api.md."""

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
    """Judge every session on this machine, once."""
    return Machine(rules).take_snapshot()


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
    """Reconnect the named sessions, or all that dropped. A dry run unless `apply` is true.

    Returns one outcome for each session, with the reason for every one that was left alone.
    An `automatic` attempt waits the longer interval, and until the service answers.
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
    """Resume the named conversations, or all that were lost. A dry run unless `apply` is true.

    Returns one outcome for each, and passes it to `progress` as soon as it is known.
    """
    return runner.run(Resume(Machine()), sessions, apply=apply, progress=progress)


def restart_server_mode(sessions: Iterable[str] = (), *, apply: bool = False) -> list[Outcome]:
    """Start the named `claude remote-control` servers again, or all that died of an error."""
    return runner.run(ResumeServerMode(Machine()), sessions, apply=apply)

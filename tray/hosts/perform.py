"""Carrying out what a button or a menu entry asks for."""

from tray.actions.attempt import left_alone
from tray.actions.offers import COMMANDS, Action, Request, target_of
from tray.base import opening
from tray.base.errors import TrayError
from tray.config import Settings
from tray.model import LOCAL, Outcome, Result, Session
from tray.terminal import emulators


def perform(request: Request) -> list[Outcome]:
    """One outcome for each subject, all of one host. Each looks again, so a stale one is safe."""
    subjects = {target_of(subject): subject for subject in request.subjects}
    try:
        if request.action is Action.OPEN:
            return [_open(one) for one in request.subjects if isinstance(one, Session)]
        if not subjects:
            return []
        act = _locally if request.subjects[0].host == LOCAL else _remotely
        outcomes = act(request, list(subjects))
    except TrayError as error:
        return [
            left_alone(one, COMMANDS.get(request.action, ("open",))[0], error)
            for one in request.subjects
        ]
    return [
        Outcome.of(gone, o.action, o.result, "it is no longer there")
        if o.id is None and (gone := subjects.get(o.name))
        else o
        for o in outcomes
    ]


def _open(session: Session) -> Outcome:
    opening.document(session.url or "")
    return Outcome.of(session, "open", Result.DONE, "opened")


def _remotely(request: Request, targets: list[str]) -> list[Outcome]:
    from tray.hosts import calls, registry

    first, command = request.subjects[0], COMMANDS[request.action]
    remote = registry.named(first.host)
    if request.action is Action.SHOW:
        joining = calls.in_terminal(remote, [*command, "--", *targets])
        emulators.open_window(joining, Settings().refresh().terminal)
        return [Outcome.of(first, command[0], Result.DONE, "opened in a new terminal")]
    flags = ["--json", *["--automatic"] * request.automatic]
    return calls.act(remote, [*command, *flags, "--", *targets])


def _locally(request: Request, targets: list[str]) -> list[Outcome]:
    # Imported on the first press, since the tray mostly sits idle.
    from tray.actions import reconnect, restart, resume, show

    match request.action:
        case Action.RESUME:
            return resume.restore(targets, apply=True)
        case Action.RESTART:
            return restart.restart(targets, apply=True)
        case Action.SHOW:
            return [show.attach(targets[0])]
        case Action.DISMISS:
            return resume.dismiss(targets)
    return reconnect.revive(
        targets,
        apply=True,
        automatic=request.automatic,
        force=request.action is Action.LAST_TRY,
        include_held_elsewhere=request.action is Action.TAKE_BACK,
    )

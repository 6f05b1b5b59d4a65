"""Carrying out what a button or a menu entry asks for."""

from tray.actions.attempt import left_alone
from tray.errors import TrayError
from tray.model import Outcome
from tray.offers import COMMANDS, Action, Request, target_of


def perform(request: Request) -> list[Outcome]:
    """One outcome for each subject. Each action looks again, so a stale request is harmless."""
    subjects = {target_of(subject): subject for subject in request.subjects}
    try:
        outcomes = _locally(request, list(subjects)) if subjects else []
    except TrayError as error:
        return [left_alone(one, COMMANDS[request.action][0], error) for one in request.subjects]
    return [
        Outcome.of(gone, o.action, o.result, "it is no longer there")
        if o.id is None and (gone := subjects.get(o.name))
        else o
        for o in outcomes
    ]


def _locally(request: Request, targets: list[str]) -> list[Outcome]:
    # Imported on the first press, since the tray mostly sits idle.
    from tray.actions import restart, restore, revive

    match request.action:
        case Action.RESUME:
            return restore.restore(targets, apply=True)
        case Action.RESTART:
            return restart.restart(targets, apply=True)
        case Action.DISMISS:
            return restore.dismiss(targets)
    return revive.revive(
        targets,
        apply=True,
        automatic=request.automatic,
        force=request.action is Action.LAST_TRY,
        include_held_elsewhere=request.action is Action.TAKE_BACK,
    )

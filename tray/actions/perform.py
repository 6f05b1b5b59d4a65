"""Carrying out what a button or a menu entry asks for."""

from tray.actions.attempt import left_alone
from tray.desktop import opening
from tray.errors import TrayError
from tray.model import Outcome, Result, Session
from tray.offers import COMMANDS, Action, Request, target_of


def perform(request: Request) -> list[Outcome]:
    """One outcome for each subject. Each action looks again, so a stale request is harmless."""
    subjects = {target_of(subject): subject for subject in request.subjects}
    try:
        if request.action is Action.OPEN:
            return [_open(one) for one in request.subjects if isinstance(one, Session)]
        outcomes = _locally(request, list(subjects)) if subjects else []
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


def _locally(request: Request, targets: list[str]) -> list[Outcome]:
    # Imported on the first press, since the tray mostly sits idle.
    from tray.actions import attach, restart, restore, revive

    match request.action:
        case Action.RESUME:
            return restore.restore(targets, apply=True)
        case Action.RESTART:
            return restart.restart(targets, apply=True)
        case Action.SHOW:
            return [attach.attach(targets[0])]
        case Action.DISMISS:
            return restore.dismiss(targets)
    return revive.revive(
        targets,
        apply=True,
        automatic=request.automatic,
        force=request.action is Action.LAST_TRY,
        include_held_elsewhere=request.action is Action.TAKE_BACK,
    )

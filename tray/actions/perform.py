"""Carrying out what a button or a menu entry asks for."""

from dataclasses import replace

from tray.actions.attempt import left_alone
from tray.actions.revive import revive
from tray.errors import TrayError
from tray.model import Outcome
from tray.offers import Action, Request, target_of


def perform(request: Request) -> list[Outcome]:
    """One outcome for each subject. Each action looks again, so a stale request is harmless."""
    subjects = {target_of(subject): subject for subject in request.subjects}
    try:
        outcomes = _locally(request, list(subjects)) if subjects else []
    except TrayError as error:
        return [left_alone(one, request.action.lower(), error) for one in request.subjects]
    return [
        replace(Outcome.of(gone, o.action, o.result, o.message), message="it is no longer there")
        if o.id is None and (gone := subjects.get(o.name))
        else o
        for o in outcomes
    ]


def _locally(request: Request, targets: list[str]) -> list[Outcome]:
    return revive(
        targets,
        apply=True,
        automatic=request.automatic,
        force=request.action is Action.LAST_TRY,
        include_held_elsewhere=request.action is Action.TAKE_BACK,
    )

"""With what a recorded session is started again, and what stands in the way."""

import os
import shlex
from collections.abc import Sequence
from typing import NamedTuple

from tray.base import paths
from tray.base.errors import Refused
from tray.base.text import plain
from tray.claude import commands, relaunch
from tray.claude.home import WORKTREES
from tray.ledger import comeback, evidence
from tray.ledger.comeback import Comeback
from tray.ledger.record import Record
from tray.ledger.states import State
from tray.model import Turn
from tray.terminal import Survey


class HeldBack(Refused):
    def __init__(self, record: Record, why: str) -> None:
        anyway = f"`{paths.APP} resume {record.id[:8]} --force --apply` resumes it anyway"
        first = "Once you have left it, " if record.state is State.RUNNING else ""
        super().__init__(f"held back: {why}. {first}{anyway}")


class Plan(NamedTuple):
    record: Record
    flags: Sequence[str]
    folder: str
    is_afresh: bool = False  # it has no conversation to resume
    is_forced: bool = False
    turn: Turn | None = None
    notes: tuple[str, ...] = ()  # what the user should know
    selectors: Sequence[str] = ()  # with which one that never came up was to get its conversation

    @property
    def arguments(self) -> list[str]:
        record = self.record
        if record.job:
            return commands.attaching(record.job)
        if record.is_server:
            return commands.serving(self.flags)
        if self.is_afresh:
            return [*self.flags, *self.selectors]
        return commands.resuming(record.id, self.flags)

    def described(self, where: str) -> str:
        words = self.arguments if self.record.job else [*self.flags, *self.selectors]
        given = f"with {plain(shlex.join(words), 2000)}" if words else "with no flags"
        parts = [f"in {where}", f"in {plain(paths.tilde(self.folder))}", given]
        if wrapper := self.record.launch.wrapper:
            parts.append(f"through {plain(shlex.join(wrapper), 600)}")
        if names := [f"${name}" for name, _ in self.record.launch.variables]:
            parts.append(f"and its {plain(', '.join(names))}")
        cut_off = ["its turn was cut off"] if self.turn is Turn.INTERRUPTED else []
        return "; ".join([", ".join(parts), *self.notes, *cut_off])


def plan_for(back: Comeback, *, is_named: bool, force: bool = False) -> Plan:
    """Raises Refused if it could not start, and HeldBack if it would not be the same agent."""
    record, repository = back.record, comeback.in_place_of_its_worktree(back.record)
    folder = repository or _folder_of(record)
    if not os.path.isdir(folder):
        raise Refused(f"its folder is gone: {plain(paths.tilde(folder))}")
    if not force and (why := comeback.held_back(back, is_named=is_named)):
        raise HeldBack(record, why)
    notes = ["PERMISSIONS BYPASSED"] if back.bypasses else []
    notes += comeback.holds(back)
    flags, is_ours_to_see = back.flags, not (record.launch.wrapper or record.job)
    if is_ours_to_see:
        flags = tuple(relaunch.without_missing_files(flags, folder))
        gone = relaunch.missing_files(flags, folder)
        notes += [f"{flag} names {plain(path)}, which is gone" for flag, path in gone]
    is_afresh = not (record.job or evidence.can_resume(record))
    if is_afresh and record.id and not comeback.loss_of_its_transcript(back):
        notes.append("as a new conversation, since it has no messages on disk")
    turn = None if is_afresh else back.turn.turn
    return Plan(record, flags, folder, is_afresh, force, turn, tuple(notes))


def _folder_of(record: Record) -> str:
    """A wrapper's relative paths are of its own folder."""
    own = record.launch.folder
    return own if own and not record.cwd.startswith(own + WORKTREES) else record.cwd


def check_server(socket: str, survey: Survey) -> None:
    """A second server at the socket of one that is cut off would hide that one for good."""
    for trouble in survey.troubles:
        if trouble.socket == socket and trouble.server and socket not in survey.listings:
            raise Refused(trouble.cause)

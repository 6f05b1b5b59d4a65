"""What an action came to."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum

from tray.model.sessions import LOCAL, Subject, place_of
from tray.model.verdicts import Turn


class Result(StrEnum):
    DONE = "done"
    PLANNED = "planned"  # a dry run
    SKIPPED = "skipped"  # there was nothing to do
    REFUSED = "refused"
    FAILED = "failed"


@dataclass(frozen=True)
class Outcome:
    """What an action came to, for one session."""

    action: str
    result: Result
    message: str
    name: str
    id: str | None = None
    host: str = LOCAL
    position: str | None = None
    turn: Turn | None = None  # of a session that was brought back
    notes: tuple[str, ...] = ()  # the parts of the message that a summary must not leave out
    pending: bool = False  # it was refused for now, and the tray does it as soon as it can
    folder_name: str | None = None
    terminal: str | None = None

    @classmethod
    def of(cls, subject: Subject, action: str, result: Result, message: str) -> Outcome:
        who = subject.name, subject.id, subject.host, subject.position
        return cls(
            action,
            result,
            message,
            *who,
            folder_name=subject.folder_name,
            terminal=subject.terminal,
        )

    @property
    def title(self) -> str:
        return self.folder_name or self.name

    @property
    def ok(self) -> bool:
        return self.result not in (Result.REFUSED, Result.FAILED)

    @property
    def refusal(self) -> str | None:
        """Why the session was left alone, if it was."""
        return self.message if self.result in (Result.REFUSED, Result.SKIPPED) else None

    @property
    def label(self) -> str:
        place = place_of(self.host, self.position, self.terminal)
        return f"{self.title} ({place})" if self.id or self.position else self.title

"""What an action came to.

One finding of `doctor`.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal, NamedTuple

from tray.model.sessions import LOCAL, AnySession, Session, place_of
from tray.model.verdicts import Turn, Verdict


class Result(StrEnum):
    DONE = "done"
    PLANNED = "planned"  # a dry run
    SKIPPED = "skipped"  # there was nothing to do
    REFUSED = "refused"
    FAILED = "failed"


@dataclass(frozen=True)
class Outcome:
    """What an action came to, for one session. The fields up to `position` decide equality."""

    action: str
    result: Result
    message: str
    name: str
    id: str | None = None
    host: str = LOCAL
    position: str | None = None
    turn: Turn | None = field(default=None, compare=False)  # of a session that was brought back
    notes: tuple[str, ...] = field(default=(), compare=False)  # what a summary must not leave out
    pending: bool = field(default=False, compare=False)  # the tray does it as soon as it can
    folder_name: str | None = field(default=None, compare=False)
    terminal: str | None = field(default=None, compare=False)
    verdict: Verdict | None = field(default=None, compare=False)  # as the action found it
    evidence: str | None = field(default=None, compare=False)
    task: str | None = field(default=None, compare=False)

    @classmethod
    def of(cls, subject: AnySession, action: str, result: Result, message: str) -> Outcome:
        who = subject.name, subject.id, subject.host, subject.position
        verdict, evidence = _judgement_of(subject)
        return cls(
            action,
            result,
            message,
            *who,
            folder_name=subject.folder_name,
            terminal=subject.terminal,
            verdict=verdict,
            evidence=evidence,
            task=subject.task,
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


def _judgement_of(subject: AnySession) -> tuple[Verdict | None, str | None]:
    if isinstance(subject, Session):
        return subject.verdict, subject.evidence
    if not subject.id:  # it is yet to be started
        return None, None
    return Verdict.NO_CLAUDE, "it was lost" if subject.loss else "it has ended"


class Check(NamedTuple):
    name: str
    state: Literal["ok", "warning", "problem"]
    found: str
    fix: str | None = None

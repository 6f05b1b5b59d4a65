"""This module defines the `Outcome` of an action, and the `Check` that `doctor` reports."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal, NamedTuple

from tray.model.sessions import LOCAL, AnySession, Session, place_of
from tray.model.verdicts import Turn, Verdict


class Result(StrEnum):
    """How an action ended for one session."""

    DONE = "done"
    PLANNED = "planned"  # a dry run
    SKIPPED = "skipped"  # there was nothing to do
    REFUSED = "refused"
    FAILED = "failed"


@dataclass(frozen=True)
class Outcome:
    """The result of an action on one session. Only the fields up to `position` are compared."""

    action: str
    result: Result
    message: str
    name: str
    id: str | None = None
    host: str = LOCAL
    position: str | None = None
    turn: Turn | None = field(default=None, compare=False)  # set if the session was brought back
    # The parts of the message that a summary of several outcomes must not leave out.
    notes: tuple[str, ...] = field(default=(), compare=False)
    pending: bool = field(default=False, compare=False)  # the tray will act as soon as it can
    folder_name: str | None = field(default=None, compare=False)
    terminal: str | None = field(default=None, compare=False)
    verdict: Verdict | None = field(default=None, compare=False)  # before the action
    evidence: str | None = field(default=None, compare=False)  # for that verdict
    task: str | None = field(default=None, compare=False)  # what the conversation is about
    advice: str | None = field(default=None, compare=False)  # what the user can do next

    @classmethod
    def for_session(
        cls,
        session: AnySession,
        action: str,
        result: Result,
        message: str,
        advice: str | None = None,
    ) -> Outcome:
        """Return the outcome of the action named `action`, with the session's details copied in.

        Those are its name, id, place, task, verdict and evidence.
        """
        verdict, evidence = _verdict_and_evidence(session)
        return cls(
            action=action,
            result=result,
            message=message,
            name=session.name,
            id=session.id,
            host=session.host,
            position=session.position,
            folder_name=session.folder_name,
            terminal=session.terminal,
            verdict=verdict,
            evidence=evidence,
            task=session.task,
            advice=advice,
        )

    @property
    def title(self) -> str:
        """The name to show: the folder's if nobody has named the session."""
        return self.folder_name or self.name

    @property
    def ok(self) -> bool:
        """True unless the action was refused or failed."""
        return self.result not in (Result.REFUSED, Result.FAILED)

    @property
    def refusal(self) -> str | None:
        """The message if the action was refused or skipped, and otherwise None."""
        return self.message if self.result in (Result.REFUSED, Result.SKIPPED) else None

    @property
    def label(self) -> str:
        """The title and the place, such as "api (work:1)". Without id and position, the title."""
        place = place_of(self.host, self.position, self.terminal)
        return f"{self.title} ({place})" if self.id or self.position else self.title


def _verdict_and_evidence(session: AnySession) -> tuple[Verdict | None, str | None]:
    """Return the verdict and evidence to report. An `Absent` is `no_claude`.

    Both are None for an `Absent` without an id, which stands for a session yet to be started.
    """
    if isinstance(session, Session):
        return session.verdict, session.evidence
    if not session.id:  # it has not been started yet
        return None, None
    if session.is_parked:
        return Verdict.NO_CLAUDE, "it is parked"
    return Verdict.NO_CLAUDE, "it was lost" if session.is_lost else "it has ended"


class Check(NamedTuple):
    """One finding of `doctor`."""

    name: str  # what was checked
    state: Literal["ok", "warning", "problem"]
    found: str  # what was found, in words for the user
    fix: str | None = None  # what the user can do about it

"""The vocabulary: what is observed, what is concluded from it, and what an action came to."""

from tray.model.observation import HomeState, Judgement, Memory, Observation, ProcessState
from tray.model.outcomes import Check, Outcome, Result
from tray.model.sessions import (
    LOCAL,
    Absent,
    AnySession,
    BackgroundWork,
    Host,
    NoNetwork,
    OpenTwice,
    PassingWarning,
    Session,
    Snapshot,
    StandingWarning,
)
from tray.model.verdicts import COLOURS, Activity, Colour, Link, Turn, TurnState, Verdict

__all__ = [
    "COLOURS",
    "LOCAL",
    "Absent",
    "Activity",
    "AnySession",
    "BackgroundWork",
    "Check",
    "Colour",
    "HomeState",
    "Host",
    "Judgement",
    "Link",
    "Memory",
    "NoNetwork",
    "Observation",
    "OpenTwice",
    "Outcome",
    "PassingWarning",
    "ProcessState",
    "Result",
    "Session",
    "Snapshot",
    "StandingWarning",
    "Turn",
    "TurnState",
    "Verdict",
]

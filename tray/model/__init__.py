"""The vocabulary: what is observed, what is concluded from it, and what an action came to."""

from tray.model.observation import Judgement, Memory, Observation, ProcessState, Surroundings
from tray.model.outcomes import Check, Outcome, Result
from tray.model.sessions import (
    LOCAL,
    Absent,
    BackgroundWork,
    Host,
    NoNetwork,
    OpenTwice,
    PassingWarning,
    Session,
    Snapshot,
    StandingWarning,
    Subject,
)
from tray.model.verdicts import COLOURS, Activity, Colour, Link, Turn, Turned, Verdict

__all__ = [
    "COLOURS",
    "LOCAL",
    "Absent",
    "Activity",
    "BackgroundWork",
    "Check",
    "Colour",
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
    "Subject",
    "Surroundings",
    "Turn",
    "Turned",
    "Verdict",
]

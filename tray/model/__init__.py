"""The vocabulary: what is observed, what is concluded from it, and what an action came to."""

from tray.model.checks import Check
from tray.model.observation import Judgement, Memory, Observation, ProcessState, Surroundings
from tray.model.outcomes import Outcome, Result
from tray.model.sessions import LOCAL, Absent, BackgroundWork, Host, Session, Snapshot, Subject
from tray.model.verdicts import COLOURS, Activity, Colour, Link, Turn, Turned, Verdict
from tray.model.warnings import NoNetwork, OpenTwice, PassingWarning, StandingWarning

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

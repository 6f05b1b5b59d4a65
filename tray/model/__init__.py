"""This package holds the shared types: observations, verdicts, sessions and outcomes."""

from tray.model.observation import HomeState, Judgement, Memory, Observation, ProcessState
from tray.model.outcomes import Check, Outcome, Result
from tray.model.sessions import (
    LOCAL,
    Absent,
    AnySession,
    BackgroundWork,
    CostKind,
    Host,
    RebootCost,
    ScanWarning,
    Session,
    Snapshot,
    WarningKind,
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
    "CostKind",
    "HomeState",
    "Host",
    "Judgement",
    "Link",
    "Memory",
    "Observation",
    "Outcome",
    "ProcessState",
    "RebootCost",
    "Result",
    "ScanWarning",
    "Session",
    "Snapshot",
    "Turn",
    "TurnState",
    "Verdict",
    "WarningKind",
]

"""Watch Claude Code sessions, reconnect them and resume them. See docs/api.md."""

from typing import TYPE_CHECKING

from tray import lazy

if TYPE_CHECKING:
    from tray.actions.restore import restart_server_mode, restore
    from tray.actions.revive import revive
    from tray.errors import TrayError
    from tray.hints import hint_for
    from tray.model import Absent, Activity, Link, Observation, Outcome, Session, Snapshot, Verdict
    from tray.monitor import scan
    from tray.rules import DEFAULT_RULES, Rule, classify
    from tray.safety import refusal_to_type
    from tray.store.guard import RateGuard

__version__ = "0.1.0"

__all__ = [
    "DEFAULT_RULES",
    "Absent",
    "Activity",
    "Link",
    "Observation",
    "Outcome",
    "RateGuard",
    "Rule",
    "Session",
    "Snapshot",
    "TrayError",
    "Verdict",
    "classify",
    "hint_for",
    "refusal_to_type",
    "restart_server_mode",
    "restore",
    "revive",
    "scan",
]

if not TYPE_CHECKING:
    __getattr__ = lazy.exports(
        __name__,
        __all__,
        "model errors hints rules safety store.guard monitor actions.revive actions.restore",
    )

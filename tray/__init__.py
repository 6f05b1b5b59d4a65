"""claude-tray watches Claude Code sessions, reconnects them and resumes them.

This module exports the public API of docs/api.md. Each name is imported on first use, since the
hook and every command load this module too, and must start fast.
"""

from typing import TYPE_CHECKING

from tray.base import lazy

if TYPE_CHECKING:
    from tray.base.errors import TrayError
    from tray.judge.rules import DEFAULT_RULES, Rule, classify, evidence_for
    from tray.judge.safety import refusal_to_type
    from tray.library import restart_server_mode, restore, revive, scan
    from tray.model import Absent, Activity, Link, Observation, Outcome, Session, Snapshot, Verdict
    from tray.model.hints import hint_for
    from tray.scanning.captures import load_capture
    from tray.store.rate_guard import RateGuard

__version__ = "0.3.0"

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
    "evidence_for",
    "hint_for",
    "load_capture",
    "refusal_to_type",
    "restart_server_mode",
    "restore",
    "revive",
    "scan",
]

if not TYPE_CHECKING:
    # The last argument lists the modules to search for a name, in order.
    __getattr__ = lazy.exports(
        __name__,
        __all__,
        "model base.errors model.hints judge.rules judge.safety store.rate_guard library "
        "scanning.captures",
    )

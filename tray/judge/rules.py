"""From an observation to a verdict: an ordered table in which the first match wins. Pure."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tray.base.text import plain
from tray.claude import dialogs, statuses
from tray.claude.statuses import Status, status_of
from tray.judge import facts
from tray.model import Activity, Judgement, Link, Observation, Verdict

Test = Callable[[Observation], str | None]


class Rule(NamedTuple):
    verdict: Verdict
    test: Test  # the evidence, or None where the rule does not apply


def _link_is(wanted: Link) -> Test:
    def test(seen: Observation) -> str | None:
        link, evidence = facts.link_of(seen)
        return evidence if link is wanted else None

    return test


def _activity_is(wanted: Activity) -> Test:
    def test(seen: Observation) -> str | None:
        activity, evidence = facts.activity_of(seen)
        return evidence if activity is wanted else None

    return test


def suspended(seen: Observation) -> str | None:
    """Ahead of the rest: its screen and its files stopped with it."""
    return None if seen.process == "gone" else facts.HALTED.get(seen.process)


def server_died(seen: Observation) -> str | None:
    return _activity_is(Activity.CRASHED)(seen) if seen.is_server else None


def asks_for_trust(seen: Observation) -> str | None:
    """A permission dialog can quote anything, so only Claude Code's own dialogs count."""
    screen = seen.screen if statuses.may_be_at_own_dialog(seen.file) else None
    if screen and facts.activity_of(seen)[0] is Activity.GATE:
        is_trust = dialogs.asks_for_trust(screen, seen.markers)
        return "the screen shows the folder-trust prompt" if is_trust else None
    return None


def api_trouble(seen: Observation) -> str | None:
    if facts.activity_of(seen)[0] is Activity.BUSY:
        retrying = seen.screen.retrying if seen.screen else None
        return f"it is retrying a call: {plain(retrying)}" if retrying else None
    error = facts.failed_turn(seen)
    return f"the last turn ended in: {error.text or plain(error.kind)}" if error else None


def unreadable(seen: Observation) -> str | None:
    """Ahead of the green verdicts, which are never a guess."""
    if seen.file and status_of(seen.file) is Status.NEW:
        return f"its status is new to claude-tray: {plain(seen.file.status or '', 40)}"
    if seen.file is None and not seen.is_server:
        return "it is starting, or its session file cannot be read"
    return seen.blind


DEFAULT_RULES: tuple[Rule, ...] = (
    Rule(Verdict.UNKNOWN, suspended),
    Rule(Verdict.SERVER_MODE, server_died),
    Rule(Verdict.NO_CLAUDE, _activity_is(Activity.CRASHED)),
    Rule(Verdict.NEEDS_TRUST, asks_for_trust),
    Rule(Verdict.NEEDS_HUMAN, _activity_is(Activity.GATE)),
    Rule(Verdict.NEEDS_LOGIN, _activity_is(Activity.UNAUTH)),
    Rule(Verdict.HELD_ELSEWHERE, _link_is(Link.HELD_ELSEWHERE)),
    Rule(Verdict.LOCKED_OUT, _link_is(Link.LOCKED_OUT)),
    Rule(Verdict.RECONNECTING, _link_is(Link.RECONNECTING)),
    Rule(Verdict.RECONNECTABLE, _link_is(Link.DROPPED)),
    Rule(Verdict.API_STALLED, api_trouble),
    Rule(Verdict.UNKNOWN, unreadable),
    Rule(Verdict.CONNECTED, _link_is(Link.CONNECTED)),
    Rule(Verdict.LOCAL_ONLY, _link_is(Link.OFF)),
)


def classify(seen: Observation, rules: Sequence[Rule] = DEFAULT_RULES) -> Judgement:
    (link, about_link), (activity, _) = facts.link_of(seen), facts.activity_of(seen)
    for verdict, test in rules:
        if evidence := test(seen):
            return Judgement(verdict, link, activity, evidence)
    return Judgement(Verdict.UNKNOWN, link, activity, about_link)

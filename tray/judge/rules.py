"""From an observation to a verdict: an ordered table in which the first match wins. Pure."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tray.base.masking import safe_line
from tray.base.text import plain
from tray.claude import screen as claude_screen
from tray.claude import session_files
from tray.claude.session_files import Status, status_of
from tray.judge import facts
from tray.judge.safety import Obstacle
from tray.model import Activity, Judgement, Link, Observation, Verdict

Test = Callable[[Observation], str | None]


class Rule(NamedTuple):
    verdict: Verdict
    test: Test  # the evidence, or None where the rule does not apply


@dataclass(frozen=True)
class _FactIs:
    """The test of most rules. `classify` works the two facts out once, and calls `among`."""

    wanted: Link | Activity

    def __call__(self, seen: Observation) -> str | None:
        return self.among(facts.link_of(seen), facts.activity_of(seen))

    def among(self, *found: tuple[Link | Activity, str]) -> str | None:
        return next((evidence for fact, evidence in found if fact is self.wanted), None)


def suspended(seen: Observation) -> str | None:
    """Ahead of the rest: its screen and its files stopped with it."""
    return None if seen.process == "gone" else facts.HALTED.get(seen.process)


def server_died(seen: Observation) -> str | None:
    return _FactIs(Activity.CRASHED)(seen) if seen.is_server else None


def asks_for_trust(seen: Observation) -> str | None:
    """A permission dialog can quote anything, so only Claude Code's own dialogs count."""
    screen = seen.screen if session_files.may_be_at_own_dialog(seen.file) else None
    if (
        screen
        and claude_screen.asks_for_trust(screen, seen.markers)
        and _FactIs(Activity.GATE)(seen)
    ):
        return "the screen shows the folder-trust prompt"
    return None


def at_the_limit_menu(seen: Observation) -> str | None:
    """Ahead of the other dialogs, since it is the account that has the trouble."""
    return api_trouble(seen) if facts.is_at_the_limit_menu(seen) else None


def blocked_by_auto_mode(seen: Observation) -> str | None:
    return "its turn ended at a call that auto mode blocked" if facts.blocked_call(seen) else None


def api_trouble(seen: Observation) -> str | None:
    if facts.activity_of(seen)[0] is Activity.BUSY:
        retrying = seen.screen.retrying if seen.screen else None
        return f"it is retrying a call: {safe_line(retrying)}" if retrying else None
    error = facts.failed_turn(seen)
    if error is None or (error.needs_login and facts.has_signed_in_since(seen, error.at)):
        return None
    return f"the last turn ended in: {error.text or plain(error.kind)}"


def offline(seen: Observation) -> str | None:
    """Claude Code goes on saying that it is connected."""
    says_connected = seen.home_state.is_offline and facts.link_of(seen)[0] is Link.CONNECTED
    return Obstacle.OFFLINE.value if says_connected else None


def unreadable(seen: Observation) -> str | None:
    """Ahead of the green verdicts, which are never a guess."""
    if seen.file and status_of(seen.file) is Status.NEW:
        return f"its status is new to claude-tray: {plain(seen.file.status or '', 40)}"
    if seen.editor and facts.status_in(seen) is Status.MISSING:
        return "this release does not say whether a session in an editor is working or waiting"
    is_a_teammate = seen.invocation.lead is not None and seen.screen and seen.screen.box
    if seen.file is None and not (seen.is_server or is_a_teammate):
        if seen.known_as:
            return "a session in another sandbox has the same pid, and has taken its session file"
        return "it is starting, or its session file cannot be read"
    return seen.blind


DEFAULT_RULES: tuple[Rule, ...] = (
    Rule(Verdict.UNKNOWN, suspended),
    Rule(Verdict.SERVER_MODE, server_died),
    Rule(Verdict.NO_CLAUDE, _FactIs(Activity.CRASHED)),
    Rule(Verdict.NEEDS_TRUST, asks_for_trust),
    Rule(Verdict.API_STALLED, at_the_limit_menu),
    Rule(Verdict.NEEDS_HUMAN, _FactIs(Activity.GATE)),
    Rule(Verdict.NEEDS_LOGIN, _FactIs(Activity.UNAUTH)),
    Rule(Verdict.HELD_ELSEWHERE, _FactIs(Link.HELD_ELSEWHERE)),
    Rule(Verdict.LOCKED_OUT, _FactIs(Link.LOCKED_OUT)),
    Rule(Verdict.RECONNECTING, _FactIs(Link.RECONNECTING)),
    Rule(Verdict.RECONNECTABLE, _FactIs(Link.DROPPED)),
    Rule(Verdict.API_STALLED, api_trouble),
    Rule(Verdict.NEEDS_HUMAN, blocked_by_auto_mode),
    Rule(Verdict.UNKNOWN, unreadable),
    Rule(Verdict.UNKNOWN, offline),
    Rule(Verdict.CONNECTED, _FactIs(Link.CONNECTED)),
    Rule(Verdict.LOCAL_ONLY, _FactIs(Link.OFF)),
)


def classify(seen: Observation, rules: Sequence[Rule] = DEFAULT_RULES) -> Judgement:
    link, activity = facts.link_of(seen), facts.activity_of(seen)
    for verdict, test in rules:
        if evidence := test.among(link, activity) if isinstance(test, _FactIs) else test(seen):
            return Judgement(verdict, link[0], activity[0], evidence)
    return Judgement(Verdict.UNKNOWN, link[0], activity[0], link[1])


def evidence_for(
    observation: Observation, verdict: Verdict | str, rules: Sequence[Rule] = DEFAULT_RULES
) -> str | None:
    """What speaks for this verdict, even where another outranks it. None if nothing does."""
    wanted = Verdict(verdict)
    found = (test(observation) for given, test in rules if given == wanted)
    evidence = next(filter(None, found), None)
    if evidence is None and wanted is Verdict.UNKNOWN:  # which is also what no rule at all gives
        judgement = classify(observation, rules)
        return judgement.evidence if judgement.verdict == wanted else None
    return evidence

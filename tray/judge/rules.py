"""This module turns an observation into a verdict, by rules of which the first match wins.

The table is `DEFAULT_RULES`. The functions above it are its tests: each returns the evidence for
its rule, or None if the rule does not apply. Nothing here does I/O. See docs/verdicts.md.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tray.base.masking import masked_line
from tray.base.text import one_line
from tray.claude import screen as claude_screen
from tray.claude import session_files
from tray.claude.session_files import Status, status_of
from tray.judge import facts
from tray.judge.safety import Obstacle
from tray.model import Activity, Judgement, Link, Observation, Verdict

RuleTest = Callable[[Observation], str | None]


class Rule(NamedTuple):
    """A verdict, and the test that decides whether a session gets it."""

    verdict: Verdict
    test: RuleTest  # returns the evidence, or None if the rule does not apply


@dataclass(frozen=True)
class _FactIs:
    """A rule's test that applies if the session has the wanted link, or the wanted activity.

    It can be called like any test. `classify` uses `evidence_from` instead, so that it works out
    the link and the activity only once for all the rules.
    """

    wanted: Link | Activity

    def __call__(self, seen: Observation) -> str | None:
        """Return the evidence if the session has the wanted link or activity, or else None."""
        return self.evidence_from(facts.link_of(seen), facts.activity_of(seen))

    def evidence_from(
        self, link_fact: facts.LinkFact, activity_fact: facts.ActivityFact
    ) -> str | None:
        """Return the evidence of the fact that has the wanted value, or None if neither has it."""
        if link_fact.link is self.wanted:
            return link_fact.evidence
        if activity_fact.activity is self.wanted:
            return activity_fact.evidence
        return None


_is_crashed = _FactIs(Activity.CRASHED)
_is_at_a_dialog = _FactIs(Activity.GATE)


def suspended(seen: Observation) -> str | None:
    """Return evidence if the process is suspended, or is dead while its pane says "suspended"."""
    return None if seen.process == "gone" else facts.HALTED_STATES.get(seen.process)


def server_died(seen: Observation) -> str | None:
    """Return evidence if the session is a Remote Control server that has died."""
    return _is_crashed(seen) if seen.is_server else None


def asks_for_trust(seen: Observation) -> str | None:
    """Return evidence if the folder-trust prompt is open."""
    # A permission dialog can quote anything, so only Claude Code's own dialogs count.
    if seen.screen is None or not session_files.may_be_at_own_dialog(seen.file):
        return None
    if claude_screen.asks_for_trust(seen.screen, seen.markers) and _is_at_a_dialog(seen):
        return "the screen shows the folder-trust prompt"
    return None


def at_the_limit_menu(seen: Observation) -> str | None:
    """Return the API error as evidence if the menu of a usage limit is open."""
    return api_error(seen) if facts.is_at_the_limit_menu(seen) else None


def blocked_by_auto_mode(seen: Observation) -> str | None:
    """Return evidence if the last turn ended at a call that auto mode blocked."""
    return "its turn ended at a call that auto mode blocked" if facts.blocked_call(seen) else None


def api_error(seen: Observation) -> str | None:
    """Return evidence if the session is retrying an API call, or its last turn ended in an error.

    Only an error that `facts.last_turn_error` returns counts, and an authentication error does not
    count once the user has logged in again.
    """
    if facts.activity_of(seen).activity is Activity.BUSY:
        retrying = seen.screen.retrying if seen.screen else None
        return f"it is retrying an API call: {masked_line(retrying)}" if retrying else None
    error = facts.last_turn_error(seen)
    if error is None or (error.needs_login and facts.has_signed_in_since(seen, error.at)):
        return None
    return f"its last turn ended in an error: {error.text or one_line(error.kind)}"


def offline(seen: Observation) -> str | None:
    """Return evidence if Claude Code still says "connected" while this machine has no network."""
    if seen.home_state.is_offline and facts.link_of(seen).link is Link.CONNECTED:
        return Obstacle.OFFLINE.value
    return None


def unreadable(seen: Observation) -> str | None:
    """Return evidence if the session's status, file, pane or transcript cannot be made out.

    A Remote Control server needs no session file, nor does a teammate that shows an input box.
    """
    if seen.file and status_of(seen.file) is Status.UNRECOGNIZED:
        return f"Claude Code gives an unknown status: {one_line(seen.file.status or '', 40)}"
    if seen.editor and facts.corrected_status(seen) is Status.MISSING:
        return "this Claude Code does not say whether a session in an editor is working or waiting"

    # Remote Control servers and teammates normally have no session file.
    is_a_teammate = seen.invocation.lead is not None and seen.screen and seen.screen.box
    if seen.file is None and not (seen.is_server or is_a_teammate):
        if seen.known_as:
            return (
                "a session in another sandbox has the same pid, and has replaced its session file"
            )
        return "it is starting, or its session file cannot be read"
    return seen.blind


DEFAULT_RULES: tuple[Rule, ...] = (
    # First, since the screen and the files of a suspended process stopped with it.
    Rule(Verdict.UNKNOWN, suspended),
    Rule(Verdict.SERVER_MODE, server_died),
    Rule(Verdict.NO_CLAUDE, _is_crashed),
    Rule(Verdict.NEEDS_TRUST, asks_for_trust),
    # Before the other dialogs, since here the problem lies with the account.
    Rule(Verdict.API_STALLED, at_the_limit_menu),
    Rule(Verdict.NEEDS_HUMAN, _is_at_a_dialog),
    Rule(Verdict.NEEDS_LOGIN, _FactIs(Activity.UNAUTH)),
    Rule(Verdict.HELD_ELSEWHERE, _FactIs(Link.HELD_ELSEWHERE)),
    Rule(Verdict.LOCKED_OUT, _FactIs(Link.LOCKED_OUT)),
    Rule(Verdict.RECONNECTING, _FactIs(Link.RECONNECTING)),
    Rule(Verdict.RECONNECTABLE, _FactIs(Link.DROPPED)),
    Rule(Verdict.API_STALLED, api_error),
    Rule(Verdict.NEEDS_HUMAN, blocked_by_auto_mode),
    # Before the green verdicts, which must never be a guess.
    Rule(Verdict.UNKNOWN, unreadable),
    Rule(Verdict.UNKNOWN, offline),
    Rule(Verdict.CONNECTED, _FactIs(Link.CONNECTED)),
    Rule(Verdict.LOCAL_ONLY, _FactIs(Link.OFF)),
)


def classify(seen: Observation, rules: Sequence[Rule] = DEFAULT_RULES) -> Judgement:
    """Judge an observation by the first rule that applies.

    If none applies, the verdict is `unknown`, with the evidence for the link.
    """
    link_fact = facts.link_of(seen)
    activity_fact = facts.activity_of(seen)
    for verdict, test in rules:
        if isinstance(test, _FactIs):
            evidence = test.evidence_from(link_fact, activity_fact)
        else:
            evidence = test(seen)
        if evidence:
            return Judgement(
                verdict=verdict,
                link=link_fact.link,
                activity=activity_fact.activity,
                evidence=evidence,
            )
    return Judgement(
        verdict=Verdict.UNKNOWN,
        link=link_fact.link,
        activity=activity_fact.activity,
        evidence=link_fact.evidence,
    )


def evidence_for(
    observation: Observation, verdict: Verdict | str, rules: Sequence[Rule] = DEFAULT_RULES
) -> str | None:
    """Return the evidence for this verdict, even if another outranks it. None if there is none.

    Raises ValueError if there is no such verdict.
    """
    wanted = Verdict(verdict)
    for rule_verdict, test in rules:
        if rule_verdict == wanted and (evidence := test(observation)):
            return evidence

    if wanted is Verdict.UNKNOWN:  # this is also the verdict when no rule applies
        judgement = classify(observation, rules)
        if judgement.verdict == wanted:
            return judgement.evidence
    return None

"""docs/api.md, followed as its reader would."""

import inspect
import re
import sys
from operator import attrgetter

import pytest

import tray
from support.resuming import lose
from support.world import CHECKOUT
from tray.hosts.answers import parse_outcomes

MANUAL = (CHECKOUT / "docs/api.md").read_text()


def test_every_example_runs(world):
    claude = world.claude(name="api", say="hello", link="up", box="half a thought")
    world.cli("explain", claude.pane.id, "--save", "draft.json")
    printed = ""

    for example in re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL):
        name = named[1] if (named := re.match(r"# (\S+)", example)) else "example.py"
        (world.home / name).write_text(example)
        runner = ["-m", "pytest"] if name.startswith("test_") else []
        done = world.run(sys.executable, *runner, name)
        assert done.returncode == 0, done.stdout + done.stderr
        printed += done.stdout

    for words in ("api connected", "needs_human\n", "1 passed", "Its last reply"):
        assert words in printed


def test_the_manual_has_every_public_name():
    names = (*tray.__all__, *tray.claude.__all__)

    assert [name for name in names if not re.search(rf"[`=.]{name}\b", MANUAL)] == []


def test_the_manual_gives_parameters_their_real_names():
    calls = re.findall(r"^\| `([\w.]+)\((.+?)\)`", MANUAL, re.MULTILINE)
    assert len(calls) > 15

    for name, parameters in calls:
        module = tray if name.partition(".")[0] in tray.__all__ else tray.claude
        real = inspect.signature(attrgetter(name)(module)).parameters
        assert set(re.findall(r"(?:^|, )(\w+)", parameters)) <= set(real), name


def test_an_observation_has_the_fields_that_the_manual_lists(world):
    world.claude(say="hello", link="dropped")
    (session,) = tray.scan().sessions
    table = MANUAL.partition("### What a rule sees")[2].partition("###")[0]
    rows = dict(re.findall(r"^\| (`.*?) \| (.*) \|$", table, re.MULTILINE))
    listed = [name for fields in rows for name in re.findall(r"`(\w+)`", fields)]
    for part in ("file", "pane", "screen", "memory"):
        inner = re.findall(r"`([a-z_]+)`", rows[f"`{part}`"])
        listed += [f"{part}.{name}" for name in inner]

    assert len(attrgetter(*listed)(session.observation)) > 40


STATES = {
    "dropped": lambda world: world.claude(link="dropped", box="draft"),
    "at a dialog": lambda world: world.claude(link="up", question="Go on?"),
    "suspended": lambda world: world.claude(link="up").suspend(),
    "in no pane": lambda world: world.outside_tmux(link="dropped"),
    "synchronized": lambda world: world.claude().pane.tmux("setw", "synchronize-panes", "on"),
    "a server": lambda world: world.claude("remote-control"),
    "a teammate": lambda world: world.claude("--agent-id", "a", "--team-name", "t"),
}


@pytest.mark.parametrize("state", STATES)
def test_a_saved_capture_is_judged_as_its_session_was(world, state):
    STATES[state](world)
    (session,) = tray.scan().sessions

    world.cli("explain", session.key, "--save", "capture.json")

    seen = tray.load_capture(world.home / "capture.json")
    assert tray.classify(seen)[:3] == (session.verdict, session.link, session.activity)
    assert bool(tray.refusal_to_type(seen)) == bool(session.refusal)


def test_an_outcome_has_the_verdict_and_evidence_that_its_action_found(world):
    lose(world)
    world.claude(name="api", link="dropped")
    (session,), guard = tray.scan().sessions, tray.RateGuard()
    assert guard.wait_remaining(session) == 0

    (planned,), (done,) = tray.revive(), tray.revive(apply=True, guard=guard)
    (resumed,), (unknown,) = tray.restore(), tray.revive(["nobody"])

    assert done.ok and 0 < guard.wait_remaining(session, automatic=True) <= 600
    for outcome in (planned, done):
        assert (outcome.verdict, outcome.evidence) == ("reconnectable", session.evidence)
    assert (resumed.verdict, resumed.evidence) == ("no_claude", "it was lost")
    assert (unknown.verdict, unknown.evidence) == (None, None)


def test_a_host_sends_the_verdict_and_evidence_of_an_outcome(world):
    world.claude(link="dropped")

    (outcome,) = parse_outcomes(world.json("reconnect"), "box")

    assert outcome.verdict is tray.Verdict.RECONNECTABLE and "disconnected" in outcome.evidence

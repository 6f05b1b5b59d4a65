"""A session whose transcript Claude Code has removed."""

import pytest

from support.resuming import lose, results
from support.world import until
from tray import restore, scan

GONE = (
    "its transcript is gone: Claude Code deletes those unused for 30 days (cleanupPeriodDays), "
    "or sooner if any project sets a shorter period"
)


def test_a_lost_one_is_held_back_and_starts_afresh_only_when_forced(world):
    claude = lose(world, name="api")
    claude.transcript.unlink()

    outcomes = restore(apply=True)

    assert results(outcomes) == ["refused"] and GONE in outcomes[0].message
    assert GONE in scan().lost[0].held_back and not scan().sessions
    assert GONE in world.cli("show", "api").stderr
    forced = world.cli("resume", "api", "--force", "--apply")
    assert forced.returncode == 0 and GONE in forced.stdout and "no messages" not in forced.stdout


def test_the_history_tells_of_messages_that_no_scan_saw(world):
    claude = world.claude()
    scan()
    claude.pane.say("port it")
    until(lambda: list(world.claude_home.glob("projects/*/*.jsonl")), "a transcript")
    world.reboot()
    claude.transcript.unlink()

    assert GONE in scan().lost[0].held_back


@pytest.mark.parametrize("force", [(), ("--force",)])
def test_a_closed_one_is_refused_with_the_cause(world, force):
    claude = world.claude(name="api", say="hello")
    scan()
    claude.exit()
    claude.transcript.unlink()

    (outcome,) = world.json("resume", "api", "--apply", *force)["outcomes"]

    assert outcome["refusal"] == GONE


def test_restart_does_not_end_one_that_would_lose_its_conversation(world):
    claude = world.claude(name="api", say="hello")
    scan()
    claude.transcript.unlink()

    (outcome,) = world.json("restart", "api", "--apply")["outcomes"]

    assert GONE in outcome["refusal"] and scan().sessions[0].pid == claude.pid


def test_one_that_never_had_messages_is_not_said_to_have_lost_them(world):
    claude = world.claude(name="api")
    scan()
    claude.exit()

    assert "no messages" in world.cli("show", "api").stderr
    assert "no messages" in restore(["api"])[0].message

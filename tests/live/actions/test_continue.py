"""Continue reaches each session that was cut off, once, and not before a usage limit resets."""

import json
import re
import time
from datetime import UTC, datetime

import pytest

from support.resuming import lose, results, scan_as_the_tray
from support.world import until
from tray import restore, scan
from tray.claude import commands


def times_continued(claude):
    records = map(json.loads, claude.transcript.read_text().splitlines())
    return sum(one.get("message", {}).get("content") == commands.CONTINUE_PROMPT for one in records)


def lost_at_a_usage_limit(world, resets_at):
    claude = world.claude(say="hello")
    error = {"type": "assistant", "isApiErrorMessage": True, "error": "rate_limit"}
    error |= {"timestamp": datetime.now(UTC).isoformat(), "quotaLimits": {"resetsAt": resets_at}}
    error["message"] = {"model": "<synthetic>", "content": "You've hit your limit · resets 5pm"}
    with claude.transcript.open("a") as transcript:
        transcript.write(json.dumps(error) + "\n")
    scan_as_the_tray()
    world.reboot()
    return claude


@pytest.mark.quick
def test_resume_continues_it_from_the_command_line_with_no_keystroke_and_only_once(world):
    claude = lose(world, say="WORK 600")

    (outcome,) = world.json("resume", "--apply", "--continue")["outcomes"]

    assert "continued" in outcome["notes"] and world.find(claude.id).keys_received() == b""
    world.reboot()
    restore(apply=True)
    assert times_continued(claude) == 1 and "--" not in world.find(claude.id).arguments


def test_a_continue_that_was_killed_after_its_paste_is_finished_by_the_next(world):
    claude = lose(world, say="WORK 600")
    restore(apply=True)
    world.find(claude.id).set(box=commands.CONTINUE_PROMPT)

    assert world.cli("continue", "--apply").returncode == 0

    assert times_continued(claude) == 1


def test_continue_says_when_a_usage_limit_resets_and_sends_nothing_before(world):
    claude = lost_at_a_usage_limit(world, time.time() + 7200)

    resumed = world.cli("resume", "--apply", "--continue").stdout
    (pressed,) = world.json("continue", "--apply")["outcomes"]

    in_two_hours = r"its usage limit resets in (2 h|1 h 5\d min)\b"
    assert re.search(in_two_hours, resumed) and re.search(in_two_hours, pressed["refusal"])
    assert pressed["pending"] and scan().sessions[0].continue_at and times_continued(claude) == 0


def test_the_tray_continues_it_once_the_limit_has_reset(world):
    resets_at = time.time() + 12
    claude = lost_at_a_usage_limit(world, resets_at)
    assert results(restore(apply=True)) == ["done"]
    world.cli("continue", "--apply")

    tray = world.start_tray()

    until(lambda: times_continued(claude), tray.output, 60)
    assert time.time() >= resets_at and times_continued(claude) == 1

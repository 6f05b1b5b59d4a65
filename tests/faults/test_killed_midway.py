"""Whichever step an update or a park is killed at, the session still runs or is on offer."""

import signal
import sys
import time

import pytest

from support.resuming import outdated
from support.world import running, until
from tray import scan
from tray.ledger import states, update, why_it_ended

# Runs the command line, and dies by SIGKILL just before, or just after, one function.
KILLED_AT = """
import os, pkgutil, signal, sys
from tray.cli import root
step, moment = sys.argv.pop(1), sys.argv.pop(1)
owner_name, _, name = step.rpartition(".")
owner = pkgutil.resolve_name(owner_name)
function = getattr(owner, name)
def die(*arguments, **keywords):
    if moment == "after":
        function(*arguments, **keywords)
    os.kill(os.getpid(), signal.SIGKILL)
setattr(owner, name, die)
root.run()
"""
ENDING_STEPS = [
    ("tray.actions.ending.EndingTask._check_a_new_shell_could_start_it", "after", "runs"),
    ("tray.ledger.ledger.Ledger.note_intent_to_end", "after", "runs"),
    ("tray.actions.ending._terminate", "before", "runs"),
    ("tray.actions.ending._wait_until_gone", "before", "ended"),
    ("tray.actions.ending._terminate", "after", "ended"),
]
UPDATE_STEPS = [
    ("tray.actions.update.Update.begin", "after", "runs"),
    *ENDING_STEPS,
    ("tray.actions.launch.start.Start.open_pane", "after", "ended"),
    ("tray.actions.launch.start.Start.wait_for_shell", "after", "ended"),
    ("tray.ledger.ledger.Ledger.note_start", "after", "ended"),
    ("tray.actions.launch.start.Start._wait_until_up", "after", "is new"),
    ("tray.actions.launch.start.Start.confirm_it_came_up", "after", "is new"),
    ("tray.actions.update.UpdateOne._wait_until_back", "after", "is new"),
]
PARK_STEPS = [*ENDING_STEPS, ("tray.ledger.ledger.Ledger.note_parked", "after", "ended")]


@pytest.fixture(autouse=True)
def no_settling(monkeypatch):
    """An end that nothing explains is then final at once, as it otherwise is after 10 s."""
    monkeypatch.setattr(states, "SETTLE_SECONDS", 0)
    monkeypatch.setattr(why_it_ended, "SETTLE_SECONDS", 0)


def kill_at(world, step, moment, *command):
    done = world.run(sys.executable, "-c", KILLED_AT, step, moment, *command, "--apply")
    assert done.returncode == -signal.SIGKILL, done.stdout + done.stderr


def resumes_with_its_flags(world, claude):
    done = world.cli("resume", claude.id, "--apply")
    assert done.returncode == 0, done.stdout
    return "--disallowedTools" in world.find(claude.id).arguments


@pytest.mark.parametrize(("step", "moment", "fate"), UPDATE_STEPS)
def test_an_update(world, step, moment, fate):
    claude = outdated(world, "--disallowedTools", "Bash")

    kill_at(world, step, moment, "restart", "--outdated")

    if fate != "runs":
        claude.gone()
    (session,) = scan().sessions
    assert session.id == claude.id and running(claude.pid) == (fate == "runs")
    assert session.verdict == ("no_claude" if fate == "ended" else "local_only")
    assert resumes_with_its_flags(world, claude)


@pytest.mark.parametrize(("step", "moment", "fate"), PARK_STEPS)
def test_a_park(world, step, moment, fate):
    claude = world.claude("--disallowedTools", "Bash", say="hello")

    kill_at(world, step, moment, "park", claude.id)

    if fate == "ended":
        claude.gone()
    snapshot = scan()
    listed = snapshot.parked if fate == "ended" else snapshot.sessions
    assert [session.id for session in listed] == [claude.id]
    assert resumes_with_its_flags(world, claude)


@pytest.mark.parametrize(("command", "fate"), [("restart", "lost"), ("park", "parked")])
def test_the_power_fails_too_before_anything_has_scanned(world, command, fate):
    claude = world.claude("--disallowedTools", "Bash", say="hello")

    kill_at(world, "tray.actions.ending._terminate", "after", command, claude.id)
    world.reboot()

    assert [session.id for session in getattr(scan(), fate)] == [claude.id]
    assert resumes_with_its_flags(world, claude)


def test_the_new_process_exits_as_it_starts_with_nobody_watching(world):
    claude = world.claude(say="hello")
    kill_at(world, "tray.actions.launch.start.Start._wait_until_up", "after", "restart", claude.id)
    scan()

    world.find(claude.id).set(die="Something went wrong").gone()

    assert [(one.id, one.verdict) for one in scan().sessions] == [(claude.id, "no_claude")]


@pytest.mark.parametrize("command", ["restart", "park"])
def test_a_session_that_ends_too_late_for_the_command_is_still_on_offer(world, command):
    claude = world.claude(say="hello")
    script = KILLED_AT.replace("os.kill(os.getpid(), signal.SIGKILL)", "return False")
    arguments = ["tray.actions.ending._terminate", "before", command, claude.id, "--apply"]
    assert "it was still running" in world.run(sys.executable, "-c", script, *arguments).stdout
    scan()

    claude.kill(signal.SIGTERM)

    scan()
    assert scan().closed == () and world.ledger()[claude.id].state in ("crashed", "parked")


def test_a_park_that_was_killed_in_time_does_not_keep_it_out_of_a_later_resume_all(
    world, monkeypatch
):
    claude = world.claude(say="hello")
    kill_at(world, "tray.actions.ending._terminate", "before", "park", claude.id)
    monkeypatch.setattr(update, "INTENT_SECONDS", 0)
    intended_at = world.ledger()[claude.id].ending.intended_at
    until(lambda: time.time() > intended_at and scan())

    world.reboot()

    assert [session.id for session in scan().lost] == [claude.id]

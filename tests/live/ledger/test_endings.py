"""Closed, lost or crashed: what the user closed stays closed, and nothing else is forgotten."""

import json
import signal
import time

import pytest

from support.resuming import add_to, scan_as_the_tray
from support.world import TRAY, running, until
from tray import scan
from tray.alerts import messages
from tray.base import processes
from tray.ledger import states, why_it_ended


@pytest.fixture
def no_settling(monkeypatch):
    for module in (states, why_it_ended):
        monkeypatch.setattr(module, "SETTLE_SECONDS", 0)


def ids(subjects):
    return [one.id for one in subjects]


def exit_with_the_hook(world, claude):
    """In Claude Code's order: `/exit` enters the history, the hook runs, and the process ends."""
    typed = {"display": "/exit", "timestamp": int(time.time() * 1000), "sessionId": claude.id}
    add_to(world, ".claude/history.jsonl", json.dumps(typed | {"project": claude.file["cwd"]}))
    event = json.dumps({"session_id": claude.id, "reason": "prompt_input_exit"})
    world.run(TRAY, "hook", input=event, env={"CLAUDE_PID": str(claude.pid)})
    claude.kill(signal.SIGTERM)


def test_a_session_that_ended_with_logout_is_not_offered_after_a_reboot(world):
    claude = world.claude(say="hello")
    event = json.dumps({"session_id": claude.id, "reason": "logout"})
    world.run(TRAY, "hook", input=event, env={"CLAUDE_PID": str(claude.pid)})

    world.reboot(signal.SIGTERM)

    assert (ids(scan().lost), ids(scan().closed)) == ([], [claude.id])


@pytest.mark.parametrize("leaver", [0, 1])
@pytest.mark.parametrize("seen_by", ["the hook", "a scan"])
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_an_exit_closes_only_its_own_copy(world, leaver, seen_by, number):
    first = world.claude(say="hello")
    copies = [first, world.claude("--resume", first.id)]
    for copy in copies:
        world.run_hook(copy) if seen_by == "the hook" else scan()
    if seen_by == "the hook":
        exit_with_the_hook(world, copies[leaver])
    else:
        copies[leaver].exit()

    world.reboot(number)

    assert ids(scan().lost) == [first.id]


@pytest.mark.quick
@pytest.mark.parametrize("state", [{}, {"say": "WORK 600"}])
def test_a_window_that_was_killed_before_a_reboot_stays_closed(world, no_settling, state):
    kept, killed = world.claude(say="hello"), world.claude(say="hello").set(**state)
    scan()
    killed.pane.tmux("kill-window")
    killed.gone()
    until(lambda: scan() and world.ledger()[killed.id].state == "closed", "it to be closed")

    world.reboot()

    assert (ids(scan().lost), ids(scan().closed)) == ([kept.id], [killed.id])


def test_a_window_that_closes_as_the_logout_begins_is_lost(world):
    kept, first_to_go = world.claude(say="hello"), world.claude(say="hello")
    scan()
    first_to_go.pane.tmux("kill-window")
    first_to_go.gone()
    scan()

    world.reboot()

    assert ids(scan().lost) == [kept.id, first_to_go.id]


def test_a_signal_in_the_middle_of_a_turn_is_a_crash(world):
    working, idle = world.claude(say="WORK 600"), world.claude(say="hello")
    scan()

    working.kill(signal.SIGTERM), idle.kill(signal.SIGTERM)

    (crashed,) = scan().sessions
    assert (crashed.id, crashed.verdict, crashed.turn) == (working.id, "no_claude", "interrupted")
    assert ids(scan().closed) == [idle.id]


def test_a_restart_that_is_killed_after_ending_the_session_leaves_it_crashed(world):
    claude = world.claude(say="hello")
    # The shell of the check before the restart gets through, and the one in the pane waits.
    add_to(world, ".profile", '[ -z "$TMUX_PANE" ] || sleep 600')
    restart = world.spawn(TRAY, "restart", "--apply", claude.id)
    until(lambda: not running(claude.pid), "the session to end")
    assert scan().sessions == ()

    restart.kill()
    restart.wait()

    (crashed,) = scan().sessions
    assert (crashed.verdict, crashed.id) == ("no_claude", claude.id)
    assert "its restart did not finish" in crashed.evidence


@pytest.mark.parametrize(
    ("what_ends", "title"),
    [("tmux", "before tmux ended"), ("the login", "the logout"), ("the boot", "the restart")],
)
def test_the_offer_says_what_happened_and_can_be_dismissed(world, monkeypatch, what_ends, title):
    claude = world.claude(say="hello")
    world.start_tray() if what_ends == "the login" else scan_as_the_tray()
    until(lambda: claude.id in world.ledger(), "the record")
    world.reboot()
    if what_ends == "the boot":
        monkeypatch.setattr(processes, "boot_id", lambda: "another")

    offer = messages.resume_offer_message(scan().lost)

    assert offer.title.endswith(title)
    assert [button.label for button in offer.buttons] == ["Resume all", "Dismiss"]

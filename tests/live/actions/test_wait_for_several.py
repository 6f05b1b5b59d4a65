"""`wait --all` returns when no work is left, and `wait --any` with the first that needs you."""

import json

import pytest

from support.world import TRAY, background_shell, until


def start_waiting(world, *arguments):
    """Start `wait`, and return once it has scanned."""
    waiting = world.spawn(TRAY, "wait", *arguments)
    until(lambda: world.ledger(), "its first scan")
    return waiting


@pytest.mark.quick
def test_all_waits_for_every_turn_dialog_and_background_command(world):
    working = world.claude(name="working", status="busy")
    asking = world.claude(name="asking", say="RUN make")
    testing = world.claude(name="testing", say="hello").set(**background_shell())
    world.claude(name="drafting", box="half a thought")
    waiting = world.spawn(TRAY, "wait", "--all")

    def waits_for(text):
        until(lambda: waiting.output().endswith(f"Waiting for {text}\n"), waiting.output)

    until(lambda: "working (work:0): working" in waiting.output(), waiting.output)
    working.set(status="idle"), testing.set(status="idle")
    waits_for("asking (work:1): waiting for you")
    testing.set(**background_shell(task="b2")), asking.set(question="")
    until(
        lambda: "Waiting for testing (work:2): the test suite" in waiting.output(), waiting.output
    )
    testing.set(status="idle")

    assert waiting.wait(20) == 0
    assert "before you reboot, check drafting (work:3): text in its prompt" in waiting.output()


def test_safe_to_reboot_also_waits_for_a_draft_and_for_a_session_that_would_be_held_back(world):
    drafting = world.claude(name="drafting", box="half a thought")
    taken = world.claude(name="taken", say="hello", link="held")
    waiting = world.spawn(TRAY, "wait", "--safe-to-reboot")

    until(lambda: "Waiting for drafting (work:0): text" in waiting.output(), waiting.output)
    drafting.set(box="")
    until(lambda: "Waiting for taken (work:1): it would come" in waiting.output(), waiting.output)
    taken.set(link="up")

    assert waiting.wait(20) == 0 and "before you reboot" not in waiting.output()


def test_all_fails_on_a_timeout_and_can_be_narrowed(world):
    world.claude(name="idle")
    world.claude(name="server", say="hello").set(**background_shell("the dev server"))

    done = world.cli("wait", "--all", "--timeout", "0.5")

    assert done.returncode == 1 and "the dev server" in done.stdout
    assert world.cli("wait", "--all", "idle", "--timeout", "0.5").returncode == 0
    assert world.cli("wait", "--all", "--ignore-background").returncode == 0
    assert world.cli("wait", "--all", "nobody").returncode == 1


def test_all_does_not_take_what_it_cannot_see_for_idle(world):
    claude = world.claude()

    with world.frozen(int(claude.pane.get("pid"))):
        done = world.cli("wait", "--all", "--timeout", "1")

    assert done.returncode == 1 and "tmux" in done.stdout


@pytest.mark.parametrize(
    ("change", "status", "message", "reply"),
    [
        ({"say": "hello", "status": "idle"}, 0, "it has finished", "Stand-in reply."),
        ({"question": "Drop the table?"}, 0, "it needs you: Drop the table?", None),
        ({"crash": True}, 1, "it has crashed", None),
    ],
)
def test_any_returns_the_first_worker_that_changes(world, change, status, message, reply):
    world.claude(name="earlier", say="hello")
    world.claude(name="slow", say="WORK 600")
    quick = world.claude(name="quick", say="WORK 600")
    waiting = start_waiting(world, "--any", "--json")

    quick.set(**change)

    assert waiting.wait(20) == status
    document = json.loads(waiting.output())
    (outcome,) = document["outcomes"]
    assert outcome["name"] == "quick" and outcome["message"].startswith(message)
    assert document["reply"] == reply


def test_any_does_not_miss_a_named_worker_that_finished_before_it_was_called(world):
    world.claude(name="slow", say="WORK 600")
    world.claude(name="quick", say="hello")

    assert world.json("wait", "--any", "slow", "quick")["outcomes"][0]["name"] == "quick"
    world.cli("mark-read", "quick")
    assert world.cli("wait", "--any", "slow", "quick", "--timeout", "1.5").returncode == 1


def test_any_fails_at_once_if_nothing_works(world):
    world.claude()

    done = world.cli("wait", "--any")

    assert done.returncode == 1 and "nothing to wait for" in done.stdout


@pytest.mark.parametrize("arguments", [[], ["a", "b"], ["--all", "--any"]])
def test_it_needs_one_target_or_one_of_the_two_options(world, arguments):
    assert world.cli("wait", *arguments).returncode == 2


def test_any_is_not_ended_by_a_dialog_that_holds_up_no_turn(world):
    (world.folder("new") / ".untrusted").touch()
    world.claude(folder="new")
    world.claude(name="slow", say="WORK 600")

    assert "timed out" in world.cli("wait", "--any", "--timeout", "1").stdout

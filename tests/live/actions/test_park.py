"""A parked session frees its memory, keeps its place and launch, and comes back when named."""

import os
import sys
import time

import pytest

from support.resuming import add_to, environment_of, stored_bytes
from support.world import background_shell, running, until
from tray import restore, scan

DAY = 86400


def park(world, *targets):
    return world.json("park", "--apply", *targets)["outcomes"]


def parked_ids():
    return [session.id for session in scan().parked]


@pytest.mark.quick
@pytest.mark.macos
def test_it_outlasts_a_reboot_stays_out_of_resume_all_and_comes_back_as_it_was(world):
    other = world.claude(say="hello")
    claude = world.claude("--name", "api", "--disallowedTools", "Bash", say="hello")
    claude.set(mode="acceptEdits")

    (outcome,) = park(world, "api")

    assert outcome["message"].startswith("parked, freeing ") and not running(claude.pid)
    assert scan().colour == "green" and "parked" in world.cli("status").stdout
    world.reboot()
    assert [outcome.id for outcome in restore(apply=True)] == [other.id]
    assert parked_ids() == [claude.id] and scan().closed == ()

    assert world.cli("resume", "api", "--apply").returncode == 0
    back = world.find(claude.id)
    assert back.pane.position == "work:1.0" and parked_ids() == []
    assert {"--disallowedTools", "acceptEdits"} <= set(back.arguments)


@pytest.mark.parametrize("command", [(), ("claude",)], ids=["at a shell", "as the pane's command"])
def test_its_pane_stays_and_is_used_again(world, command):
    if command:
        claude = world.only_stand_in(world.pane("work", *command)).set(say="hello")
    else:
        claude = world.claude(say="hello")

    park(world, claude.id)

    assert claude.pane.get("pane_dead") == "0" and claude.pane.get("remain-on-exit") == "off"
    assert world.cli("resume", claude.id, "--apply").returncode == 0
    assert world.find(claude.id).pane.position == "work:0.0"


def test_without_a_target_it_takes_only_idle_ones_that_are_not_on_the_phone(world):
    idle = world.claude(name="idle", say="hello")
    others = [
        world.claude(name="phone", say="hello", link="up"),
        world.claude(name="dropped", say="hello", link="dropped"),
        world.claude(name="busy", say="WORK 600"),
        world.claude(name="draft", say="hello", box="half a thought"),
        world.claude(name="background", say="hello").set(**background_shell()),
    ]
    assert "would be parked, freeing" in world.cli("park").stdout and running(idle.pid)

    assert [outcome["name"] for outcome in park(world)] == ["idle"]

    assert all(running(claude.pid) for claude in others)
    outcomes = park(world, "phone", "busy", "draft", "background", "idle")
    results = [outcome["result"] for outcome in outcomes]
    assert results == ["done", "refused", "refused", "refused", "skipped"]
    assert outcomes[0]["notes"] == ["Remote Control is off until it is resumed"]


@pytest.mark.macos
def test_its_keyring_entry_is_kept_until_it_is_dismissed(world, keyring):
    claude = world.claude(prefix=["env", "GH_TOKEN=PLANT-readonly"], say="hello")
    park(world, claude.id)
    world.reboot()
    keyring.start()

    assert world.cli("resume", claude.id, "--apply").returncode == 0

    assert environment_of(world.find(claude.id))["GH_TOKEN"] == "PLANT-readonly"
    park(world, claude.id)
    assert world.ledger()[claude.id].launch.in_keyring and b"PLANT" not in stored_bytes(world)
    assert world.cli("dismiss", claude.id).returncode == 0
    assert parked_ids() == [] and not world.ledger()[claude.id].launch.in_keyring


def test_one_whose_token_nothing_would_keep_is_not_parked(world):
    claude = world.claude(prefix=["env", "GH_TOKEN=PLANT-readonly"], say="hello")

    # The shell that runs the command has the token too, but will be gone when it is needed.
    done = world.cli("park", claude.id, "--apply", env={"GH_TOKEN": "PLANT-readonly"})

    assert done.returncode == 1 and "$GH_TOKEN" in done.stdout and running(claude.pid)


def test_a_token_that_every_shell_has_needs_no_keyring(world):
    add_to(world, ".profile", "export GH_TOKEN=PLANT-admin")
    claude = world.claude(say="hello")

    assert park(world, claude.id)[0]["result"] == "done"


def test_what_was_to_follow_claude_code_is_not_run(world):
    pane = world.shell()
    pane.say("claude; touch ~/ran")
    claude = world.only_stand_in(pane).set(say="hello")

    assert park(world, claude.id)[0]["result"] == "done"

    pane.say("touch ~/later")
    until((world.home / "later").exists, "the shell")
    assert not (world.home / "ran").exists()


def test_show_resumes_it_and_goes_there(world):
    world.viewer(world.shell())
    claude = world.claude("--name", "api", say="hello")
    park(world, "api")

    done = world.cli("attach", "api")

    assert done.returncode == 0, done.stdout
    assert world.viewed() == [world.find(claude.id).pane.id]


def test_up_brings_it_back_instead_of_starting_another(world):
    claude = world.claude("--name", "api", say="hello")
    park(world, "api")

    assert world.cli("up", "api").returncode == 0

    assert list(world.session_files()) == [claude.id]


@pytest.mark.parametrize("fate", ["parked", "lost"])
def test_a_warning_comes_three_days_before_its_transcript_is_deleted(world, fate):
    claude = world.claude(name="api", say="hello")
    (world.claude_home / "settings.json").write_text('{"cleanupPeriodDays": 10}')
    park(world, "api") if fate == "parked" else (scan(), world.reboot())
    colour = scan().colour

    os.utime(claude.transcript, (time.time() - 6.9 * DAY,) * 2)
    assert scan().warnings == ()
    os.utime(claude.transcript, (time.time() - 7.1 * DAY,) * 2)

    (warning,) = scan().warnings
    assert (
        warning.startswith("Claude Code may delete api (work:0)") and "cleanupPeriodDays" in warning
    )
    assert scan().colour == colour and world.json("status")[fate][0]["expires_at"]
    tray = world.start_tray()
    until(lambda: "A conversation will soon be deleted" in tray.output(), tray.output)


@pytest.mark.parametrize("where", ["project", "flag"])
def test_another_sessions_shorter_cleanup_period_brings_the_warning_forward(world, where):
    claude = world.claude(name="api", say="hello")
    park(world, "api")
    os.utime(claude.transcript, (time.time() - 5 * DAY,) * 2)
    assert scan().warnings == ()
    one_week = '{"cleanupPeriodDays": 7}'

    if where == "project":
        (world.folder("shop") / ".claude").mkdir()
        (world.folder("shop") / ".claude/settings.json").write_text(one_week)
        world.claude(folder="shop")
    else:
        world.claude("--settings", one_week)

    (warning,) = world.json("status")["warnings"]
    assert warning.startswith("Claude Code may delete api (work:0)")


def test_an_administrators_cleanup_period_outranks_the_users(world, managed):
    claude = world.claude(say="hello")
    (world.claude_home / "settings.json").write_text('{"cleanupPeriodDays": 365}')
    (managed / "managed-settings.json").write_text('{"cleanupPeriodDays": 2}')
    park(world, claude.id)

    assert len(scan().warnings) == 1


@pytest.mark.macos
def test_its_memory_includes_its_children(world):
    hog = "import time; x = b'x' * 100_000_000; open('full', 'w').close(); time.sleep(600)"
    world.program("with-child", f'{sys.executable} -c "{hog}" &\nexec claude')
    world.claude(name="plain")
    world.claude(prefix=["with-child"], name="heavy")
    until((world.folder("app") / "full").exists, "the child")

    memory = {row["name"]: row["memory"] for row in world.json("status")["sessions"]}

    assert 0 < memory["plain"] < 100_000_000 < memory["heavy"]

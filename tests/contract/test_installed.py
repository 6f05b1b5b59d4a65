"""What the `setup` of the last release left on users' machines goes on working."""

import json
import re
import sys

import pytest
from contract.release import install, recorded, write

from support.world import until


@pytest.fixture
def settings(world):
    install(world)
    return write(world.claude_home / "settings.json", recorded("settings.json", world.root))


def run_hook(world, settings, live, event, **more):
    line = json.loads(settings.read_text())["hooks"][event][0]["hooks"][0]["command"]
    given = json.dumps({"hook_event_name": event, "session_id": live.id, **more})
    tmux = f"{live.pane.get('socket_path')},{live.pane.get('pid')},0"
    env = {"CLAUDE_PID": str(live.pid), "TMUX": tmux, "TMUX_PANE": live.pane.id}
    world.run("sh", "-c", line, input=given, env=env)


def test_the_hooks_record_sessions_that_no_scan_saw(world, settings):
    lost, closed = world.claude("--verbose", say="hello"), world.claude(say="hello")
    for live in (lost, closed):
        run_hook(world, settings, live, "SessionStart")
    run_hook(world, settings, closed, "SessionEnd", reason="prompt_input_exit")
    world.reboot()

    now = world.json("status")

    found = [(one["id"], one["flags"], one["position"]) for one in now["lost"]]
    assert found == [(lost.id, ["--verbose"], "work:0.0")]
    assert [one["id"] for one in now["closed"]] == [closed.id]


def test_setup_takes_the_hooks_for_its_own(world, settings):
    before = settings.read_text()

    changes = json.loads(world.run("sh", "-c", "claude-tray setup --json --yes").stdout)["changes"]

    assert settings.read_text() == before and "settings.json" not in str(changes)


def test_remove_takes_away_the_hooks_and_the_autostart_entry(world, settings):
    entry = world.home / ".config/autostart/claude-tray.desktop"
    write(entry, recorded(entry.name, world.root))

    assert world.cli("setup", "--remove", "--yes").returncode == 0
    assert json.loads(settings.read_text()) == {} and not entry.exists()


@pytest.mark.parametrize("start", ["the autostart entry", "no command"])
def test_the_tray_starts_and_watches(world, start):
    program = install(world)
    entry = re.search("^Exec=(.*)", recorded("claude-tray.desktop", world.root), re.M)[1]
    world.claude(name="watched")

    tray = world.spawn(*([program] if start == "no command" else entry.split()))

    until(lambda: (world.state / "store.sqlite").exists(), tray.output)
    assert "already running" in world.cli("run").stderr and tray.poll() is None


def test_a_running_tray_of_the_release_finds_that_this_one_can_start(world):
    """It makes this trial before it restarts itself after an upgrade."""
    assert world.run(sys.executable, "-Pc", "import tray.cli.running").returncode == 0

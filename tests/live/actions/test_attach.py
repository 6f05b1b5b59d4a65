import re

import pytest

from support.world import TRAY, until


@pytest.mark.quick
def test_the_client_is_switched_across_sessions_and_no_key_is_sent(world):
    claude = world.claude(name="api", session="ops")
    claude.pane.tmux("split-window")
    world.shell("ops"), world.shell("work")
    world.in_terminal("tmux", "attach", "-t", "work")
    until(lambda: world.viewed(), "the client")

    assert world.cli("attach", "api").returncode == 0

    assert world.viewed() == [claude.pane.id] and claude.keys_received() == b""


def test_in_a_terminal_outside_tmux_it_attaches_there(world):
    claude = world.claude(name="api")
    world.shell()

    world.in_terminal(TRAY, "attach", "api")

    until(lambda: world.viewed() == [claude.pane.id])


@pytest.mark.macos
def test_with_no_client_the_configured_terminal_is_opened(world):
    opened = world.program("my term")
    world.configure('terminal = ["my term", "--run"]')
    claude = world.claude(name="api")

    world.cli("attach", "api")

    assert opened().startswith("--run\n") and opened().endswith(f"-t\n{claude.pane.id}\n")


@pytest.mark.macos
def test_with_no_terminal_it_gives_the_command(world):
    world.claude(name="api")

    done = world.cli("attach", "api")

    assert done.returncode == 1 and re.search("attach-session .*-t %0", done.stdout)

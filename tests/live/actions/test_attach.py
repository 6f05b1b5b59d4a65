import re

import psutil
import pytest

from support.world import TRAY, until
from tray.terminal import ttys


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


def sessions_of_clients(world):
    return sorted(world.tmux("list-clients", "-F", "#S").split())


def test_in_a_session_group_each_client_stays_on_its_own_session(world):
    claude = world.claude(name="api")
    shell = world.shell()
    world.tmux("new-session", "-d", "-t", "work", "-s", "second")
    for session in ("work", "second"):
        world.tmux("select-window", "-t", f"{session}:1")
        world.in_terminal("tmux", "attach", "-t", session)
        until(lambda session=session: session in sessions_of_clients(world), "the client")

    assert world.cli("attach", "api").returncode == 0

    assert sessions_of_clients(world) == ["second", "work"]
    assert sorted(world.viewed()) == [claude.pane.id, shell.id]


def test_the_only_client_of_a_session_group_is_not_moved_to_the_newer_session(world):
    claude = world.claude(name="api")
    world.viewer(world.shell())
    world.tmux("new-session", "-d", "-t", "work", "-s", "second")

    world.cli("attach", "api")

    assert (sessions_of_clients(world), world.viewed()) == (["work"], [claude.pane.id])


def open_popup(world, *command):
    """Return the process that waits for the popup to close, once a program runs in that."""
    world.viewer(world.shell("elsewhere"))
    server = int(world.tmux("display", "-p", "#{pid}"))
    before = set(psutil.Process(server).children())
    popup = world.spawn("tmux", "display-popup", "-E", *command)
    (program,) = until(lambda: set(psutil.Process(server).children()) - before, "the popup")
    return popup, program


def test_a_popup_with_an_untouched_shell_is_closed(world):
    claude = world.claude(name="api")
    popup, shell = open_popup(world)
    until(lambda: ttys.shell_at_its_prompt(shell.pid), "its prompt")

    assert world.cli("attach", "api").returncode == 0

    until(lambda: popup.poll() is not None, "the popup to close")
    assert world.viewed() == [claude.pane.id]


def test_a_popup_that_shows_a_scratch_session_is_closed_and_that_session_stays(world):
    claude, scratch = world.claude(name="api"), world.shell("scratch")
    popup, _ = open_popup(world, "TMUX= tmux attach -t scratch; true")
    until(lambda: scratch.id in world.viewed(), "the client in the popup")

    assert world.cli("attach", "api").returncode == 0

    until(lambda: world.viewed() == [claude.pane.id], world.viewed)
    assert popup.wait(20) is not None and scratch.screen()


def test_a_program_in_a_popup_is_not_ended_and_the_pane_is_not_said_to_be_shown(world):
    world.claude(name="api")
    _, program = open_popup(world, "sleep 600")

    done = world.cli("attach", "api")

    assert done.returncode == 1 and "a popup" in done.stdout and program.is_running()

"""The LaunchAgent, and what it starts."""

import plistlib
import signal

import pytest

from support.resuming import add_to, lose
from support.world import until
from tray import scan
from tray.setup import autostart

EARLIER_AGENT = {
    "Label": "claude-tray",
    "ProgramArguments": ["/Users/a & b/bin/claude-tray", "run"],
    "RunAtLoad": True,
    "LimitLoadToSessionType": "Aqua",
    "AbandonProcessGroup": True,
}
NEW = {"KeepAlive": {"SuccessfulExit": False}, "ProcessType": "Interactive"}


def agent():
    return plistlib.loads(autostart.entry_path().read_bytes())


def written(data):
    autostart.entry_path().parent.mkdir(parents=True)
    autostart.entry_path().write_bytes(data)
    return data


def test_setup_writes_an_agent_that_is_not_throttled_and_leaves_its_children(world):
    assert world.cli("setup", "--yes", env={"SSH_CONNECTION": "x"}).returncode == 0

    assert (NEW | {"AbandonProcessGroup": True}).items() <= agent().items()
    assert autostart.entry_path() == world.home / "Library/LaunchAgents/claude-tray.plist"
    assert autostart.is_on()
    world.cli("setup", "--remove", "--yes")
    assert not autostart.is_on()


def test_neither_a_second_tray_nor_quit_nor_a_logout_gives_launchd_cause_to_restart(world):
    tray = world.start_tray()
    assert world.cli("run").returncode == 0
    world.cli("quit")
    assert tray.wait(20) == 0

    tray = world.start_tray()
    tray.send_signal(signal.SIGTERM)
    assert tray.wait(20) == 0


@pytest.mark.parametrize("by_the_tray", [False, True])
def test_an_earlier_agent_is_renewed_with_its_own_command(world, by_the_tray):
    written(plistlib.dumps(EARLIER_AGENT))

    world.start_tray() if by_the_tray else world.cli("renew")

    assert (EARLIER_AGENT | NEW).items() <= agent().items()


@pytest.mark.parametrize(
    "data",
    [plistlib.dumps(EARLIER_AGENT | {"RunAtLoad": False}), plistlib.dumps([]), b"<?xml ", b""],
    ids=["edited", "no agent", "cut short", "empty"],
)
def test_an_agent_that_the_user_has_changed_is_left(world, data):
    written(data)

    assert world.cli("renew").returncode == 0 and autostart.entry_path().read_bytes() == data


def test_renewing_switches_no_agent_on(world):
    assert world.cli("renew").returncode == 0 and not autostart.is_on()


def test_plugins_find_their_programs_in_a_server_that_is_started_with_a_short_path(world):
    claude = lose(world)
    add_to(world, ".nix-profile/bin/plugin", '#!/bin/sh\necho "$PATH" >~/seen')
    (world.home / ".nix-profile/bin/plugin").chmod(0o700)
    add_to(world, ".tmux.conf", "run-shell plugin")

    assert world.cli("resume", "--apply", claude.id).returncode == 0

    seen = until(lambda: (world.home / "seen").exists() and (world.home / "seen").read_text())
    assert seen.startswith(world.env["PATH"] + ":")


def test_a_server_comes_back_in_the_socket_folder_that_only_the_shell_names(world, monkeypatch):
    from tray.terminal.tmux.starting import present_socket

    lose(world)
    socket = next(iter(world.ledger().values())).seat.socket
    assert scan().lost

    with monkeypatch.context() as launchd:
        launchd.delenv("TMUX_TMPDIR")
        assert present_socket(socket) == socket

"""The LaunchAgent, and what it starts."""

import plistlib
import signal

from support.resuming import add_to, lose
from support.world import until
from tray import scan
from tray.setup import autostart

EXPECTED = {
    "KeepAlive": {"SuccessfulExit": False},
    "ProcessType": "Interactive",
    "AbandonProcessGroup": True,
}


def agent():
    return plistlib.loads(autostart.entry_path().read_bytes())


def test_setup_writes_an_agent_that_is_not_throttled_and_leaves_its_children(world):
    assert world.cli("setup", "--yes", env={"SSH_CONNECTION": "x"}).returncode == 0

    assert EXPECTED.items() <= agent().items()
    assert autostart.entry_path() == world.home / "Library/LaunchAgents/claude-tray.plist"
    assert autostart.is_enabled()
    world.cli("setup", "--remove", "--yes")
    assert not autostart.is_enabled()


def test_neither_a_second_tray_nor_quit_nor_a_logout_gives_launchd_cause_to_restart(world):
    tray = world.start_tray()
    assert world.cli("run").returncode == 0
    world.cli("quit")
    assert tray.wait(20) == 0

    tray = world.start_tray()
    tray.send_signal(signal.SIGTERM)
    assert tray.wait(20) == 0


def test_plugins_find_their_programs_in_a_server_that_is_started_with_a_short_path(world):
    claude = lose(world)
    add_to(world, ".nix-profile/bin/plugin", '#!/bin/sh\necho "$PATH" >~/seen')
    (world.home / ".nix-profile/bin/plugin").chmod(0o700)
    add_to(world, ".tmux.conf", "run-shell plugin")

    assert world.cli("resume", "--apply", claude.id).returncode == 0

    seen = until(lambda: (world.home / "seen").exists() and (world.home / "seen").read_text())
    assert seen.startswith(world.env["PATH"] + ":")


def test_a_server_comes_back_in_the_socket_folder_that_only_the_shell_names(world, monkeypatch):
    from tray.terminal.tmux.layout import current_socket

    lose(world)
    socket = next(iter(world.ledger().values())).place.saved_pane.socket
    assert scan().lost

    with monkeypatch.context() as launchd:
        launchd.delenv("TMUX_TMPDIR")
        assert current_socket(socket) == socket

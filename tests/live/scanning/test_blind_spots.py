"""A tmux that cannot be asked is said so, and is never green."""

import os
import signal
import sys

import pytest

from support.world import until
from tray import restore, revive, scan
from tray.base import processes

BROKEN = {
    "too old": "echo 'server exited unexpectedly' >&2; exit 1",
    "another protocol": "echo 'protocol version mismatch (client 7, server 8)' >&2; exit 1",
    "silent": "exit 0",
}


SLAMS_THE_DOOR = """
import socket, sys
server = socket.create_server(sys.argv[1], family=socket.AF_UNIX)
while True:
    server.accept()[0].close()
"""


def cut_off(pane):
    server = int(pane.get("pid"))
    os.unlink(pane.get("socket_path"))
    return server


@pytest.fixture
def mend(world):
    """Gives a server its socket back, without which the world could not end it."""
    servers = []
    yield servers.append
    for server in servers:
        os.kill(server, signal.SIGUSR1)
        until(lambda server=server: world.tmux("display", "-p", "#{pid}") == str(server))


_ONLY_ITS_SHELL_KNOWS = pytest.mark.linux_only("macOS hides the variables of a session's shell")


@pytest.mark.parametrize(
    "prefix", [(), pytest.param(("env", "-u", "TMUX"), marks=_ONLY_ITS_SHELL_KNOWS)]
)
@pytest.mark.quick
@pytest.mark.macos
def test_a_socket_that_is_gone_is_named_with_its_fix(world, prefix):
    claude = world.claude(prefix=prefix)
    server = cut_off(claude.pane)

    snapshot = scan()
    os.kill(server, signal.SIGUSR1)

    (session,), (blind_spot,) = snapshot.sessions, snapshot.blind_spots
    assert (snapshot.colour, session.verdict) == ("grey", "unknown")
    assert f"kill -USR1 {server}" in blind_spot and "socket is gone" in session.refusal
    until(lambda: scan().colour == "green", "the recovery")


def test_the_session_keeps_its_place_and_every_action_gives_the_cause(world, mend):
    world.claude(name="api", say="hello", link="dropped")
    (before,) = scan().sessions
    mend(cut_off(world.shell()))

    assert scan().sessions[0].position == before.position
    for command in ("reconnect --apply", "restart --apply", "read", "attach"):
        done = world.cli(*command.split(), "api")
        assert done.returncode == 1 and "socket is gone" in done.stdout + done.stderr


def test_a_recorded_server_counts_too_and_no_second_tmux_takes_the_socket(world, mend):
    crashed, _ = world.claude(say="hello"), world.claude("remote-control", folder="srv")
    scan()
    crashed.kill()
    mend(cut_off(crashed.pane))

    assert scan().blind_spots
    assert "socket is gone" in restore([crashed.id], apply=True)[0].refusal


def test_a_server_whose_socket_another_has_taken_hides_only_its_own(world):
    old = world.claude(name="old")
    server = cut_off(old.pane)
    try:
        world.claude(name="new")
        snapshot = scan()
    finally:
        os.kill(server, signal.SIGTERM)

    assert {s.name: s.verdict for s in snapshot.sessions} == {"old": "unknown", "new": "local_only"}
    assert "another server has taken" in snapshot.blind_spots[0]


@pytest.mark.parametrize("fault", [*BROKEN, "not on PATH"])
@pytest.mark.macos
def test_the_servers_own_program_is_used_where_the_one_on_path_fails(world, monkeypatch, fault):
    claude = world.claude(link="dropped")
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(world.root / "bin"))
        if fault in BROKEN:
            world.program("tmux", BROKEN[fault])
        snapshot, (outcome,) = scan(), revive(apply=True)
    (world.root / "bin/tmux").unlink(missing_ok=True)

    assert (snapshot.blind_spots, outcome.result, claude.connected) == ((), "done", True)


def test_where_that_cannot_be_used_the_failure_is_a_blind_spot(world, monkeypatch):
    world.claude()
    monkeypatch.setattr(processes, "belongs_to_current_user", lambda _: False)
    world.program("tmux", BROKEN["another protocol"])

    snapshot = scan()
    (world.root / "bin/tmux").unlink()

    assert snapshot.colour == "grey" and "protocol version mismatch" in snapshot.blind_spots[0]
    assert "protocol version mismatch" in snapshot.sessions[0].refusal


def test_a_dead_socket_an_empty_server_and_another_programs_socket_are_none(world):
    dead, empty = world.shell(socket="dead"), world.shell(socket="empty")
    os.kill(int(dead.get("pid")), signal.SIGKILL)
    world.tmux("set", "-s", "exit-empty", "off", socket="empty")
    empty.tmux("kill-session")
    world.claude()
    foreign = next(world.runtime.glob("tmux-*")) / "foreign"
    world.spawn(sys.executable, "-c", SLAMS_THE_DOOR, foreign)
    until(foreign.exists)

    assert (scan().blind_spots, scan().colour) == ((), "green")


@pytest.mark.macos
def test_a_session_in_another_users_tmux_counts_as_outside_tmux(world, monkeypatch, mend):
    mend(cut_off(world.claude().pane))
    monkeypatch.setattr(processes, "belongs_to_current_user", lambda _: False)

    assert (scan().blind_spots, scan().worst) == ((), "local_only")

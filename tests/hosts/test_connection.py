"""What the user's ssh config forwards is for their own logins, and not for ours."""

import socket

import pytest

from support.world import TRAY, need, until


@pytest.fixture
def forwarding(world, server):
    """A config that forwards all it can. Returns what each command on the host was given."""
    need("ssh-agent")
    agent = world.runtime / "agent"
    world.spawn("ssh-agent", "-D", "-a", agent)
    until(agent.exists, "the agent")
    world.setenv(SSH_AUTH_SOCK=str(agent))
    server.configure_ssh(f"IdentityAgent {agent}", "ForwardAgent yes")
    noting = 'echo "agent=$SSH_AUTH_SOCK display=$DISPLAY" >>"$0.log"'
    given = server.program("claude-tray", f'{noting}; exec {TRAY} "$@"')
    world.run("ssh", "box", "claude-tray --version")
    assert "agent=/" in given()
    (server.root / "bin/claude-tray.log").unlink()
    return lambda: given().splitlines()


def watch(world):
    stream = world.spawn(TRAY, "watch", "--json", "--host", "box")
    until(lambda: '"state": "up"' in stream.output(), stream.output)


def open_a_master(world, server):
    server.configure_ssh(f"ControlPath {world.runtime}/master")
    master = world.spawn("ssh", "-M", "box", "echo open; exec sleep 600")
    until(lambda: "open" in master.output(), master.output)


def test_no_ssh_of_ours_forwards_anything_or_runs_the_users_commands(world, server, forwarding):
    claude, tunnel = server.claude(name="api"), world.runtime / "tunnel"
    world.setenv(DISPLAY=":999")
    server.configure_ssh(
        "ForwardX11 yes",
        "ForwardX11Trusted yes",
        f"LocalForward {tunnel} 127.0.0.1:{server.port}",
        "PermitLocalCommand yes",
        f"LocalCommand touch {world.home}/ran",
        "RemoteCommand touch ran",
        "RequestTTY force",
        "ControlMaster auto",
        f"ControlPath {world.runtime}/master",
        "ControlPersist yes",
    )

    watch(world)
    assert world.json("status")["sessions"] and world.json("read", "api", "--host", "box")
    world.in_terminal(TRAY, "attach", "api", "--host", "box")
    until(lambda: server.viewed() == [claude.pane.id], "the client")

    assert forwarding() == ["agent= display="] * 4
    traces = tunnel, world.home / "ran", server.home / "ran", world.runtime / "master"
    assert [path for path in traces if path.exists()] == []


def test_attach_leaves_the_tmux_session_the_agent_that_it_has(world, server):
    claude = server.claude(name="api")
    claude.pane.tmux("set-environment", "SSH_AUTH_SOCK", "/of/the/users/login")

    world.in_terminal(TRAY, "attach", "api", "--host", "box")
    until(lambda: server.viewed() == [claude.pane.id], "the client")

    assert "/of/the/users/login" in claude.pane.tmux("show-environment", "SSH_AUTH_SOCK")


def test_the_stream_does_not_hold_the_users_master_open(world, server, forwarding):
    server.claude()
    open_a_master(world, server)

    watch(world)

    assert forwarding() == ["agent= display="]


def test_a_host_that_needs_a_prompt_is_reached_through_the_users_master(world, server):
    server.claude(name="api")
    open_a_master(world, server)
    server.key.unlink()

    watch(world)

    assert world.json("read", "api", "--host", "box")["name"] == "api"


def test_a_host_that_is_silent_is_not_said_to_have_no_sessions(world, server):
    server.kill_sshd()
    with socket.create_server(("127.0.0.1", server.port)):  # it accepts, and says nothing
        bar = world.spawn(TRAY, "watch", "--format", "line", "--host", "box")
        assert until(bar.output).startswith("Cannot see everything")

    for line in ("next", "mute api", "attach api"):
        done = world.cli(*line.split(), "--host", "box")
        assert done.returncode == 1 and "box is unreachable" in done.stderr
    assert "box is unreachable" in world.cli("next").stderr

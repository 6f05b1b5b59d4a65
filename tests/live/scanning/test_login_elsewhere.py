"""A login anywhere in a Claude home mends each of its sessions."""

import json
import os
import time
from datetime import UTC, datetime

import pytest

from support.world import until
from tray import scan


def logged_out(world, **more):
    claude = world.claude(name="api", link="up", say="hello", **more)
    error = {"type": "assistant", "isApiErrorMessage": True, "error": "authentication_failed"}
    error |= {"timestamp": datetime.now(UTC).isoformat(), "message": {"content": "Run /login"}}
    with claude.transcript.open("a") as transcript:
        transcript.write(json.dumps(error) + "\n")
    assert verdict() == "needs_login"
    return claude


def verdict():
    return next(session.verdict for session in scan().sessions if session.name == "api")


def in_another_session(world):
    other = world.claude()
    other.pane.say("/login")
    until(lambda: other.connected)


def in_a_shell(world, seconds_later=3):
    (credentials := world.claude_home / ".credentials.json").touch()
    os.utime(credentials, (time.time() + seconds_later,) * 2)


def by_reauth(world):
    assert world.cli("reauth", input="code\n").returncode == 0


@pytest.mark.parametrize("log_in", [in_another_session, in_a_shell, by_reauth])
def test_it_clears_and_send_works_again(world, log_in):
    logged_out(world)

    log_in(world)

    assert verdict() == "connected"
    assert world.cli("send", "api", "go on").returncode == 0


def test_a_link_that_dropped_for_want_of_a_login_can_then_be_reconnected(world):
    world.claude(name="api", link="logged_out")

    by_reauth(world)

    assert verdict() == "reconnectable"


def test_it_stays_cleared_after_the_session_that_logged_in_has_gone(world):
    logged_out(world)
    in_another_session(world)
    other = next(session for session in scan().sessions if session.name != "api")

    world.find(other.id).exit()

    assert verdict() == "connected"


def test_neither_an_earlier_login_nor_another_accounts_counts(world):
    by_reauth(world)
    logged_out(world)
    in_a_shell(world, seconds_later=-1)

    other = world.claude(prefix=["env", f"CLAUDE_CONFIG_DIR={world.home}/.claude-work"])
    other.pane.say("/login")
    until(lambda: other.connected)

    assert verdict() == "needs_login"


def test_reauth_finds_claude_in_its_usual_place_though_the_login_shell_fails(world):
    (world.home / ".local/bin").mkdir(parents=True)
    ran = world.program("claude", f'echo "$@" >>{world.root}/bin/claude.log')
    (world.root / "bin/claude").rename(world.home / ".local/bin/claude")

    world.cli("reauth", env={"SHELL": "/no/such/shell", "PATH": str(world.root / "bin")})

    assert "auth login" in ran()

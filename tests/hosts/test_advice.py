"""A command that a message suggests works as it is printed, on this machine and for a host."""

import re
import shlex
import time

import pytest

from support.resuming import outdated
from support.world import until


def suggested_in(text):
    """The claude-tray commands in a message: in backticks, or after a colon at a line's end."""
    found = re.findall(r"`(claude-tray [^`]+)`|: (claude-tray [a-z]+(?: --.*)?)$", text, re.M)
    return [quoted or bare for quoted, bare in found]


def follow(world, text, **more):
    """Run the first command that the text suggests, word for word, and return what it printed."""
    done = world.cli(*shlex.split(suggested_in(text)[0])[1:], **more)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def lose(there, *flags, **state):
    claude = there.claude(*flags, **{"say": "hello"} | state)
    there.cli("status")
    if hasattr(there, "come_back"):
        there.come_back()
    else:
        there.reboot()
    return claude


def runs(there, claude):
    return claude.id in there.session_files()


@pytest.mark.parametrize("link", [pytest.param("dropped", marks=pytest.mark.quick), "held"])
def test_status_gives_the_command_that_reconnects_or_takes_back(world, there, link):
    claude = there.claude(name="api", link=link)

    follow(world, world.cli("status").stdout)

    assert claude.connected


def test_status_gives_a_command_that_reconnects_one_copy_of_two(world, there):
    first = there.claude(say="hello", link="up")
    second = there.claude("--resume", first.id, link="dropped")

    follow(world, world.cli("status").stdout)

    assert second.connected and first.keys_received() == b""


def test_status_gives_a_command_for_each_button_that_its_hint_names(world, there):
    claude = there.claude(name="api", say="WORK 600")
    there.cli("status")
    claude.kill()

    printed = world.cli("status").stdout
    follow(world, printed.partition("→ Continue")[2])

    assert re.findall(r"→ (\w+):", printed) == ["Resume", "Continue"]
    assert "Your last turn was cut off" in claude.transcript.read_text()


def test_status_gives_the_command_that_resumes_a_crashed_session(world, there):
    claude = there.claude(name="api", say="hello")
    there.cli("status")
    claude.kill()

    follow(world, world.cli("status").stdout)

    assert runs(there, claude)


def test_status_gives_the_command_that_resumes_and_that_gives_the_one_that_continues(world, there):
    claude = lose(there, say="WORK 600")

    resumed = follow(world, world.cli("status").stdout)
    follow(world, resumed)

    assert "Your last turn was cut off" in claude.transcript.read_text()


def test_status_gives_the_command_that_updates(world, there):
    claude = outdated(there)

    follow(world, world.cli("status").stdout)

    assert there.session_files()[claude.id]["version"] == "2.1.358"


@pytest.mark.parametrize("command", ["status", "resume"])
def test_a_held_back_session_has_the_command_that_resumes_it_anyway(world, at, command):
    (config := at.there.home / "servers.json").write_text("{}")
    claude = lose(at.there, "--mcp-config", str(config))
    config.unlink()

    follow(world, at.cli(command).stdout)

    assert runs(at.there, claude)


def test_a_refused_restart_has_the_command_that_forces_it_in_its_json_too(world, at):
    claude = at.there.claude(name="api", say="hello", box="half a thought")
    printed = at.cli("restart", "api", "--apply").stdout
    (outcome,) = at.json("restart", "api", "--apply")["outcomes"]

    follow(world, outcome["advice"])

    assert printed.endswith(
        f"was not restarted: the prompt holds unsent text. {outcome['advice']}\n"
    )
    assert at.there.session_files()[claude.id]["pid"] != claude.pid


@pytest.mark.parametrize("link", ["held", "locked"])
def test_a_refused_reconnect_has_the_command_that_helps(world, at, link):
    claude = at.there.claude("--remote-control", name="api", say="hello", link=link)

    follow(world, at.cli("reconnect", "api", "--apply").stdout)

    until(lambda: at.there.runner_of(claude.id).connected, "Remote Control")


@pytest.mark.parametrize("command", [["send", "api", "hello"], ["reconnect", "api", "--apply"]])
def test_a_command_for_a_crashed_session_has_the_one_that_resumes_it(world, at, command):
    claude = at.there.claude(name="api", say="hello")
    at.there.cli("status")
    claude.kill()

    follow(world, at.cli(*command).stdout)

    assert runs(at.there, claude)


def test_a_command_for_a_parked_session_has_the_one_that_resumes_it(world, at):
    claude = at.there.claude("--name", "api", say="hello")
    at.cli("park", "api", "--apply")

    follow(world, at.cli("read", "api").stderr)

    assert runs(at.there, claude)


def test_the_command_that_forces_a_restart_keeps_its_other_options(world):
    world.claude(name="api", say="hello", box="half a thought")

    printed = world.cli("restart", "api", "--fresh-environment", "--apply").stdout

    assert suggested_in(printed)[0].endswith("--force --apply --fresh-environment")


def test_the_hint_to_run_setup_binds_the_key_where_the_session_runs(world, there):
    there.claude(name="api", link="dropped", box="half a thought")
    (session,) = world.json("status")["sessions"]

    command = suggested_in(session["hint"])[0]
    follow(world, f"`{command} --yes`")

    assert "command:remote-control" in (there.claude_home / "keybindings.json").read_text()


def test_explain_begins_with_the_state_that_status_gives(at):
    at.there.claude(name="api", link="dropped")

    first_line = at.cli("explain", "api").stdout.splitlines()[0]

    assert first_line.endswith("work:0): Remote Control dropped (reconnectable)")


def test_a_refusal_names_the_session_the_cause_and_the_next_step(at):
    at.there.claude(name="api", say="RUN make")

    printed = at.cli("send", "api", "hello").stdout

    assert printed == (
        "✗ api (work:0) was not sent the prompt: it is waiting at a permission prompt. "
        "Answer that first.\n"
    )


@pytest.mark.parametrize("command", [["log"], ["history"], ["show", "api"], ["explain", "api"]])
def test_times_are_in_the_users_own_zone_except_in_json(at, command):
    at.there.claude(name="api")
    at.cli("send", "api", "hello", "--wait")
    far_east = {"TZ": "EAST-14"}

    printed = at.cli(*command, env=far_east).stdout
    as_json = at.cli(*command, "--json", env=far_east).stdout

    shown = time.strptime(re.search(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d", printed)[0], "%Y-%m-%d %X")
    stored = time.strptime(re.search(r"\d{4}-[\d-]+T[\d:]+Z", as_json)[0], "%Y-%m-%dT%XZ")
    hours_ahead = (time.mktime(shown) - time.mktime(stored)) / 3600
    assert round(hours_ahead) == 14


def at_a_usage_limit(server, resets_at):
    error = {"type": "assistant", "isApiErrorMessage": True, "error": "rate_limit"}
    error["quotaLimits"] = {"resetsAt": resets_at}
    error["message"] = {"model": "<synthetic>", "content": "You've hit your limit · resets 5pm"}
    server.claude(name="api", say="hello").set(records=[error])


def test_an_outcome_on_a_host_says_how_long_a_usage_limit_lasts(world, server):
    at_a_usage_limit(server, time.time() + 9000)

    printed = world.cli("continue", "api", "--host", "box", env={"TZ": "EAST-14"}).stdout

    assert re.search(r"its usage limit resets in 2 h (30|2\d) min\.", printed)


def test_a_hosts_usage_limit_is_shown_in_the_users_own_zone(world, server):
    resets_at = time.time() + 600
    at_a_usage_limit(server, resets_at)

    printed = world.cli("status", env={"TZ": "EAST-14"}).stdout

    assert time.strftime("until %H:%M", time.gmtime(resets_at + 14 * 3600)) in printed

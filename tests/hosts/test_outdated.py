"""A host whose answer cannot be used gets "update claude-tray on HOST"."""

import pytest

from support.world import TRAY, until
from tray.actions.offers import Request
from tray.actions.reconnect import Reconnect
from tray.base.waiting import Cancel
from tray.hosts import dispatch
from tray.hosts.commands import BEGIN, END
from tray.hosts.status import scan_all_hosts
from tray.scanning.machine import Machine

UPDATE = "update claude-tray on box"
BAD_USAGE = "echo 'Error: No such option: --new' >&2; exit 2"
OTHER_FORMAT = """echo '{"format": 0}'"""
MISSING_FIELDS = """echo '{"format": 1, "sessions": []}'"""
NO_JSON = "echo hello"


def answer_commands_with(server, script):
    """The host's status stays real. Any other command gets the script's answer, in its frame."""
    (server.root / "bin/claude-tray").unlink()
    server.program(
        "claude-tray",
        f"""[ "$1" = remote ] || exec {TRAY} "$@"
        echo '{BEGIN}'; echo '{BEGIN}' >&2
        ({script}); status=$?
        echo '{END}'; echo '{END}' >&2
        exit $status""",
    )


def answer_everything_with(server, script):
    (server.root / "bin/claude-tray").unlink()
    server.program("claude-tray", script)


@pytest.mark.parametrize("script", [BAD_USAGE, OTHER_FORMAT, MISSING_FIELDS, NO_JSON])
def test_status_calls_the_host_unreachable(world, server, script):
    answer_everything_with(server, script)

    (host,) = world.json("status", "--host", "box")["hosts"]

    assert host["state"] == "unreachable" and UPDATE in host["error"]


@pytest.mark.parametrize("script", [BAD_USAGE, MISSING_FIELDS])
def test_the_tray_says_so(world, server, script):
    answer_everything_with(server, script)
    world.configure("[intervals]\nhost_grace = 1")

    tray = world.start_tray()

    until(lambda: UPDATE in tray.output(), tray.output)


@pytest.mark.parametrize(("script", "status"), [(BAD_USAGE, 2), (OTHER_FORMAT, 1), (NO_JSON, 1)])
def test_a_command_fails(world, server, script, status):
    answer_commands_with(server, script)

    done = world.cli("log", "--json", "--host", "box")

    assert (done.returncode, done.stdout) == (status, "") and UPDATE in done.stderr


@pytest.mark.parametrize("script", [BAD_USAGE, MISSING_FIELDS, NO_JSON])
def test_a_press_is_not_reported_as_done(world, server, script):
    server.claude(link="dropped")
    answer_commands_with(server, script)
    request = Request(Reconnect, scan_all_hosts(Machine(), "box").sessions)

    (outcome,) = dispatch.press(Machine(), request, Cancel())

    assert not outcome.ok and UPDATE in outcome.message


def test_a_press_that_is_cut_off_has_failed_since_it_may_have_acted(world, server):
    server.claude(link="dropped")
    answer_commands_with(server, "kill -9 $$")
    request = Request(Reconnect, scan_all_hosts(Machine(), "box").sessions)

    (outcome,) = dispatch.press(Machine(), request, Cancel())

    assert outcome.result == "failed" and "The command had begun" in outcome.message


def test_a_refusal_does_not_ask_for_an_update(world, server):
    done = world.cli("read", "nobody", "--host", "box")

    assert done.returncode == 1 and "nobody" in done.stderr and UPDATE not in done.stderr

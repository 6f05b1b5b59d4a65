"""Hosts that are slow or silent, a hosts.json that was edited, and advice about another host."""

import json
import shlex
import sys

import pytest

from support.world import TRAY, until
from tray.alerts import messages
from tray.alerts.episodes import Alerts
from tray.alerts.problems import AlertPolicy
from tray.hosts import registry, ssh
from tray.hosts.status import scan_all_hosts
from tray.model import wording
from tray.scanning.machine import Machine


def test_a_host_whose_login_takes_13_s_is_added_listed_and_watched(world, server):
    server.claude(name="api")
    server.program("claude-tray", f'sleep 13; exec {TRAY} "$@"')

    commands = [("hosts", "add", "again", "box"), ("status",), ("watch", "--json")]
    adding, status, watch = (world.spawn(TRAY, *command) for command in commands)

    until(lambda: '"name": "api"' in watch.output(), watch.output, seconds=60)
    assert adding.wait(60) == 0, adding.output()
    assert status.wait(60) == 0 and "api" in status.output(), status.output()


WITH_NO_NETWORK = """
from tray.base.network import Network
Network.is_down = lambda _: True
from tray.__main__ import main
main()
"""


def announced_for(snapshot):
    alerts = Alerts()
    updates = (alerts.update(snapshot, second, AlertPolicy()) for second in range(400))
    return [messages.alert_message(alert).title for one in updates for alert in one.announce]


def test_a_host_with_no_network_is_named_once_and_hides_no_drop_here(world, server):
    world.claude(name="here", link="dropped")
    server.claude(name="api", link="dropped")
    server.claude(name="web", link="up")
    server.program("claude-tray", f'exec {sys.executable} -c {shlex.quote(WITH_NO_NETWORK)} "$@"')

    snapshot = scan_all_hosts(Machine())

    assert announced_for(snapshot) == ["here (work:0) lost Remote Control", "box has no network"]
    assert wording.summary(snapshot).endswith("no network on box")
    assert snapshot.blind_spots == ("box: the machine has no network",)
    assert world.json("status")["offline_hosts"] == ["box"]
    assert world.json("status", "--host", "box")["offline_hosts"] == ["box"]


def test_a_conversation_that_is_open_twice_on_a_host_keeps_its_kind(world, server):
    first = server.claude(say="hello")
    server.claude("--resume", first.id)

    assert world.json("status")["warning_kinds"] == ["open_twice"]


def test_an_answer_that_comes_just_after_a_wait_has_ended_is_not_lost(world, server):
    connection = ssh.Connection(registry.find_remote("box"), "echo done")
    select = connection._selector.select

    def time_out_and_then_let_ssh_finish(_seconds):
        connection._selector.select = select
        connection._process.wait(20)
        return []

    connection._selector.select = time_out_and_then_let_ssh_finish
    lines = []
    while (more := connection.read_lines(20)) is not None:
        lines += more

    assert connection.close() == 0 and lines == [b"done"]


def test_doctors_advice_for_a_host_works_as_printed(world, server):
    def fixes():
        checks = world.json("doctor", "--host", "box")["checks"]
        return {check["name"]: check["fix"] for check in checks if check["state"] != "ok"}

    server.configure('homes = ["~/nowhere"]')
    before = fixes()
    assert before["hook"] == "Run: claude-tray setup --host box"
    assert before["config"].startswith("On box: ")

    world.cli(*shlex.split(before["autostart"].partition("claude-tray ")[2]), "--yes")

    assert not fixes().keys() & {"autostart", "hook", "key"}
    assert (server.home / ".config/systemd/user/claude-tray.service").exists()


def test_the_check_that_doctor_gives_for_a_silent_host_keeps_its_command(world, server):
    remote = registry.Remote("box", "box", command="~/my tools/claude-tray")
    registry.set_remote("box", remote)
    (check,) = [one for one in world.json("doctor")["checks"] if one["name"] == "host box"]
    (server.home / "my tools").mkdir()
    (server.home / "my tools/claude-tray").symlink_to(TRAY)

    assert world.cli(*shlex.split(check["fix"].partition("claude-tray ")[2])).returncode == 0
    assert registry.find_remote("box") == remote


@pytest.fixture
def hosts_file(world):
    path = registry.registry_path()
    path.parent.mkdir(parents=True)
    rows = [{"name": name, "target": name} for name in ("old", "new")]
    path.write_text(json.dumps({"comment": "mine", "Format": 1, "Hosts": rows}))
    return path


def test_removing_a_host_keeps_the_other_keys(world, hosts_file):
    assert world.cli("hosts", "remove", "old").returncode == 0

    rows = [{"name": "new", "target": "new"}]
    assert json.loads(hosts_file.read_text()) == {"comment": "mine", "Format": 1, "Hosts": rows}


def test_a_read_only_file_is_not_overwritten(world, hosts_file):
    hosts_file.chmod(0o400)
    before = hosts_file.read_bytes()

    done = world.cli("hosts", "remove", "old")

    assert done.returncode == 1 and "the file is read-only" in done.stderr, done.stderr
    assert hosts_file.read_bytes() == before


def test_a_flood_of_rows_is_one_refusal_that_states_the_limit(world, hosts_file):
    hosts_file.write_text(json.dumps({"format": 1, "hosts": [0] * 300_000}))

    (warning,) = world.json("status")["warnings"]

    assert warning.endswith("it has 300000 rows, and the limit is 500")

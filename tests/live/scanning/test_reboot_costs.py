"""What a reboot would cost, and how often memory is measured."""

import contextlib
import json
import shlex
import socket
import sqlite3
import sys

import pytest

from support.resuming import started_by
from support.world import background_shell, offspring, until
from tray import scan
from tray.base import processes
from tray.scanning.machine import Machine


def costs(world):
    return [(cost["kind"], cost["description"]) for cost in world.json("status")["reboot_costs"]]


def accepts_a_connection(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.macos
def test_each_kind_of_cost_is_named_and_an_idle_session_has_none(world):
    world.claude(name="idle", say="hello", link="up")
    assert costs(world) == []

    world.claude(name="busy", say="WORK 600", box="and then")
    world.claude(name="asks", say="RUN make")
    world.claude(name="tests", say="hello").set(**background_shell())
    world.claude(name="taken", say="hello", link="held")

    assert sorted(costs(world)) == [
        ("background", "tests (work:3): the test suite"),
        ("draft", "busy (work:1): text in its prompt"),
        (
            "held_back",
            "taken (work:4): it would come back by taking the conversation "
            "from the device or terminal that has it now",
        ),
        ("turn", "asks (work:2): waiting for you"),
        ("turn", "busy (work:1): working"),
    ]


def test_a_token_counts_until_the_keyring_has_it(world, keyring):
    world.claude(prefix=["env", "GH_TOKEN=PLANT-readonly"], say="hello")

    ((kind, description),) = costs(world)
    assert kind == "held_back" and "$GH_TOKEN" in description and "PLANT" not in description

    Machine().keyring.sync_now()
    assert costs(world) == []


@pytest.mark.macos
@pytest.mark.parametrize(
    ("started", "cost"),
    [
        ("in a pane", "whose server was started by hand"),
        ("detached from a pane", "whose server was started by hand"),
        ("as a service", None),
        ("never", "nothing listens at local port"),
    ],
)
def test_a_local_proxy_counts_unless_it_starts_again_by_itself(world, started, cost):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    proxy = [sys.executable, "-m", "http.server", "--bind", "127.0.0.1", str(port)]
    if started == "in a pane":
        world.shell().say(shlex.join(proxy))
    elif started == "detached from a pane":
        world.spawn(*proxy, env={"TMUX_PANE": "%9"})  # as `ssh -f` or `nohup` leaves it
    elif started == "as a service":
        world.spawn(*proxy)
    until(lambda: started == "never" or accepts_a_connection(port), "the proxy")

    world.claude(prefix=["env", f"ANTHROPIC_BASE_URL=http://127.0.0.1:{port}"], say="hello")

    if cost is None:
        assert costs(world) == []
    else:
        ((kind, description),) = costs(world)
        assert kind == "held_back" and cost in description and "$ANTHROPIC_BASE_URL" in description


def test_a_terminal_that_does_not_answer_is_not_safe(world):
    claude = world.claude()
    scan()

    with world.frozen(int(claude.pane.get("pid"))):
        assert {kind for kind, _ in costs(world)} == {"unknown"}


def test_a_remote_control_server_costs_something_only_while_a_child_works(world):
    server = started_by(world, "serve", "sleep 600 &\nexec claude remote-control")
    (child,) = offspring(server.pid, lambda process: process.name() == "sleep")
    file = world.claude_home / f"sessions/{child.pid}.json"
    file.parent.mkdir(exist_ok=True)
    fields = {"pid": child.pid, "sessionId": "0" * 8 + "-0000" * 3 + "-" + "0" * 12}
    fields |= {"entrypoint": "sdk-cli", "procStart": processes.by_pid(child.pid).start}

    file.write_text(json.dumps(fields | {"status": "idle"}))
    assert costs(world) == []
    file.write_text(json.dumps(fields | {"status": "busy"}))
    assert [kind for kind, _ in costs(world)] == ["turn"]


def test_memory_is_measured_each_minute_at_work_and_every_ten_at_rest(world, monkeypatch):
    idle, busy = world.claude(), world.claude(say="WORK 600")
    machine, measured, uptime = Machine(), [], [6000]
    until(lambda: len(machine.take_snapshot().sessions) == 2)
    monkeypatch.setattr(processes, "memory_used", lambda pid: measured.append(pid) or 1)
    monkeypatch.setattr(machine.clock, "uptime", lambda: uptime[0])

    for uptime[0] in range(6000, 6700, 20):
        machine.take_snapshot(with_memory=True)

    # The idle one: at first, once more after its start, and after ten minutes.
    assert (measured.count(idle.pid), measured.count(busy.pid)) == (3, 12)


def test_it_is_not_safe_while_the_sessions_cannot_be_stored(world):
    world.claude(name="api", say="hello")
    scan()
    with contextlib.closing(sqlite3.connect(world.state / "store.sqlite")) as store:
        store.execute("PRAGMA user_version = 99")

    ((kind, description),) = costs(world)

    assert kind == "unknown" and "cannot be used" in description
    assert len(world.json("status", "api")["reboot_costs"]) == 1

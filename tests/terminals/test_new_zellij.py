"""A double of zellij 0.44, whose commands can name a pane. tests/zellij has the real 0.43."""

import json
import shlex
import sys

import pytest

from support.resuming import results
from support.world import CHECKOUT, KEY, running, until
from tray import restore, revive, scan
from tray.scanning.machine import Machine


class Zellij:
    def __init__(self, world):
        self.world = world
        double = CHECKOUT / "tests/doubles/zellij.py"
        world.program("zellij", f'exec {shlex.join([sys.executable, str(double)])} "$@"')

    def start(self):
        self.world.run("zellij", "attach", "--create-background", "--", "work")
        return self

    def act(self, *words):
        return self.world.run("zellij", "--session=work", "action", *words).stdout

    def claude(self, *flags, **state):
        before, layout = self.world.stand_ins(), self.world.home / "claude.kdl"
        words = " ".join(map(json.dumps, ["claude", str(self.world.folder("app")), "", *flags]))
        layout.write_text(f"pane command={words}")
        self.act("new-tab", "--layout", str(layout))
        (pid,) = until(lambda: self.world.stand_ins() - before, "the stand-in")
        return self.world.stand_in(pid).set(**state)

    def asked(self, action):
        lines = (self.world.home / "zellij.log").read_text().splitlines()
        return [words[1:] for words in map(json.loads, lines) if words[0] == action]


@pytest.fixture
def zellij(world):
    return Zellij(world).start()


def test_the_key_reaches_only_the_session_that_dropped_and_is_at_no_dialog(world, zellij):
    world.bind()
    dropped = zellij.claude(name="api", link="dropped")
    asking = zellij.claude(name="web", link="dropped", question="Publish?")
    until(lambda: "Publish?" in [session.detail for session in scan().sessions], scan)

    outcomes = {outcome.name: outcome.message for outcome in revive(apply=True)}

    assert outcomes == {"api": "reconnected with one keystroke", "web": "a dialog is open"}
    assert (dropped.keys_received(), asking.keys_received()) == (KEY, b"")


def test_no_text_is_typed(world, zellij):
    claude = zellij.claude(name="api", link="dropped")

    assert not revive(apply=True)[0].ok and world.cli("send", "api", "hello").returncode == 1
    assert claude.keys_received() == b""


def test_show_selects_its_pane_even_if_that_has_the_focus(world, zellij):
    world.program("emulator")
    world.configure('terminal = ["emulator"]')
    zellij.claude(name="api")

    for _ in range(2):
        assert "selected in zellij" in world.cli("attach", "api").stdout
        assert "terminal_1" in zellij.act("list-clients")


def test_restart_sees_a_draft_and_otherwise_needs_no_force(world, zellij):
    claude = zellij.claude(name="api", say="hello", box="yes, port it")
    until(lambda: "draft" in [cost.kind for cost in scan().reboot_costs], "the draft")
    assert world.cli("restart", "api", "--apply").returncode == 1 and running(claude.pid)

    claude.set(box="")
    until(lambda: not scan().reboot_costs, "an empty prompt")

    assert world.cli("restart", "api", "--apply").returncode == 0
    assert world.runner_of(claude.id).pid != claude.pid


def test_a_parked_session_comes_back(world, zellij):
    claude = zellij.claude("--model", "opus", name="api", say="hello")

    assert world.cli("park", "api", "--apply").returncode == 0 and not running(claude.pid)

    assert results(restore([claude.id], apply=True)) == ["done"]
    assert "opus" in world.runner_of(claude.id).arguments


def test_a_pane_is_read_again_only_once_it_has_printed(zellij):
    claude, machine = zellij.claude(), Machine()

    def scan_reads_no_screen():
        before = zellij.asked("dump-screen")
        machine.take_snapshot()
        return zellij.asked("dump-screen") == before

    until(scan_reads_no_screen, "the screen to be left alone")
    claude.set(question="Publish?")

    until(lambda: machine.take_snapshot().sessions[0].detail == "Publish?")


def test_restored_panes_that_would_open_a_second_copy_are_closed(world, zellij):
    first, second = zellij.claude("--model", "opus", say="hi"), zellij.claude(say="hi", name="web")
    scan()
    world.reboot()
    kept = ["htop", "claude --resume another", "claude --model haiku"]
    waiting = ["claude --model opus", f"claude --resume {second.id}", "claude -r web", *kept]
    (world.home / "zellij.waiting").write_text("\n".join(waiting))
    zellij.start()

    assert results(restore(apply=True)) == ["done"] * 2

    panes = json.loads(zellij.act("list-panes", "--all", "--json"))
    assert [pane["terminal_command"] for pane in panes if pane["is_held"]] == kept
    assert world.session_files().keys() == {first.id, second.id}


def test_a_pane_stays_listed_while_its_variables_cannot_be_read(world, zellij, monkeypatch):
    """So it is for a moment in every exec, and Resume then took its new pane for closed."""
    claude = zellij.claude()
    machine = Machine()
    (session,) = machine.scan_only().snapshot.sessions
    terminal = machine.terminals.named("zellij")

    monkeypatch.setattr("tray.base.processes.environ", lambda pid, names: {})

    assert terminal.list_panes(session.socket).panes[session.pane].pid == claude.pid

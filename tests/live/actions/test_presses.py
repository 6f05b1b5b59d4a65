"""A press acts on what is so now, and on the settings that the tray shows."""

import contextlib
from dataclasses import replace

import pytest

from support.resuming import slow_down
from support.world import TRAY, until
from tray import TrayError, revive, scan
from tray.actions import keystrokes
from tray.actions.dismiss import Dismiss
from tray.actions.offers import Request
from tray.actions.reconnect import Reconnect, TakeBack
from tray.actions.restart import Restart
from tray.actions.resume import Resume
from tray.base.waiting import Cancel
from tray.hosts import dispatch
from tray.hosts.status import scan_all_hosts
from tray.scanning.machine import Machine


def press(action, subjects, machine=None):
    return dispatch.press(machine or Machine(), Request(action, tuple(subjects)), Cancel())


def shown():
    return scan_all_hosts(Machine())


def lose(there, count):
    sessions = [there.claude(say="hello") for _ in range(count)]
    shown()
    there.reboot()
    if hasattr(there, "sshd"):
        there.start_sshd()
    return sessions


def test_restart_does_nothing_once_the_session_has_healed(there):
    claude = there.claude(say="hello", link="locked")
    offered = shown().sessions
    claude.set(link="up")

    (outcome,) = press(Restart, offered)

    assert outcome.result == "skipped"
    assert outcome.message == "the session has changed in the meantime: it is connected"
    assert there.find(claude.id).pid == claude.pid


def test_resume_all_leaves_out_what_was_dismissed(there):
    dismissed, wanted = lose(there, 2)
    offered = shown().lost
    there.cli("dismiss", dismissed.id)

    first, second = press(Resume, offered)

    assert (first.result, second.result) == ("skipped", "done") and "dismissed" in first.message
    assert there.session_files().keys() == {wanted.id}


def test_one_that_is_dismissed_during_the_run_is_left_out_too(world):
    lose(world, 3)
    slow_down(world)
    command = world.spawn(TRAY, "resume", "--apply", "--json")
    until((world.home / "starting").exists, command.output)

    world.cli("dismiss")
    (world.home / "go").touch()

    assert command.wait(60) == 0 and len(world.session_files()) == 1
    assert command.output().count('"result": "skipped"') == 2


def test_restart_does_nothing_if_it_healed_while_its_pane_was_locked(world, monkeypatch):
    claude, pane_lock = world.claude(say="hello", link="locked"), keystrokes.pane_lock

    @contextlib.contextmanager
    def after_another_action(session, cancel):
        claude.set(link="up")
        with pane_lock(session, cancel):
            yield

    monkeypatch.setattr(keystrokes, "pane_lock", after_another_action)

    assert press(Restart, scan().sessions)[0].result == "skipped"
    assert world.find(claude.id).pid == claude.pid


def count_scans(monkeypatch):
    scans, scan_only = [], Machine.scan_only
    monkeypatch.setattr(
        Machine, "scan_only", lambda *arguments: scans.append(1) or scan_only(*arguments)
    )
    return scans


def test_a_press_on_reconnect_reads_its_own_session_and_scans_only_afterwards(world, monkeypatch):
    dropped = [world.claude(link="dropped") for _ in range(3)]
    tray = Machine()
    offered = tray.take_snapshot().sessions
    scans = count_scans(monkeypatch)

    outcomes = press(Reconnect, offered, tray)

    assert [outcome.result for outcome in outcomes] == ["done"] * 3
    assert all(claude.connected for claude in dropped)
    assert len(scans) == 1


@pytest.mark.parametrize(
    ("change", "result", "said"),
    [
        (lambda claude: claude.set(link="up"), "skipped", "it is connected"),
        (lambda claude: claude.set(link="held"), "refused", "it is open elsewhere"),
        (lambda claude: claude.set(question="Go?"), "refused", "a dialog is open"),
        (lambda claude: claude.pane.tmux("copy-mode"), "refused", "copy mode"),
        (lambda claude: claude.exit(), "refused", "it has ended"),
    ],
)
def test_a_press_sees_what_changed_since_the_trays_last_scan(world, change, result, said):
    claude = world.claude(say="hello", link="dropped")
    tray = Machine()
    offered = tray.take_snapshot().sessions
    change(claude)

    (outcome,) = press(Reconnect, offered, tray)

    assert outcome.result == result and said in outcome.message
    assert b"remote-control" not in claude.keys_received()


@pytest.mark.parametrize(
    "state",
    [{"link": "dropped"}, {"link": "held"}, {"link": "locked"}, {"question": "Go?"}, {"box": "x"}],
)
def test_a_session_that_is_read_alone_is_judged_as_a_scan_judges_it(world, monkeypatch, state):
    claude = world.claude(say="hello", link="up")
    tray = Machine()
    (before,) = tray.take_snapshot().sessions
    claude.set(**state)
    scans = count_scans(monkeypatch)

    (alone,) = tray.refresh_session(before.key).sessions

    assert not scans
    (scanned,) = Machine().scan_only().snapshot.sessions
    # Each dates a new state by its own clock reading.
    assert replace(alone, since=0, turn_since=0) == replace(scanned, since=0, turn_since=0)


def test_restart_does_not_reach_the_conversations_next_process(world):
    old = world.claude(say="hello", link="locked")
    offered = scan().sessions
    old.exit()
    new = world.claude("--resume", old.id, link="locked")

    assert "started again" in press(Restart, offered)[0].refusal
    assert world.find(old.id).pid == new.pid


def test_resume_and_dismiss_do_nothing_once_it_is_back(world):
    (claude,) = lose(world, 1)
    offered = scan().lost
    world.claude("--resume", claude.id, session="elsewhere")

    for action in (Resume, Dismiss):
        (outcome,) = press(action, offered)
        assert outcome.result == "skipped" and "already open in elsewhere:0" in outcome.message


@pytest.mark.parametrize(
    ("action", "was", "now", "said"),
    [
        (Reconnect, {"link": "dropped"}, {"question": "Go?"}, "a dialog is open"),
        (Reconnect, {"link": "dropped"}, {"link": "held"}, "it is open elsewhere"),
        (TakeBack, {"link": "held"}, {"link": "locked"}, "it is locked out"),
    ],
)
def test_a_new_trouble_is_a_refusal_that_names_it(world, action, was, now, said):
    claude = world.claude(**was)
    offered = scan().sessions
    claude.set(**now)

    (outcome,) = press(action, offered)

    assert outcome.result == "refused" and said in outcome.message
    assert claude.keys_received() == b""


@pytest.mark.parametrize(
    "command",
    [
        "reconnect --apply",
        "restart --apply api",
        "resume --apply",
        "dismiss",
        "send api hello",
        "up web --cwd .",
        "attach api",
        "setup --yes",
        "reauth",
    ],
)
def test_a_command_does_not_act_on_settings_with_a_mistake(world, command):
    claude = world.claude(name="api", link="dropped")
    world.configure('resume = "ask"\n\nauto_reconect = true')

    done = world.cli(*command.split())

    assert done.returncode == 1 and "config.toml: line 3: auto_reconect" in done.stderr
    assert claude.keys_received() == b"" and world.stand_ins() == {claude.pid}


def test_nor_does_the_library_and_looking_still_works(world):
    world.claude(link="dropped")
    world.configure("resume = ")

    with pytest.raises(TrayError, match=r"config\.toml"):
        revive(apply=True)
    assert scan().worst == "reconnectable" and scan().warnings


def test_the_tray_acts_on_its_last_good_settings(world, desktop):
    opened = world.program("my-terminal")
    world.configure('terminal = ["my-terminal"]')
    claude = world.claude(name="api")
    tray = world.start_tray()
    desktop.turns("green")
    world.configure('terminal = ["my-terminal"]\nresme = 1')
    until(lambda: "line 2: resme" in tray.output(), tray.output)

    desktop.click("api", "Show")

    until(lambda: opened().endswith(f"{claude.pane.id}\n"), "its terminal")


def test_a_tray_that_never_had_good_settings_says_so_at_a_press(world):
    claude, machine = world.claude(link="dropped"), Machine()
    world.configure("resme = 1")

    (outcome,) = press(Reconnect, machine.take_snapshot().sessions, machine)

    assert "line 1: resme" in outcome.refusal and claude.keys_received() == b""

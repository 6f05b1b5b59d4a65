"""`mute`, `snooze` and `quit`, and a tray under which claude-tray is installed again."""

import re
import shutil
import signal
import sys
import sysconfig

import pytest

from support.world import CHECKOUT, running, until
from tray.alerts.notifier import SnoozeAndMutes
from tray.scanning.machine import Machine


@pytest.mark.quick
@pytest.mark.macos
def test_a_long_snooze_gives_the_day_on_which_it_ends(world):
    printed = world.cli("snooze", "168h").stdout

    assert re.fullmatch(r"Snoozed until \d\d:\d\d on \d\d \w+\.\n", printed)


def test_mute_and_snooze_reach_the_running_tray(world):
    muted, loud = world.claude(name="muted"), world.claude(name="loud")
    tray = world.start_tray()
    assert world.cli("mute", "muted").stdout == "muted (work:0) is muted.\n"
    assert world.cli("snooze", "2h").stdout.startswith("Snoozed until")
    muted.set(link="dropped"), loud.set(link="dropped")

    world.cli("snooze", "--off")
    until(lambda: "loud (work:1) lost" in tray.output(), tray.output)
    assert "muted" not in tray.output()
    world.cli("mute", "--off", "muted")
    until(lambda: "2 sessions lost" in tray.output(), tray.output)


def test_muting_twice_is_once_and_a_wrong_name_mutes_nothing(world):
    claude = world.claude(name="api")

    assert world.cli("mute", "api", "nobody").returncode == 1 and not world.json("mute")["muted"]
    world.cli("mute", "api"), world.cli("mute", "api")
    assert [one["id"] for one in world.json("mute")["muted"]] == [claude.id]


def test_mute_off_with_no_target_also_unmutes_what_is_not_running(world):
    world.claude(name="api")
    ended = world.claude(name="db", say="hello")
    world.cli("mute", "api", "db")
    SnoozeAndMutes(Machine().notes).mute("on-a-silent-host", on=True)
    ended.exit()
    assert len(SnoozeAndMutes(Machine().notes).muted) == 3

    assert world.cli("mute", "--off").stdout == "No session is muted.\n"

    assert not SnoozeAndMutes(Machine().notes).muted


def test_mute_off_for_one_host_leaves_the_mutes_of_other_hosts(world):
    ended = world.claude(name="db", say="hello")
    world.cli("mute", "db")
    SnoozeAndMutes(Machine().notes).mute("on-another-host", on=True)
    ended.exit()
    assert len(SnoozeAndMutes(Machine().notes).muted) == 2

    world.cli("mute", "--off", "--host", "local")

    assert SnoozeAndMutes(Machine().notes).muted == {"on-another-host"}


@pytest.mark.parametrize(("length", "minutes"), [("45", 45), ("1H30m", 90), ("2 hours", 120)])
def test_the_length_of_a_snooze(world, length, minutes):
    assert world.json("snooze", length)["seconds"] == minutes * 60
    assert SnoozeAndMutes(Machine().notes).snoozed_for > (minutes - 2) * 60


@pytest.mark.parametrize("length", ["soon", "", "3d", "1e9", "999h"])
def test_a_length_that_is_none_is_refused(world, length):
    assert world.cli("snooze", length).returncode == 2
    assert not SnoozeAndMutes(Machine().notes).snoozed_for


@pytest.mark.macos
def test_quit_is_no_logout_even_for_a_tray_that_ignores_ctrl_c(world):
    outside = world.outside_tmux(say="hello")
    tray = world.start_tray(preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_IGN))
    until(lambda: world.ledger() and world.ledger()[outside.id].run.tray, "the record")

    assert world.cli("quit").stdout == "The tray has quit.\n" and tray.wait(20) == 0

    assert not world.ledger()[outside.id].run.tray and running(outside.pid)
    assert world.cli("quit").stdout == "No tray is running.\n"


@pytest.mark.linux_only("it needs a tray with no desktop")
def test_a_tray_starts_again_as_the_new_installation_but_not_as_a_broken_one(world):
    site = world.root / "site"
    for folder, to in (("tray", "tray"), ("icons", "tray/icons")):
        shutil.copytree(CHECKOUT / folder, site / to)
    env = {"PYTHONPATH": f"{site}:{sysconfig.get_path('purelib')}"}
    tray = world.spawn(sys.executable, "-S", "-m", "tray", "run", env=env)
    until(tray.output, "the tray")
    first, whole = site / "tray/__init__.py", (site / "tray/__init__.py").read_text()

    first.write_text(f"open({str(world.root / 'tried')!r}, 'w')\nraise ImportError")
    world.cli("renew")
    until((world.root / "tried").exists, "the trial")
    first.write_text(f"{whole}\nimport sys\nprint('the new one', *sys.argv[1:])")
    world.cli("renew")

    until(lambda: "the new one run" in tray.output(), tray.output)
    until(lambda: tray.output().count("No desktop") == 2, tray.output)
    assert tray.poll() is None

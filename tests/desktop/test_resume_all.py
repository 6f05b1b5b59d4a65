import signal

import pytest

from support.desktop import Desktop, start_bus
from support.world import need, until
from tray import scan
from tray.scanning.machine import Machine
from tray.setup import autostart


def after_a_reboot(world, number=2):
    need("Xvfb", "dbus-daemon", "xfce4-panel", "dunst")
    sessions = [world.claude(name=f"s{n}", folder=str(n), say="hello") for n in range(number)]
    scan()
    world.reboot()
    return sessions, Desktop(world).start()


@pytest.mark.quick
def test_one_press_brings_all_back_and_the_report_names_what_did_not_come(world):
    _, desktop = after_a_reboot(world, 3)
    world.folder("2").rmdir()
    sent = desktop.listen()
    world.start_tray()
    desktop.turns("blue")
    until(desktop.shown, "the offer")

    desktop.press("Resume all")

    until(lambda: "2 of 3 sessions resumed" in "".join(sent()), "the report", 60)
    assert "3 sessions were running before tmux ended" in sent()[0]
    assert "s2 (work:2) is held back: its folder is gone" in sent()[-1]
    assert desktop.entry("1 to resume", "s2", "Resume the session once its files are back")
    assert not desktop.entry("1 to resume", "s2", "Resume anyway")
    world.folder("2")
    desktop.click("1 to resume", "s2", "Dismiss")
    desktop.turns("green")
    assert desktop.entry("Recently closed", "s2", "Resume")


def test_the_offer_is_made_once_for_each_loss_and_stays_in_the_menu(world):
    (first, _), desktop = after_a_reboot(world)
    tray = world.start_tray()
    until(lambda: Machine().notes.members("offered"), "the offer")
    tray.terminate()
    tray.wait(60)

    world.claude(link="dropped")
    tray = world.start_tray()

    until(lambda: "lost Remote Control" in tray.output(), "a later notification")
    assert "running before" not in tray.output()
    desktop.click("2 to resume", "s0", "Resume")
    assert world.find(first.id)


def test_an_offer_that_nobody_saw_does_not_count(world):
    world.claude(say="hello")
    scan()
    world.reboot()

    tray = world.start_tray()

    until(lambda: "running before" in tray.output())
    assert not Machine().notes.members("offered")


def test_auto_resumes_without_a_desktop_and_only_once(world):
    claude = world.claude(say="hello")
    scan()
    world.reboot()
    world.configure('resume = "auto"')

    tray = world.start_tray()

    assert world.find(claude.id)
    until(lambda: "resumed" in tray.output())
    assert len(Machine().notes.members("offered")) == 1


def test_after_a_shutdown_is_announced_an_ending_is_a_loss(world):
    need("dbus-daemon", "dbus-send")
    start_bus(world, "system-bus")
    claude = world.claude(say="hello")
    world.start_tray()
    until(world.ledger, "the record")
    manager = "/org/freedesktop/login1", "org.freedesktop.login1.Manager.PrepareForShutdown"

    def announced():
        world.run("dbus-send", "--system", "--type=signal", *manager, "boolean:true")
        return world.ledger()[claude.id].state == "lost"

    claude.kill(signal.SIGTERM)
    until(announced, "the loss, with tmux still alive")


def test_a_crash_notifies_with_a_resume_button(world, desktop):
    claude = world.claude(say="hello")
    world.start_tray()
    desktop.turns("green")

    claude.kill()
    desktop.turns("red")
    until(desktop.shown, "the notification")
    desktop.press("Resume")

    desktop.turns("green")
    assert world.find(claude.id).pane.id == claude.pane.id


def test_start_at_login_is_a_switch(world, desktop):
    world.start_tray()

    desktop.click("Start at login")
    until(lambda: desktop.entry("Start at login")["toggle-state"] == 1)
    assert autostart.entry_path().exists()
    desktop.click("Start at login")
    until(lambda: not autostart.entry_path().exists())


def test_start_at_login_follows_setup(world, desktop):
    world.start_tray()
    assert not until(lambda: desktop.entry("Start at login"))["toggle-state"]

    world.cli("setup", "--yes")

    until(lambda: desktop.entry("Start at login")["toggle-state"] == 1)


def test_the_offer_and_the_report_tell_of_the_cut_off_and_the_held_back(world):
    need("Xvfb", "dbus-daemon", "xfce4-panel", "dunst", "setpriv")
    cut = world.claude("--name", "api", say="WORK 600")
    boxed = world.claude("--name", "boxed", prefix=["setpriv", "--no-new-privs"], say="hello")
    scan()
    world.reboot()
    desktop = Desktop(world).start()
    sent = desktop.listen()
    world.start_tray()
    until(desktop.shown, "the offer")

    desktop.press("Resume all")

    until(lambda: "1 of 2 sessions resumed" in "".join(sent()), "the report", 60)
    for told in sent()[0], sent()[-1]:
        assert "1 was cut off mid-turn: api" in told and "boxed (work:1) is held back" in told
    assert list(world.session_files()) == [cut.id]
    until(desktop.shown, "the report")
    desktop.press("Continue")
    until(lambda: "was cut off" in cut.transcript.read_text(), "the prompt")
    desktop.click("1 to resume", "boxed", "Resume anyway")
    assert world.find(boxed.id)

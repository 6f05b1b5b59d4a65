import shutil

import psutil
import pytest

from support.desktop import WATCHER, Desktop
from support.world import need, until


@pytest.mark.quick
def test_green_a_drop_red_a_press_and_green_again(world, desktop):
    claude, sent = world.claude("--remote-control", name="api"), desktop.listen()
    world.start_tray()
    desktop.turns("green")

    claude.set(link="dropped")
    desktop.reconnect_from_the_notification()

    assert claude.connected
    until(lambda: len(sent()) == 2, "the report")
    assert "api (work:0) lost Remote Control" in sent()[0] and "reconnected" in sent()[1]


def test_a_press_that_sends_nothing_says_why(world, desktop):
    claude, sent = world.claude(link="dropped"), desktop.listen()
    world.start_tray()
    until(desktop.shown, "the notification")
    claude.set(box="yes, port it")

    desktop.press("Reconnect")

    until(lambda: "The prompt holds unsent text" in sent()[-1], "the reason")
    assert claude.keys_received() == b""


def test_drops_share_a_notification_which_is_withdrawn_when_they_clear(world, desktop):
    sessions, sent = [world.claude(link="dropped") for _ in range(4)], desktop.listen()
    world.start_tray()
    until(desktop.shown, "the notification")

    for claude in sessions:
        claude.set(link="up")

    until(lambda: desktop.shown() == 0, "the withdrawal")
    (notification,) = sent()
    assert "4 sessions lost Remote Control" in notification and "Reconnect all" in notification


@pytest.mark.quick
def test_the_menu_lists_the_worst_first_and_its_entries_work(world, desktop):
    world.claude(name="fine_one")
    held, dropped = world.claude(name="held", link="held"), world.claude(name="api", link="dropped")
    tray = world.start_tray()
    desktop.turns("red")

    top = [path[0] for path in desktop.menu() if len(path) == 1]
    assert top[:4] == [
        "1 needs you, 1 open elsewhere · Don't reboot yet",  # Resume all would leave `held` out
        "api (work:2) — Remote Control dropped · <1 min",
        "held (work:1) — open elsewhere · <1 min",
        "Reconnect all",
    ]
    assert desktop.entry("1 idle", "fine__one (work:0) — idle", "~/work/app · local only")
    assert desktop.entry("api", "Press Reconnect")
    desktop.click("Reconnect all")
    desktop.turns("blue")
    assert (dropped.connected, held.connected) == (True, False)
    desktop.click("held", "Take back")
    desktop.turns("green")
    desktop.click("Quit")
    assert tray.wait(20) == 0 and "Traceback" not in tray.output()


def test_an_entry_keeps_its_id_and_a_late_click_hits_nothing_else(world, desktop):
    first, second = world.claude(name="a", link="dropped"), world.claude(name="b", link="held")
    world.start_tray()
    desktop.turns("red")
    row, reconnect = desktop.entry("b (")["id"], desktop.entry("a (", "Reconnect")["id"]

    first.set(link="held")
    desktop.turns("blue")
    assert desktop.entry("b (")["id"] == row  # once it is connected, it moves into a submenu
    desktop.click_id(reconnect)
    desktop.click("b (", "Take back")

    until(lambda: second.connected)
    assert first.keys_received() == b""


def test_a_real_mouse_can_use_the_menu(world, desktop):
    need("xdotool")
    claude = world.claude(link="dropped")
    world.start_tray()
    desktop.turns("red")

    world.run(*["xdotool", "mousemove", "16", "16", "click", "1"])
    until(lambda: desktop.screenshot().getpixel((5, 50)) != (0, 0, 0), "the menu")
    world.run("xdotool", "key", "Down", "Down", "Down", "Return")

    until(lambda: claude.connected, "the reconnect")


def test_markup_in_a_question_stays_text(world, desktop):
    world.claude(question="Run <b>rm</b> && true?")
    sent = desktop.listen()
    world.start_tray()

    until(lambda: "Run &lt;b&gt;rm&lt;/b&gt; &amp;&amp; true?" in "".join(sent()))


def test_a_late_panel_a_restarted_panel_and_a_late_daemon_are_all_used(world):
    need("Xvfb", "dbus-daemon", "xfce4-panel", "dunst")
    desktop = Desktop(world)
    desktop.start_display()
    desktop.start_bus()
    world.claude(link="dropped")
    tray = world.start_tray()
    until(lambda: "lost Remote Control" in tray.output(), "the alert in the terminal")
    assert tray.output().startswith("No desktop")

    desktop.start_panel()
    desktop.turns("red")
    for process in [*psutil.Process(desktop.panel.pid).children(), desktop.panel]:
        process.kill()
    until(lambda: not desktop.is_served(WATCHER))
    # A new panel quits at once if the old one still has its name on the bus.
    until(lambda: not desktop.is_served("org.xfce.Panel"))
    desktop.start_panel()
    desktop.turns("red")
    desktop.start_daemon()
    until(desktop.shown, "the notification that was waiting")


@pytest.mark.parametrize("display", [{}, {"DISPLAY": ":9999"}])
def test_with_no_desktop_it_says_so_in_one_line_and_keeps_watching(world, display):
    claude = world.claude("--remote-control")
    tray = world.start_tray(env=display)

    claude.set(link="dropped")

    until(lambda: "lost Remote Control" in tray.output())
    assert tray.output().startswith("No desktop") and len(tray.output().splitlines()) == 2


def test_there_is_one_instance_for_each_user(world):
    first = world.start_tray()
    assert "already running" in world.cli("run").stderr

    first.kill()
    first.wait(60)
    assert "already running" not in world.start_tray().output()


def test_there_is_still_one_after_its_state_folder_was_deleted(world):
    world.start_tray()

    # It is moved first, since the tray may add a file while the folder is being emptied.
    shutil.rmtree(world.state.rename(world.root / "deleted"))

    assert "already running" in world.cli("run", timeout=20).stderr

from support.desktop import Desktop
from support.world import need, until
from tray import config


def test_show_opens_a_detected_terminal(world, desktop):
    need("xterm")
    claude = world.claude(name="api")
    world.start_tray(env={"TERMINAL": "xterm"})

    desktop.click("api", "Show")

    until(lambda: world.tmux("list-clients", "-F", "#{pane_id}") == claude.pane.id)


def test_the_page_and_the_settings_open_from_the_menu(world, desktop):
    opened = world.program("xdg-open")
    world.claude(name="api", link="up")
    world.start_tray()

    desktop.click("api", "Open in claude.ai")
    until(lambda: opened() == "https://claude.ai/code/session_standin\n")
    desktop.click("Settings")
    until(lambda: opened().endswith("config.toml\n"))
    assert "# auto_reconnect" in config.config_path().read_text()


def test_the_switch_for_healing_is_the_setting(world, desktop):
    world.configure('probe_url = ""')
    claude = world.claude(link="dropped")
    world.start_tray()
    until(desktop.shown, "the notification")
    assert claude.keys_received() == b""

    desktop.click("Reconnect automatically")

    desktop.turns("green")
    assert config.load(config.config_path()).auto_reconnect


def test_snooze_mute_and_the_choice_of_verdicts(world, desktop):
    muted, asking, loud = (world.claude(name=name) for name in ("muted", "asking", "loud"))
    sent = desktop.listen()
    world.start_tray()
    desktop.click("muted", "Mute")
    desktop.click("Notify about", "Waiting for you")
    desktop.click("Snooze", "For 30 min")
    until(lambda: desktop.entry("Snoozed") and desktop.entry("muted", "Mute")["toggle-state"])
    until(lambda: not desktop.entry("Notify about", "Waiting")["toggle-state"])

    muted.set(link="dropped"), asking.set(question="Go?"), loud.set(link="dropped")
    until(lambda: desktop.entry("3 need you"))
    desktop.click("Snoozed", "End the snooze")

    (notification,) = until(sent, "the notification")
    assert "loud (work:2) lost Remote Control" in notification


def test_a_mistake_in_the_settings_is_told_and_withdrawn_when_mended(world, desktop):
    sent = desktop.listen()
    world.start_tray()

    world.configure("resme = 1")
    until(lambda: "did you mean resume?" in "".join(sent()))
    until(desktop.shown)
    world.configure("")
    until(lambda: desktop.shown() == 0)


def test_under_sway_with_waybar(world):
    need("sway", "waybar", "grim", "dbus-daemon")
    desktop = Desktop(world)
    desktop.start_sway()
    claude = world.claude(link="dropped")
    world.start_tray()
    desktop.turns("red")
    desktop.click("Reconnect all")
    desktop.turns("green")
    assert claude.connected

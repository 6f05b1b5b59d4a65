"""Notifications and their clicks, on a real bus with dunst."""

import asyncio
import shutil
import threading

from dbus_fast import Message, MessageType
from dbus_fast.aio import MessageBus

from support.desktop import DAEMON, Desktop
from support.resuming import lose
from support.world import need, until
from tray import config, scan
from tray.desktop.linux import notifications


def test_a_click_on_the_body_reconnects_and_the_notification_goes(world, desktop):
    claude, sent = world.claude(link="dropped"), desktop.listen()
    world.start_tray()
    until(desktop.shown, "the notification")

    desktop.click_body()

    until(lambda: claude.connected and not desktop.shown(), "the reconnect, and an empty screen")
    assert "middle button to reconnect it." in sent()[0] and '"desktop-entry"' in sent()[0]


def test_a_click_resumes_all_and_the_offer_goes(world, desktop):
    world.claude(say="hello"), scan()
    world.tmux("kill-server")
    world.start_tray()
    until(desktop.shown, "the offer")

    desktop.click_body()

    until(lambda: world.session_files() and not desktop.shown(), "the session", 60)


def test_a_click_shows_a_session_that_is_locked_out_and_does_not_restart_it(world, desktop):
    claude = world.claude(link="locked")
    world.viewer(world.shell("elsewhere"))
    world.start_tray()
    until(desktop.shown, "the notification")

    desktop.click_body()

    until(lambda: claude.pane.id in world.viewed(), "the pane")
    assert world.stand_ins() == {claude.pid} and claude.keys_received() == b""


def test_two_questions_share_a_notification_which_follows_who_is_left(world, desktop):
    first, second, sent = world.claude(name="a"), world.claude(name="b"), desktop.listen()
    world.start_tray()
    first.set(question="Push?")
    until(sent, "the first")

    second.set(question="Delete?")
    until(lambda: "b (work:1): Delete?\na (work:0): Push?" in sent()[-1], sent)
    assert desktop.shown() == 1
    first.set(question="")

    until(lambda: "b (work:1) is waiting for you" in sent()[-1] and "Delete?" in sent()[-1], sent)
    assert desktop.shown() == 1


def test_a_long_turn_notifies_with_its_last_words_until_that_is_switched_off(world, desktop):
    world.configure("[notifications]\nlong_turn_minutes = 0.00001")
    claude, sent = world.claude(name="db", status="busy", say="WORK 600"), desktop.listen()
    world.start_tray()
    until(lambda: desktop.entry("1 working"), "the turn")

    claude.set(say="go on", answer_with="Shall I run it against staging?")

    until(lambda: "“Shall I run it against staging?”" in "".join(sent()), "the notification")
    desktop.click("Options", "Notify when a long turn ends")
    until(lambda: not desktop.shown(), "the withdrawal")
    settings = config.load(config.config_path())
    assert (settings.long_turns, settings.long_turn_minutes) == (False, 0.00001)


def test_a_report_of_a_failure_is_withdrawn_when_it_is_mended(world, desktop):
    claude, sent = world.claude(link="dropped"), desktop.listen()
    (world.home / "stand-in/service-down").touch()
    world.start_tray()
    desktop.click("Reconnect all")
    until(lambda: "Reconnect failed for" in "".join(sent()) and desktop.shown(), "the report", 40)

    claude.set(link="up")

    until(lambda: not desktop.shown(), "the withdrawal")


def test_a_middle_click_goes_to_the_next(world, desktop):
    need("xdotool")
    claude = world.claude(say="hello")
    world.viewer(world.shell("elsewhere"))
    world.start_tray()
    until(lambda: desktop.entry("1 finished"), "the menu")
    desktop.turns("green")

    world.run("xdotool", "mousemove", "16", "16", "click", "2")

    until(lambda: claude.pane.id in world.viewed(), "the pane")


class SlowDaemon:
    """It takes longer over its first notification than any other call is waited for."""

    def __init__(self, world):
        self.asked, self.loop = [], asyncio.new_event_loop()
        self.loop.run_until_complete(self.serve(world.env["DBUS_SESSION_BUS_ADDRESS"]))
        threading.Thread(target=self.loop.run_forever, daemon=True).start()

    async def serve(self, address):
        self.bus = await MessageBus(address).connect()
        self.bus.add_message_handler(self.handle)
        await self.bus.request_name(DAEMON)

    def handle(self, call):
        if call.message_type is not MessageType.METHOD_CALL:
            return None
        if call.member == "Notify":
            self.asked.append(call.body[3])
            answer = Message.new_method_return(call, "u", [len(self.asked)])
            return bool(
                self.loop.call_later(7 if len(self.asked) == 1 else 0, self.bus.send, answer)
            )
        answers = {
            "GetCapabilities": ("as", [["actions"]]),
            "GetServerInformation": ("ssss", [*"abcd"]),
        }
        return Message.new_method_return(call, *answers.get(call.member, ()))


def test_a_slow_daemon_gets_the_offer_once(world):
    need("dbus-daemon")
    lose(world)
    Desktop(world).start_bus()
    slow = SlowDaemon(world)
    world.start_tray(env={"DISPLAY": ":99"})
    until(lambda: slow.asked, "the offer")

    world.claude(question="Go?")

    until(lambda: "is waiting for you" in slow.asked[-1], "what was raised after it", 60)
    assert len(slow.asked) == 2


def test_a_daemon_that_is_merely_installed_is_not_started(world):
    need("Xvfb", "dbus-daemon", "xfce4-panel", "dunst")
    started, desktop = world.program("stray", 'echo started >"$0.log"'), Desktop(world)
    (services := world.runtime / "bus.d").mkdir()
    entry = f"[D-BUS Service]\nName={DAEMON}\nExec={world.root}/bin/stray\n"
    (services / f"{DAEMON}.service").write_text(entry)
    desktop.start_display(), desktop.start_bus(), desktop.start_panel()
    world.claude(link="dropped")
    tray = world.start_tray()
    until(lambda: "lost Remote Control" in tray.output(), "the alert")
    assert "installed, but is not running" in world.cli("doctor").stdout

    desktop.start_daemon()

    until(desktop.shown, "the notification that was waiting")
    assert not started()


def test_setup_starts_the_tray_and_doctor_knows_whether_it_runs(world, desktop):
    world.claude()
    assert "! tray: claude-tray is not running" in world.cli("doctor").stdout

    assert "start the tray now" in world.cli("setup", "--yes").stdout

    desktop.turns("green")
    assert "✓ tray: running" in world.cli("doctor").stdout
    assert "Nothing to change" in world.cli("setup", "--yes").stdout
    world.cli("quit")


def test_on_plain_sway_the_switch_is_not_ticked_and_says_what_to_do(world, desktop):
    world.cli("setup", "--yes", env={"DISPLAY": ""})
    tray = world.start_tray(env={"XDG_CURRENT_DESKTOP": "sway"})

    desktop.click("Start at login")

    until(lambda: "add this line to sway's config: exec /" in tray.output(), tray.output)
    assert not desktop.entry("Start at login")["toggle-state"]


def test_the_panel_is_reminded_of_an_icon_that_it_may_have_missed(world, desktop):
    world.start_tray()
    until(lambda: desktop.entry("No sessions"), "the first look")

    monitor = world.spawn("dbus-monitor", "member='NewIcon'")

    until(lambda: "member=NewIcon" in monitor.output(), "a reminder", 40)


def test_a_desktop_that_starts_its_daemon_only_on_demand_gets_it_in_the_end(world, monkeypatch):
    need("Xvfb", "dbus-daemon", "dunst")
    desktop = Desktop(world)
    (services := world.runtime / "bus.d").mkdir()
    entry = f"[D-BUS Service]\nName={DAEMON}\nExec={shutil.which('dunst')}\n"
    (services / f"{DAEMON}.service").write_text(entry)
    desktop.start_display(), desktop.start_bus()

    async def with_patience(seconds):
        monkeypatch.setattr(notifications, "DAEMON_START_WAIT_SECONDS", seconds)
        bus = await MessageBus().connect()
        await notifications.DaemonClient("test", bus, print).start_if_overdue()

    asyncio.run(with_patience(60))
    assert not desktop.is_served(DAEMON)
    asyncio.run(with_patience(0))
    until(lambda: desktop.is_served(DAEMON), "the daemon")


def test_a_red_notification_is_normal_and_stays(world, desktop):
    sent = desktop.listen()
    world.claude(link="dropped")
    world.start_tray()

    (call,) = until(lambda: [call for call in sent() if "int32" in call.rpartition("]")[2]])

    assert "byte 1" in call and "int32 0" in call.rpartition("]")[2]


def test_it_comes_back_as_critical_on_a_daemon_that_lets_it_expire(world, desktop):
    desktop.daemon.kill()
    until(lambda: not desktop.is_served(DAEMON), "the daemon to go")
    rule = "\n[impatient]\nmsg_urgency = normal\noverride_dbus_timeout = 1\ntimeout = 1\n"
    settings = world.runtime / "dunstrc"
    settings.write_text(settings.read_text() + rule)
    desktop.serve(DAEMON, "dunst", "-conf", settings)
    sent = desktop.listen()
    world.claude(link="dropped")

    world.start_tray()

    until(lambda: len(sent()) == 2 and "byte 2" in sent()[1], sent)
    desktop.reconnect_from_the_notification()


def test_mark_all_as_read_in_the_menu(world, desktop):
    world.claude(say="One"), world.claude(say="Two")
    world.start_tray()
    until(lambda: desktop.entry("2 finished"))

    desktop.click("Mark all as read")

    until(lambda: desktop.entry("2 sessions, all well"), desktop.menu)

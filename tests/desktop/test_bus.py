import asyncio
import signal

from dbus_fast import BusType, Message

from support.desktop import Desktop
from support.world import need, until
from tray.actions.offers import Request
from tray.actions.reconnect import Reconnect
from tray.alerts import messages
from tray.desktop.linux import bus as dbus
from tray.desktop.linux.notifications import read_daemon_info
from tray.desktop.linux.notifier_backend import DaemonBackend
from tray.model import Colour
from tray.scanning.machine import Machine


def test_a_connection_outlives_a_bus_that_is_slow_to_take_a_large_menu(world, monkeypatch):
    need("dbus-daemon")
    desktop = Desktop(world)
    desktop.start_bus()
    monkeypatch.setenv("DBUS_SESSION_BUS_ADDRESS", world.env["DBUS_SESSION_BUS_ADDRESS"])

    async def ask_after_a_backlog():
        bus = await dbus.connect(BusType.SESSION)
        desktop.bus.send_signal(signal.SIGSTOP)
        try:
            sent = [
                bus.send(Message.new_signal("/a", "a.b", "Menu", "ay", [bytes(2**20)]))
                for _ in range(3)
            ]
        finally:
            desktop.bus.send_signal(signal.SIGCONT)
        await asyncio.gather(*sent)
        reply = await dbus.call(bus, "org.freedesktop.DBus", "GetId")
        dbus.close(bus)
        return reply

    assert asyncio.run(ask_after_a_backlog()) is not None


def test_a_press_counts_when_it_is_read_together_with_the_reply_to_notify(world, desktop):
    """That is what a tray reads if it gets no CPU just after it has sent a notification."""
    world.claude(link="dropped")
    reconnect = Request(Reconnect, Machine().take_snapshot().sessions)
    message = messages.Message("api lost Remote Control", "", Colour.RED, buttons=(reconnect,))
    monitor = world.spawn("dbus-monitor", "member='ActionInvoked'")
    until(lambda: "NameLost" in monitor.output(), "the monitor")

    def press_while_the_loop_stands_still():
        until(desktop.shown, "the notification")
        desktop.press("Reconnect")
        until(lambda: "member=ActionInvoked" in monitor.output(), "the press")

    async def show_and_press():
        bus, pressed = await dbus.connect(BusType.SESSION), []
        backend = DaemonBackend("claude-tray", bus, pressed.append)
        await backend.listen()
        showing = asyncio.create_task(backend.show("api", message, await read_daemon_info(bus)))
        asyncio.get_running_loop().call_soon(press_while_the_loop_stands_still)
        await showing
        await read_daemon_info(bus)  # a round trip, after which the press has been read
        dbus.close(bus)
        return pressed

    assert asyncio.run(show_and_press()) == [reconnect]

import asyncio
import signal

from dbus_fast import BusType, Message

from support.desktop import Desktop
from support.world import need
from tray.desktop import bus as dbus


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

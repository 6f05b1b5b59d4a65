"""How often the tray asks a notification daemon for its capabilities."""

import asyncio
import threading

from dbus_fast import Message, MessageType, NameFlag
from dbus_fast.aio import MessageBus

from support.desktop import DAEMON, Desktop
from support.world import need, until


class RecordingDaemon:
    """A notification daemon that records its calls, and takes over from any earlier daemon."""

    def __init__(self, world, capabilities):
        self.capabilities = capabilities
        self.times_asked = 0
        self.bodies = []
        loop = asyncio.new_event_loop()
        loop.run_until_complete(self.serve(world.env["DBUS_SESSION_BUS_ADDRESS"]))
        threading.Thread(target=loop.run_forever, daemon=True).start()

    async def serve(self, address):
        self.bus = await MessageBus(address).connect()
        self.bus.add_message_handler(self.handle)
        await self.bus.request_name(DAEMON, NameFlag.ALLOW_REPLACEMENT | NameFlag.REPLACE_EXISTING)

    def handle(self, call):
        if call.message_type is not MessageType.METHOD_CALL:
            return None
        if call.member == "GetCapabilities":
            self.times_asked += 1
            return Message.new_method_return(call, "as", [self.capabilities])
        if call.member == "GetServerInformation":
            return Message.new_method_return(call, "ssss", ["name", "vendor", "1", "1.2"])
        if call.member == "Notify":
            self.bodies.append(call.body[4])
            return Message.new_method_return(call, "u", [len(self.bodies)])
        return Message.new_method_return(call)

    def has_shown(self, text):
        return any(text in body for body in self.bodies)


def test_each_daemon_is_asked_for_its_capabilities_once(world):
    need("dbus-daemon")
    Desktop(world).start_bus()
    first = RecordingDaemon(world, ["actions"])
    world.claude(name="a", question="Pull & push?")
    world.start_tray(env={"DISPLAY": ":99"})
    until(lambda: first.has_shown("Pull & push?"), "the first notification")
    world.claude(name="b", question="Delete?")
    until(lambda: first.has_shown("Delete?"), "the second notification")
    assert first.times_asked == 1

    second = RecordingDaemon(world, ["actions", "body-markup"])

    until(lambda: second.has_shown("Pull &amp; push?"), "the notification, as markup")
    assert second.times_asked == 1

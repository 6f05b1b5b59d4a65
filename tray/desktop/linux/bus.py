"""D-Bus connections that come back, and calls that do not wait for ever."""

import asyncio
import contextlib
import os
import socket
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from dbus_fast import BusType, Message, MessageFlag, MessageType
from dbus_fast.aio import MessageBus

TIMEOUT = 3
_RETRY_SECONDS = 2
_BUS = "org.freedesktop.DBus"


async def connect(kind: BusType) -> MessageBus | None:
    usual = os.path.join(os.environ.get("XDG_RUNTIME_DIR", "/nonexistent"), "bus")
    if kind is BusType.SESSION and os.path.exists(usual):
        os.environ.setdefault("DBUS_SESSION_BUS_ADDRESS", f"unix:path={usual}")
    bus = None
    try:
        bus = MessageBus(bus_type=kind, negotiate_unix_fd=kind is BusType.SYSTEM)
        async with asyncio.timeout(TIMEOUT):
            await bus.connect()
    except Exception:  # dbus-fast has no common base for its errors
        if bus:
            close(bus)
        return None
    if kind is BusType.SESSION:
        with contextlib.suppress(AttributeError):  # the library's insides may change
            writer: Any = bus._writer
            writer.sock = _PatientSocket(writer.sock)
    return bus


class _PatientSocket:
    """dbus-fast 5.2 hangs up when its socket is full, as the menu of many sessions leaves it."""

    def __init__(self, real: socket.socket) -> None:
        self._real = real

    def send(self, data: memoryview) -> int:
        try:
            return self._real.send(data)
        except BlockingIOError:
            return 0


def close(bus: MessageBus) -> None:
    with contextlib.suppress(Exception):
        bus.disconnect()


async def stay_connected(
    kind: BusType,
    use: Callable[[MessageBus | None], Awaitable[None]],
    pause: float = _RETRY_SECONDS,
) -> None:
    """Call `use` with each new connection, and with None while there is none."""
    while True:
        bus = await connect(kind)
        await use(bus)
        if bus:
            with contextlib.suppress(Exception):
                await bus.wait_for_disconnect()  # type: ignore[no-untyped-call]
            await use(None)
        await asyncio.sleep(pause)


def _message(
    name: str, member: str, signature: str, body: Sequence[Any], path: str = "", interface: str = ""
) -> Message:
    """It starts no service: the daemon that is installed need not be this desktop's."""
    return Message(
        destination=name,
        path=path or "/" + name.replace(".", "/"),
        interface=interface or name,
        member=member,
        flags=MessageFlag.NO_AUTOSTART,
        signature=signature,
        body=list(body),
    )


async def call(
    bus: MessageBus,
    name: str,
    member: str,
    signature: str = "",
    *body: Any,
    path: str = "",
    interface: str = "",
    seconds: float | None = TIMEOUT,
) -> Message | None:
    """The reply, or None for an error or silence."""
    try:
        async with asyncio.timeout(seconds):
            reply = await bus.call(_message(name, member, signature, body, path, interface))
    except Exception:
        return None
    return reply if reply and reply.message_type is MessageType.METHOD_RETURN else None


def tell(bus: MessageBus, name: str, member: str, signature: str, *body: Any) -> None:
    """A call whose answer is of no interest."""
    with contextlib.suppress(Exception):
        bus.send(_message(name, member, signature, body))


async def start_service(bus: MessageBus, name: str) -> None:
    await call(bus, _BUS, "StartServiceByName", "su", name, 0)


async def can_start(bus: MessageBus, name: str) -> bool:
    reply = await call(bus, _BUS, "ListActivatableNames")
    return reply is not None and name in reply.body[0]


async def property_of(bus: MessageBus, name: str, path: str, interface: str, key: str) -> Any:
    properties = f"{_BUS}.Properties"
    reply = await call(bus, name, "Get", "ss", interface, key, path=path, interface=properties)
    return reply.body[0].value if reply else None


async def pid_behind(bus: MessageBus, name: str) -> int | None:
    """None while nobody has that name. Asking does not start its service."""
    reply = await call(bus, _BUS, "GetConnectionUnixProcessID", "s", name)
    return int(reply.body[0]) if reply else None


async def listen(
    bus: MessageBus, interface: str, member: str, handle: Callable[..., None], match: str = ""
) -> None:
    """Call `handle` with the arguments of each such signal."""
    loop = asyncio.get_running_loop()

    def handler(message: Message) -> None:
        is_signal = message.message_type is MessageType.SIGNAL
        if is_signal and (message.interface, message.member) == (interface, member):
            # A reply that was read just before this signal wakes its caller on the loop's next
            # turn. Queue up behind it, or a press could come before its notification's number.
            loop.call_soon(handle, *message.body)

    bus.add_message_handler(handler)
    rule = f"type='signal',interface='{interface}',member='{member}'{match}"
    await call(bus, _BUS, "AddMatch", "s", rule)


async def on_new_owner(bus: MessageBus, name: str, handle: Callable[[], None]) -> None:
    """Call `handle` whenever the service `name` comes, goes or is replaced."""

    def changed(service: str, _old: str, _new: str) -> None:
        if service == name:
            handle()

    await listen(bus, _BUS, "NameOwnerChanged", changed, f",arg0='{name}'")

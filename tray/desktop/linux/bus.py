"""This module wraps dbus-fast with connections that reconnect and calls that time out.

A failed connection or call returns None instead of raising, because any part of a desktop may be
missing. Errors are caught as `Exception`, since those of dbus-fast have no common base class.
"""

import asyncio
import contextlib
import os
import socket
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from dbus_fast import BusType, Message, MessageFlag, MessageType
from dbus_fast.aio import MessageBus

_TIMEOUT_SECONDS = 3
_RETRY_SECONDS = 2
_BUS_SERVICE = "org.freedesktop.DBus"  # the bus itself


async def connect(kind: BusType) -> MessageBus | None:
    """Connect to the session bus or the system bus. Return None if that fails or times out.

    For the session bus, this first sets DBUS_SESSION_BUS_ADDRESS in this process if the variable is
    unset and the socket $XDG_RUNTIME_DIR/bus exists.
    """
    usual_socket = os.path.join(os.environ.get("XDG_RUNTIME_DIR", "/nonexistent"), "bus")
    if kind is BusType.SESSION and os.path.exists(usual_socket):
        os.environ.setdefault("DBUS_SESSION_BUS_ADDRESS", f"unix:path={usual_socket}")

    bus = None
    try:
        bus = MessageBus(bus_type=kind, negotiate_unix_fd=kind is BusType.SYSTEM)
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            await bus.connect()
    except Exception:
        if bus:
            close(bus)
        return None

    if kind is BusType.SESSION:
        writer: Any = bus._writer  # private, so pyproject.toml caps the library's version
        writer.sock = _FullBufferTolerantSocket(writer.sock)
    return bus


class _FullBufferTolerantSocket:
    """A socket wrapper that reports 0 bytes sent, instead of raising, when the buffer is full.

    dbus-fast 5.2 disconnects on that error, and a menu of many sessions can fill the buffer.
    """

    def __init__(self, wrapped: socket.socket) -> None:
        self._wrapped = wrapped

    def send(self, data: memoryview) -> int:
        """Send what fits in the socket's buffer, and return the number of bytes, which may be 0."""
        try:
            return self._wrapped.send(data)
        except BlockingIOError:
            return 0


def close(bus: MessageBus) -> None:
    """Disconnect from the bus, ignoring any error."""
    with contextlib.suppress(Exception):
        bus.disconnect()


async def stay_connected(
    kind: BusType,
    on_connection: Callable[[MessageBus | None], Awaitable[None]],
    retry_seconds: float = _RETRY_SECONDS,
) -> None:
    """Connect to a bus, and reconnect whenever the connection is lost, until cancelled.

    `on_connection` gets each new connection, and None after each loss or failed attempt.
    """
    while True:
        bus = await connect(kind)
        await on_connection(bus)
        if bus:
            with contextlib.suppress(Exception):
                await bus.wait_for_disconnect()  # type: ignore[no-untyped-call]
            await on_connection(None)
        await asyncio.sleep(retry_seconds)


async def call(
    bus: MessageBus,
    service: str,
    method: str,
    *,
    signature: str = "",
    body: Sequence[Any] = (),
    path: str = "",
    interface: str = "",
    seconds: float | None = _TIMEOUT_SECONDS,
) -> Message | None:
    """Call a method and return the reply, or None after an error or a timeout.

    A service that is not running is not started. By default, the service "a.b.c" has the path
    "/a/b/c" and the interface "a.b.c". With seconds=None, there is no timeout.
    """
    try:
        message = _method_call(
            service, method, signature=signature, body=body, path=path, interface=interface
        )
        async with asyncio.timeout(seconds):
            reply = await bus.call(message)
    except Exception:
        return None
    if reply and reply.message_type is MessageType.METHOD_RETURN:
        return reply
    return None


def call_without_waiting(
    bus: MessageBus, service: str, method: str, *, signature: str, body: Sequence[Any]
) -> None:
    """Call a method, and ignore its reply and any error."""
    with contextlib.suppress(Exception):
        bus.send(_method_call(service, method, signature=signature, body=body))


def _method_call(
    service: str,
    method: str,
    *,
    signature: str,
    body: Sequence[Any],
    path: str = "",
    interface: str = "",
) -> Message:
    """Build the message for a method call, flagged so that the bus does not start the service.

    An empty `path` or `interface` is derived from the service's name.
    """
    return Message(
        destination=service,
        path=path or "/" + service.replace(".", "/"),
        interface=interface or service,
        member=method,
        # The notification daemon that the bus would start may belong to another desktop.
        flags=MessageFlag.NO_AUTOSTART,
        signature=signature,
        body=list(body),
    )


async def start_service(bus: MessageBus, service: str) -> None:
    """Ask the bus to start the service, unless it is running, and wait for the answer.

    A failure or a timeout is ignored.
    """
    await call(bus, _BUS_SERVICE, "StartServiceByName", signature="su", body=[service, 0])


async def can_start(bus: MessageBus, service: str) -> bool:
    """Return True if the bus can start the service on demand. False also if the bus is silent."""
    reply = await call(bus, _BUS_SERVICE, "ListActivatableNames")
    return reply is not None and service in reply.body[0]


async def get_property(
    bus: MessageBus, service: str, name: str, *, path: str, interface: str
) -> Any:
    """Return the value of a D-Bus property, or None if it cannot be read."""
    reply = await call(
        bus,
        service,
        "Get",
        signature="ss",
        body=[interface, name],
        path=path,
        interface="org.freedesktop.DBus.Properties",
    )
    return reply.body[0].value if reply else None


async def service_pid(bus: MessageBus, service: str) -> int | None:
    """Return the service's pid, or None if it is not running. Asking does not start it."""
    reply = await call(
        bus, _BUS_SERVICE, "GetConnectionUnixProcessID", signature="s", body=[service]
    )
    return int(reply.body[0]) if reply else None


async def listen(
    bus: MessageBus,
    interface: str,
    signal: str,
    *,
    handler: Callable[..., None],
    extra_match: str = "",
) -> None:
    """Subscribe to a signal, and return. `handler` then gets the signal's arguments each time.

    `extra_match` is appended to the D-Bus match rule, so it must start with a comma. A failure to
    subscribe is ignored.
    """
    loop = asyncio.get_running_loop()

    def on_message(message: Message) -> None:
        is_signal = message.message_type is MessageType.SIGNAL
        if is_signal and message.interface == interface and message.member == signal:
            # A reply that was read just before this signal reaches its caller only on the loop's
            # next turn, so the handler is delayed too. Otherwise a click on a notification could
            # be handled before the reply that gives the notification's number.
            loop.call_soon(handler, *message.body)

    bus.add_message_handler(on_message)
    rule = f"type='signal',interface='{interface}',member='{signal}'{extra_match}"
    await call(bus, _BUS_SERVICE, "AddMatch", signature="s", body=[rule])


async def watch_service(bus: MessageBus, service: str, on_change: Callable[[], None]) -> None:
    """Have `on_change` called whenever the service starts, ends or is replaced."""

    def on_owner_changed(changed_service: str, _old_owner: str, _new_owner: str) -> None:
        if changed_service == service:
            on_change()

    await listen(
        bus,
        _BUS_SERVICE,
        "NameOwnerChanged",
        handler=on_owner_changed,
        extra_match=f",arg0='{service}'",
    )

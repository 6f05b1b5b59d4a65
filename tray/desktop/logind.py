"""What the system announces: shutdown, waking from sleep, and a change of network."""

from collections.abc import Callable

from dbus_fast import BusType
from dbus_fast.aio import MessageBus

from tray.desktop import bus as dbus

_MANAGER = "org.freedesktop.login1.Manager"
_RETRY_SECONDS = 60


async def follow_system(press: Callable[[str], None]) -> None:
    """No delay lock is taken: the ledger is current already, and a new boot id says the rest."""

    def shutdown(begins: bool) -> None:
        press("shutdown" if begins else "shutdown-cancelled")

    def sleep(begins: bool) -> None:
        if not begins:
            press("look-again")

    async def use(bus: MessageBus | None) -> None:
        if bus:
            await dbus.listen(bus, _MANAGER, "PrepareForShutdown", shutdown)
            await dbus.listen(bus, _MANAGER, "PrepareForSleep", sleep)
            network = "org.freedesktop.NetworkManager"
            await dbus.listen(bus, network, "StateChanged", lambda *_: press("look-again"))

    await dbus.stay_connected(BusType.SYSTEM, use, _RETRY_SECONDS)

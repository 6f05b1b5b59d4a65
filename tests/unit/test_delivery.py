import asyncio

import pytest

from tray.alerts.messages import Message
from tray.desktop.notifications import Notifications
from tray.model import Colour


class NoDaemon:
    async def send(self, key, message):
        return False


async def turns_of_the_loop(count):
    for _ in range(count):
        await asyncio.sleep(0)


@pytest.mark.parametrize("turns", range(5))
def test_delivery_ends_when_quitting_coincides_with_a_change(turns):
    async def has_ended():
        notifications = Notifications()
        notifications.show("key", Message("Title", "Body", Colour.RED))
        delivery = asyncio.create_task(notifications.deliver(NoDaemon()))
        await turns_of_the_loop(10)
        notifications.retry()
        await turns_of_the_loop(turns)
        delivery.cancel()
        await turns_of_the_loop(10)
        return delivery.cancelled()

    assert asyncio.run(has_ended())

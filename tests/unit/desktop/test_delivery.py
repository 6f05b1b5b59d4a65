import asyncio

import pytest

from tray.alerts.messages import Message
from tray.desktop.notifications import Delivery, Notifications
from tray.model import Colour


class NoDaemon:
    async def send(self, key, message):
        return Delivery.REFUSED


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


@pytest.mark.parametrize(
    ("delivery", "sendings", "is_noted"),
    [(Delivery.SHOWN, 1, True), (Delivery.UNCONFIRMED, 1, False), (Delivery.REFUSED, 2, False)],
)
def test_a_refused_one_is_sent_again_and_only_a_shown_one_is_noted(delivery, sendings, is_noted):
    sent, noted = [], []

    class Channel:
        async def send(self, key, message):
            sent.append(key)
            return delivery

    async def deliver_twice():
        notifications = Notifications()
        notifications.show("key", Message("Title", "Body", Colour.RED), lambda: noted.append(1))
        delivering = asyncio.create_task(notifications.deliver(Channel()))
        await turns_of_the_loop(10)
        notifications.retry()
        await turns_of_the_loop(10)
        delivering.cancel()

    asyncio.run(deliver_twice())

    assert (len(sent), bool(noted)) == (sendings, is_noted)

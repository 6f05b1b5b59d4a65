"""The ways to notify on macOS, best first. Each notification takes the first that will have it."""

from tray.alerts.messages import Message
from tray.desktop.commands import Press
from tray.desktop.macos.alerter import Alerter
from tray.desktop.macos.centre import Centre
from tray.desktop.macos.script import Script
from tray.desktop.notifications import Delivery


class Ways:
    def __init__(self, name: str, press: Press) -> None:
        self.centre, self.alerter, self.script = Centre(name, press), Alerter(name, press), Script()

    async def send(self, key: str, message: Message) -> Delivery:
        await self.clear(key)  # its forerunner may have gone another way
        for way in (self.centre, self.alerter, self.script):
            if (delivery := await way.send(key, message)) is not Delivery.REFUSED:
                return delivery
        return Delivery.REFUSED

    async def clear(self, key: str) -> None:
        await self.centre.clear(key)
        await self.alerter.clear(key)

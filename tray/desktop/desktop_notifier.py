"""A message as desktop-notifier takes it."""

import html
from collections.abc import Callable

from desktop_notifier import Button, Icon, Notification, Urgency

from tray.actions.offers import Request
from tray.alerts.messages import Message
from tray.base.text import plain, printable
from tray.desktop import icon

PASSING_SECONDS = 8


def notification_of(
    key: str,
    message: Message,
    press: Callable[[Request], None],
    *,
    gesture: str | None = "Click",
    markup: bool = False,
    keeps_only_critical: bool = False,
) -> Notification:
    """`gesture` is what clicks a notification's body on this desktop, if anything does.

    A critical notification passes Do Not Disturb and hides later ones, so that is a last resort.
    """

    def pressing(request: Request) -> Callable[[], None]:
        return lambda: press(request)

    body = printable(message.text_inviting(gesture) if gesture else message.text)
    return Notification(
        plain(message.title),
        html.escape(body, quote=False) if markup else body,
        Urgency.Critical if message.must_stay and keeps_only_critical else Urgency.Normal,
        Icon(icon.file_for(message.colour)),
        tuple(
            Button(one.label, pressing(one), one.action.label.lower()) for one in message.buttons
        ),
        on_clicked=pressing(message.click) if message.click and gesture else None,
        # The buttons of a notification that has expired do nothing.
        timeout=0 if message.lasting else PASSING_SECONDS,
        identifier=key,
    )

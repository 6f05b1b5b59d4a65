"""This module converts a `Message` to a notification of the desktop-notifier library."""

import html
from collections.abc import Callable

from desktop_notifier import Button, Icon, Notification, Urgency

from tray.actions.offers import Request
from tray.alerts.messages import Message
from tray.base.text import one_line, printable
from tray.desktop import icon

BRIEF_SECONDS = 8  # how long a message that is not persistent stays on screen
_NEVER_EXPIRES = 0


def build_notification(
    notification_id: str,
    message: Message,
    handle_command: Callable[[Request], None],
    *,
    gesture: str | None = "Click",
    markup: bool = False,
    keeps_only_critical: bool = False,
) -> Notification:
    """Return a notification for the message, whose buttons and body call `handle_command`.

    `gesture` is how to click the body, such as "Click", or None if the body takes no clicks.
    `markup` is True if the desktop reads the body as markup. `keeps_only_critical` is True if the
    desktop hides every notification that is not critical after a few seconds.
    """

    def callback_for(request: Request) -> Callable[[], None]:
        return lambda: handle_command(request)

    body = printable(message.text_with_click_hint(gesture) if gesture else message.text)
    if markup:
        body = html.escape(body, quote=False)

    buttons = tuple(
        Button(
            title=request.label,
            on_pressed=callback_for(request),
            identifier=request.action.label.lower(),
        )
        for request in message.buttons
    )
    # A critical notification ignores Do Not Disturb and hides later ones, so it is a last resort.
    is_critical = message.needs_highest_urgency and keeps_only_critical
    return Notification(
        title=one_line(message.title),
        message=body,
        urgency=Urgency.Critical if is_critical else Urgency.Normal,
        icon=Icon(icon.artwork_path(message.colour)),
        buttons=buttons,
        on_clicked=callback_for(message.click) if message.click and gesture else None,
        # The buttons of a notification that has expired do nothing.
        timeout=_NEVER_EXPIRES if message.is_persistent else BRIEF_SECONDS,
        identifier=notification_id,
    )

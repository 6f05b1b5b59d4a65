"""This module decides when the icon and the menu are drawn again."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import replace

from tray.desktop import menu
from tray.desktop.commands import Appearance
from tray.desktop.session_rows import SessionRows
from tray.model import Colour, Snapshot

# A panel fetches the whole menu again whenever a row moves, as one does with every turn. For a new
# title, it fetches the icon's pictures again.
_CALM_REDRAW_SECONDS = 4
_SESSIONS_IN_A_SHORT_MENU = 40  # a longer one costs more to fetch, and so is redrawn less often
_MAX_SLOWDOWN = 4


class Display:
    """Passes the icon, its title and the menu to the desktop, whenever they would look different.

    The icon always follows at once. So do the title and the menu if a problem, a switch or a
    session that does not run has changed. Healthy sessions that go in and out of turns make those
    two follow at most every 4 s, or up to 16 s if the menu is long. Use this on the event loop.
    """

    def __init__(self, show: Callable[[Appearance], None], title_prefix: str) -> None:
        self._show = show
        self._title_prefix = title_prefix
        self._session_rows = SessionRows()
        self._shown: Appearance | None = None
        self._urgent_parts: object = None  # of the snapshot and switches behind the shown menu
        self._next_calm_redraw_at = 0.0  # on the loop's clock
        self._timer: asyncio.TimerHandle | None = None

    def update(self, snapshot: Snapshot, switches: menu.Switches) -> None:
        """Show the snapshot, or only its icon if the rest is put off."""
        loop = asyncio.get_running_loop()
        if self._timer:
            self._timer.cancel()
        shown = self._shown
        urgent_parts = _urgent_parts_of(snapshot, switches)
        is_calm = urgent_parts == self._urgent_parts

        if shown and is_calm and loop.time() < self._next_calm_redraw_at:
            appearance = shown
            icon_state = menu.icon_state_of(snapshot, switches)
            if icon_state != shown.icon_state:  # the title explains the icon, so it goes along
                title = menu.title_of(snapshot, self._title_prefix)
                appearance = Appearance(icon_state, title, shown.menu)
            self._timer = loop.call_at(self._next_calm_redraw_at, self.update, snapshot, switches)
        else:
            appearance = menu.build_appearance(
                snapshot,
                time.time(),
                switches=switches,
                prefix=self._title_prefix,
                session_rows=self._session_rows,
            )
            self._urgent_parts = urgent_parts
            if is_calm and appearance != shown:
                self._next_calm_redraw_at = loop.time() + _calm_redraw_seconds(snapshot)

        if appearance != shown:
            self._shown = appearance
            self._show(appearance)


def _calm_redraw_seconds(snapshot: Snapshot) -> float:
    """Return the time between two redraws that only the turns of healthy sessions call for."""
    session_count = len(snapshot.sessions) + len(snapshot.lost) + len(snapshot.parked)
    slowdown = max(session_count / _SESSIONS_IN_A_SHORT_MENU, 1)
    return _CALM_REDRAW_SECONDS * min(slowdown, _MAX_SLOWDOWN)


def _urgent_parts_of(snapshot: Snapshot, switches: menu.Switches) -> object:
    """Return all that the menu is made from, without what changes with a healthy session's turn."""
    troubled = tuple(one for one in snapshot.sessions if one.colour is not Colour.GREEN)
    process_keys = {(session.host, session.key) for session in snapshot.sessions}
    rest = replace(snapshot, sessions=troubled, reboot_costs=())
    is_snoozed = bool(switches.snoozed_for)
    return rest, process_keys, switches._replace(snoozed_for=0), is_snoozed

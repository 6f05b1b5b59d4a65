"""This module lists servers side by side, so that one that hangs does not delay later scans."""

import threading
from collections.abc import Callable, Collection

from tray.base.waiting import map_in_threads
from tray.terminal.interface import NoAnswer, NoServer, TerminalError
from tray.terminal.panes import PaneList, ServerFault, ServerList

_PROBE_SECONDS = 10

# Takes a socket and a timeout, as `Terminal.list_panes` does.
PaneLister = Callable[[str, float | None], PaneList]


class WatchedServer:
    """A server that is listed in scan after scan, with its latest listing or fault.

    After a timeout, scans skip the server until it has answered a probe in the background.
    """

    def __init__(self, socket: str, list_panes: PaneLister) -> None:
        self.socket = socket
        self.listing: PaneList | None = None
        self.fault: str | None = None
        self.is_hung = False
        self._list_panes = list_panes
        self._probe_thread: threading.Thread | None = None

    def is_due(self) -> bool:
        """Start a background probe if the server hangs, and return False for as long as it does.

        True means that this scan should list the server.
        """
        if self.is_hung:
            self._keep_probing()
        return not self.is_hung

    def refresh(self) -> None:
        """List the server, and update `listing`, `fault` and `is_hung`. Raises no `TerminalError`.

        After a timeout the previous listing stays. With no server, `listing` and `fault` are None.
        """
        self.fault = None
        try:
            self.listing = self._list_panes(self.socket, None)
        except NoAnswer as error:
            self.is_hung = True
            self.fault = str(error)
        except NoServer:
            self.listing = None
        except TerminalError as error:
            self.listing = None
            self.fault = str(error)

    def _keep_probing(self) -> None:
        """Start a probe in the background, unless one is still running."""
        if self._probe_thread is None or not self._probe_thread.is_alive():
            self._probe_thread = threading.Thread(target=self._probe, daemon=True)
            self._probe_thread.start()

    def _probe(self) -> None:
        """List the server with a long timeout, and clear `is_hung` unless that times out too."""
        try:
            self._list_panes(self.socket, _PROBE_SECONDS)
        except NoAnswer:
            return
        except TerminalError:
            pass
        self.is_hung = False


def list_watched_servers(servers: Collection[WatchedServer]) -> ServerList:
    """Refresh the servers that are due, side by side, and return the latest state of them all."""
    due = [server for server in servers if server.is_due()]
    map_in_threads(lambda server: server.refresh(), due)

    listings = {server.socket: server.listing for server in servers if server.listing}
    faults = tuple(ServerFault(server.socket, server.fault) for server in servers if server.fault)
    return ServerList(listings, faults)

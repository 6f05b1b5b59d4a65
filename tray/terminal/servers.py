"""One server, listed so that it costs the others nothing when it hangs."""

import threading
from collections.abc import Callable, Collection

from tray.base.waiting import map_in_threads
from tray.terminal.interface import NoAnswer, NoServer, TerminalError
from tray.terminal.panes import PaneList, ServerFault, ServerList

_PROBE_SECONDS = 10


class WatchedServer:
    def __init__(self, socket: str, list_panes: Callable[[str, float | None], PaneList]) -> None:
        self.socket = socket
        self.listing: PaneList | None = None
        self.trouble: str | None = None
        self.is_hung = False
        self._list_panes = list_panes
        self._probe: threading.Thread | None = None

    def is_due(self) -> bool:
        if self.is_hung:
            self._keep_probing()
        return not self.is_hung

    def refresh(self) -> None:
        self.trouble = None
        try:
            self.listing = self._list_panes(self.socket, None)
        except NoAnswer as error:
            self.is_hung, self.trouble = True, str(error)
        except NoServer:
            self.listing = None
        except TerminalError as error:
            self.listing, self.trouble = None, str(error)

    def _keep_probing(self) -> None:
        def probe() -> None:
            try:
                self._list_panes(self.socket, _PROBE_SECONDS)
            except NoAnswer:
                return
            except TerminalError:
                pass
            self.is_hung = False

        if self._probe is None or not self._probe.is_alive():
            self._probe = threading.Thread(target=probe, daemon=True)
            self._probe.start()


def server_list_of(servers: Collection[WatchedServer]) -> ServerList:
    due = [server for server in servers if server.is_due()]
    map_in_threads(WatchedServer.refresh, due)
    return ServerList(
        {server.socket: server.listing for server in servers if server.listing},
        tuple(ServerFault(server.socket, server.trouble) for server in servers if server.trouble),
    )

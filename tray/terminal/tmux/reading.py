"""What panes a server has, and what is on them."""

from collections.abc import Collection

from tray.base import processes
from tray.base.text import version_key
from tray.terminal.interface import NoAnswer, NoServer, TerminalError
from tray.terminal.panes import Capture, Listing, Pane, Viewer
from tray.terminal.tmux.client import TIMEOUT, Client
from tray.terminal.tmux.formats import as_stored, rows, rows_of, template

_SERVER = "pid version"
_PANE = (
    "pane_id pane_pid session_id session_name window_index pane_index window_name automatic-rename "
    "window_activity pane_in_mode pane_synchronized pane_input_off pane_dead window_layout"
)
_VIEWER = "client_name client_pid client_activity pane_id client_flags focus-events"
_CAPTURE = "pane_id pane_width cursor_x cursor_y alternate_on"


def list_panes(client: Client, socket: str, seconds: float = TIMEOUT) -> Listing:
    try:
        return _list(client, socket, seconds)
    except (NoAnswer, NoServer):
        raise
    except TerminalError:
        if not client.use_the_servers_program(socket):
            raise
    return _list(client, socket, seconds)


def _list(client: Client, socket: str, seconds: float) -> Listing:
    output = client.call(
        socket,
        *("display-message", "-p", template(_SERVER), ";"),
        *("list-panes", "-aF", template(_PANE), ";"),
        *("list-clients", "-F", template(_VIEWER)),
        seconds=seconds,
        partly=True,  # a server with no sessions answers only the first
    )
    try:
        return _listing(socket, rows(output))
    except ValueError:
        raise TerminalError("tmux gave an answer that cannot be read") from None


def _listing(socket: str, answer: list[list[str]]) -> Listing:
    ((server_pid, version),) = rows_of(_SERVER, answer)
    process = processes.look(int(server_pid))
    server, panes, printed_at = process.key if process else "", {}, {}
    # Grouped sessions list a pane once each. The oldest session comes last, and names it.
    for row in sorted(rows_of(_PANE, answer), key=lambda row: -int(row[2].lstrip("\\$"))):
        pane, pid, _, session, window, number, name, is_automatic, activity, *flags, layout = row
        in_mode, synchronized, input_off, dead = (flag not in ("0", "") for flag in flags)
        panes[pane] = Pane(
            socket,
            server,
            pane,
            int(pid),
            as_stored(session, version),
            int(window),
            int(number),
            None if is_automatic == "1" else as_stored(name, version),
            in_mode,
            synchronized,
            input_off,
            dead,
            layout=layout if layout.endswith(("]", "}")) else "",
        )
        printed_at[pane] = int(activity)
    viewers = (
        Viewer(name, int(pid), int(at), pane, _has_focus(flags, is_told == "1", version))
        for name, pid, at, pane, flags, is_told in rows_of(_VIEWER, answer)
    )
    return Listing(server, panes, printed_at, tuple(viewers))


def _has_focus(flags: str, is_told: bool, version: str) -> bool | None:
    """A client counts as focused until its terminal says otherwise. Before 3.3 there is no flag."""
    if version_key(version) < (3, 3):
        return None
    return (is_told or None) if "focused" in flags.split(",") else False


def capture(
    client: Client, socket: str, panes: Collection[str], with_program: bool
) -> dict[str, Capture]:
    """Each screen with its cursor at that moment."""
    variables = f"{_CAPTURE} pane_current_command" if with_program else _CAPTURE
    header = template(variables)
    commands = (f"display -pt {pane} '{header}' ; capture-pane -ept {pane}" for pane in panes)
    output = client.script(socket, *commands, seconds=TIMEOUT + len(panes) / 50, partly=True)
    whole = (row for row in rows(output) if len(row) == len(variables.split()) + 1)
    return {
        pane: Capture(text[1:], int(width), int(x), int(y), alternate == "1", *program)
        for pane, width, x, y, alternate, *program, text in whole
        if pane in panes and text[1:]
    }

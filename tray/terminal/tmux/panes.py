"""What panes a server has, and what is on them."""

import os
from collections.abc import Collection, Mapping
from typing import NamedTuple

from tray.base import processes
from tray.terminal.tmux import client

# Names and screens can hold any character, so fields are parted by words they cannot guess.
_NONCE = os.urandom(5).hex()
_ROW, _FIELD = f"<{_NONCE}<", f">{_NONCE}>"

_PANE = (
    "pane_id pane_pid session_id session_name window_index pane_index window_name automatic-rename "
    "pane_in_mode pane_synchronized pane_input_off pane_dead window_activity pid version cursor_y"
)
_CLIENT = "client_name client_pid client_activity pane_id"
_GLANCE = "pane_id pane_width cursor_x cursor_y alternate_on"
_CAPTURE = f"{_GLANCE} pane_current_command"


class Pane(NamedTuple):
    socket: str
    server: str  # the key of the server's process
    id: str
    pid: int
    session: str
    window: int
    number: int
    window_name: str | None  # only one that somebody chose
    in_mode: bool = False
    synchronized: bool = False
    input_off: bool = False
    dead: bool = False

    @property
    def position(self) -> str:
        return f"{self.session}:{self.window}.{self.number}"


class Client(NamedTuple):
    name: str
    pid: int
    last_input: int
    pane: str


class Listing(NamedTuple):
    panes: dict[str, Pane]
    activity: dict[str, int]  # per pane, the second in which its window last printed
    cursor_rows: dict[str, int]
    clients: tuple[Client, ...]
    raw: str


class Capture(NamedTuple):
    text: str  # with colour codes, at least in the cursor's row
    width: int
    cursor_x: int
    cursor_y: int
    alternate: bool = False
    program: str = ""


def template(variables: str) -> str:
    return _ROW + "".join(f"#{{{name}}}{_FIELD}" for name in variables.split())


def rows(output: str) -> list[list[str]]:
    """The fields of each `template`, and last whatever followed it."""
    return [row.split(_FIELD) for row in output.split(_ROW)[1:]]


def as_stored(name: str, version: str) -> str:
    """3.4 is the one release that escapes `$` in what it prints."""
    return name.replace("\\$", "$") if version.startswith("3.4") else name


def list_panes(
    socket: str, previous: Listing | None = None, timeout: float = client.TIMEOUT
) -> Listing:
    commands = ("list-panes", "-aF", template(_PANE), ";", "list-clients", "-F", template(_CLIENT))
    try:
        output = client.run(client.argv(socket, *commands), timeout=timeout)
    except client.TmuxError as error:
        if "no current" not in str(error) and "no sessions" not in str(error):
            raise
        output = ""
    return previous if previous and previous.raw == output else _listing(socket, output)


def _listing(socket: str, output: str) -> Listing:
    parsed = rows(output)
    listed = [row for row in parsed if len(row) == len(_PANE.split()) + 1]
    clients = tuple(
        Client(row[0], int(row[1]), int(row[2]), row[3])
        for row in parsed
        if len(row) == len(_CLIENT.split()) + 1
    )
    server = processes.look(int(listed[0][13])) if listed else None
    panes, activity, cursor_rows = {}, {}, {}
    # Grouped sessions list a pane once each. The oldest session comes last, and names it.
    for row in sorted(listed, key=lambda row: -int(row[2].lstrip("\\$"))):
        session, window_name = as_stored(row[3], row[14]), as_stored(row[6], row[14])
        panes[row[0]] = Pane(
            socket,
            server.key if server else "",
            row[0],
            int(row[1]),
            session,
            int(row[4]),
            int(row[5]),
            None if row[7] == "1" else window_name,
            *(flag not in ("0", "") for flag in row[8:12]),
        )
        activity[row[0]] = int(row[12])
        cursor_rows[row[0]] = int(row[15])
    return Listing(panes, activity, cursor_rows, clients, output)


def capture(socket: str, panes: Collection[str]) -> dict[str, Capture]:
    """The screens of these panes, each with its cursor at that moment. Vanished ones are absent."""
    header = template(_CAPTURE)
    commands = (f"display -pt {pane} '{header}' ; capture-pane -ept {pane}" for pane in panes)
    output = client.script(socket, *commands, timeout=client.TIMEOUT + len(panes) / 50, partly=True)
    return {
        row[0]: Capture(row[6][1:], int(row[1]), int(row[2]), int(row[3]), row[4] == "1", row[5])
        for row in rows(output)
        if len(row) == 7 and row[0] in panes and row[6][1:]
    }


def capture_one(socket: str, pane: str) -> Capture | None:
    return capture(socket, [pane]).get(pane)


def glance(socket: str, cursor_rows: Mapping[str, int]) -> dict[str, Capture]:
    """Like `capture` at half the cost: no program, and colours only where the cursor was listed.

    That is the one row in which they matter, to tell a dim suggestion from a draft.
    """
    header = template(_GLANCE)
    commands = (
        f"display -pt {pane} '{header}' ; capturep -ept {pane} -S{y} -E{y} ; capturep -pt {pane}"
        for pane, y in cursor_rows.items()
    )
    timeout = client.TIMEOUT + len(cursor_rows) / 50
    found, moved = {}, []
    for row in rows(client.script(socket, *commands, timeout=timeout, partly=True)):
        if len(row) == 6 and (y := cursor_rows.get(row[0])) is not None:
            lines = row[5].split("\n", y + 3)  # an empty one, the coloured row, then the screen
            if int(row[3]) == y and len(lines) == y + 4:
                text = "\n".join([*lines[2 : y + 2], lines[1], lines[y + 3]])
                found[row[0]] = Capture(text, int(row[1]), int(row[2]), y, row[4] == "1")
            else:
                moved.append(row[0])
    return found | (capture(socket, moved) if moved else {})

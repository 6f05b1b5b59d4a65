"""Opening, splitting and rearranging windows."""

import contextlib
import re
from collections.abc import Iterator, Sequence

from tray.terminal.interface import TerminalError
from tray.terminal.panes import NewWindow, Pane
from tray.terminal.tmux.client import Client
from tray.terminal.tmux.formats import as_stored, as_typed, command, literal, rows, template

# Follows the command that makes a session, which nobody is attached to yet.
KEEP_UNATTACHED = ("if-shell", "-F", "#{destroy-unattached}", "set-option destroy-unattached off")
_SECONDS = 10


def open_window(client: Client, window: NewWindow, folder: str, argv: Sequence[str]) -> str:
    socket = window.socket
    options = ["-dP", "-F", "#{session_id} #{pane_id}", "-c", literal(folder)]
    options += ["-n", as_typed(window.name)] if window.name else []
    name = re.sub(r"[.:]", "_", window.session)  # as tmux does, where they part a target
    if session_id := session_ids(client, socket).get(name):
        line = command("new-window", "-t", f"{session_id}:", *options, "--", *argv)
    else:
        opening = ["new-session", "-s", as_typed(name), "-x", "120", "-y", "40"]
        line = f"{command(*opening, *options, '--', *argv)} ; {command(*KEEP_UNATTACHED)}"
    session_id, pane = client.script(socket, line, seconds=_SECONDS).split()[-2:]
    if window.number is not None:
        with contextlib.suppress(TerminalError):
            target = f"{session_id}:{window.number}"
            client.script(socket, command("move-window", "-d", "-s", pane, "-t", target))
    return pane


def split(
    client: Client, pane: Pane, layout: str, folders: Sequence[str], argv: Sequence[str]
) -> list[str]:
    made = [pane.id]
    with contextlib.suppress(TerminalError):  # a window can be too small for them all
        for folder in folders:
            options = ("-dP", "-F", "#{pane_id}", "-t", made[-1], "-c", literal(folder))
            splitting = command("split-window", *options, "--", *argv)
            making_room = command("select-layout", "-t", pane.id, "tiled")
            made.append(
                client.script(pane.socket, splitting, making_room, seconds=_SECONDS).strip()
            )
        client.script(pane.socket, command("select-layout", "-t", pane.id, layout))
    return made[1:]


def swap(client: Client, pane: Pane, other: Pane) -> None:
    client.script(pane.socket, command("swap-pane", "-dZ", "-s", other.id, "-t", pane.id))


@contextlib.contextmanager
def kept_open(client: Client, pane: Pane) -> Iterator[None]:
    option = ("-p", "-t", pane.id, "remain-on-exit")
    before = client.script(pane.socket, command("show-options", "-qv", *option)).strip()
    client.script(pane.socket, command("set-option", *option, "on"))
    try:
        yield
    finally:
        undo = ("set-option", *option, before) if before else ("set-option", "-u", *option)
        with contextlib.suppress(TerminalError):
            client.script(pane.socket, command(*undo))


def session_ids(client: Client, socket: str) -> dict[str, str]:
    listed = client.call(socket, "list-sessions", "-F", template("session_name session_id version"))
    return {as_stored(row[0], row[2]): row[1].lstrip("\\") for row in rows(listed)}

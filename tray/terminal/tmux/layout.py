"""This module prepares a tmux server, and the panes in which sessions are resumed.

The first half starts a server, and waits for tmux-resurrect to restore its layout. The second half
opens, splits and rearranges windows.
"""

import contextlib
import os
import re
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from tray.base import desktop_session, processes, waiting
from tray.base.errors import Refused
from tray.base.text import version_key
from tray.base.waiting import Cancel
from tray.terminal import systemd
from tray.terminal.interface import NoAnswer, NoServer, TerminalError
from tray.terminal.panes import NewWindow, Pane, PaneStart
from tray.terminal.tmux.client import (
    SERVER_VARIABLE,
    Client,
    command,
    default_socket,
    escape_format,
    name_argument,
    parse_rows,
    row_format,
    socket_dir,
    stored_name,
)
from tray.terminal.tmux.listing import list_panes

# The tmux session that a new server starts with, and that is killed once windows have been opened.
_PLACEHOLDER_SESSION = "claude-tray-starting"
# Matches the command lines with which tmux-resurrect and tmux-continuum restore a layout.
_RESTORE_SCRIPT = re.compile(r"resurrect.*restore\.sh|continuum_restore")
_RESTORE_SCRIPT_WORDS = 3  # how much of a command line is searched for it

_START_SECONDS = 60  # plugins load before a new server answers
_YOUNG_SERVER_SECONDS = 10  # at this age, any of a server's plugins may still start a restore
_SETTLE_SECONDS = 1.5  # a layout that has not changed for this long counts as restored
_RESTORE_SECONDS = 120
_NEW_PANE_SECONDS = 10


def current_socket(recorded: str | None) -> str:
    """Return the socket to use now for a recorded one. None gives the default socket.

    tmux's socket folder can move from one login to the next. So a recorded socket that is gone, and
    was in such a folder, is replaced by the same name in the current folder, existing or not.
    """
    if recorded is None:
        return default_socket()
    # A socket's path is <base>/tmux-<uid>/<name>, where <base> is $TMUX_TMPDIR or /tmp. So its
    # parent has the same name under every base, and its grandparent is the base.
    path = Path(recorded)
    current_folder = socket_dir()
    has_moved = path.parent.name == current_folder.name and not path.exists()
    if sys.platform == "darwin" and "TMUX_TMPDIR" not in os.environ:
        # launchd does not pass on the TMUX_TMPDIR that the user's shells set. So keep to the
        # recorded socket for as long as its base folder exists.
        has_moved = has_moved and not path.parent.parent.is_dir()
    return str(current_folder / path.name) if has_moved else recorded


@contextlib.contextmanager
def server_running(client: Client, socket: str) -> Iterator[None]:
    """On entry, start a server at the socket unless one with panes runs there. See `_start_server`.

    A new server begins with a placeholder session, because tmux-resurrect kills the pane of a
    one-pane server. The placeholder is killed on exit, which ends a server that has nothing else.
    """
    if not _current_panes(client, socket):
        _start_server(client, socket)
    try:
        yield
    finally:
        with contextlib.suppress(TerminalError):
            if placeholder := _session_ids(client, socket).get(_PLACEHOLDER_SESSION):
                client.script(socket, command("kill-session", "-t", placeholder))


def _current_panes(client: Client, socket: str) -> list[Pane]:
    """List the server's panes. The list is empty if no server runs at the socket."""
    try:
        return list(list_panes(client, socket).panes.values())
    except NoServer:
        return []


def _start_server(client: Client, socket: str) -> None:
    """Start a server with the placeholder session, in a separate systemd scope if possible.

    Creates the socket's folder if need be. Raises `Refused` if a `tmux-*` folder is another user's,
    and `TerminalError` if tmux fails or exits.
    """
    folder = Path(socket).parent
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if folder.name.startswith("tmux-") and folder.stat().st_uid != os.getuid():
        raise Refused(f"{folder} belongs to another user")

    home = escape_format(str(Path.home()))
    new_session = ("new-session", "-d", "-s", _PLACEHOLDER_SESSION, "-c", home)
    keep = _keep_unattached(_PLACEHOLDER_SESSION)
    argv = client.argv(socket, *new_session, "sleep", "3600", ";", *keep)
    if scope := systemd.scope_prefix():
        with contextlib.suppress(TerminalError):
            client.run([*scope, *argv], seconds=_START_SECONDS)
    if not _current_panes(client, socket):
        client.run(argv, seconds=_START_SECONDS)

    if not _current_panes(client, socket) or _is_about_to_exit(client, socket):
        raise TerminalError("tmux exits as soon as it has started; is `exit-unattached` on?")


def _is_about_to_exit(client: Client, socket: str) -> bool:
    """Return True if the server has `exit-unattached` on, or has already gone.

    Such a server still answers for as long as it has anything left to do.
    """
    try:
        return client.call(socket, "show-options", "-sv", "exit-unattached").strip() == "on"
    except NoServer:
        return True


def wait_for_layout(client: Client, socket: str, cancel: Cancel) -> None:
    """Wait until no plugin has seemed to restore the layout, and no pane is new, for 1.5 s.

    Raises `Refused` after 2 minutes, and `Cancelled` if `cancel` is requested.
    """
    last_restoring_at = float("-inf")

    def has_settled() -> bool:
        nonlocal last_restoring_at
        panes = _current_panes(client, socket)
        if _is_restoring(panes):
            last_restoring_at = time.monotonic()

        quiet_seconds = time.monotonic() - last_restoring_at
        for pane in panes:
            if pane.session != _PLACEHOLDER_SESSION and (process := processes.by_pid(pane.pid)):
                quiet_seconds = min(quiet_seconds, processes.age(process))
        return quiet_seconds >= _SETTLE_SECONDS

    if not waiting.poll(has_settled, _RESTORE_SECONDS, pause=0.15, cancel=cancel):
        raise Refused("tmux is still restoring its layout; try again when it has finished")


def _is_restoring(panes: list[Pane]) -> bool:
    """Guess whether a plugin is restoring the layout of these panes' server, or soon will.

    True if a restore script runs, or if a server under 10 s old runs anything outside its panes.
    """
    server = processes.by_key(panes[0].server) if panes else None
    if server is None:
        return False
    plugin_pids = set(processes.session_members(server.leader)) - {server.pid}
    if plugin_pids and processes.age(server) < _YOUNG_SERVER_SECONDS:
        return True
    pids_in_panes = processes.session_members(*(pane.pid for pane in panes))
    return any(_runs_a_restore_script(pid) for pid in [*plugin_pids, *pids_in_panes])


def _runs_a_restore_script(pid: int) -> bool:
    """Return True if the process runs the restore script of tmux-resurrect or tmux-continuum."""
    command_start = " ".join(processes.argv(pid)[:_RESTORE_SCRIPT_WORDS])
    return _RESTORE_SCRIPT.search(command_start) is not None


def pane_start(client: Client, socket: str) -> PaneStart:
    """Ask the server what it starts in a new pane, from its options and global environment.

    $TMUX and $TERM get stand-in values, for a hidden shell. If the server cannot be asked, return
    what a new one without settings would start. A timeout still raises `NoAnswer`.
    """
    shell = os.environ.get("SHELL") or "/bin/sh"
    default_command = ""
    environment = client.environment()
    try:
        show_options = command("display-message", "-p", row_format("default-shell default-command"))
        output = client.script(socket, show_options, command("show-environment", "-g"))
    except NoAnswer:
        raise
    except TerminalError:
        pass
    else:
        ((shell, default_command, variables),) = parse_rows(output)
        environment = dict(line.split("=", 1) for line in variables.split("\n") if "=" in line)

    # Start-up files should see that they are in tmux, but reach none of the user's panes.
    as_if_in_tmux = {SERVER_VARIABLE: "/dev/null,0,0", "TERM": "screen-256color", "SHELL": shell}
    # Pass on this process's login variables, such as DISPLAY, only if it runs outside tmux. Inside
    # tmux they may be left from an earlier login.
    desktop = {}
    if not os.environ.get(SERVER_VARIABLE):
        desktop = desktop_session.login_variables_in(os.environ)
    return PaneStart(
        shell=shell,
        command=default_command,
        environment=environment | as_if_in_tmux,
        login_variables=desktop,
    )


def open_window(client: Client, window: NewWindow, folder: str, argv: Sequence[str]) -> str:
    """Run `argv` in a new background window, and return the id of its pane, such as "%3".

    The window's tmux session is created if it does not exist. Before tmux 3.7a, "." and ":" in its
    name become "_". `window.number` is used only if it is free. Raises `NoServer` without a server.
    """
    socket = window.socket
    options = ["-dP", "-F", "#{session_id} #{pane_id}", "-c", escape_format(folder)]
    if window.name:
        options += ["-n", name_argument(window.name)]

    session_name = _name_on_server(client, socket, window.session)
    if session_id := _session_ids(client, socket).get(session_name):
        script = command("new-window", "-t", f"{session_id}:", *options, "--", *argv)
    else:
        script = _new_session_script(session_name, arguments=[*options, "--", *argv])
    session_id, pane_id = client.script(socket, script, seconds=_NEW_PANE_SECONDS).split()[-2:]

    if window.number is not None:
        with contextlib.suppress(TerminalError):  # the number may be taken
            target = f"{session_id}:{window.number}"
            client.script(socket, command("move-window", "-d", "-s", pane_id, "-t", target))
    return pane_id


def _new_session_script(name: str, arguments: Sequence[str]) -> str:
    """Return the line that creates a tmux session, and lets it survive with nobody attached."""
    # In a target, ":" ends the name and "$" begins an id. Such a name can only be given last.
    can_be_a_target = ":" not in name and not name.startswith("$")
    first_name = name if can_be_a_target else f"claude-tray-{os.urandom(6).hex()}"

    new_session = ["new-session", "-s", name_argument(first_name), "-x", "120", "-y", "40"]
    steps = [command(*new_session, *arguments), command(*_keep_unattached(first_name))]
    if first_name != name:
        steps.append(command("rename-session", "-t", f"={first_name}:", "--", name_argument(name)))
    return " ; ".join(steps)


def _keep_unattached(session_name: str) -> list[str]:
    """Return the command that lets a session that was just created survive with nobody attached.

    It names the session, since in a script a newer tmux would take another for the current one.
    """
    target = f"={session_name}:"
    turn_off = command("set-option", "-t", target, "destroy-unattached", "off")
    return ["if-shell", "-F", "-t", target, "#{destroy-unattached}", turn_off]


def _name_on_server(client: Client, socket: str, session_name: str) -> str:
    """Return the name that a tmux session gets on this server if it asks for `session_name`."""
    without_separators = re.sub(r"[.:]", "_", session_name)
    if without_separators == session_name:
        return session_name
    version = client.call(socket, "display-message", "-p", "#{version}").strip()
    keeps_separators = version_key(version) >= (3, 7) and version != "3.7"
    return session_name if keeps_separators else without_separators


def _session_ids(client: Client, socket: str) -> dict[str, str]:
    """Return the id of each tmux session, such as "$3", by the session's name."""
    fields = row_format("session_name session_id version")
    output = client.call(socket, "list-sessions", "-F", fields)
    return {
        stored_name(name, version): session_id.lstrip("\\")  # tmux 3.4 escapes the `$`
        for name, session_id, version, *_ in parse_rows(output)
    }


def split(
    client: Client, pane: Pane, layout: str, folders: Sequence[str], argv: Sequence[str]
) -> list[str]:
    """Add a pane that runs `argv` in each folder, apply the layout, and return the new ids.

    After a failure, it returns the ids of the panes made so far, without applying the layout.
    """
    new_ids = []
    last_id = pane.id
    with contextlib.suppress(TerminalError):  # the window can be too small for them all
        for folder in folders:
            options = ("-dP", "-F", "#{pane_id}", "-t", last_id, "-c", escape_format(folder))
            split_window = command("split-window", *options, "--", *argv)
            make_room = command("select-layout", "-t", pane.id, "tiled")
            output = client.script(pane.socket, split_window, make_room, seconds=_NEW_PANE_SECONDS)
            last_id = output.strip()
            new_ids.append(last_id)
        client.script(pane.socket, command("select-layout", "-t", pane.id, layout))
    return new_ids


def swap(client: Client, pane: Pane, other: Pane) -> None:
    """Exchange the positions of two panes, without selecting either or undoing a zoom."""
    client.script(pane.socket, command("swap-pane", "-dZ", "-s", other.id, "-t", pane.id))


@contextlib.contextmanager
def kept_open(client: Client, pane: Pane) -> Iterator[None]:
    """Turn on the pane's `remain-on-exit` option, and try to restore its old value afterwards."""
    option = ("-p", "-t", pane.id, "remain-on-exit")
    old_value = client.script(pane.socket, command("show-options", "-qv", *option)).strip()
    client.script(pane.socket, command("set-option", *option, "on"))
    try:
        yield
    finally:
        if old_value:
            restore = command("set-option", *option, old_value)
        else:
            restore = command("set-option", "-u", *option)
        with contextlib.suppress(TerminalError):
            client.script(pane.socket, restore)

"""This module finds a tmux server's popups in the process table, since tmux does not list them."""

from typing import NamedTuple

from tray.base import processes
from tray.base.processes import Process, shells
from tray.terminal import ttys
from tray.terminal.panes import PaneList
from tray.terminal.tmux.client import SERVER_VARIABLE


class Popup(NamedTuple):
    """A popup, which covers the panes of the client that has opened it."""

    first_process: Process
    session_id: str  # of the tmux session that it was opened on, such as "$3"

    def holds(self, pid: int) -> bool:
        """Return True if the process runs in this popup."""
        process = processes.by_pid(pid)
        return process is not None and process.leader == self.first_process.pid

    @property
    def is_unused(self) -> bool:
        """True if closing it ends only an untouched shell, or a client of another tmux session."""
        pid = self.first_process.pid
        if ttys.shell_at_its_prompt(pid):
            return ttys.last_input_time(pid) == 0
        commands = [processes.argv(member) for member in processes.session_members(pid)]
        programs = {shells.program_name(argv) for argv in commands if "-c" not in argv[1:2]}
        return programs == {"tmux"}


def find_popups(listing: PaneList) -> list[Popup]:
    """Return the server's popups: its children that have a tty, and are in none of its panes."""
    server = processes.by_key(listing.server)
    if server is None:
        return []
    pane_pids = {pane.pid for pane in listing.panes.values()}
    popups = []
    for process in processes.all_processes():
        if process.parent != server.pid or process.pid in pane_pids:
            continue
        if process.leader == process.pid and processes.foreground_group(process) > 0:
            address = processes.environ(process.pid, [SERVER_VARIABLE]).get(SERVER_VARIABLE, "")
            _, _, session_number = address.rpartition(",")
            popups.append(Popup(process, session_id=f"${session_number}"))
    return popups

"""Showing a multiplexer that cannot list its clients: they are found among the processes."""

import subprocess
from collections.abc import Callable, Sequence

from tray.base import processes, shells
from tray.base.errors import Failed, Refused
from tray.base.processes import Process
from tray.base.waiting import poll
from tray.terminal import emulators, windows
from tray.terminal.panes import Emulator


def bring_forward(
    program: str,
    is_on_it: Callable[[Process], bool],
    joining: Sequence[str],
    emulator: Emulator,
    *,
    here: bool,
) -> str:
    """Raise a client's window. Else run `joining`: in the caller's terminal, or in a new one."""

    def clients() -> set[int]:
        named = (
            p for p in processes.everyone() if shells.name_of(processes.argv(p.pid)) == program
        )
        return {one.pid for one in named if processes.tty(one.pid) and is_on_it(one)}

    if here:
        if subprocess.run(joining).returncode:
            raise Refused(f"{program} could not attach in this terminal")
        return "detached"
    before = clients()
    if any(windows.raise_terminal_of(pid, processes.tty(pid)) for pid in before):
        return "its terminal was raised"
    if before and windows.has_a_desktop():  # a second client would change the first one's size
        raise Failed(f"{program} is open in a terminal that this desktop does not let be raised")
    if before:
        return f"{program} is open in another terminal"
    emulators.open_window(joining, emulator)
    if not emulator.command and not poll(clients, emulators.OPENING_SECONDS, 0.2):
        raise Refused(f"a terminal was started, but no {program} came up in it")
    return "opened in a new terminal"

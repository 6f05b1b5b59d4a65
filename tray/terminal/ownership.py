"""Which program a process's terminal belongs to. Variables are inherited, so ancestry decides."""

import itertools
import os
import re
from collections.abc import Iterable

from tray.base import processes, shells
from tray.base.processes import Process
from tray.base.text import plain
from tray.terminal.panes import CMUX, Owner

_GO_BETWEENS = ("sudo", "su", "doas", "script")  # each can give its command a terminal of its own
_ADOPTERS = ("systemd", "init", "launchd")
_INTERPRETER = re.compile(r"python[\d.]*|node|gjs|perl")
_HELPERS_PART = re.compile(r"(-mux)?-(server|gui|agent)$|:$")
_NAMES = {"sshd": "ssh", "sshd-session": "ssh", "SCREEN": "screen"}
_IN_CMUX = "CMUX_SURFACE_ID"


def owner_of(process: Process) -> Owner | None:
    if (program := program_behind(process)) is None:
        return None
    name = CMUX if own_variables(process, [_IN_CMUX]) else _name_of(program)
    return None if name in ("", *_ADOPTERS) else Owner(name, program.key)


def program_behind(process: Process) -> Process | None:
    """That of its terminal, past any sandbox or `sudo` that has given it another."""
    found = _outside_and_inside(process)
    return found[0] if found else None


def own_variables(process: Process, names: Iterable[str]) -> dict[str, str]:
    """As its terminal has set them. Empty where that has only inherited them all."""
    names = tuple(names)
    owner, first = _outside_and_inside(process) or (None, process)
    given = processes.environ(first.pid, names) or processes.environ(process.pid, names)
    return {} if given and owner and processes.environ(owner.pid, names) == given else given


def _outside_and_inside(process: Process) -> tuple[Process, Process] | None:
    """The terminal's program, and what it started."""
    line = itertools.chain([process], processes.ancestors(process))
    for child, parent in itertools.pairwise(line):
        if parent.leader != child.leader:
            argv = processes.argv(parent.pid)
            if not (shells.is_a_sandbox(argv) or shells.name_of(argv) in _GO_BETWEENS):
                return parent, child
    return None


def _name_of(owner: Process) -> str:
    argv = processes.argv(owner.pid) or [""]
    # A program may rewrite its command line, as in `sshd: ann@pts/3`.
    name = shells.name_of([argv[0].partition(": ")[0]])
    if _INTERPRETER.fullmatch(name) and argv[1:] and not argv[1].startswith("-"):
        name = os.path.basename(argv[1])
    name = _HELPERS_PART.sub("", name)
    return plain(_NAMES.get(name, name), 40)

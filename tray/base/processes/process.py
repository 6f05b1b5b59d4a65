"""One process, as the kernel knows it."""

from typing import NamedTuple


class Process(NamedTuple):
    pid: int
    start: str  # tells this process from a later one with its pid, and ignores the clock
    parent: int
    group: int
    leader: int  # of its terminal session; for anything in a tmux pane, the pane's process
    foreground: int | None  # the group that owns its terminal; None where that costs a call
    stopped: bool
    defunct: bool = False  # known only from the file that it left

    @property
    def key(self) -> str:
        return f"p{self.pid}-{self.start}"

"""What claude-tray asks of a terminal. See "Adding a terminal" in docs/architecture.md."""

import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from types import MappingProxyType
from typing import ClassVar

from tray.base.errors import Refused, TrayError
from tray.base.processes import Process
from tray.base.waiting import Cancel
from tray.terminal.panes import (
    Ability,
    Address,
    Capture,
    Emulator,
    ExpectedPane,
    Input,
    Keystroke,
    NewWindow,
    Pane,
    PaneList,
    PaneStart,
    ServerList,
)


class TerminalError(TrayError):
    """It could not be asked, or it refused."""


class NoServer(TerminalError):
    """Nothing runs at that socket."""


class NoAnswer(TerminalError):
    """The time ran out, so what was asked for may have been done or not."""


class Terminal(ABC):
    """One terminal program, with all its servers. It overrides what its `abilities` promise."""

    name: str
    abilities: Ability
    # With these, start-up files see that they are inside it, and reach none of the user's panes.
    out_of_sight: ClassVar[Mapping[str, str]] = MappingProxyType({})

    @abstractmethod
    def locate(self, process: Process) -> Address | None:
        """Where this process runs, if it may be in this terminal."""

    def may_run(self, known: Collection[Address]) -> bool:
        """False spares a scan its `server_list`."""
        return True

    @abstractmethod
    def list_servers(self, known: Collection[Address]) -> ServerList:
        """Every server that it finds, and the `known` ones. One that hangs holds up no other."""

    @abstractmethod
    def list_panes(self, socket: str, seconds: float | None = None) -> PaneList:
        """One server, as it is now."""

    def capture(
        self, socket: str, panes: Collection[str], *, with_program: bool = False
    ) -> dict[str, Capture]:
        """The screens of these panes. One that has vanished is left out.

        Only an action needs the program in the foreground, which is slow to find.
        """
        return {}

    def paste(self, pane: Pane, text: str, expected: ExpectedPane) -> bool:
        """A bracketed paste. False, with nothing sent, unless the pane is as expected."""
        raise self._unable("be typed at")

    def press(
        self, pane: Pane, key: Keystroke | bytes, expected: ExpectedPane, pause: float = 0
    ) -> bool:
        """Bytes go in one write. False, with nothing sent, unless the pane is as expected.

        With `TYPE`, what its user types in the next `pause` seconds is delivered only after them.
        """
        raise self._unable("be typed at")

    def replace(self, pane: Pane, folder: str, argv: Sequence[str], expected: ExpectedPane) -> bool:
        """End the pane's program, and run this there. False, with nothing done, if unexpected."""
        raise self._unable("replace a pane's program")

    def open(self, window: NewWindow, folder: str, argv: Sequence[str]) -> str:
        """Run this in a new window. Returns the id of its pane."""
        raise self._unable("open a window")

    def show(self, pane: Pane, emulator: Emulator, *, here: bool) -> str:
        """Put the pane in front of the user, and say how. With `here`, the caller has a tty."""
        raise self._unable("show a pane")

    # What resuming needs besides. The defaults suit a terminal that the user starts.

    def with_long_timeouts(self, seconds: float, cancel: Cancel) -> "Terminal":
        """The same terminal, which is given that long to answer."""
        return self

    def read_only(self) -> "Terminal":
        """Return the same terminal, which leaves out each check that would run something."""
        return self

    def socket_for(self, recorded: str | None) -> str:
        """Where a recorded server is to be found now; with None, the usual one."""
        if recorded is None:
            raise self._unable("open a window")
        return recorded

    def awaited(self, socket: str, listing: PaneList | None) -> str | None:
        """Why no session can come back there until the user has done something."""
        return None

    def server_running(self, socket: str) -> AbstractContextManager[None]:
        """A running server, started if need be, in which windows can be opened meanwhile."""
        return nullcontext()

    def await_layout(self, socket: str, cancel: Cancel) -> None:
        """Return once whatever restores its windows after a boot has finished."""
        return

    def kept_open(self, pane: Pane) -> AbstractContextManager[None]:
        """Meanwhile the pane outlives its program."""
        return nullcontext()

    def pane_start(self, socket: str) -> PaneStart:
        return PaneStart(os.environ.get("SHELL") or "/bin/sh", environment=os.environ)

    def input_at(self, pane: Pane) -> Input:
        return Input(is_doubtful=True)

    def split(
        self, pane: Pane, layout: str, folders: Sequence[str], argv: Sequence[str]
    ) -> list[str]:
        """Give a lone pane neighbours that run this, one in each folder. Returns their ids."""
        return []

    def swap(self, pane: Pane, other: Pane) -> None:
        """Let them change places, with what runs in them."""
        return

    def titles(self, pane: Pane) -> list[str]:
        """What it and its window are called."""
        return []

    def _unable(self, what: str) -> Refused:
        return Refused(f"{self.name} cannot {what}")

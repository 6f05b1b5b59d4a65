"""This module defines the `Terminal` interface, and the errors that a terminal raises.

See "Adding a terminal" in docs/architecture/extending.md.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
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
    InputSigns,
    Keystroke,
    NewWindow,
    Pane,
    PaneList,
    PaneStart,
    ServerList,
)


class TerminalError(TrayError):
    """A terminal could not be reached, refused a request, or gave an unreadable answer."""


class NoServer(TerminalError):
    """No server runs at the socket."""


class NoAnswer(TerminalError):
    """A request timed out, so the server may or may not have carried it out."""


class Terminal(ABC):
    """A kind of terminal, such as tmux or kitty, with all of its servers.

    A subclass implements `locate`, `list_servers` and `list_panes`, and overrides the methods
    that its `abilities` promise. Any method that talks to a server may raise `TerminalError`.
    """

    name: str
    abilities: Ability
    # Variables for a hidden shell. They make its start-up files believe that they run inside this
    # terminal, but lead to none of the user's panes.
    hidden_shell_variables: ClassVar[Mapping[str, str]] = MappingProxyType({})

    @abstractmethod
    def locate(self, process: Process) -> Address | None:
        """Return the process's address in this terminal, or None if there is no sign of one.

        The address may be inherited from an outer terminal. `Terminals.locate` chooses among them.
        """

    def may_have_servers(self, known: Collection[Address]) -> bool:
        """Return False if there is no server to list, so that a scan can skip `list_servers`.

        `known` is as for `list_servers`. This runs in every scan, so it must be cheap.
        """
        return True

    @abstractmethod
    def list_servers(self, known: Collection[Address]) -> ServerList:
        """List the panes of the servers at the `known` addresses, and of any others found.

        Report a server that cannot be listed as a `ServerFault`, instead of raising. A server
        that hangs must not hold up the others.
        """

    @abstractmethod
    def list_panes(self, socket: str, seconds: float | None = None) -> PaneList:
        """Ask the server at the socket for its panes and viewers, without using a cached list.

        `seconds` is the timeout, and None means the terminal's default. Raises `NoServer` if
        nothing runs there, and `NoAnswer` on a timeout.
        """

    def capture(
        self, socket: str, panes: Collection[str], *, with_program: bool = False
    ) -> dict[str, Capture]:
        """Return the visible screen of each pane, by pane id. Needs `Ability.CAPTURE`.

        A pane that has vanished is left out, and the default returns nothing. `with_program` also
        asks for `Capture.program`, if the terminal reports it, which is slow.
        """
        return {}

    def paste(self, pane: Pane, text: str, expected: ExpectedPane) -> bool:
        """Send the text as a bracketed paste, without Enter. Needs `Ability.TYPE`.

        Returns False, with nothing sent, if the pane is not as expected. The check and the paste
        must be one step of the server.
        """
        raise self._unable("be typed at")

    def send_key(
        self, pane: Pane, key: Keystroke | bytes, expected: ExpectedPane, pause: float = 0
    ) -> bool:
        """Send a keystroke, or bytes in a single write, to the pane.

        Returns False, with nothing sent, if the pane is not as expected.

        With `Ability.TYPE`, the check and the write must be one step of the server, and whatever
        the user types in the next `pause` seconds is delayed until they have passed. With only
        `Ability.KEY`, the check comes just before the write, and a `Keystroke` is refused.
        """
        raise self._unable("be typed at")

    def replace(self, pane: Pane, folder: str, argv: Sequence[str], expected: ExpectedPane) -> bool:
        """End the pane's program, and run `argv` there, in the folder. Needs `Ability.REPLACE`.

        Returns False, with nothing done, if the pane is not as expected. The check and the
        replacement must be one step of the server.
        """
        raise self._unable("replace a pane's program")

    def open(self, window: NewWindow, folder: str, argv: Sequence[str]) -> str:
        """Run `argv` in the folder, in a new window or tab. Needs `Ability.OPEN`.

        Returns the id of the new pane. Leave the focus where it is, if the terminal allows that.
        """
        raise self._unable("open a window")

    def show(self, pane: Pane, emulator: Emulator, *, here: bool) -> str:
        """Put the pane in front of the user, and return a phrase that says how.

        Needs `Ability.SHOW`. `here` means that the caller has a tty, in which a client may attach;
        the call then blocks until the user detaches. `emulator` opens a new window if one is
        needed. Raises `Refused` or `Failed` if the pane cannot be shown.
        """
        raise self._unable("show a pane")

    # The remaining methods serve resuming. Their defaults suit a terminal that the user starts.

    def with_long_timeouts(self, seconds: float, cancel: Cancel) -> "Terminal":
        """Return a version of this terminal that waits about `seconds` for each answer.

        `cancel` ends such a wait early. A terminal whose calls cannot be cancelled may use a
        shorter timeout. Do not change this instance, since scans share it. The default returns it.
        """
        return self

    def read_only(self) -> "Terminal":
        """Return a version of this terminal for a dry run, which skips checks with side effects."""
        return self

    def current_socket(self, recorded: str | None) -> str:
        """Return the socket to use now for a server that was recorded at the socket `recorded`.

        The two can differ after a reboot. None asks for the default socket, and raises `Refused`
        in a terminal that has no default.
        """
        if recorded is None:
            raise self._unable("open a window")
        return recorded

    def reason_to_wait(self, socket: str, listing: PaneList | None) -> str | None:
        """Return why resuming at the socket must wait for the user, such as "Herdr is not open".

        Returns None if there is nothing to wait for. `listing` is None if no server runs there.
        """
        return None

    def server_running(self, socket: str) -> AbstractContextManager[None]:
        """Start a server at the socket if need be, and return a context in which to open windows.

        The start may happen on this call or on entering the context. The server is left running
        afterwards. The default starts nothing, and does not check that a server runs.
        """
        return nullcontext()

    def without_restored_panes(
        self, socket: str, is_outdated: Callable[[Sequence[str]], bool]
    ) -> AbstractContextManager[None]:
        """Return a context that leaves no restored pane waiting to run an outdated command.

        `is_outdated` gets such a pane's command line. Enter this before `server_running`. The
        default does nothing, for a terminal that restores only shells.
        """
        return nullcontext()

    def commands_left_waiting(self, socket: str) -> list[list[str]]:
        """Return the command lines that wait for Enter in panes which claude-tray cannot close.

        Raises `TerminalError` if the server cannot be asked. The default is an empty list.
        """
        return []

    def wait_for_layout(self, socket: str, cancel: Cancel) -> None:
        """Wait until the server, or a plugin, has finished restoring its windows after a boot.

        At its time limit, a terminal either returns or raises `Refused`. Raises `Cancelled` if
        `cancel` is requested. The default returns at once.
        """
        return

    def kept_open(self, pane: Pane) -> AbstractContextManager[None]:
        """Return a context in which the pane stays open even if its program exits.

        The default context does nothing, so the pane may still close.
        """
        return nullcontext()

    def pane_start(self, socket: str) -> PaneStart:
        """Return the shell and the environment that a new pane of this server would start with.

        This must also work when no server runs at the socket. The default is $SHELL, with this
        process's environment.
        """
        return PaneStart(os.environ.get("SHELL") or "/bin/sh", environment=os.environ)

    def input_signs(self, pane: Pane) -> InputSigns:
        """Return the signs that something was typed in the pane, to check before `replace`.

        tmux may attach a temporary client for this. The default says that typing is possible.
        """
        return InputSigns(is_doubtful=True)

    def split(
        self, pane: Pane, layout: str, folders: Sequence[str], argv: Sequence[str]
    ) -> list[str]:
        """Add one pane for each folder to the window in which `pane` is alone, each running `argv`.

        Arrange the window by `layout`, which is a saved `Pane.layout`. Returns the ids of the new
        panes in the order of `folders`: fewer if the window is too small, and none by default.
        """
        return []

    def swap(self, pane: Pane, other: Pane) -> None:
        """Exchange the positions of two panes on one server. Each keeps its id and its program.

        The default does nothing.
        """
        return

    def titles(self, pane: Pane) -> list[str]:
        """Return the name of the pane's window and the pane's title. The default is empty."""
        return []

    def _unable(self, what: str) -> Refused:
        """Return the error to raise, which reads "<terminal> cannot <what>"."""
        return Refused(f"{self.name} cannot {what}")

"""This module sets up what the sessions of one Resume share, and cleans up after the run."""

import contextlib
import functools
import time

from tray.actions.launch import plan
from tray.actions.launch.pacing import Pacing
from tray.actions.launch.pane import PaneMaker
from tray.actions.launch.places import socket_for, would_start_one_of
from tray.base.waiting import Cancel
from tray.ledger.private_values import KeyringReader
from tray.ledger.record import Record
from tray.ledger.states import State
from tray.scanning.machine import Machine


class SharedResources:
    """What the sessions of one run share: the keyring, the terminals' servers and the panes."""

    def __init__(self, machine: Machine, cancel: Cancel) -> None:
        self.keyring = KeyringReader(cancel)
        self.pacing = Pacing()
        # Until then, a terminal that resumes its sessions by itself is given time to do so.
        self.own_resume_deadline = time.monotonic() + plan.OWN_RESUME_SECONDS
        self._machine = machine
        self._cancel = cancel
        self._servers = contextlib.ExitStack()
        self._ready_sockets: set[str] = set()

    @functools.cached_property
    def pane_maker(self) -> PaneMaker:
        """The `PaneMaker` that chooses and makes the panes of this run."""
        terminals = self._machine.terminals.with_long_timeouts(self._cancel)
        return PaneMaker(terminals, self._machine.ledger.records_on_offer())

    @functools.cached_property
    def read_only_pane_maker(self) -> PaneMaker:
        """The `PaneMaker` that chooses the panes of a dry run, and cannot change a terminal."""
        return PaneMaker(
            self._machine.terminals.read_only(), self._machine.ledger.records_on_offer()
        )

    def start_server_for(self, record: Record) -> None:
        """Start the server of the session's terminal if need be, once for each socket in a run.

        Unless the session has crashed, also wait for tmux-resurrect to restore its windows.
        """
        socket = socket_for(self._machine.terminals, record)
        if socket in self._ready_sockets:
            return
        terminal = self.pane_maker.terminals.named(record.place.terminal)
        records = [record, *self._machine.ledger.records_on_offer()]
        is_outdated = functools.partial(would_start_one_of, records)
        self._servers.enter_context(terminal.without_restored_panes(socket, is_outdated))
        self._servers.enter_context(terminal.server_running(socket))
        if record.state is not State.CRASHED:  # tmux-resurrect may still be restoring its windows
            terminal.wait_for_layout(socket, self._cancel)
        self._ready_sockets.add(socket)

    def close(self) -> None:
        """Give the unused panes of rebuilt windows their shells, and update the keyring.

        The servers keep running. The keyring is left alone if it could not be read in this run.
        """
        with self._servers:
            self.pane_maker.start_shells_in_unused_panes()
        # With no tray, nobody else would put the new processes' private values in the keyring.
        if self.keyring.problem is None:
            self._machine.keyring.sync_now()

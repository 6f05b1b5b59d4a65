"""Proposing what was running before the last shutdown, for sessions that were never recorded."""

import contextlib
import functools
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tray.actions.launch.bare import as_bare
from tray.actions.resume import Resume
from tray.base import processes
from tray.base.text import duration, plain
from tray.claude import history
from tray.claude.transcripts import summarize
from tray.ledger import absent, entry, evidence
from tray.ledger.record import Record
from tray.model import Absent, Snapshot, Subject, targets
from tray.scanning import conversations
from tray.scanning.machine import Machine
from tray.terminal import Pane, TerminalError, Terminals

SHORTLY_SECONDS = 2 * 3600
NAMED_SECONDS = 48 * 3600  # an idle session's transcript is older, so a pane must name it
_LONGEST_OFF_SECONDS = 14 * 86400
_MOST = 60


class Guess(NamedTuple):
    record: Record
    reasons: list[str]


def guesses(machine: Machine) -> list[Guess]:
    look, terminals = machine.update(), machine.terminals
    now, panes = look.snapshot, list(look.sighting.panes.values())
    known = {*absent.open_conversations(now.sessions), *machine.ledger.records()}
    paths = [p for p in conversations.all_transcripts(machine.homes()) if p.stem not in known]
    candidates = list(_candidates(paths, panes))
    names = {pane: _names(terminals, pane) for pane in panes} if candidates else {}
    found: dict[str, Guess] = {}
    for by_name in (True, False):  # so that a nameless match takes no pane that names another
        for record, before in candidates:
            if record.id in found or not (by_name or before <= SHORTLY_SECONDS):
                continue
            title = _bare_words(record.name)
            is_titled = record.name != os.path.basename(record.cwd)
            fitting = (p for p in names if not by_name or (is_titled and _fits(title, names[p])))
            pane = next((pane for pane in fitting if as_bare(terminals, pane, [record.cwd])), None)
            reasons = [f"last written {duration(before)} before the shutdown"]
            if pane:
                del names[pane]
                reasons.append(f"{plain(pane.position)} is a bare shell in its folder")
                reasons += ["that window or pane is named like it"] if by_name else []
                record = entry.seated(record, pane)._replace(host_process="")
            if pane or not by_name:
                found[record.id] = Guess(record, reasons)
    return list(found.values())


class ResumeGuessed(Resume):
    """Its TARGETs pick among the guesses."""

    @functools.cached_property
    def _guessed(self) -> tuple[Absent, ...]:
        return tuple(self._from_elsewhere(guess.record) for guess in guesses(self.machine))

    def find(self, target: str, now: Snapshot) -> Subject:
        return targets.resolve(target, Snapshot(closed=self._guessed), self._guessed)


def _candidates(paths: list[Path], panes: list[Pane]) -> Iterator[tuple[Record, float]]:
    """Each with how long before the shutdown it was last written, the nearest first."""
    written = {}
    for path in paths:
        with contextlib.suppress(OSError):
            written[path] = path.stat().st_mtime
    # Nothing records the shutdown. The last write before the boot, or before tmux began, marks it.
    servers = filter(None, map(processes.by_key, {pane.server for pane in panes}))
    ages = max(map(processes.age, servers), default=0.0), processes.uptime()
    earlier = ([at for at in written.values() if at <= time.time() - age + 1] for age in ages)
    marks = [max(times) for times in earlier if times]
    shutdowns = [mark for mark in marks if max(marks) - mark < _LONGEST_OFF_SECONDS]
    gaps = [(end - at, path) for path, at in written.items() for end in shutdowns if at <= end]
    nearest: dict[Path, float] = {}
    for gap, path in sorted(gaps):
        if gap <= NAMED_SECONDS and len(nearest) < _MOST:
            nearest.setdefault(path, gap)
    for path, gap in nearest.items():
        with contextlib.suppress(OSError):
            summary = summarize(path)
            record = conversations.record_of(summary)
            was_closed = history.exited(record.id, Path(record.home), summary.updated_at - 5)
            is_over = was_closed or evidence.last_word(record).continued_in
            if summary.turns and summary.interactive and not is_over:
                yield record, gap


def _names(terminals: Terminals, pane: Pane) -> list[str]:
    with contextlib.suppress(TerminalError):
        return [_bare_words(name) for name in terminals.of(pane).titles(pane)]
    return []


def _bare_words(name: str) -> str:
    return " ".join("".join(c if c.isalnum() else " " for c in name.casefold()).split())


def _fits(title: str, names: list[str]) -> bool:
    pairs = ((f" {name} ", f" {title} ") for name in names if len(name) > 2 and title)
    return any(name in whole or whole in name for name, whole in pairs)

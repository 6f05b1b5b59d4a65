"""Proposing what was running before the last shutdown, for sessions that were never recorded."""

import contextlib
import functools
import itertools
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from tray.actions.launch.idle_shell import Use, use_of
from tray.actions.resume import Resume
from tray.base import processes
from tray.base.text import duration, plain
from tray.claude.transcripts import history
from tray.claude.transcripts.summary import (
    events_from_end,
    is_a_teammates,
    summarize,
    was_written_in_an_editor,
)
from tray.ledger import conversation, lost, new_record
from tray.ledger.record import Record
from tray.model import Absent, AnySession, Snapshot, targets
from tray.scanning import conversations
from tray.scanning.machine import Machine
from tray.terminal import Ability, Pane, TerminalError, Terminals

SHORTLY_SECONDS = 2 * 3600
NAMED_SECONDS = 48 * 3600  # an idle session's transcript is older, so a pane must name it
_LONGEST_OFF_SECONDS = 14 * 86400
_MOST = 60
_TAIL_BYTES = 2**20
_SHORTEST_QUOTE, _LONGEST_QUOTE = 16, 60


class Guess(NamedTuple):
    record: Record
    reasons: list[str]


def guesses(machine: Machine) -> list[Guess]:
    look, terminals = machine.scan_and_save(), machine.terminals.read_only()
    now = look.snapshot
    panes = [pane for pane in look.found.panes.values() if Ability.REPLACE in pane.abilities]
    known = {*lost.open_conversations(now.sessions), *machine.ledger.records()}
    known |= machine.ledger.of_other_machines().keys()
    paths = [p for p in conversations.all_transcripts(machine.homes()) if p.stem not in known]
    candidates = list(_candidates(paths, panes))
    folders = {os.path.realpath(record.cwd) for record, _ in candidates}
    there = [pane for pane in panes if processes.cwd(pane.pid) in folders]
    free = {p: _left_in(terminals, p) for p in there if use_of(terminals, p).use is not Use.IN_USE}
    found: dict[str, Guess] = {}
    # The surest sign first, so that a weaker match takes no pane that points to another.
    for sign, words in _SIGNS:
        for record, before in candidates:
            if record.id in found or not (words or before <= SHORTLY_SECONDS):
                continue
            fitting = (p for p in free if processes.cwd(p.pid) == os.path.realpath(record.cwd))
            pane = next((pane for pane in fitting if sign(record, free[pane])), None)
            reasons = [f"last written {duration(before)} before the shutdown"]
            if pane:
                del free[pane]
                reasons.append(f"{plain(pane.position)} is a bare shell in its folder")
                reasons += [words] if words else []
                record = new_record.with_saved_pane(record, pane).with_place(server="")
            if pane or not words:
                found[record.id] = Guess(record, reasons)
    return list(found.values())


class _Left(NamedTuple):
    """What a restored pane has kept."""

    names: list[str]
    text: str


class ResumeGuessed(Resume):
    """Its TARGETs pick among the guesses."""

    @functools.cached_property
    def _guessed(self) -> tuple[Absent, ...]:
        return tuple(self._from_elsewhere(guess.record) for guess in guesses(self.machine))

    def find(self, target: str, now: Snapshot) -> AnySession:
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
            was_closed = history.closed_by_exit(
                Path(record.home), {record.id: summary.updated_at - 5}
            )
            is_over = was_closed or conversation.last_word(record).continued_in
            is_restored_by_another = is_a_teammates(path) or was_written_in_an_editor(path)
            if summary.turns and summary.interactive and not (is_over or is_restored_by_another):
                yield record, gap


def _left_in(terminals: Terminals, pane: Pane) -> _Left:
    with contextlib.suppress(TerminalError):
        names, capture = terminals.of(pane).titles(pane), terminals.capture(pane)
        text = _letters("".join(capture.lines)) if capture else ""
        return _Left([_bare_words(name) for name in names], text)
    return _Left([], "")


def _shows_its_end(record: Record, left: _Left) -> bool:
    """Its id, or the end of its last reply or prompt, however that was wrapped and styled."""
    path = conversation.transcript_of(record)
    said = (
        (e.text for e in events_from_end(path, _TAIL_BYTES) if e.is_turn and e.text) if path else ()
    )
    with contextlib.suppress(OSError):
        endings = [_letters(text)[-_LONGEST_QUOTE:] for text in itertools.islice(said, 2)]
        quotes = [_letters(record.id), *endings]
        return any(len(quote) >= _SHORTEST_QUOTE and quote in left.text for quote in quotes)
    return False


def _is_named_like_it(record: Record, left: _Left) -> bool:
    is_titled = record.name != os.path.basename(record.cwd)
    return is_titled and _fits(_bare_words(record.name), left.names)


_SIGNS: tuple[tuple[Callable[[Record, _Left], bool], str], ...] = (
    (_shows_its_end, "that pane still shows the end of it"),
    (_is_named_like_it, "that window or pane is named like it"),
    (lambda record, left: True, ""),
)


def _letters(text: str) -> str:
    return _bare_words(text).replace(" ", "")


def _bare_words(name: str) -> str:
    return " ".join("".join(c if c.isalnum() else " " for c in name.casefold()).split())


def _fits(title: str, names: list[str]) -> bool:
    pairs = ((f" {name} ", f" {title} ") for name in names if len(name) > 2 and title)
    return any(name in whole or whole in name for name, whole in pairs)

"""This module guesses which sessions ran before the last shutdown, for `resume --guess`.

It is for sessions that the ledger never recorded. The candidates are the transcripts that were
written shortly before the shutdown. Each is matched with a restored pane in its folder, if any.
"""

import contextlib
import functools
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from tray.actions.launch.idle_shell import Use, use_of
from tray.actions.resume import Resume
from tray.base import processes
from tray.base.text import format_duration, one_line
from tray.claude.transcripts import history
from tray.claude.transcripts.summary import (
    events_from_end,
    summarize,
    was_written_by_a_teammate,
    was_written_in_an_editor,
)
from tray.ledger import conversation, lost, new_record
from tray.ledger.record import Record
from tray.model import Absent, AnySession, Snapshot, targets
from tray.scanning import conversations
from tray.scanning.machine import Machine
from tray.terminal import Ability, Pane, TerminalError, Terminals

SHORTLY_SECONDS = 2 * 3600  # a transcript this recent at the shutdown needs no other clue
NAMED_SECONDS = 48 * 3600  # up to this age, a transcript counts if a pane points to it
_LONGEST_OFF_SECONDS = 14 * 86400
_MOST_CANDIDATES = 60
_EXIT_LEEWAY_SECONDS = 5  # `/exit` is recorded a moment before the transcript's last write
_TAIL_BYTES = 2**20
_QUOTED_MESSAGES = 2
_SHORTEST_QUOTE = 16
_LONGEST_QUOTE = 60


class Guess(NamedTuple):
    """A conversation that was probably running, and the reasons to think so."""

    record: Record
    reasons: list[str]


class _Candidate(NamedTuple):
    """A conversation that was written to not long before the shutdown."""

    record: Record
    seconds_before_shutdown: float


class _PaneClues(NamedTuple):
    """What a restored pane has kept from before the shutdown."""

    names: list[str]  # of the pane and its window, as bare words
    letters: str  # the letters and digits on its screen


class _Match(NamedTuple):
    """One way in which a pane can point to a conversation."""

    test: Callable[[Record, _PaneClues], bool]
    reason: str


class ResumeGuessed(Resume):
    """Resume conversations from among the guesses. Its TARGETs can name only those."""

    @functools.cached_property
    def _guessed(self) -> tuple[Absent, ...]:
        """The guesses as closed sessions. The first use scans, and makes them known to this run."""
        return tuple(self.add_unrecorded(guess.record) for guess in guesses(self.machine))

    def find(self, target: str, snapshot: Snapshot) -> AnySession:
        """Return the guessed conversation that a TARGET means. Raises Refused if there is none."""
        return targets.resolve(target, Snapshot(closed=self._guessed), self._guessed)


def guesses(machine: Machine) -> list[Guess]:
    """Scan and save, and return the unrecorded conversations that probably ran at the shutdown.

    A conversation counts if a restored pane points to it, or if it was written to within
    `SHORTLY_SECONDS` before the shutdown. This may wait for new shells to finish starting.
    """
    scan = machine.scan_and_save()
    panes = [
        pane for pane in scan.found_sessions.panes.values() if Ability.REPLACE in pane.abilities
    ]
    known_ids = {
        *lost.open_conversations(scan.snapshot.sessions),
        *machine.ledger.records(),
        *machine.ledger.records_of_other_machines(),
    }
    transcripts = conversations.all_transcripts(machine.homes())
    unknown = [path for path in transcripts if path.stem not in known_ids]
    candidates = list(_candidates(unknown, panes))
    free_panes = _free_panes(machine.terminals.read_only(), panes, candidates)

    # The surest test goes first, so that a weaker one cannot give a pane to the wrong conversation.
    found: dict[str, Guess] = {}
    for match in (
        _Match(_shows_its_end, "that pane still shows the end of it"),
        _Match(_is_named_like_it, "that window or pane is named like it"),
    ):
        for candidate in candidates:
            if candidate.record.id in found:
                continue
            if pane := _take_pane(free_panes, candidate.record, match.test):
                found[candidate.record.id] = _guess_for(candidate, pane, match.reason)

    for candidate in candidates:
        is_recent = candidate.seconds_before_shutdown <= SHORTLY_SECONDS
        if is_recent and candidate.record.id not in found:
            any_pane = _take_pane(free_panes, candidate.record, lambda record, clues: True)
            found[candidate.record.id] = _guess_for(candidate, any_pane)
    return list(found.values())


def _guess_for(candidate: _Candidate, pane: Pane | None, match_reason: str = "") -> Guess:
    """Return the guess for a candidate, placed in the pane if there is one.

    `match_reason` says in words how the pane points to the conversation; "" if it does not.
    """
    record = candidate.record
    reasons = [
        f"last written {format_duration(candidate.seconds_before_shutdown)} before the shutdown"
    ]
    if pane:
        reasons.append(f"{one_line(pane.position)} is a bare shell in its folder")
        record = new_record.with_saved_pane(record, pane).with_place(server="")
    if match_reason:
        reasons.append(match_reason)
    return Guess(record, reasons)


def _candidates(transcripts: list[Path], panes: list[Pane]) -> Iterator[_Candidate]:
    """Yield the conversations that could have been open at the shutdown, the latest first."""
    for path, seconds in _written_before_the_shutdown(transcripts, panes).items():
        try:
            record = _record_if_it_was_left_open(path)
        except OSError:
            continue
        if record:
            yield _Candidate(record, seconds)


def _written_before_the_shutdown(transcripts: list[Path], panes: list[Pane]) -> dict[Path, float]:
    """Return the latest transcripts, each with the seconds from its last write to the shutdown.

    The smallest gap comes first. There are at most `_MOST_CANDIDATES`, and no gap is longer than
    `NAMED_SECONDS`. `panes` is used only to tell when tmux started.
    """
    written_at = {}
    for path in transcripts:
        with contextlib.suppress(OSError):
            written_at[path] = path.stat().st_mtime

    gaps = []
    for shutdown in _shutdown_times(list(written_at.values()), panes):
        gaps += [(shutdown - at, path) for path, at in written_at.items() if at <= shutdown]

    nearest: dict[Path, float] = {}
    for gap, path in sorted(gaps):
        if gap <= NAMED_SECONDS and len(nearest) < _MOST_CANDIDATES:
            nearest.setdefault(path, gap)
    return nearest


def _shutdown_times(write_times: list[float], panes: list[Pane]) -> list[float]:
    """Estimate when tmux and the machine last went down, and return up to two Unix times.

    Nothing records either. So this takes the last of the transcripts' `write_times` before tmux
    started (or before now, with no tmux), and the last before the boot. If the two are 14 days or
    more apart, the older is dropped.
    """
    tmux_age = 0.0
    for server_key in {pane.server for pane in panes}:
        if server := processes.by_key(server_key):
            tmux_age = max(tmux_age, processes.age(server))

    shutdowns = []
    for age in (tmux_age, processes.uptime()):
        began_at = time.time() - age
        if earlier := [at for at in write_times if at <= began_at + 1]:
            shutdowns.append(max(earlier))
    return [at for at in shutdowns if max(shutdowns) - at < _LONGEST_OFF_SECONDS]


def _record_if_it_was_left_open(path: Path) -> Record | None:
    """Build an unstored record from a transcript, or return None if it is not one to resume.

    That is so if it was left with `/exit`, was continued in another conversation, is a teammate's
    or an editor's, has no turns or was not interactive. Raises OSError if it cannot be read.
    """
    summary = summarize(path)
    record = conversations.record_from_summary(summary)
    exit_since = {record.id: summary.updated_at - _EXIT_LEEWAY_SECONDS}
    if history.closed_by_exit(Path(record.home), exit_since):
        return None
    if conversation.final_transcript_state(record).continued_in:
        return None
    # A teammate is restored by its team's lead, and a session in an editor by that editor.
    if was_written_by_a_teammate(path) or was_written_in_an_editor(path):
        return None
    return record if summary.turns and summary.interactive else None


def _free_panes(
    terminals: Terminals, panes: list[Pane], candidates: list[_Candidate]
) -> dict[Pane, _PaneClues]:
    """Return the panes in a candidate's folder whose shells are not known to be in use.

    Each comes with its clues. This may wait for a new shell to finish starting.
    """
    folders = {os.path.realpath(candidate.record.cwd) for candidate in candidates}
    free = {}
    for pane in panes:
        if processes.cwd(pane.pid) in folders and use_of(terminals, pane).use is not Use.IN_USE:
            free[pane] = _clues_in(terminals, pane)
    return free


def _take_pane(
    free_panes: dict[Pane, _PaneClues], record: Record, test: Callable[[Record, _PaneClues], bool]
) -> Pane | None:
    """Remove and return the first free pane that is in the record's folder and passes the test.

    Returns None if there is no such pane.
    """
    for pane, clues in free_panes.items():
        if processes.cwd(pane.pid) == os.path.realpath(record.cwd) and test(record, clues):
            del free_panes[pane]
            return pane
    return None


def _clues_in(terminals: Terminals, pane: Pane) -> _PaneClues:
    """Read a pane's names and screen. A pane that cannot be read has no clues."""
    try:
        names = terminals.for_pane(pane).titles(pane)
        capture = terminals.capture(pane)
    except TerminalError:
        return _PaneClues([], "")
    letters = _letters_in("".join(capture.lines)) if capture else ""
    return _PaneClues([_bare_words(name) for name in names], letters)


def _shows_its_end(record: Record, clues: _PaneClues) -> bool:
    """Return True if the pane shows the conversation's id, or the end of its last messages."""
    quotes = [_letters_in(record.id)]
    try:
        quotes += [_letters_in(text)[-_LONGEST_QUOTE:] for text in _last_messages(record)]
    except OSError:
        return False
    return any(len(quote) >= _SHORTEST_QUOTE and quote in clues.letters for quote in quotes)


def _last_messages(record: Record) -> list[str]:
    """Return the texts of the conversation's last two prompts or replies, the latest first.

    The list is empty if it has no transcript. Raises OSError if that cannot be read.
    """
    path = conversation.transcript_of(record)
    if path is None:
        return []
    texts = []
    for event in events_from_end(path, _TAIL_BYTES):
        if event.is_turn and event.text:
            texts.append(event.text)
        if len(texts) == _QUOTED_MESSAGES:
            break
    return texts


def _is_named_like_it(record: Record, clues: _PaneClues) -> bool:
    """Return True if the conversation's title contains a name of the pane, or the reverse.

    Only whole words match. A conversation that is just named after its folder never matches.
    """
    title = _bare_words(record.name)
    if not title or record.name == os.path.basename(record.cwd):  # it was never given a title
        return False
    # The spaces make these match whole words only.
    return any(
        f" {name} " in f" {title} " or f" {title} " in f" {name} "
        for name in clues.names
        if len(name) > 2
    )


def _letters_in(text: str) -> str:
    """Return the letters and digits in lower case, so that wrapping and styling do not matter."""
    return _bare_words(text).replace(" ", "")


def _bare_words(text: str) -> str:
    """Return the runs of letters and digits, in lower case: "Fix-API!" gives "fix api"."""
    spaced = "".join(character if character.isalnum() else " " for character in text.casefold())
    return " ".join(spaced.split())

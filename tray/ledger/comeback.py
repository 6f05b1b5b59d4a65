"""With what a recorded session comes back, and what would hold it back. It only reads."""

import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tray.base import paths
from tray.base.text import plain
from tray.claude import modes, relaunch, settings, variables
from tray.claude.choices import Choices, choices_in
from tray.claude.digest import Digest
from tray.claude.home import WORKTREES
from tray.claude.markers import DEFAULT_MARKERS, mentions
from tray.judge import turns
from tray.ledger import evidence
from tray.ledger.record import Record
from tray.ledger.states import State
from tray.model import Turned
from tray.terminal import RESUME_BY_THEMSELVES


class Comeback(NamedTuple):
    record: Record
    flags: tuple[str, ...]
    bypasses: bool = False
    turn: Turned = Turned()
    differences: tuple[str, ...] = ()  # each way in which it would not be the same agent
    had_messages: bool = False


def comeback_of(record: Record, until: float = math.inf) -> Comeback:
    """Its last state outranks how it was started. This reads its transcript."""
    home, missing = Path(record.home), unrecorded(record)
    words, digest = list(record.flags), evidence.last_word(record)
    by_default = settings.bypasses_by_default(words, home, record.cwd)
    mode = _last_mode(record, digest)
    if not record.is_server:
        words = modes.in_mode(words, mode, bypass_is_default=by_default)
        words = _as_last_chosen(record, words, until)
        if record.began_in not in ("", record.cwd):
            words = relaunch.anchored(words, record.began_in)
        if _was_held_elsewhere(record, digest):
            missing.append("taking it from where it is open now")
        elif _wants_no_link(record, digest):
            words = _unconnected(record, words, missing)
    if more := relaunch.with_more_power(record.launch.imposed, words):
        missing.append(f"with {plain(more, 80)} from its wrapper, which it had left behind")
    bypasses = modes.bypasses(words) or (by_default and not modes.asked_in(words))
    return Comeback(
        record,
        tuple(record.flags if record.job else words),
        mode == modes.BYPASS if record.job else bypasses,
        Turned() if record.is_server else turns.after_a_death(last_turn(record), digest),
        tuple(missing),
        evidence.had_messages(record),
    )


def last_turn(record: Record) -> Turned:
    return Turned.of(record.turn, record.turn_since)


def holds(comeback: Comeback, *, is_named: bool = False) -> list[str]:
    """Each completes "it would come back …". Files can come and go, so they are looked at anew."""
    record = comeback.record
    found = [*comeback.differences, *_lacking(comeback)]
    if gone := loss_of_its_transcript(comeback):
        found.append(f"as a new conversation, since {gone}")
    if not is_named and (repository := in_place_of_its_worktree(record)):
        found.append(f"in {plain(paths.tilde(repository))}, since its worktree is gone")
    if record.state is State.LOST and not record.seat and record.owner in RESUME_BY_THEMSELVES:
        found.append(f"twice, if {record.owner} resumes it by itself")
    return found


def held_back(comeback: Comeback, *, is_named: bool = False) -> str | None:
    found = holds(comeback, is_named=is_named)
    return why_held_back(found) if found else None


def why_held_back(found: Sequence[str]) -> str:
    return f"it would come back {'; '.join(found)}"


def loss_of_its_transcript(comeback: Comeback) -> str | None:
    is_gone = comeback.had_messages and evidence.transcript_of(comeback.record) is None
    return settings.transcript_is_gone(Path(comeback.record.home)) if is_gone else None


def unrecorded(record: Record) -> list[str]:
    return [f"without {what}" for what in record.launch.missing]


def without_secret(name: str) -> str:
    return f"without the ${name} that it had, which your shell does not set"


def in_place_of_its_worktree(record: Record) -> str | None:
    """The repository, if the worktree that it ran in has been removed."""
    root, marker, _ = record.cwd.partition(WORKTREES)
    repository = record.repository or (marker and root)
    is_gone = repository and not os.path.isdir(record.cwd) and os.path.isdir(repository)
    return repository if is_gone else None


def _lacking(comeback: Comeback) -> Iterator[str]:
    record = comeback.record
    yield from map(without_secret, record.unset_secrets or ())
    if record.job or record.launch.wrapper or not os.path.isdir(record.cwd):
        return  # its paths are not ours to see
    for flag, path in relaunch.missing_files(comeback.flags, record.cwd):
        if not relaunch.starts_without_the_file_of(flag):
            yield f"without {flag} {plain(path)}, which is gone"


def _last_mode(record: Record, digest: Digest) -> str | None:
    return record.mode if digest.mode in (None, record.mode_in_transcript) else digest.mode


def _as_last_chosen(record: Record, words: list[str], until: float) -> list[str]:
    path = evidence.transcript_of(record)
    chosen = choices_in(path, record.started_at, until) if path else Choices()
    by_variable = dict(record.launch.variables).get(variables.MODEL)
    return relaunch.as_last_chosen(words, chosen, record.name, by_variable)


def _was_held_elsewhere(record: Record, digest: Digest) -> bool:
    notice = digest.notice
    is_news = notice and notice.at > max(record.active_at, record.started_at)
    if notice and is_news and not record.held_elsewhere:
        return mentions(notice.text, DEFAULT_MARKERS.held_elsewhere)
    return record.held_elsewhere


def _wants_no_link(record: Record, digest: Digest) -> bool:
    notice = digest.notice
    is_news = notice and notice.kind == "off" and notice.at > record.last_seen
    return record.remote_off or bool(is_news)


def _unconnected(record: Record, words: list[str], missing: list[str]) -> list[str]:
    words = relaunch.without_remote_control(words)
    if not settings.connects_at_startup(words, Path(record.home), record.cwd):
        return words
    merged = relaunch.not_connecting_at_startup(words, record.cwd)
    if merged is None:
        missing.append("with Remote Control on, by its settings")
    return merged or words

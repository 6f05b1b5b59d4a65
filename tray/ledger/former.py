"""A session that its terminal has resumed by itself, held against how it ran before."""

import shlex
from collections.abc import Iterator

from tray.claude import modes, relaunch
from tray.ledger.comeback import Comeback, comeback_of
from tray.ledger.record import Record


def lacking_in(record: Record) -> list[str]:
    """Each completes "it came back without …". Pure."""
    former = record.former
    return [*_of_its_flags(former, record), *_of_its_launch(former, record)] if former else []


def as_it_was(record: Record) -> Comeback:
    """In its present place. What the present process chose by default counts for nothing."""
    former = record.former or record
    earlier = record._replace(
        flags=former.flags,
        launch=former.launch,
        program=former.program,
        began_in=former.began_in,
        mode=former.mode,
        remote_off=former.remote_off,
        started_at=former.started_at,
        mode_in_transcript=record.mode_in_transcript,
    )
    return comeback_of(earlier, until=record.started_at)


def _of_its_flags(former: Record, record: Record) -> Iterator[str]:
    words = relaunch.without_remote_control(former.flags) if former.remote_off else former.flags
    is_mode_known = former.mode and record.mode
    for flag in relaunch.dropped(words, record.flags):
        if not (is_mode_known and modes.asked_by(flag)):
            yield shlex.join(flag.words) if len(" ".join(flag.words)) < 60 else flag.name
    if is_mode_known and former.mode != record.mode:
        yield f"its mode ({former.mode}, now {record.mode})"


def _of_its_launch(former: Record, record: Record) -> Iterator[str]:
    had, has = former.launch, record.launch
    if set(had.confinement) - set(has.confinement):
        yield "its sandbox"
    elif had.wrapper and had.wrapper != has.wrapper:
        yield "its wrapper"
    gone = {*had.variables, *had.secrets} - {*has.variables, *has.secrets}
    yield from sorted(f"${name}" for name, _ in gone)

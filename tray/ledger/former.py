"""A session that its terminal has resumed by itself, compared with how it ran before."""

import shlex
from collections.abc import Iterator

from tray.claude import modes, relaunch
from tray.ledger.launch import Launch, Variable
from tray.ledger.record import Record
from tray.terminal import variable_names


def lacking_in(record: Record) -> list[str]:
    """Return what it had before and has no longer. Each completes "it came back without …"."""
    former = record.former
    if former is None:
        return []
    return [*_of_its_flags(former, record), *_of_its_launch(former.launch, record.launch)]


def as_it_was(record: Record) -> Record:
    """Return the former launch and mode in the present place."""
    former = record.former or record
    earlier = record._replace(
        launch=former.launch,
        mode=former.mode._replace(
            in_transcript=record.mode.in_transcript, is_current=former.ending.mode_is_known
        ),
        remote_off=former.remote_off,
        former=None,
    )
    earlier = earlier.with_ending(mode_is_known=former.ending.mode_is_known)
    return earlier.with_run(started_at=former.run.started_at)


def _of_its_flags(former: Record, record: Record) -> Iterator[str]:
    words = former.launch.flags
    if former.remote_off:
        words = tuple(relaunch.without_remote_control(words))
    before, now = former.mode.name, record.mode.name
    for flag in relaunch.dropped(words, record.launch.flags):
        if not (before and now and modes.asked_by(flag)):
            yield shlex.join(flag.words) if len(" ".join(flag.words)) < 60 else flag.name
    if before and now and before != now:
        yield f"its mode ({before}, now {now})"


def _of_its_launch(had: Launch, has: Launch) -> Iterator[str]:
    if set(had.confinement) - set(has.confinement):
        yield "its sandbox"
    present = {variable.name: variable for variable in has.variables}
    for variable in had.variables:
        if variable.is_inherited or variable_names.comes_with_the_pane(variable.name):
            continue
        if not _is_the_same(variable, present.get(variable.name), had):
            yield f"${variable.name}"


def _is_the_same(before: Variable, now: Variable | None, had: Launch) -> bool:
    if now is None:
        return False
    if now.value is not None:
        return now.name == "PATH" or had.had_value(before, now.value)
    # Both launches are salted with the conversation's id. One of format 2 has no salt.
    return not had.salt or now.fingerprint == before.fingerprint

"""This module finds what a session has lost when its terminal resumed it by itself."""

import shlex
from collections.abc import Iterator

from tray.claude import resume_flags
from tray.claude.flags import (
    mode_asked_by,
)
from tray.ledger.launch import Launch, Variable
from tray.ledger.record import Record
from tray.terminal import variable_names

_LONG_FLAG_LENGTH = 60  # a lost flag this long is reported by its name, without its values


def lost_flags_of(record: Record) -> list[str]:
    """Return what the session lost when its terminal resumed it: flags, mode, sandbox, variables.

    Each item completes the sentence "it came back without …". The list is empty if nothing was
    lost, or if the record has no `former` to compare with.
    """
    former = record.former
    if former is None:
        return []
    return [
        *_lost_flags_and_mode(former, record),
        *_lost_sandbox_and_variables(former.launch, record.launch),
    ]


def with_former_launch(record: Record) -> Record:
    """Return the record as it was launched before its terminal resumed the session, for a restart.

    The launch, mode, `remote_off` and start time come from `record.former`, which is then cleared.
    The place and the process stay the present ones.
    """
    former = record.former or record
    mode_is_known = former.ending.mode_is_known
    mode = former.mode._replace(in_transcript=record.mode.in_transcript, is_current=mode_is_known)
    restored = record._replace(
        launch=former.launch, mode=mode, remote_off=former.remote_off, former=None
    )
    restored = restored.with_ending(mode_is_known=mode_is_known)
    return restored.with_run(started_at=former.run.started_at)


def _lost_flags_and_mode(former: Record, record: Record) -> Iterator[str]:
    """Yield each flag that only the former record has, and then the mode if that has changed.

    A flag is given with its values, such as "--model opus", or by name alone if that is long.
    """
    former_flags = former.launch.flags
    if former.remote_off:
        former_flags = tuple(resume_flags.without_remote_control(former_flags))

    former_mode, present_mode = former.mode.name, record.mode.name
    both_modes_are_known = bool(former_mode and present_mode)
    for flag in resume_flags.dropped_flags(former_flags, record.launch.flags):
        if both_modes_are_known and mode_asked_by(flag):
            continue  # the modes themselves are compared below
        is_short = len(" ".join(flag.words)) < _LONG_FLAG_LENGTH
        yield shlex.join(flag.words) if is_short else flag.name
    if both_modes_are_known and former_mode != present_mode:
        yield f"its mode ({former_mode}, now {present_mode})"


def _lost_sandbox_and_variables(former: Launch, present: Launch) -> Iterator[str]:
    """Yield "its sandbox" if any confinement is gone, and "$NAME" per lost or changed variable.

    Only variables that the user had set for the former session count, and not those from its
    terminal or pane. A variable that is new in `present` is not reported.
    """
    if set(former.confinement) - set(present.confinement):
        yield "its sandbox"
    present_variables = {variable.name: variable for variable in present.variables}
    for variable in former.variables:
        if variable.is_inherited or variable_names.comes_with_the_pane(variable.name):
            continue
        if not _variable_is_unchanged(variable, present_variables.get(variable.name), former):
            yield f"${variable.name}"


def _variable_is_unchanged(
    former: Variable, present: Variable | None, former_launch: Launch
) -> bool:
    """Return True if the variable still has its former value. `present` is None if it is unset now.

    Any PATH counts as unchanged. So does any private value if the former launch has no salt.
    """
    if present is None:
        return False
    if present.value is not None:
        return present.name == "PATH" or former_launch.had_value(former, present.value)
    # Both launches are salted with the conversation's id, so their fingerprints can be compared.
    # A launch from store format 2 has no salt, and is assumed to match.
    return not former_launch.salt or present.fingerprint == former.fingerprint

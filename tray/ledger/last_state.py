"""This module works out what a recorded session comes back with.

That is its launch, with the mode, model, name and link that it last had laid over it.
"""

import math
from pathlib import Path
from typing import NamedTuple

from tray.base import mounts
from tray.claude import environment, resume_flags, settings
from tray.claude.flags import (
    BYPASS_MODE,
    MANUAL_MODE,
    bypasses_permissions,
    lesser_mode,
    modes_asked_in,
    with_bypass_allowed,
    with_mode,
)
from tray.claude.phrases import DEFAULT_MARKERS, mentions
from tray.claude.resume_flags import Choices, choices_in, folders_added_in
from tray.claude.transcripts.state import TranscriptState
from tray.judge import turns
from tray.ledger import conversation
from tray.ledger.launch import Launch
from tray.ledger.record import Record
from tray.ledger.states import State
from tray.model import TurnState


class LastState(NamedTuple):
    """What a recorded session comes back with: its launch, plus what changed while it ran."""

    record: Record  # the record as it is stored
    launch: Launch  # the record's launch, with its private values if those have been fetched
    flags: tuple[str, ...]  # the flags to start the session with
    will_bypass_permissions: bool = False  # the session would come back with permissions bypassed
    turn: TurnState = TurnState()  # the state in which the end of the process left the turn
    had_messages: bool = False  # the conversation had messages, even if its transcript is gone
    held_elsewhere: bool = False  # another device or terminal has its Remote Control
    cannot_stay_offline: bool = False  # Remote Control was off, and its settings would turn it on
    unseen_mode: str | None = None  # the last mode that was seen, if it comes back in a weaker one
    limit_resets_at: float = 0  # when the usage limit that it was waiting for resets
    task: str | None = None  # what the conversation is about, to show to the user
    transcript_path: Path | None = None  # where the transcript was found; None if nowhere
    hung_folder: str | None = None  # if set, nothing could be read, and the flags are as launched


def hung_folder_of(record: Record) -> str | None:
    """Return a folder or file that the session needs, and whose mount does not answer; or None."""
    launch = record.launch
    needed = [
        record.cwd,
        record.home,
        record.repository or "",
        launch.began_in,
        launch.sandbox_folder,
    ]
    needed += resume_flags.paths_in(launch.flags)
    if launch.launcher:
        needed += [launch.launcher.folder, *launch.launcher.words]
    for path in needed:
        if mounts.hangs(path):
            return path
    return None


def _unreadable_state(record: Record) -> LastState | None:
    """Return a `LastState` made from the record alone if a folder of its hangs, and else None."""
    hung_folder = hung_folder_of(record)
    if hung_folder is None:
        return None
    return LastState(
        record=record,
        launch=record.launch,
        flags=record.launch.flags,
        will_bypass_permissions=bypasses_permissions(record.launch.flags),
        hung_folder=hung_folder,
    )


def last_state_from_launch(record: Record) -> LastState:
    """Return a `LastState` with the flags as launched, which is cheaper than `last_state_of`.

    Only the task is read from the transcript. Later changes of mode, model or name are left out.
    """
    if unreadable := _unreadable_state(record):
        return unreadable
    transcript_path = conversation.transcript_of(record)
    return LastState(
        record=record,
        launch=record.launch,
        flags=record.launch.flags,
        will_bypass_permissions=bypasses_permissions(record.launch.flags),
        task=conversation.read_task(transcript_path),
        transcript_path=transcript_path,
    )


def last_state_without_transcript(record: Record) -> LastState:
    """Return a `LastState` with the launch and the recorded link, and read no transcript.

    That is enough to tell whether a running session would be held back.
    """
    if unreadable := _unreadable_state(record):
        return unreadable
    launch = record.launch
    flags = launch.flags
    if launch.began_in not in ("", record.cwd):
        flags = tuple(resume_flags.with_absolute_paths(flags, launch.began_in))
    last_state = LastState(record=record, launch=launch, flags=flags)
    return last_state if record.is_server else _apply_last_link(last_state, TranscriptState())


def last_state_of(
    record: Record, launch: Launch | None = None, until: float = math.inf
) -> LastState:
    """Read the transcript and settings, and return what the session comes back with.

    That includes its last mode, model and turn. `launch` is the record's launch with its private
    values; by default the redacted one is used. Replies from after the Unix time `until` are not
    taken as a sign of the model.
    """
    if unreadable := _unreadable_state(record):
        return unreadable
    launch = launch or record.launch
    transcript_path = conversation.transcript_of(record)
    transcript = conversation.read_transcript_state(record, transcript_path)
    bypass_is_default = settings.bypasses_by_default(launch.flags, Path(record.home), record.cwd)

    last_state = LastState(
        record=record,
        launch=launch,
        flags=launch.flags,
        had_messages=conversation.had_messages_given(record, transcript_path),
        transcript_path=transcript_path,
    )
    if not record.is_server:
        last_state = last_state._replace(
            turn=turns.turn_after_death(conversation.last_turn(record), transcript),
            limit_resets_at=transcript.error.resets_at if transcript.error else 0,
            task=conversation.read_task(transcript_path),
        )
    if record.job:  # Claude Code keeps the flags and the mode of a background session
        return last_state._replace(
            will_bypass_permissions=_last_known_mode(record, transcript) == BYPASS_MODE
        )

    if not record.is_server:
        last_state = _apply_last_mode(last_state, transcript, bypass_is_default=bypass_is_default)
        last_state = _apply_last_choices(last_state, until)
        last_state = _apply_last_link(last_state, transcript)
    bypasses = bypasses_permissions(last_state.flags) or (
        bypass_is_default and not modes_asked_in(last_state.flags)
    )
    return last_state._replace(will_bypass_permissions=bypasses)


def _apply_last_mode(
    last_state: LastState, transcript: TranscriptState, *, bypass_is_default: bool
) -> LastState:
    """Return the last state with the flags for the permission mode that the session comes back in.

    That is its last known mode. If the mode may have changed unseen, it is the weaker of that and
    manual mode, `unseen_mode` notes a mode that was given up, and a session that was launched in
    bypass mode may still switch to it. `bypass_is_default` is True if its settings choose bypass.
    """
    record = last_state.record
    last_mode = _last_known_mode(record, transcript)
    if not last_mode:
        last_mode = BYPASS_MODE if bypass_is_default else None

    is_running = record.state is State.RUNNING
    is_certain = record.mode.is_current if is_running else record.ending.mode_is_known
    mode = last_mode
    if not is_certain and last_mode is not None:
        mode = lesser_mode(last_mode, MANUAL_MODE)

    flags = with_mode(last_state.flags, mode, bypass_is_default=bypass_is_default)
    if not is_certain and (bypass_is_default or bypasses_permissions(last_state.flags)):
        flags = with_bypass_allowed(flags)
    unseen_mode = last_mode if mode != last_mode else None
    return last_state._replace(flags=tuple(flags), unseen_mode=unseen_mode)


def _last_known_mode(record: Record, transcript: TranscriptState) -> str | None:
    """Return the permission mode that the session was last known to be in, or None if unknown.

    The transcript overrides the record only if this process has changed it since the last scan.
    """
    changed_since_scan = (
        transcript.mode != record.mode.in_transcript and transcript.mode_at >= record.run.started_at
    )
    if changed_since_scan and transcript.mode:
        return transcript.mode
    return record.mode.name or transcript.mode


def _apply_last_choices(last_state: LastState, until: float) -> LastState:
    """Return the last state with flags for the model, effort, name and folders last chosen.

    Relative paths in the flags become absolute if the session has changed folder. Replies from
    after the Unix time `until` are not taken as a sign of the model.
    """
    record, launch = last_state.record, last_state.launch
    if last_state.transcript_path:
        choices = choices_in(last_state.transcript_path, record.run.started_at, until)
        added_folders = folders_added_in(last_state.transcript_path, record.run.started_at)
    else:
        choices = Choices()
        added_folders = []

    model_variable = launch.value_of(environment.MODEL)
    flags = resume_flags.with_last_choices(
        last_state.flags, choices, name=record.name, model_by_variable=model_variable
    )
    if launch.began_in not in ("", record.cwd):
        # Relative paths in the flags refer to the folder that the session has left.
        flags = resume_flags.with_absolute_paths(flags, launch.began_in)
    flags = resume_flags.with_folders(flags, added_folders)
    return last_state._replace(flags=tuple(flags))


def _apply_last_link(last_state: LastState, transcript: TranscriptState) -> LastState:
    """Return the last state with flags that keep Remote Control off, if it was off.

    Sets `cannot_stay_offline` if no flags can do that, and `held_elsewhere` if another device or
    terminal has the link.
    """
    record = last_state.record
    if _was_held_elsewhere(record, transcript):
        return last_state._replace(held_elsewhere=True)
    if not _remote_control_was_off(record, transcript):
        return last_state

    flags = resume_flags.without_remote_control(last_state.flags)
    if not settings.connects_at_startup(flags, Path(record.home), record.cwd):
        return last_state._replace(flags=tuple(flags))
    overriding_flags = resume_flags.with_startup_connection_off(flags, record.cwd)
    return last_state._replace(
        flags=tuple(overriding_flags or flags), cannot_stay_offline=overriding_flags is None
    )


def _was_held_elsewhere(record: Record, transcript: TranscriptState) -> bool:
    """Return True if the record, or a later notice in the transcript, has the link held elsewhere.

    That means that another device or terminal took the session's Remote Control.
    """
    if record.held_elsewhere:
        return True
    notice = transcript.notice
    if notice and notice.at > max(record.run.active_at, record.run.started_at):
        return mentions(notice.text, DEFAULT_MARKERS.held_elsewhere)
    return False


def _remote_control_was_off(record: Record, transcript: TranscriptState) -> bool:
    """Return True if the record, or a later notice, says that Remote Control was off."""
    if record.remote_off:
        return True
    notice = transcript.notice
    return notice is not None and notice.kind == "off" and notice.at > record.last_seen

"""This module works out how a recorded session would come back, and whether to hold it back.

It only reads, and has three parts. `last_state_of` combines a session's launch with what changed
while it ran. `decide` lists every way in which the resumed session would still differ; any such
reason holds it back, and no other code decides that. `lost_flags_of` compares a session that its
terminal has resumed by itself with how it ran before.
"""

import math
import os
import shlex
import shutil
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tray.base import files, paths, sandboxes, sockets
from tray.base.secrets import PRIVATE
from tray.base.text import listed, plain
from tray.claude import environment, resume_flags, saved_flags, settings
from tray.claude.flags import (
    BYPASS_MODE,
    MANUAL_MODE,
    arguments_of,
    bypasses_permissions,
    lesser_mode,
    mode_asked_by,
    mode_asked_in,
    still_able_to_bypass,
    with_mode,
)
from tray.claude.home import WORKTREES
from tray.claude.phrases import DEFAULT_MARKERS, mentions
from tray.claude.resume_flags import Choices, choices_in, folders_added_in
from tray.claude.transcripts.state import TranscriptState
from tray.judge import turns
from tray.ledger import conversation
from tray.ledger.launch import Launch, Launcher, Service, Variable
from tray.ledger.record import Record
from tray.ledger.states import State
from tray.model import TurnState
from tray.terminal import RESUME_BY_THEMSELVES, variable_names

_MAX_QUOTED_LENGTH = 80  # of a variable's name or a flag that a reason quotes
_LONG_FLAG_LENGTH = 60  # a lost flag this long is reported by its name, without its values


# The last state: what a session comes back with


class LastState(NamedTuple):
    """What a recorded session comes back with: its launch, plus what changed while it ran."""

    record: Record  # the record as it is stored
    launch: Launch  # the record's launch, with its private values if those have been fetched
    flags: tuple[str, ...]  # the flags to start the session with
    bypasses: bool = False  # the session would come back with permissions bypassed
    turn: TurnState = TurnState()  # the state in which the end of the process left the turn
    had_messages: bool = False  # the conversation had messages, even if its transcript is gone
    held_elsewhere: bool = False  # another device or terminal has its Remote Control
    cannot_stay_offline: bool = False  # Remote Control was off, and its settings would turn it on
    unseen_mode: str | None = None  # the last mode that was seen, if it comes back in a weaker one
    limit_resets_at: float = 0  # when the usage limit that it was waiting for resets
    task: str | None = None  # what the conversation is about, to show to the user
    transcript_path: Path | None = None  # where the transcript was found; None if nowhere


def as_launched(record: Record) -> LastState:
    """Return a `LastState` from the launch and the task alone, which is cheap to work out."""
    transcript_path = conversation.transcript_of(record)
    return LastState(
        record=record,
        launch=record.launch,
        flags=record.launch.flags,
        bypasses=bypasses_permissions(record.launch.flags),
        task=conversation.read_task(transcript_path),
        transcript_path=transcript_path,
    )


def last_state_of(
    record: Record, launch: Launch | None = None, until: float = math.inf
) -> LastState:
    """Return what the session comes back with, such as its last mode, model and turn.

    `launch` is the record's launch with its private values; by default the redacted one is used.
    `until` limits the replies from which the last model is read to those before that time.
    """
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
            turn=turns.after_a_death(conversation.last_turn(record), transcript),
            limit_resets_at=transcript.error.resets_at if transcript.error else 0,
            task=conversation.read_task(transcript_path),
        )
    if record.job:  # Claude Code keeps the flags and the mode of a background session
        return last_state._replace(bypasses=_last_known_mode(record, transcript) == BYPASS_MODE)

    if not record.is_server:
        last_state = _apply_last_mode(last_state, transcript, bypass_is_default=bypass_is_default)
        last_state = _apply_last_choices(last_state, until)
        last_state = _apply_last_link(last_state, transcript)
    bypasses = bypasses_permissions(last_state.flags) or (
        bypass_is_default and not mode_asked_in(last_state.flags)
    )
    return last_state._replace(bypasses=bypasses)


def _apply_last_mode(
    last_state: LastState, transcript: TranscriptState, *, bypass_is_default: bool
) -> LastState:
    """Return the last state with the flags for the permission mode that the session comes back in.

    If the mode may have changed unseen, that is manual mode, or the last known mode if it is
    weaker. The session can then still switch to bypass mode if its launch allowed that.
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
        flags = still_able_to_bypass(flags)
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
    """Return the last state with flags for the model, effort, name and folders last chosen."""
    record, launch = last_state.record, last_state.launch
    if last_state.transcript_path:
        choices = choices_in(last_state.transcript_path, record.run.started_at, until)
        added_folders = folders_added_in(last_state.transcript_path, record.run.started_at)
    else:
        choices = Choices()
        added_folders = []

    model_variable = launch.value_of(environment.MODEL)
    flags = resume_flags.as_last_chosen(last_state.flags, choices, record.name, model_variable)
    if launch.began_in not in ("", record.cwd):
        # Relative paths in the flags refer to the folder that the session has left.
        flags = resume_flags.anchored(flags, launch.began_in)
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
    overriding_flags = resume_flags.not_connecting_at_startup(flags, record.cwd)
    return last_state._replace(
        flags=tuple(overriding_flags or flags), cannot_stay_offline=overriding_flags is None
    )


def _was_held_elsewhere(record: Record, transcript: TranscriptState) -> bool:
    """Return True if the record, or a later notice, says that another device took the link."""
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


# The decision: whether a session is held back


class Wishes(NamedTuple):
    """What the user has asked for, as far as it affects whether a session is held back."""

    is_named: bool = False  # the user chose this very session, and not Resume all
    through_launcher: bool = False  # the user asked to run the session's launcher again
    approved_launchers: Collection[str] = ()  # the signatures of the launchers approved before


class Decision(NamedTuple):
    """How a session would be started, and the reasons to hold it back, if there are any."""

    reasons: tuple[str, ...] = ()  # each completes the sentence "it would come back …"
    through_launcher: bool = False  # the session is started by running its launcher again
    launcher_to_offer: str | None = None  # the launcher's name, if running it removes every reason

    @property
    def why(self) -> str | None:
        """The reasons as one sentence, or None if the session is not held back."""
        return sentence(self.reasons) if self.reasons else None


def decide(back: LastState, wishes: Wishes) -> Decision:
    """Return how the session would be started, and each way in which it would then differ.

    Claude Code is started directly, unless the user asks for the launcher, or has approved that
    launcher before and nothing would be lacking through it.
    """
    common_reasons = tuple(_reasons_for_any_start(back, wishes))
    directly = Decision(reasons=(*_reasons_for_direct_start(back), *common_reasons))
    launcher = back.launch.launcher
    if launcher is None or not launcher.words:
        return directly

    through_launcher = Decision(
        reasons=(*_reasons_for_start_through(launcher, back), *common_reasons),
        through_launcher=True,
    )
    if wishes.through_launcher:
        return through_launcher
    if through_launcher.reasons:
        return directly
    if wishes.approved_launchers and signature_of(back.record) in wishes.approved_launchers:
        return through_launcher
    if directly.reasons:
        return directly._replace(launcher_to_offer=launcher.name)
    return directly


def sentence(reasons: Sequence[str]) -> str:
    """Join the reasons for holding a session back into the sentence that the user is shown."""
    return f"it would come back {'; '.join(reasons)}"


def without_variables(names: Iterable[str]) -> list[str]:
    """Return a reason for each private variable that neither the keyring nor a new shell has."""
    return [
        f"without the ${plain(name, _MAX_QUOTED_LENGTH)} that it had, which is private"
        for name in names
    ]


def signature_of(record: Record) -> str:
    """Return a text that changes when the launcher's command, or a file that it names, changes.

    The user's approval of a launcher is stored under this text. The record must have a launcher.
    """
    launcher = record.launch.launcher
    assert launcher is not None
    versions = [_version_of_file(word, launcher.folder) for word in launcher.words]
    checksum = zlib.crc32(ascii((launcher.words, versions)).encode())
    return f"{launcher.name} {checksum:08x}"


def _version_of_file(word: str, folder: str) -> tuple[int, int] | None:
    """Return the size and change time of the file that a word of a command line names.

    Returns None if the word names no file in `folder` or on PATH. Also returns None for Claude
    Code's program, which changes with every update.
    """
    in_folder = os.path.join(folder, word)
    path = in_folder if os.path.isfile(in_folder) else shutil.which(word)
    if not path or arguments_of([word]):
        return None
    stamp = files.stamp(path)
    if stamp is None:
        return None
    _inode, size, changed_at, _freshness = stamp
    return size, changed_at


def loss_of_its_transcript(back: LastState) -> str | None:
    """Return a message if the conversation had messages and its transcript is gone, else None."""
    if not back.had_messages:
        return None
    # The tray keeps a last state from scan to scan, and the transcript can be deleted, moved or
    # restored meanwhile. So check the known path, and search again only if that fails.
    if back.transcript_path and os.path.isfile(back.transcript_path):
        return None
    if conversation.transcript_of(back.record) is not None:
        return None
    return settings.transcript_is_gone(Path(back.record.home))


def in_place_of_its_worktree(record: Record) -> str | None:
    """Return the repository to resume in if the session's worktree has been removed, else None."""
    repository = record.repository
    if not repository and WORKTREES in record.cwd:
        repository, _, _ = record.cwd.partition(WORKTREES)
    if repository and not os.path.isdir(record.cwd) and os.path.isdir(repository):
        return repository
    return None


def _reasons_for_any_start(last_state: LastState, wishes: Wishes) -> Iterator[str]:
    """Yield the reasons to hold the session back that apply with or without its launcher."""
    record = last_state.record
    for missing in last_state.launch.missing:
        yield f"without {missing}"
    if last_state.held_elsewhere:
        yield "taking it from where it is open now"
    if last_state.cannot_stay_offline:
        yield "with Remote Control on, by its settings"
    if transcript_is_gone := loss_of_its_transcript(last_state):
        yield f"as a new conversation, since {transcript_is_gone}"
    if not wishes.is_named and (repository := in_place_of_its_worktree(record)):
        yield f"in {plain(paths.tilde(repository))}, since its worktree is gone"

    place = record.place
    if (
        record.state is State.LOST
        and not place.saved_pane
        and place.terminal_program in RESUME_BY_THEMSELVES
    ):
        yield f"twice, if {place.terminal_program} resumes it by itself"


def _reasons_for_direct_start(last_state: LastState) -> Iterator[str]:
    """Yield the reasons to hold the session back if it is started without its launcher."""
    record, launch = last_state.record, last_state.launch
    if launch.confinement and not launch.sandbox:
        yield f"without a sandbox that cannot be repeated ({', '.join(launch.confinement)})"
    elif PRIVATE in launch.sandbox and _private_values_are_lost(launch):
        name = sandboxes.name_of(launch.sandbox)
        yield f"without the private text in the arguments of {name}, which no keyring has"

    if launch.launcher:
        for need in launch.launcher.needed_for:
            yield f"without {need}"
    for service in launch.services:
        if _service_would_be_down(service, last_state):
            address = _describe_address(service)
            yield f"with nothing listening at {address}, which {service.named_by} names"
    yield from without_variables(record.attempts.unrecovered)

    # The files of a background session, or of a session in a sandbox, cannot be checked from here.
    if not (record.job or launch.sandbox) and os.path.isdir(record.cwd):
        for flag, path in resume_flags.missing_files(last_state.flags, record.cwd):
            if not resume_flags.starts_without_the_file_of(flag):
                yield f"without {flag} {plain(path)}, which is gone"
    yield from _reasons_for_private_flags(last_state.flags, last_state)


def _reasons_for_start_through(launcher: Launcher, last_state: LastState) -> Iterator[str]:
    """Yield the reasons to hold the session back if it is started by running its launcher."""
    flags_to_pass = saved_flags.without_those_in(last_state.flags, launcher.adds_flags)
    yield from _reasons_for_private_flags(flags_to_pass, last_state)
    if PRIVATE in launcher.words and _private_values_are_lost(last_state.launch):
        yield f"without the private text in the arguments of {launcher.name}, which no keyring has"

    if stronger_flag := resume_flags.with_more_power(launcher.adds_flags, last_state.flags):
        quoted = plain(stronger_flag, _MAX_QUOTED_LENGTH)
        yield f"with {quoted} from {launcher.name}, which it had left behind"

    unrecovered = last_state.record.attempts.unrecovered
    yield from without_variables(name for name in unrecovered if name not in launcher.sets)


def _reasons_for_private_flags(flags: Sequence[str], last_state: LastState) -> Iterator[str]:
    """Yield one reason if any of these flags has a redacted value that cannot be fetched."""
    if last_state.record.job:  # Claude Code keeps the flags of a background session
        return
    names = saved_flags.with_private_values(flags)
    if names and _private_values_are_lost(last_state.launch):
        yield f"without the private text in {listed(names)}, which no keyring has"


def _private_values_are_lost(launch: Launch) -> bool:
    """Return True if what is still redacted in this launch cannot be fetched."""
    return not (launch.in_keyring or launch.stored_in_clear)


def _service_would_be_down(service: Service, last_state: LastState) -> bool:
    """Return True if nothing would be listening at the service's address after a direct start."""
    if last_state.record.state is State.RUNNING:  # a restart ends the launcher too
        return service.ends_with_the_launcher
    if isinstance(service.address, str):
        return sockets.listener_at(service.address) is None
    # A port in a sandbox's private network cannot be checked from here.
    has_private_network = any("network" in trait for trait in last_state.launch.confinement)
    return not has_private_network and not sockets.is_taken(service.address)


def _describe_address(service: Service) -> str:
    """Return the service's socket path or port as the user is shown it."""
    if isinstance(service.address, str):
        return plain(paths.tilde(service.address))
    return f"local port {service.address}"


# Lost flags: what a session lacks after its terminal has resumed it


def lost_flags_of(record: Record) -> list[str]:
    """Return what the session lost when its terminal resumed it: flags, mode, sandbox, variables.

    Each item completes the sentence "it came back without …".
    """
    former = record.former
    if former is None:
        return []
    return [
        *_lost_flags_and_mode(former, record),
        *_lost_sandbox_and_variables(former.launch, record.launch),
    ]


def as_it_was(record: Record) -> Record:
    """Return the record with the launch and mode from before its terminal resumed the session.

    The place and the process stay the present ones, so that a restart can use the result.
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
    """Yield each flag that only the former record has, and then the mode if that has changed."""
    former_flags = former.launch.flags
    if former.remote_off:
        former_flags = tuple(resume_flags.without_remote_control(former_flags))

    former_mode, present_mode = former.mode.name, record.mode.name
    both_modes_are_known = bool(former_mode and present_mode)
    for flag in resume_flags.dropped(former_flags, record.launch.flags):
        if both_modes_are_known and mode_asked_by(flag):
            continue  # the modes themselves are compared below
        is_short = len(" ".join(flag.words)) < _LONG_FLAG_LENGTH
        yield shlex.join(flag.words) if is_short else flag.name
    if both_modes_are_known and former_mode != present_mode:
        yield f"its mode ({former_mode}, now {present_mode})"


def _lost_sandbox_and_variables(former: Launch, present: Launch) -> Iterator[str]:
    """Yield "its sandbox" if the session is less confined, and each user variable that differs."""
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
    """Return True if the variable still has its former value. Any PATH counts as unchanged."""
    if present is None:
        return False
    if present.value is not None:
        return present.name == "PATH" or former_launch.had_value(former, present.value)
    # Both launches are salted with the conversation's id, so their fingerprints can be compared.
    # A launch from store format 2 has no salt, and is assumed to match.
    return not former_launch.salt or present.fingerprint == former.fingerprint

"""This module decides whether a session is held back from Resume all, and why. It only reads.

`decide_hold` lists every way in which, going by the record, the resumed session would differ from
the one that ran. Two more reasons show only as it is resumed: it belongs to another machine
(actions/resume.py), or its new shell lacks a private variable (actions/launch/start.py).
"""

import os
import shutil
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tray.base import files, mounts, paths, sandboxes, sockets
from tray.base.secrets import PRIVATE
from tray.base.text import join_names, one_line
from tray.claude import resume_flags, saved_flags, settings
from tray.claude.flags import split_claude_argv
from tray.claude.home import WORKTREES
from tray.ledger import conversation
from tray.ledger.last_state import LastState, hung_folder_of
from tray.ledger.launch import Launch, Launcher, Service
from tray.ledger.record import Record
from tray.ledger.states import State
from tray.terminal import SELF_RESUMING_TERMINALS

_MAX_QUOTED_LENGTH = 80  # of a variable's name or a flag that a reason quotes


class UserChoices(NamedTuple):
    """What the user has asked for, as far as it affects whether a session is held back."""

    is_named: bool = False  # the user chose this very session, and not Resume all
    through_launcher: bool = False  # the user asked to run the session's launcher again
    approved_launchers: Collection[str] = ()  # the signatures of the launchers approved before


class HoldDecision(NamedTuple):
    """How a session would be started, and the reasons to hold it back, if there are any."""

    reasons: tuple[str, ...] = ()  # each completes the sentence "it would come back …"
    through_launcher: bool = False  # the session is started by running its launcher again
    launcher_to_offer: str | None = None  # the launcher's name, if running it removes every reason
    folder: str = ""  # where the session is started
    unavailable: str | None = None  # says which folder is gone or hangs; no start is then possible

    @property
    def explanation(self) -> str | None:
        """Why the session is held back, as one sentence; or None if it is not."""
        if self.unavailable and self.reasons:
            return f"{self.unavailable}; also, {describe_reasons(self.reasons)}"
        if self.reasons:
            return describe_reasons(self.reasons)
        return self.unavailable


def decide_hold(last_state: LastState, choices: UserChoices) -> HoldDecision:
    """Return how the session would be started, and each way in which it would then differ.

    This checks the folders, files, ports and sockets that the session needs.
    """
    if hung_folder := last_state.hung_folder or hung_folder_of(last_state.record):
        return HoldDecision(unavailable=mounts.describe_hang(hung_folder))

    decision = _choose_how_to_start(last_state, choices)
    folder = _folder_to_start_in(last_state, decision)
    if not os.path.isdir(folder):
        is_gone = f"its folder is gone: {one_line(paths.with_tilde(folder))}"
        return HoldDecision(reasons=decision.reasons, unavailable=is_gone)
    return decision._replace(folder=folder)


def _choose_how_to_start(last_state: LastState, choices: UserChoices) -> HoldDecision:
    """Return the decision to start the session directly or through its launcher, with its reasons.

    Claude Code is started directly, unless the user asks for the launcher, or has approved that
    launcher before and nothing would be lacking through it. A launcher that does not pass arguments
    on is never used.
    """
    common_reasons = tuple(_reasons_for_any_start(last_state, choices))
    directly = HoldDecision(reasons=(*_reasons_for_direct_start(last_state), *common_reasons))
    launcher = last_state.launch.launcher
    if launcher is None or not launcher.words:
        return directly

    through_launcher = HoldDecision(
        reasons=(*_reasons_for_start_through(launcher, last_state), *common_reasons),
        through_launcher=True,
    )
    if choices.through_launcher:
        return through_launcher
    if through_launcher.reasons:
        return directly
    if (
        choices.approved_launchers
        and launcher_signature(last_state.record) in choices.approved_launchers
    ):
        return through_launcher
    if directly.reasons and os.path.isdir(_folder_to_start_in(last_state, through_launcher)):
        return directly._replace(launcher_to_offer=launcher.name)
    return directly


def _folder_to_start_in(last_state: LastState, decision: HoldDecision) -> str:
    """Return the folder in which to start: the launcher's or sandbox's, or else the session's.

    A launcher's or sandbox's command may hold relative paths. But a session in a worktree of that
    folder starts in its worktree, or in the repository if the worktree has been removed.
    """
    if repository := _repository_if_worktree_is_gone(last_state.record):
        return repository
    launch = last_state.launch
    cwd = last_state.record.cwd
    wrapper_folder = launch.sandbox_folder
    if decision.through_launcher and launch.launcher:
        wrapper_folder = launch.launcher.folder
    if wrapper_folder and not cwd.startswith(wrapper_folder + WORKTREES):
        return wrapper_folder
    return cwd


def describe_reasons(reasons: Sequence[str]) -> str:
    """Join the reasons for holding a session back into the sentence that the user is shown."""
    return f"it would come back {', and '.join(reasons)}"


def missing_variable_reasons(names: Iterable[str]) -> list[str]:
    """Return a reason to hold a session back for each of these private variables that it lacks."""
    return [
        f"without its ${one_line(name, _MAX_QUOTED_LENGTH)}, "
        "which is neither in the keyring nor in your shell"
        for name in names
    ]


def launcher_signature(record: Record) -> str:
    """Return a text that changes when the launcher's command, or a file that it names, changes.

    The user's approval of a launcher is stored under this text. The record must have a launcher.
    """
    launcher = record.launch.launcher
    assert launcher is not None
    versions = [_version_of_file(word, launcher.folder) for word in launcher.words]
    checksum = zlib.crc32(ascii((launcher.words, versions)).encode())
    return f"{launcher.name} {checksum:08x}"


def _version_of_file(word: str, folder: str) -> tuple[int, int] | None:
    """Return the size and change time (ns) of the file that a word of a command line names.

    Returns None if the word names no file in `folder` or on PATH. Also returns None for Claude
    Code's program, which changes with every update.
    """
    in_folder = os.path.join(folder, word)
    path = in_folder if os.path.isfile(in_folder) else shutil.which(word)
    if not path or split_claude_argv([word]):
        return None
    stamp = files.stamp(path)
    if stamp is None:
        return None
    return stamp.size, stamp.changed_at_ns


def missing_transcript_message(last_state: LastState) -> str | None:
    """Return a message if the conversation had messages and its transcript is gone, else None."""
    if not last_state.had_messages:
        return None
    # The tray keeps a last state from scan to scan, and the transcript can be deleted, moved or
    # restored meanwhile. So check the known path, and search again only if that fails.
    if last_state.transcript_path and os.path.isfile(last_state.transcript_path):
        return None
    if conversation.transcript_of(last_state.record) is not None:
        return None
    return settings.transcript_gone_message(Path(last_state.record.home))


def _repository_if_worktree_is_gone(record: Record) -> str | None:
    """Return the repository to resume in if the session's worktree has been removed, else None."""
    repository = record.repository
    if not repository and WORKTREES in record.cwd:
        repository, _, _ = record.cwd.partition(WORKTREES)
    if repository and not os.path.isdir(record.cwd) and os.path.isdir(repository):
        return repository
    return None


def _reasons_for_any_start(last_state: LastState, choices: UserChoices) -> Iterator[str]:
    """Yield the reasons to hold the session back that apply with or without its launcher."""
    record = last_state.record
    for missing in last_state.launch.missing:
        yield f"without {missing}"
    if last_state.held_elsewhere:
        yield "by taking the conversation from the device or terminal that has it now"
    if last_state.cannot_stay_offline:
        yield "with Remote Control on, because its settings now force that"
    if transcript_is_gone := missing_transcript_message(last_state):
        yield f"as a new conversation, since {transcript_is_gone}"
    if not choices.is_named and (repository := _repository_if_worktree_is_gone(record)):
        yield f"in {one_line(paths.with_tilde(repository))}, since its worktree is gone"

    place = record.place
    is_or_would_be_lost = record.state is State.LOST or not choices.is_named
    resumes_by_itself = not place.saved_pane and place.terminal_program in SELF_RESUMING_TERMINALS
    if is_or_would_be_lost and resumes_by_itself:
        yield f"twice, if {place.terminal_program} resumes it by itself"


def _reasons_for_direct_start(last_state: LastState) -> Iterator[str]:
    """Yield the reasons to hold the session back if it is started without its launcher."""
    record, launch = last_state.record, last_state.launch
    if launch.confinement and not launch.sandbox:
        traits = ", ".join(launch.confinement)
        yield f"without the sandbox that it ran in ({traits}), which cannot be started again"
    elif PRIVATE in launch.sandbox and _private_values_are_lost(launch):
        name = sandboxes.program_name(launch.sandbox)
        yield f"without private text in {name}'s arguments, which is not in the keyring"

    if launch.launcher:
        for need in launch.launcher.needed_for:
            yield f"without {need}"
    for service in launch.services:
        if _service_would_be_down(service, last_state):
            address = _describe_address(service)
            yield f"with nothing listening at {address}, which its {service.named_by} points to"
    yield from missing_variable_reasons(record.attempts.unrecovered)

    # The files of a background session, or of a session in a sandbox, cannot be checked from here.
    if not (record.job or launch.sandbox) and os.path.isdir(record.cwd):
        for flag, path in resume_flags.missing_files(last_state.flags, record.cwd):
            if not resume_flags.tolerates_missing_path(flag):
                yield f"without {flag} {one_line(path)}, which is gone"
    yield from _reasons_for_private_flags(last_state.flags, last_state)


def _reasons_for_start_through(launcher: Launcher, last_state: LastState) -> Iterator[str]:
    """Yield the reasons to hold the session back if it is started by running its launcher."""
    flags_to_pass = saved_flags.without_stored_flags(last_state.flags, launcher.adds_flags)
    yield from _reasons_for_private_flags(flags_to_pass, last_state)
    if PRIVATE in launcher.words and _private_values_are_lost(last_state.launch):
        yield f"without private text in {launcher.name}'s arguments, which is not in the keyring"

    if stronger_flag := resume_flags.flag_granting_more_power(
        launcher.adds_flags, last_state.flags
    ):
        quoted = one_line(stronger_flag, _MAX_QUOTED_LENGTH)
        yield f"with {quoted} from {launcher.name}, although it had since been given less power"

    unrecovered = last_state.record.attempts.unrecovered
    yield from missing_variable_reasons(name for name in unrecovered if name not in launcher.sets)


def _reasons_for_private_flags(flags: Sequence[str], last_state: LastState) -> Iterator[str]:
    """Yield one reason if any of these flags has a redacted value that cannot be fetched.

    Nothing is yielded for a background session.
    """
    if last_state.record.job:  # Claude Code keeps the flags of a background session
        return
    names = saved_flags.redacted_flag_names(flags)
    if names and _private_values_are_lost(last_state.launch):
        yield f"without the private text in {join_names(names)}, which is not in the keyring"


def _private_values_are_lost(launch: Launch) -> bool:
    """Return True if the launch says that neither the keyring nor the store has its private values.

    This does not ask the keyring, or check that the launch has any private values.
    """
    return not (launch.in_keyring or launch.stored_in_clear)


def _service_would_be_down(service: Service, last_state: LastState) -> bool:
    """Return True if nothing is expected to listen at the service's address after a direct start.

    For a running session, that means that the service ends with the launcher. For any other, the
    address is checked now. A port in a sandbox's private network is assumed to be up.
    """
    if last_state.record.state is State.RUNNING:  # a restart ends the launcher too
        return service.ends_with_the_launcher
    if isinstance(service.address, str):
        return sockets.listener_at(service.address) is None
    return not (has_private_network(last_state.launch) or sockets.is_port_in_use(service.address))


def has_private_network(launch: Launch) -> bool:
    """Return True if the session's sandbox has its own network, whose ports cannot be checked."""
    return any("network" in trait for trait in launch.confinement)


def _describe_address(service: Service) -> str:
    """Return the service's socket path or port as the user is shown it."""
    if isinstance(service.address, str):
        return one_line(paths.with_tilde(service.address))
    return f"local port {service.address}"

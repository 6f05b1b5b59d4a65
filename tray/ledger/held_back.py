"""The one place that decides whether a session is held back, and why. It only reads.

With what a recorded session comes back: its launch, and its last state laid over that.

A session that its terminal has resumed by itself, compared with how it ran before.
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
from tray.claude import environment, flags, resume_flags, saved_flags, settings
from tray.claude.flags import (
    BYPASS_MODE,
    MANUAL_MODE,
    bypasses_permissions,
    lesser_mode,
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


class LastState(NamedTuple):
    record: Record  # as it is stored
    launch: Launch  # with its private values, if those have been fetched
    flags: tuple[str, ...]
    bypasses: bool = False
    turn: TurnState = TurnState()
    had_messages: bool = False
    held_elsewhere: bool = False  # another device or terminal has its Remote Control
    cannot_stay_offline: bool = False  # Remote Control was off, and its settings would turn it on
    unseen_mode: str | None = None  # the last mode that was seen, if it comes back in a weaker one
    limit_resets_at: float = 0  # of the usage limit that it was waiting for
    task: str | None = None


def as_launched(record: Record) -> LastState:
    """Return its launch and task alone, without working out its last state."""
    flags = record.launch.flags
    task = conversation.task_of(record)
    return LastState(record, record.launch, flags, bypasses_permissions(flags), task=task)


def last_state_of(
    record: Record, launch: Launch | None = None, until: float = math.inf
) -> LastState:
    """Return what it comes back with. `launch` is the record's own, with its private values.

    What the session chose after `until` does not count.
    """
    launch, digest = launch or record.launch, conversation.last_word(record)
    home = Path(record.home)
    by_default = settings.bypasses_by_default(launch.flags, home, record.cwd)
    back = LastState(record, launch, launch.flags, had_messages=conversation.had_messages(record))
    if not record.is_server:
        back = back._replace(
            turn=turns.after_a_death(conversation.last_turn(record), digest),
            limit_resets_at=digest.error.resets_at if digest.error else 0,
            task=conversation.task_of(record),
        )
    if record.job:  # Claude Code keeps the flags and the mode of a background session
        return back._replace(bypasses=_last_mode(record, digest) == BYPASS_MODE)
    if not record.is_server:
        back = _in_its_mode(back, digest, bypass_is_default=by_default)
        back = _with_its_link(_as_last_chosen(back, until), digest)
    bypasses = bypasses_permissions(back.flags) or (by_default and not mode_asked_in(back.flags))
    return back._replace(bypasses=bypasses)


def _in_its_mode(back: LastState, digest: TranscriptState, *, bypass_is_default: bool) -> LastState:
    record = back.record
    last = _last_mode(record, digest) or (BYPASS_MODE if bypass_is_default else None)
    is_running = record.state is State.RUNNING
    is_known = record.mode.is_current if is_running else record.ending.mode_is_known
    mode = last if is_known or last is None else lesser_mode(last, MANUAL_MODE)
    flags = with_mode(back.flags, mode, bypass_is_default=bypass_is_default)
    if not is_known and (bypasses_permissions(back.flags) or (bypass_is_default and last)):
        flags = still_able_to_bypass(flags)
    return back._replace(flags=tuple(flags), unseen_mode=last if mode != last else None)


def _last_mode(record: Record, digest: TranscriptState) -> str | None:
    """The transcript has the last word only if this process has changed it since the last look."""
    is_news = digest.mode != record.mode.in_transcript and digest.mode_at >= record.run.started_at
    return (digest.mode if is_news else record.mode.name) or record.mode.name or digest.mode


def _as_last_chosen(back: LastState, until: float) -> LastState:
    record, launch = back.record, back.launch
    path, since = conversation.transcript_of(record), record.run.started_at
    chosen = choices_in(path, since, until) if path else Choices()
    model = launch.value_of(environment.MODEL)
    flags = resume_flags.as_last_chosen(back.flags, chosen, record.name, model)
    if launch.began_in not in ("", record.cwd):
        flags = resume_flags.anchored(flags, launch.began_in)
    flags = resume_flags.with_folders(flags, folders_added_in(path, since) if path else [])
    return back._replace(flags=tuple(flags))


def _with_its_link(back: LastState, digest: TranscriptState) -> LastState:
    record = back.record
    if _was_held_elsewhere(record, digest):
        return back._replace(held_elsewhere=True)
    if not _wants_no_link(record, digest):
        return back
    flags = resume_flags.without_remote_control(back.flags)
    if not settings.connects_at_startup(flags, Path(record.home), record.cwd):
        return back._replace(flags=tuple(flags))
    merged = resume_flags.not_connecting_at_startup(flags, record.cwd)
    return back._replace(flags=tuple(merged or flags), cannot_stay_offline=merged is None)


def _was_held_elsewhere(record: Record, digest: TranscriptState) -> bool:
    notice = digest.notice
    is_news = notice and notice.at > max(record.run.active_at, record.run.started_at)
    if notice and is_news and not record.held_elsewhere:
        return mentions(notice.text, DEFAULT_MARKERS.held_elsewhere)
    return record.held_elsewhere


def _wants_no_link(record: Record, digest: TranscriptState) -> bool:
    notice = digest.notice
    is_news = notice and notice.kind == "off" and notice.at > record.last_seen
    return record.remote_off or bool(is_news)


class Wishes(NamedTuple):
    """What the user has asked for."""

    is_named: bool = False  # they chose this session, and not Resume all
    through_launcher: bool = False
    approved_launchers: Collection[str] = ()  # signatures of those that they chose before


class Decision(NamedTuple):
    reasons: tuple[str, ...] = ()  # each completes "it would come back …"
    through_launcher: bool = False
    launcher_to_offer: str | None = None  # the name of one through which nothing would be lacking

    @property
    def why(self) -> str | None:
        return sentence(self.reasons) if self.reasons else None


def decide(back: LastState, wishes: Wishes) -> Decision:
    """Return how the session would be started, and each way in which it would then differ."""
    either_way = tuple(_either_way(back, wishes))
    private_text = _private_text_in(back.flags, back)
    directly = Decision((*_without_its_launcher(back), *private_text, *either_way))
    launcher = back.launch.launcher
    if launcher is None or not launcher.words:
        return directly
    through = Decision((*_through(launcher, back), *either_way), through_launcher=True)
    if wishes.through_launcher:
        return through
    if through.reasons:
        return directly
    if wishes.approved_launchers and signature_of(back.record) in wishes.approved_launchers:
        return through
    return directly._replace(launcher_to_offer=launcher.name) if directly.reasons else directly


def sentence(reasons: Sequence[str]) -> str:
    return f"it would come back {'; '.join(reasons)}"


def without_variables(names: Iterable[str]) -> list[str]:
    """Return the reason for each private variable that neither the keyring nor a new shell has."""
    return [f"without the ${plain(name, 80)} that it had, which is private" for name in names]


def signature_of(record: Record) -> str:
    """Return a text that changes when the launcher's command, or a file that it names, changes."""
    launcher = record.launch.launcher
    assert launcher is not None
    stamps = []
    for word in launcher.words:
        beside = os.path.join(launcher.folder, word)
        path = beside if os.path.isfile(beside) else shutil.which(word)
        # Claude Code's own program changes with every update.
        stamp = files.stamp(path) if path and not flags.arguments_of([word]) else None
        stamps.append(stamp and stamp[1:3])
    return f"{launcher.name} {zlib.crc32(ascii((launcher.words, stamps)).encode()):08x}"


def loss_of_its_transcript(back: LastState) -> str | None:
    is_gone = back.had_messages and conversation.transcript_of(back.record) is None
    return settings.transcript_is_gone(Path(back.record.home)) if is_gone else None


def in_place_of_its_worktree(record: Record) -> str | None:
    """Return the repository, if the worktree that the session ran in has been removed."""
    root, marker, _ = record.cwd.partition(WORKTREES)
    repository = record.repository or (marker and root)
    is_gone = repository and not os.path.isdir(record.cwd) and os.path.isdir(repository)
    return repository if is_gone else None


def _either_way(back: LastState, wishes: Wishes) -> Iterator[str]:
    record, place = back.record, back.record.place
    yield from (f"without {what}" for what in back.launch.missing)
    if back.held_elsewhere:
        yield "taking it from where it is open now"
    if back.cannot_stay_offline:
        yield "with Remote Control on, by its settings"
    if gone := loss_of_its_transcript(back):
        yield f"as a new conversation, since {gone}"
    if not wishes.is_named and (repository := in_place_of_its_worktree(record)):
        yield f"in {plain(paths.tilde(repository))}, since its worktree is gone"
    if (
        record.state is State.LOST
        and not place.saved_pane
        and place.terminal_program in RESUME_BY_THEMSELVES
    ):
        yield f"twice, if {place.terminal_program} resumes it by itself"


def _without_its_launcher(back: LastState) -> Iterator[str]:
    record, launch = back.record, back.launch
    if launch.confinement and not launch.sandbox:
        yield f"without a sandbox that cannot be repeated ({', '.join(launch.confinement)})"
    elif PRIVATE in launch.sandbox and _lacks_private_text(launch):
        name = sandboxes.name_of(launch.sandbox)
        yield f"without the private text in the arguments of {name}, which no keyring has"
    if launch.launcher:
        yield from (f"without {what}" for what in launch.launcher.needed_for)
    for service in launch.services:
        if _would_be_dead(service, back):
            address = _address_of(service)
            yield f"with nothing listening at {address}, which {service.named_by} names"
    yield from without_variables(record.attempts.unrecovered)
    # The paths of a background session, or of one in a sandbox, are not ours to see.
    if not (record.job or launch.sandbox) and os.path.isdir(record.cwd):
        for flag, path in resume_flags.missing_files(back.flags, record.cwd):
            if not resume_flags.starts_without_the_file_of(flag):
                yield f"without {flag} {plain(path)}, which is gone"


def _through(launcher: Launcher, back: LastState) -> Iterator[str]:
    yield from _private_text_in(saved_flags.without_those_in(back.flags, launcher.adds_flags), back)
    if PRIVATE in launcher.words and _lacks_private_text(back.launch):
        yield f"without the private text in the arguments of {launcher.name}, which no keyring has"
    if more := resume_flags.with_more_power(launcher.adds_flags, back.flags):
        yield f"with {plain(more, 80)} from {launcher.name}, which it had left behind"
    unrecovered = back.record.attempts.unrecovered
    yield from without_variables(name for name in unrecovered if name not in launcher.sets)


def _private_text_in(words: Sequence[str], back: LastState) -> Iterator[str]:
    names = [] if back.record.job else saved_flags.with_private_values(words)
    if names and _lacks_private_text(back.launch):
        yield f"without the private text in {listed(names)}, which no keyring has"


def _lacks_private_text(launch: Launch) -> bool:
    """Return True if what is still redacted in this launch cannot be fetched."""
    return not (launch.in_keyring or launch.stored_in_clear)


def _would_be_dead(service: Service, back: LastState) -> bool:
    if back.record.state is State.RUNNING:  # a restart ends the launcher too
        return service.ends_with_the_launcher
    if isinstance(service.address, str):
        return sockets.listener_at(service.address) is None
    has_its_own_network = any("network" in trait for trait in back.launch.confinement)
    return not has_its_own_network and not sockets.is_taken(service.address)


def _address_of(service: Service) -> str:
    address = service.address
    return plain(paths.tilde(address)) if isinstance(address, str) else f"local port {address}"


def lost_flags_of(record: Record) -> list[str]:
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
        words = tuple(resume_flags.without_remote_control(words))
    before, now = former.mode.name, record.mode.name
    for flag in resume_flags.dropped(words, record.launch.flags):
        if not (before and now and flags.mode_asked_by(flag)):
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

"""The one place that decides whether a session is held back, and why. It only reads."""

import os
import shutil
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tray.base import files, paths, sandboxes, sockets
from tray.base.secrets import PRIVATE
from tray.base.text import listed, plain
from tray.claude import flags, relaunch, saved_flags, settings
from tray.claude.home import WORKTREES
from tray.ledger import conversation
from tray.ledger.comeback import Comeback
from tray.ledger.launch import Launch, Launcher, Service
from tray.ledger.record import Record
from tray.ledger.states import State
from tray.terminal import RESUME_BY_THEMSELVES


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


def decide(back: Comeback, wishes: Wishes) -> Decision:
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


def loss_of_its_transcript(back: Comeback) -> str | None:
    is_gone = back.had_messages and conversation.transcript_of(back.record) is None
    return settings.transcript_is_gone(Path(back.record.home)) if is_gone else None


def in_place_of_its_worktree(record: Record) -> str | None:
    """Return the repository, if the worktree that the session ran in has been removed."""
    root, marker, _ = record.cwd.partition(WORKTREES)
    repository = record.repository or (marker and root)
    is_gone = repository and not os.path.isdir(record.cwd) and os.path.isdir(repository)
    return repository if is_gone else None


def _either_way(back: Comeback, wishes: Wishes) -> Iterator[str]:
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
    if record.state is State.LOST and not place.seat and place.owner in RESUME_BY_THEMSELVES:
        yield f"twice, if {place.owner} resumes it by itself"


def _without_its_launcher(back: Comeback) -> Iterator[str]:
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
        for flag, path in relaunch.missing_files(back.flags, record.cwd):
            if not relaunch.starts_without_the_file_of(flag):
                yield f"without {flag} {plain(path)}, which is gone"


def _through(launcher: Launcher, back: Comeback) -> Iterator[str]:
    yield from _private_text_in(saved_flags.without_those_in(back.flags, launcher.adds_flags), back)
    if PRIVATE in launcher.words and _lacks_private_text(back.launch):
        yield f"without the private text in the arguments of {launcher.name}, which no keyring has"
    if more := relaunch.with_more_power(launcher.adds_flags, back.flags):
        yield f"with {plain(more, 80)} from {launcher.name}, which it had left behind"
    unrecovered = back.record.attempts.unrecovered
    yield from without_variables(name for name in unrecovered if name not in launcher.sets)


def _private_text_in(words: Sequence[str], back: Comeback) -> Iterator[str]:
    names = [] if back.record.job else saved_flags.with_private_values(words)
    if names and _lacks_private_text(back.launch):
        yield f"without the private text in {listed(names)}, which no keyring has"


def _lacks_private_text(launch: Launch) -> bool:
    """Return True if what is still redacted in this launch cannot be fetched."""
    return not (launch.in_keyring or launch.stored_in_clear)


def _would_be_dead(service: Service, back: Comeback) -> bool:
    if back.record.state is State.RUNNING:  # a restart ends the launcher too
        return service.ends_with_the_launcher
    if isinstance(service.address, str):
        return sockets.listener_at(service.address) is None
    has_its_own_network = any("network" in trait for trait in back.launch.confinement)
    return not has_its_own_network and not sockets.is_taken(service.address)


def _address_of(service: Service) -> str:
    address = service.address
    return plain(paths.tilde(address)) if isinstance(address, str) else f"local port {address}"

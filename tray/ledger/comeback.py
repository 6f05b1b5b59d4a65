"""With what a recorded session comes back: its launch, and its last state laid over that."""

import math
from pathlib import Path
from typing import NamedTuple

from tray.claude import modes, relaunch, settings, variables
from tray.claude.choices import Choices, choices_in, folders_added_in
from tray.claude.digest import Digest
from tray.claude.markers import DEFAULT_MARKERS, mentions
from tray.judge import turns
from tray.ledger import conversation
from tray.ledger.launch import Launch
from tray.ledger.record import Record
from tray.ledger.states import State
from tray.model import Turned


class Comeback(NamedTuple):
    record: Record  # as it is stored
    launch: Launch  # with its private values, if those have been fetched
    flags: tuple[str, ...]
    bypasses: bool = False
    turn: Turned = Turned()
    had_messages: bool = False
    held_elsewhere: bool = False  # another device or terminal has its Remote Control
    cannot_stay_offline: bool = False  # Remote Control was off, and its settings would turn it on
    unseen_mode: str | None = None  # the last mode that was seen, if it comes back in a weaker one
    limit_resets_at: float = 0  # of the usage limit that it was waiting for
    task: str | None = None


def as_launched(record: Record) -> Comeback:
    """Return its launch and task alone, without working out its last state."""
    flags = record.launch.flags
    task = conversation.task_of(record)
    return Comeback(record, record.launch, flags, modes.bypasses(flags), task=task)


def comeback_of(record: Record, launch: Launch | None = None, until: float = math.inf) -> Comeback:
    """Return what it comes back with. `launch` is the record's own, with its private values.

    What the session chose after `until` does not count.
    """
    launch, digest = launch or record.launch, conversation.last_word(record)
    home = Path(record.home)
    by_default = settings.bypasses_by_default(launch.flags, home, record.cwd)
    back = Comeback(record, launch, launch.flags, had_messages=conversation.had_messages(record))
    if not record.is_server:
        back = back._replace(
            turn=turns.after_a_death(conversation.last_turn(record), digest),
            limit_resets_at=digest.error.resets_at if digest.error else 0,
            task=conversation.task_of(record),
        )
    if record.job:  # Claude Code keeps the flags and the mode of a background session
        return back._replace(bypasses=_last_mode(record, digest) == modes.BYPASS)
    if not record.is_server:
        back = _in_its_mode(back, digest, bypass_is_default=by_default)
        back = _with_its_link(_as_last_chosen(back, until), digest)
    bypasses = modes.bypasses(back.flags) or (by_default and not modes.asked_in(back.flags))
    return back._replace(bypasses=bypasses)


def _in_its_mode(back: Comeback, digest: Digest, *, bypass_is_default: bool) -> Comeback:
    record = back.record
    last = _last_mode(record, digest) or (modes.BYPASS if bypass_is_default else None)
    is_running = record.state is State.RUNNING
    is_known = record.mode.is_current if is_running else record.ending.mode_is_known
    mode = last if is_known or last is None else modes.lesser(last, modes.MANUAL)
    flags = modes.in_mode(back.flags, mode, bypass_is_default=bypass_is_default)
    if not is_known and (modes.bypasses(back.flags) or (bypass_is_default and last)):
        flags = modes.still_able_to_bypass(flags)
    return back._replace(flags=tuple(flags), unseen_mode=last if mode != last else None)


def _last_mode(record: Record, digest: Digest) -> str | None:
    """The transcript has the last word only if this process has changed it since the last look."""
    is_news = digest.mode != record.mode.in_transcript and digest.mode_at >= record.run.started_at
    return (digest.mode if is_news else record.mode.name) or record.mode.name or digest.mode


def _as_last_chosen(back: Comeback, until: float) -> Comeback:
    record, launch = back.record, back.launch
    path, since = conversation.transcript_of(record), record.run.started_at
    chosen = choices_in(path, since, until) if path else Choices()
    model = launch.value_of(variables.MODEL)
    flags = relaunch.as_last_chosen(back.flags, chosen, record.name, model)
    if launch.began_in not in ("", record.cwd):
        flags = relaunch.anchored(flags, launch.began_in)
    flags = relaunch.with_folders(flags, folders_added_in(path, since) if path else [])
    return back._replace(flags=tuple(flags))


def _with_its_link(back: Comeback, digest: Digest) -> Comeback:
    record = back.record
    if _was_held_elsewhere(record, digest):
        return back._replace(held_elsewhere=True)
    if not _wants_no_link(record, digest):
        return back
    flags = relaunch.without_remote_control(back.flags)
    if not settings.connects_at_startup(flags, Path(record.home), record.cwd):
        return back._replace(flags=tuple(flags))
    merged = relaunch.not_connecting_at_startup(flags, record.cwd)
    return back._replace(flags=tuple(merged or flags), cannot_stay_offline=merged is None)


def _was_held_elsewhere(record: Record, digest: Digest) -> bool:
    notice = digest.notice
    is_news = notice and notice.at > max(record.run.active_at, record.run.started_at)
    if notice and is_news and not record.held_elsewhere:
        return mentions(notice.text, DEFAULT_MARKERS.held_elsewhere)
    return record.held_elsewhere


def _wants_no_link(record: Record, digest: Digest) -> bool:
    notice = digest.notice
    is_news = notice and notice.kind == "off" and notice.at > record.last_seen
    return record.remote_off or bool(is_news)

"""Seeing whether the command that reconnects has run, and what came of it."""

from tray.base import waiting
from tray.base.errors import Failed
from tray.claude import dialogs, notices
from tray.claude.screen import Pill
from tray.claude.statuses import Status, is_at_own_dialog, status_of
from tray.model import Observation
from tray.scanning.close_up import CloseUp

KEY_SECONDS, EFFECT_SECONDS = 3, 10


def has_run(close_up: CloseUp, before: Observation) -> bool:
    """After the key. In doubt it has, since three failures that go uncounted lock it out."""
    if waiting.poll(lambda: _shows_a_sign(before, close_up.look()), KEY_SECONDS):
        return True
    # Mid-turn the command is not written down, and nor is a failure that reads like the last.
    return bool(before.transcript.failed_at) and status_of(before.file) is Status.BUSY


def await_link(close_up: CloseUp, before: Observation, sent: str) -> None:
    """Raises Failed unless it connects. `sent` says what was."""
    if waiting.poll(lambda: _is_back(close_up.look(), before.now, sent), EFFECT_SECONDS, 0.2):
        return
    # Asked only at the end: the file also says `waiting` for a moment while the command runs.
    if _has_opened_a_dialog(before, close_up.look()):
        raise Failed(f"{sent} opened a dialog, which is left for you to answer")
    raise Failed(f"{sent} was sent, and it had not connected {EFFECT_SECONDS} s later")


def _shows_a_sign(before: Observation, seen: Observation) -> bool:
    was, now = before.transcript, seen.transcript
    if seen.process == "gone" or (was.attempts, was.notice) != (now.attempts, now.notice):
        return True
    if seen.file and (seen.file.bridge_id or is_at_own_dialog(seen.file)):
        return True
    if seen.screen is None or before.screen is None:
        return False
    if seen.screen.pill is Pill.CONNECTING or dialogs.is_about_remote_control(seen.screen):
        return True
    return seen.screen.notice not in ("", before.screen.notice)


def _has_opened_a_dialog(before: Observation, seen: Observation) -> bool:
    if status_of(seen.file) is Status.WAITING:
        return status_of(before.file) is not Status.BUSY or is_at_own_dialog(seen.file)
    return dialogs.is_about_remote_control(seen.screen)


def _is_back(seen: Observation, since: float, sent: str) -> bool:
    """Raises Failed as soon as it is clear that the attempt came to nothing."""
    if seen.process == "gone":
        raise Failed(f"{sent} was sent, and then the session ended")
    if seen.file and seen.file.bridge_id:
        return True
    notice = seen.transcript.notice
    if notice and notice.kind == "said" and since <= notice.at <= seen.now + 1:
        raise Failed(f"{sent} was sent, and it said: {notices.without_advice(notice.text)}")
    return False

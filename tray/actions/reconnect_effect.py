"""This module watches a session after a reconnect was sent, to see what effect that had.

It only observes. `reconnect.py` sends the key or pastes the command.
"""

from tray.base import waiting
from tray.base.errors import Failed
from tray.claude import phrases
from tray.claude.screen import LinkBadge, shows_remote_control_dialog
from tray.claude.session_files import Status, is_at_own_dialog, status_of
from tray.model import Observation
from tray.model.hints import ANSWER_IT_ADVICE
from tray.scanning.read_session import LiveSession

KEY_SECONDS = 3  # for a sign that the key has run the command
EFFECT_SECONDS = 10  # for the link to come up

_AFTER_A_FAILURE = "Check your network before you try again."


def key_has_run_the_command(live: LiveSession, before: Observation) -> bool:
    """Wait up to 3 s for a sign that the reconnect key ran the command. Return True if one comes.

    Also return True, with no sign, for a busy session that has failed before. It can fail again
    unseen, and three failures that go uncounted lock Remote Control out.
    """
    if waiting.poll(lambda: _shows_the_command_ran(before, live.observe()), KEY_SECONDS):
        return True
    # Mid-turn, the transcript gets neither the command nor a failure that reads like the last one.
    return bool(before.transcript.failed_at) and status_of(before.file) is Status.BUSY


def _shows_the_command_ran(before: Observation, seen: Observation) -> bool:
    """Return True if `seen` has a sign that `/remote-control` has run since `before`.

    The signs are in the transcript, the session file and the screen. A session that has ended
    counts too.
    """
    if seen.process == "gone":
        return True
    old, new = before.transcript, seen.transcript
    if new.attempts != old.attempts or new.notice != old.notice:
        return True
    if seen.file and (seen.file.bridge_id or is_at_own_dialog(seen.file)):
        return True
    if seen.screen is None or before.screen is None:
        return False
    if seen.screen.pill is LinkBadge.CONNECTING or shows_remote_control_dialog(seen.screen):
        return True
    return seen.screen.notice not in ("", before.screen.notice)


def wait_until_connected(live: LiveSession, before: Observation, sent: str) -> None:
    """Wait up to 10 s for the link to come up. Raises Failed, with the cause, if it does not.

    `before` was observed before the command. `sent` names what was sent, for the error.
    """

    def is_connected() -> bool:
        seen = live.observe()
        if seen.process == "gone":
            raise Failed(f"{sent} was sent, and then the session ended")
        if seen.file and seen.file.bridge_id:  # the session file has that while it is connected
            return True
        notice = seen.transcript.notice
        if notice and notice.kind == "said" and before.now <= notice.at <= seen.now + 1:
            answer = phrases.without_advice(notice.text)
            raise Failed(
                f"{sent} was sent, but Claude Code said: {answer}", advice=_AFTER_A_FAILURE
            )
        return False

    if waiting.poll(is_connected, EFFECT_SECONDS, pause=0.2):
        return
    # Checked only at the end: the file also says `waiting` for a moment while the command runs.
    if _has_opened_a_dialog(before, live.observe()):
        raise Failed(f"{sent} opened a dialog", advice=ANSWER_IT_ADVICE)
    raise Failed(
        f"{sent} was sent, but Remote Control had not connected {EFFECT_SECONDS} s later",
        advice=_AFTER_A_FAILURE,
    )


def _has_opened_a_dialog(before: Observation, seen: Observation) -> bool:
    """Return True if a dialog is open that seems to come from the command, and not from a turn."""
    if status_of(seen.file) is Status.WAITING:
        return status_of(before.file) is not Status.BUSY or is_at_own_dialog(seen.file)
    return shows_remote_control_dialog(seen.screen)

"""This module works out a session's link and its activity, each with its evidence.

`link_of` and its helpers come first, then `activity_of` and its helpers, then the smaller
questions that the rules and the actions ask. Nothing here does I/O. See docs/verdicts.md.
"""

from typing import NamedTuple

from tray.base.text import one_line
from tray.claude import commands, session_files
from tray.claude.phrases import mentions
from tray.claude.screen import LinkBadge, offers_to_run_blocked_call, shows_a_dialog
from tray.claude.session_files import Status, is_in_background, status_of
from tray.claude.transcripts import questions
from tray.claude.transcripts.state import ApiError, Notice, Stage
from tray.model import Activity, Link, Memory, Observation

SETTLE_SECONDS = 12  # the session file shows a drop only about 10 s after the notice
GIVEN_UP_SECONDS = 60  # a link that stays silent for this long is taken to have dropped
_CONNECT_SECONDS = 5  # how long a reconnect attempt counts as under way
_SAME_MOMENT_SECONDS = 3  # two events that are closer than this are taken to have one cause
_MAX_REMEMBERED_ATTEMPTS = 8
# The evidence for each process state in which Claude Code is not executing.
HALTED_STATES = {
    "stopped": "it is suspended",
    "defunct": "it was suspended, and has since ended",
    "gone": "it is no longer running",
}


class LinkFact(NamedTuple):
    """The state of a session's Remote Control link, and the evidence for it."""

    link: Link
    evidence: str


class ActivityFact(NamedTuple):
    """What a session is doing, and the evidence for it."""

    activity: Activity
    evidence: str


# The link


def link_of(seen: Observation) -> LinkFact:
    """Return the state of the session's Remote Control link, with the evidence for it.

    Claude Code's own "connected" is overruled during an outage, which gives UNKNOWN, and when a
    session in an editor receives nothing, which gives RECONNECTING and later DROPPED.
    """
    reported = _reported_link(seen)
    if reported.link is Link.CONNECTED and seen.is_in_an_outage:
        evidence = "Anthropic's service has stopped answering, so Remote Control may be cut off"
        return LinkFact(Link.UNKNOWN, evidence)
    if reported.link is Link.CONNECTED and seen.link_is_silent:
        return _silent_link(seen)
    return reported


def says_connected(seen: Observation) -> bool:
    """Return True if Claude Code reports its link as connected, whether or not it really is."""
    return _reported_link(seen).link is Link.CONNECTED


def _silent_link(seen: Observation) -> LinkFact:
    """Return RECONNECTING for a link that receives nothing, or DROPPED after `GIVEN_UP_SECONDS`."""
    silent_since = seen.memory.silent_since
    has_given_up = silent_since and seen.now - silent_since > GIVEN_UP_SECONDS
    link = Link.DROPPED if has_given_up else Link.RECONNECTING
    return LinkFact(link, "it has stopped receiving data from Anthropic's service")


def _reported_link(seen: Observation) -> LinkFact:
    """Return the state of the link according to Claude Code's own files and screen."""
    if seen.process in HALTED_STATES:
        return LinkFact(Link.UNKNOWN, HALTED_STATES[seen.process])
    if seen.is_server:
        return _server_mode_link(seen)
    if seen.invocation.lead is not None and seen.file is None:
        return LinkFact(Link.OFF, "it is a teammate, and is steered through its lead")
    if seen.file is None:
        return LinkFact(Link.UNKNOWN, "Claude Code has not written its session file")
    badge = seen.screen.pill if seen.screen else None
    if badge is LinkBadge.CONNECTING or badge is LinkBadge.RECONNECTING:
        return LinkFact(Link.RECONNECTING, f"the screen shows {badge.screen_text}")

    notice = current_notice(seen)
    attempts = link_history(seen).attempts
    retried_at = None  # the last reconnect attempt, if it came after the notice
    if attempts and notice and attempts[-1] > notice.at:
        retried_at = attempts[-1]

    if seen.file.bridge_id:  # the file says "connected", but it lags behind a drop
        has_a_fresh_notice = (
            notice and notice.kind == "said" and 0 <= seen.now - notice.at < SETTLE_SECONDS
        )
        if badge is LinkBadge.FAILED or (has_a_fresh_notice and badge is None and not retried_at):
            return LinkFact(
                Link.RECONNECTING, "Remote Control has just dropped, and may still recover"
            )
        return LinkFact(Link.CONNECTED, "Claude Code says that Remote Control is connected")

    disconnected = _why_not_connected(seen, notice)
    has_just_retried = retried_at and 0 <= seen.now - retried_at < _CONNECT_SECONDS
    if disconnected.link is Link.DROPPED and has_just_retried and badge is not LinkBadge.FAILED:
        return LinkFact(Link.RECONNECTING, f"{commands.RECONNECT} has just been run")
    return disconnected


def _why_not_connected(seen: Observation, notice: Notice | None) -> LinkFact:
    """Return the state of a link that is not up, from the phrases in Claude Code's last notice.

    The notice on the screen counts too, but only for HELD_ELSEWHERE and LOCKED_OUT. If no phrase
    matches, the link is UNKNOWN if it has ever been connected, and otherwise OFF.
    """
    markers = seen.markers
    if notice and notice.kind == "off":
        return LinkFact(Link.OFF, "Remote Control was turned off")

    notice_text = notice.text if notice else ""
    on_screen = seen.screen.notice if seen.screen else ""
    for text in (notice_text, on_screen):
        # Checked before any drop: reconnecting would pull the session off the user's phone.
        if mentions(text, markers.held_elsewhere):
            return LinkFact(Link.HELD_ELSEWHERE, one_line(text))
        if mentions(text, markers.locked_out):
            return LinkFact(Link.LOCKED_OUT, one_line(text))

    was_connected = seen.file is not None and seen.file.was_connected
    if mentions(notice_text, markers.retry):
        return LinkFact(Link.DROPPED, notice_text)
    if was_connected and mentions(notice_text, markers.login + markers.other_account):
        return LinkFact(Link.DROPPED, notice_text)
    if mentions(notice_text, markers.unavailable):
        return LinkFact(Link.OFF, notice_text)
    if mentions(notice_text, markers.dropped):
        return LinkFact(Link.DROPPED, notice_text)
    if was_connected:
        evidence = notice_text or "Remote Control has gone off, and Claude Code does not say why"
        return LinkFact(Link.UNKNOWN, evidence)
    return LinkFact(Link.OFF, "Remote Control was never on")


def _server_mode_link(seen: Observation) -> LinkFact:
    """Return the state of a Remote Control server's link, from the status on its screen."""
    screen = seen.screen
    if screen is None or screen.server_mode_status is None:
        return LinkFact(Link.UNKNOWN, "the server shows no status")
    if connecting := screen.server_mode_connecting_status:
        return LinkFact(Link.RECONNECTING, f"the server says: {one_line(connecting)}")
    return LinkFact(Link.CONNECTED, f"the server says: {one_line(screen.server_mode_status)}")


def link_history(seen: Observation) -> Memory:
    """Return a copy of `seen.memory`, with the link's history updated from the transcript.

    The history is the last notice, when the link last came up, and the reconnect attempts since
    then. Without a session file, the memory is returned unchanged.
    """
    memory = seen.memory
    transcript = seen.transcript
    if seen.file is None:
        return memory

    notice = memory.notice
    noticed_in = memory.noticed_in
    same_conversation = noticed_in == seen.file.session_id
    if transcript.notice and (not notice or same_conversation or transcript.notice.at >= notice.at):
        notice = transcript.notice
        noticed_in = seen.file.session_id
    elif notice and not same_conversation and notice.at < memory.up_at:
        notice = None  # it is from an earlier conversation, and the link has been up since

    up_at = max(memory.up_at, transcript.up_at)
    if seen.now:
        # A time in the future, left by a clock that stepped back, must not hide later attempts.
        up_at = min(up_at, seen.now)
    counted_from = max(up_at, seen.file.started_at)
    attempts = sorted(at for at in {*memory.attempts, *transcript.attempts} if at > counted_from)
    return memory._replace(
        notice=notice,
        noticed_in=noticed_in,
        up_at=up_at,
        attempts=tuple(attempts[-_MAX_REMEMBERED_ATTEMPTS:]),
    )


def current_notice(seen: Observation) -> Notice | None:
    """Return the last Remote Control notice, or None if no notice applies to this process.

    A notice from before this process started applies only if it turned Remote Control off, or if
    this process has been seen to drop too and the notice is not a lockout.
    """
    notice = link_history(seen).notice
    file = seen.file
    if notice is None or file is None or notice.at >= file.started_at or notice.kind == "off":
        return notice

    # After --resume, Claude Code does not write down a drop that reads like the last one.
    shows_a_failure = seen.screen is not None and seen.screen.pill is LinkBadge.FAILED
    was_seen_up_or_failing = seen.memory.up_at >= file.started_at or shows_a_failure
    has_dropped_again = file.was_connected and not file.bridge_id and was_seen_up_or_failing
    is_a_lockout = mentions(notice.text, seen.markers.locked_out)  # a restart clears a lockout
    return notice if has_dropped_again and not is_a_lockout else None


def reconnect_has_just_failed(seen: Observation) -> bool:
    """Return True if the transcript shows a failed reconnect within the last `SETTLE_SECONDS`.

    During that time, Claude Code answers another `/remote-control` with a panel and does not retry.
    """
    return 0 <= seen.now - seen.transcript.failed_at < SETTLE_SECONDS


# The activity


def activity_of(seen: Observation) -> ActivityFact:
    """Return what the session is doing, with the evidence for it.

    The activity is READY only if the session is proven idle at an empty prompt.
    """
    if seen.process == "gone":
        return ActivityFact(Activity.CRASHED, seen.death or "the process is gone")
    if seen.process in HALTED_STATES:
        return ActivityFact(Activity.UNKNOWN, HALTED_STATES[seen.process])

    status = corrected_status(seen)
    screen = seen.screen
    if seen.file and status is Status.WAITING:
        return ActivityFact(
            Activity.GATE, f"it is waiting {session_files.wait_in_words(seen.file)}"
        )
    if status is Status.MISSING and _shows_dialog(seen):
        return ActivityFact(Activity.GATE, "the screen shows a dialog")
    if offers_to_run_blocked_call(screen, seen.markers):
        evidence = "auto mode has blocked a call, and the screen offers to allow it"
        return ActivityFact(Activity.GATE, evidence)
    if why := _why_logged_out(seen):
        return ActivityFact(Activity.UNAUTH, why)
    if status is Status.BUSY:
        return ActivityFact(Activity.BUSY, "it is working")
    if screen and screen.is_working:
        return ActivityFact(Activity.BUSY, "its screen shows that it is working")

    file_says_idle = status_of(seen.file) is Status.IDLE  # the corrected status is not proof
    if file_says_idle and screen and screen.is_empty and not is_in_background(seen.file):
        return ActivityFact(Activity.READY, "it is idle at an empty prompt")
    return ActivityFact(
        Activity.UNKNOWN, "claude-tray cannot see that it is idle at an empty prompt"
    )


def corrected_status(seen: Observation) -> Status:
    """Return the status in the session file, or IDLE in two cases where the file misleads.

    Those are a `waiting` that is only the answer to `/btw`, and a missing status in an editor
    while the transcript shows no turn under way.
    """
    status = status_of(seen.file)
    if status is Status.WAITING and _shows_only_a_side_answer(seen):
        return Status.IDLE
    if status is Status.MISSING and seen.editor:  # Claude Code 2.1.251 writes none there
        exchange = seen.transcript.exchange
        is_mid_turn = (
            exchange is not None and exchange.stage is Stage.OPEN and has_exchanged_messages(seen)
        )
        if not is_mid_turn:
            return Status.IDLE
    return status


def _shows_only_a_side_answer(seen: Observation) -> bool:
    """Return True if the dialog that the session file reports is just the answer to `/btw`.

    Claude Code counts that answer as a dialog once the turn is over, but it asks nothing. Without
    a screen, this is a guess from when the dialog opened.
    """
    if seen.file is None or not session_files.is_at_own_dialog(seen.file):
        return False
    if seen.screen:
        return seen.screen.shows_a_side_answer

    # With no screen, check that the dialog opened just as `/btw` was asked or the turn ended.
    asked_at = seen.conversation.side_question_at
    if not asked_at:
        return False
    exchange = seen.transcript.exchange
    opened_at = max(asked_at, exchange.at if exchange else 0)
    return abs(seen.file.status_at - opened_at) < _SAME_MOMENT_SECONDS


def _shows_dialog(seen: Observation) -> bool:
    """Return True if the screen shows a dialog, and False if it does not or cannot be read."""
    screen = seen.screen
    return screen is not None and shows_a_dialog(screen, seen.markers, is_server=seen.is_server)


def _why_logged_out(seen: Observation) -> str | None:
    """Return the evidence that the session needs a login, or None if there is none."""
    error = last_turn_error(seen)
    if error and error.needs_login and not has_signed_in_since(seen, error.at):
        return error.text or "its last request was refused, since it is not logged in"

    footer = "\n".join(seen.screen.footer) if seen.screen else ""
    drawn_at = seen.file.status_at if seen.file else 0
    if mentions(footer, seen.markers.logged_out) and not has_signed_in_since(seen, drawn_at):
        return "its screen says that it is not logged in"

    notice = current_notice(seen)
    if notice is None or seen.file is None or seen.file.bridge_id:
        return None
    if seen.transcript.signed_in_at > notice.at:  # this very session has logged in since
        return None
    if mentions(notice.text, seen.markers.other_account):
        # A later login in another session does not clear this notice. Such a login is its cause,
        # and a reconnect would go to that other account.
        return notice.text
    if mentions(notice.text, seen.markers.login) and not has_signed_in_since(seen, notice.at):
        return notice.text
    return None


# Smaller questions


def is_at_the_limit_menu(seen: Observation) -> bool:
    """Return True at the menu that Claude Code opens by itself for a long usage limit.

    If the screen does not show that, any dialog of Claude Code's own that opened within a few
    seconds of the limit's error is taken to be this menu.
    """
    error = last_turn_error(seen)
    file = seen.file
    if not (error and error.limited_until and file and session_files.is_at_own_dialog(file)):
        return False
    if seen.screen and mentions("\n".join(seen.screen.dialog), seen.markers.limit_menu):
        return True
    return abs(file.status_at - error.at) < _SAME_MOMENT_SECONDS


def blocked_call(seen: Observation) -> str | None:
    """Return the text of the tool call that auto mode blocked, if the last turn ended there.

    Otherwise return None, as also once the session is busy again or has been marked as read.
    """
    exchange = seen.transcript.exchange
    if not (exchange and exchange.stage is Stage.REPLIED and has_exchanged_messages(seen)):
        return None
    is_unread = exchange.at > seen.memory.read_at
    if corrected_status(seen) is not Status.BUSY and is_unread:
        return seen.conversation.blocked_call
    return None


def question_of(seen: Observation) -> str | None:
    """Return what the session is asking the user, or None if that is not known.

    The transcript is preferred, since it has the whole of a tool call and the screen may not.
    """
    call = questions.likeliest_question(seen.conversation.questions, seen.screen)
    on_screen = seen.screen.question if seen.screen else None
    if call and not (call.starts_a_subagent and on_screen):
        return call.text

    offers_the_call = offers_to_run_blocked_call(seen.screen, seen.markers)
    is_at_another_dialog = activity_of(seen).activity is Activity.GATE and not offers_the_call
    blocked = blocked_call(seen)
    if blocked and not is_at_another_dialog:
        return f"Auto mode blocked this. {blocked}"
    return on_screen


def has_signed_in_since(seen: Observation, moment: float) -> bool:
    """Return True if the session's Claude home has had a login after the Unix time `moment`.

    Any write of the home's credentials file is taken for a login.
    """
    return seen.home_state.signed_in_at > moment


def last_turn_error(seen: Observation) -> ApiError | None:
    """Return the API error in which this process's last turn ended. None if it is busy again.

    It is also None if there was no error, or once the user has marked the session as read. That
    mark does not clear an error that needs a login, or a usage limit that the session waits out.
    """
    error = seen.transcript.error
    file = seen.file
    if error is None or file is None:
        return None
    is_current = error.at >= file.started_at and status_of(file) is not Status.BUSY
    if not is_current:
        return None
    is_cleared = error.at <= seen.memory.read_at and not (
        error.needs_login or error.continues_automatically
    )
    return None if is_cleared else error


def has_exchanged_messages(seen: Observation) -> bool:
    """Return True if the transcript's last message, from either side, is from this process's run.

    Return False without a session file, which says when the process started.
    """
    exchange = seen.transcript.exchange
    return bool(exchange and seen.file and exchange.at >= seen.file.started_at)

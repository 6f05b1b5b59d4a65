"""The two facts about a session, its link and its activity, each with its evidence. Pure."""

from tray.base.text import plain
from tray.claude import commands, session_files
from tray.claude.phrases import mentions
from tray.claude.screen import LinkBadge, offers_to_allow, shows_a_dialog
from tray.claude.session_files import Status, is_in_background, status_of
from tray.claude.transcripts import questions
from tray.claude.transcripts.state import ApiError, Notice, Stage
from tray.model import Activity, Link, Memory, Observation

SETTLE_SECONDS = 12  # the session file admits a drop about 10 s after the notice
_CONNECT_SECONDS = 5
GIVEN_UP_SECONDS = 60  # a session that retries gets some answer sooner than this
_SAME_MOMENT_SECONDS = 3
HALTED = {
    "stopped": "it is suspended",
    "defunct": "its pane says that it is suspended, but the process is gone",
    "gone": "it is no longer running",
}


def recall(seen: Observation) -> Memory:
    """The history of this process's link: what was remembered, plus what its transcript adds."""
    memory, digest = seen.memory, seen.transcript
    if seen.file is None:
        return memory
    notice, noticed_in = memory.notice, memory.noticed_in
    same_conversation = noticed_in == seen.file.session_id
    if digest.notice and (not notice or same_conversation or digest.notice.at >= notice.at):
        notice, noticed_in = digest.notice, seen.file.session_id
    elif notice and not same_conversation and notice.at < memory.up_at:
        notice = None
    # A time in the future, left by a clock that stepped back, must not excuse later attempts.
    up_at = min(max(memory.up_at, digest.up_at), seen.now or float("inf"))
    floor = max(up_at, seen.file.started_at)
    attempts = tuple(sorted(at for at in {*memory.attempts, *digest.attempts} if at > floor))
    return memory._replace(
        notice=notice, noticed_in=noticed_in, up_at=up_at, attempts=attempts[-8:]
    )


def current_notice(seen: Observation) -> Notice | None:
    """The last notice, unless it belongs to an earlier run of this conversation."""
    notice, file = recall(seen).notice, seen.file
    if notice is None or file is None or notice.at >= file.started_at or notice.kind == "off":
        return notice
    # After --resume, a drop that reads like the last one is not written down again.
    witnessed = seen.memory.up_at >= file.started_at or (
        seen.screen is not None and seen.screen.pill is LinkBadge.FAILED
    )
    is_cleared = mentions(notice.text, seen.markers.locked_out)
    dropped_since = file.was_connected and not file.bridge_id and witnessed
    return notice if dropped_since and not is_cleared else None


def link_of(seen: Observation) -> tuple[Link, str]:
    link, evidence = _link_as_told(seen)
    if link is Link.CONNECTED and seen.is_in_an_outage:
        return Link.UNKNOWN, "the service has stopped answering, so Remote Control may be cut off"
    if link is Link.CONNECTED and seen.link_is_silent:
        return _link_in_silence(seen)
    return link, evidence


def says_connected(seen: Observation) -> bool:
    return _link_as_told(seen)[0] is Link.CONNECTED


def _link_in_silence(seen: Observation) -> tuple[Link, str]:
    since = seen.memory.silent_since
    has_given_up = since and seen.now - since > GIVEN_UP_SECONDS
    return Link.DROPPED if has_given_up else Link.RECONNECTING, "it hears nothing from the service"


def _link_as_told(seen: Observation) -> tuple[Link, str]:
    if seen.process in HALTED:
        return Link.UNKNOWN, HALTED[seen.process]
    if seen.is_server:
        return _server_link(seen)
    if seen.invocation.lead is not None and seen.file is None:
        return Link.OFF, "it is a teammate, which its lead steers"
    if seen.file is None:
        return Link.UNKNOWN, "it has no session file"
    pill = seen.screen.pill if seen.screen else None
    if pill is LinkBadge.CONNECTING or pill is LinkBadge.RECONNECTING:
        return Link.RECONNECTING, f"the screen shows {pill.as_drawn}"
    notice, attempts = current_notice(seen), recall(seen).attempts
    asked_since = attempts[-1] if attempts and notice and attempts[-1] > notice.at else None
    if seen.file.bridge_id:
        unsettled = notice and notice.kind == "said" and 0 <= seen.now - notice.at < SETTLE_SECONDS
        if pill is LinkBadge.FAILED or (unsettled and pill is None and not asked_since):
            return Link.RECONNECTING, "it has just dropped, and has not settled yet"
        return Link.CONNECTED, "the session file names a Remote Control session"
    link, evidence = _why_not_connected(seen, notice)
    just_asked = asked_since and 0 <= seen.now - asked_since < _CONNECT_SECONDS
    if link is Link.DROPPED and just_asked and pill is not LinkBadge.FAILED:
        return Link.RECONNECTING, f"{commands.RECONNECT} has just been run"
    return link, evidence


def has_just_failed(seen: Observation) -> bool:
    """A failed attempt takes as long to settle as a drop. Until then another only opens a panel."""
    return 0 <= seen.now - seen.transcript.failed_at < SETTLE_SECONDS


def _why_not_connected(seen: Observation, notice: Notice | None) -> tuple[Link, str]:
    markers = seen.markers
    if notice and notice.kind == "off":
        return Link.OFF, "Remote Control was turned off"
    said = notice.text if notice else ""
    for text in (said, seen.screen.notice if seen.screen else ""):
        # Ahead of every drop: reconnecting would pull the session off the user's phone.
        if mentions(text, markers.held_elsewhere):
            return Link.HELD_ELSEWHERE, plain(text)
        if mentions(text, markers.locked_out):
            return Link.LOCKED_OUT, plain(text)
    was_connected = seen.file is not None and seen.file.was_connected
    about_login = markers.login + markers.other_account
    if mentions(said, markers.retry) or (was_connected and mentions(said, about_login)):
        return Link.DROPPED, said
    if mentions(said, markers.unavailable):
        return Link.OFF, said
    if mentions(said, markers.dropped):
        return Link.DROPPED, said
    if was_connected:
        return Link.UNKNOWN, said or "Remote Control was on and is not now; nothing says why"
    return Link.OFF, "Remote Control was never on"


def _server_link(seen: Observation) -> tuple[Link, str]:
    screen = seen.screen
    if screen is None or screen.server_state is None:
        return Link.UNKNOWN, "the server shows no status"
    if connecting := screen.server_is_connecting:
        return Link.RECONNECTING, f"the server says: {plain(connecting)}"
    return Link.CONNECTED, f"the server says: {plain(screen.server_state)}"


def activity_of(seen: Observation) -> tuple[Activity, str]:
    if seen.process == "gone":
        return Activity.CRASHED, seen.death or "the process is gone"
    if seen.process in HALTED:
        return Activity.UNKNOWN, HALTED[seen.process]
    status, screen = status_in(seen), seen.screen
    if seen.file and status is Status.WAITING:
        return Activity.GATE, f"it is waiting: {plain(session_files.waiting_for(seen.file))}"
    if status is Status.MISSING and _shows_dialog(seen):
        return Activity.GATE, "the screen shows a dialog"
    if offers_to_allow(screen, seen.markers):
        return Activity.GATE, "auto mode has blocked a call, and the screen offers to allow it"
    if why := _why_logged_out(seen):
        return Activity.UNAUTH, why
    if status is Status.BUSY:
        return Activity.BUSY, "the session file says busy"
    if screen and screen.is_working:
        return Activity.BUSY, "the screen shows a spinner"
    is_idle = status_of(seen.file) is Status.IDLE
    if is_idle and screen and screen.is_empty and not is_in_background(seen.file):
        return Activity.READY, "it is idle at an empty prompt"
    return Activity.UNKNOWN, "it is not proven to be at an empty prompt"


def status_in(seen: Observation) -> Status:
    """Return the status in its session file, mended where that is known to mislead."""
    status, exchange = status_of(seen.file), seen.transcript.exchange
    if status is Status.WAITING and _shows_only_a_side_answer(seen):
        return Status.IDLE
    is_mid_turn = exchange is not None and exchange.stage is Stage.OPEN and has_spoken(seen)
    if status is Status.MISSING and seen.editor and not is_mid_turn:  # 2.1.251 gives none there
        return Status.IDLE
    return status


def _shows_only_a_side_answer(seen: Observation) -> bool:
    """The answer to `/btw` counts as a dialog once the turn is over, but it asks nothing."""
    if seen.file is None or not session_files.is_at_own_dialog(seen.file):
        return False
    if seen.screen:
        return seen.screen.shows_a_side_answer
    asked_at, exchange = seen.conversation.side_question_at, seen.transcript.exchange
    opened_at = max(asked_at, exchange.at if exchange else 0)
    return bool(asked_at) and abs(seen.file.status_at - opened_at) < _SAME_MOMENT_SECONDS


def is_at_the_limit_menu(seen: Observation) -> bool:
    """Return True at the menu that Claude Code opens by itself for a long usage limit."""
    error, file = failed_turn(seen), seen.file
    if not (error and error.limited_until and file and session_files.is_at_own_dialog(file)):
        return False
    if seen.screen and mentions("\n".join(seen.screen.dialog), seen.markers.limit_menu):
        return True
    return abs(file.status_at - error.at) < _SAME_MOMENT_SECONDS


def blocked_call(seen: Observation) -> str | None:
    """Return the call that auto mode blocked, if the session stopped there and is still unread."""
    exchange = seen.transcript.exchange
    if not (exchange and exchange.stage is Stage.REPLIED and has_spoken(seen)):
        return None
    is_at_rest = status_in(seen) is not Status.BUSY and exchange.at > seen.memory.read_at
    return seen.conversation.blocked_call if is_at_rest else None


def question_of(seen: Observation) -> str | None:
    """Return what a session asks. The transcript has all of a call, and the screen may not."""
    call = questions.likeliest(seen.conversation.questions, seen.screen)
    on_screen = seen.screen.question if seen.screen else None
    if call and not (call.starts_a_subagent and on_screen):
        return call.text
    is_offered = offers_to_allow(seen.screen, seen.markers)
    is_at_another_dialog = activity_of(seen)[0] is Activity.GATE and not is_offered
    if (blocked := blocked_call(seen)) and not is_at_another_dialog:
        return f"Auto mode blocked this. {blocked}"
    return on_screen


def _shows_dialog(seen: Observation) -> bool:
    screen = seen.screen
    return screen is not None and shows_a_dialog(screen, seen.markers, is_server=seen.is_server)


def _why_logged_out(seen: Observation) -> str | None:
    error, notice = failed_turn(seen), current_notice(seen)
    if error and error.needs_login and not has_signed_in_since(seen, error.at):
        return error.text or "the last request was not authenticated"
    footer = "\n".join(seen.screen.footer) if seen.screen else ""
    drawn_at = seen.file.status_at if seen.file else 0
    if mentions(footer, seen.markers.logged_out) and not has_signed_in_since(seen, drawn_at):
        return "the footer says that it is not logged in"
    if notice and seen.file and not seen.file.bridge_id:
        # A login elsewhere is what caused this, and a reconnect would go to that other account.
        if mentions(notice.text, seen.markers.other_account):
            return None if seen.transcript.signed_in_at > notice.at else notice.text
        is_mended = seen.transcript.signed_in_at > notice.at or has_signed_in_since(seen, notice.at)
        if mentions(notice.text, seen.markers.login) and not is_mended:
            return notice.text
    return None


def has_signed_in_since(seen: Observation, moment: float) -> bool:
    """Anywhere in its Claude home."""
    return seen.home_state.signed_in_at > moment


def failed_turn(seen: Observation) -> ApiError | None:
    """Return the error in which this process's last turn ended, unless it is marked as read."""
    error, file = seen.transcript.error, seen.file
    is_current = (
        error and file and error.at >= file.started_at and status_of(file) is not Status.BUSY
    )
    if not (error and is_current):
        return None
    is_read = error.at <= seen.memory.read_at and not (error.needs_login or error.will_go_on)
    return None if is_read else error


def has_spoken(seen: Observation) -> bool:
    """Whether anything has passed between the user and the model in this process."""
    exchange = seen.transcript.exchange
    return bool(exchange and seen.file and exchange.at >= seen.file.started_at)

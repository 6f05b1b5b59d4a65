"""This module brings the screens and the transcripts of many sessions up to date at once.

Each terminal server is asked once, and only for the panes that may have printed.
"""

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from tray.base.errors import describe_error
from tray.base.processes import Process
from tray.claude.screen import Screen
from tray.claude.session_files import SessionFile
from tray.scanning.read_session import SessionReader
from tray.terminal import Address, NoAnswer, Pane, ServerFault, ServerList, TerminalError, Terminals

_CLOCK_SLACK_SECONDS = 5  # output dated further ahead than this is from before a clock change


class SessionProcess(NamedTuple):
    """A Claude Code process that has been found, and is yet to be observed."""

    process: Process
    reader: SessionReader
    file: SessionFile | None
    pane: Pane | None


class _CaptureRequest(NamedTuple):
    """A pane whose screen must be captured for a session's reader."""

    reader: SessionReader
    pane_id: str
    screen_stamp: object  # to store in the reader together with the new screen


def read_screens_and_transcripts(
    sessions: Sequence[SessionProcess], *, terminals: Terminals, server_list: ServerList, now: float
) -> list[ServerFault]:
    """Update the screen and transcript in each session's reader. Return any capture faults.

    The screens are captured in a thread for each server, while this thread reads transcripts. It
    then waits for every capture. `now` is a Unix time from before the servers were listed.
    """
    requests_by_server = _screens_to_capture(sessions, server_list, now)
    with ThreadPoolExecutor(max_workers=len(requests_by_server) or 1) as pool:
        futures = [
            pool.submit(_capture_screens, requests, terminals, terminal=terminal, socket=socket)
            for (terminal, socket), requests in requests_by_server.items()
        ]
        for session in sessions:
            session.reader.read_transcript(session.file)
    faults = [future.result() for future in futures]
    return [fault for fault in faults if fault]


def last_output_time(pane: Pane, server_list: ServerList, now: float) -> int | None:
    """Return the Unix time, in whole seconds, at which the pane last printed.

    Return None if the terminal does not say, or if that time is the current second or just ahead of
    it: further output in that second would not change the time, and would be missed.
    """
    printed_at = server_list.listings[pane.socket].printed_at.get(pane.id)
    if printed_at is None or int(now) <= printed_at <= now + _CLOCK_SLACK_SECONDS:
        return None
    return printed_at


def server_fault_at(place: Pane | Address | None, server_list: ServerList) -> str | None:
    """Return why the server of this pane or address could not be asked, or None if it could."""
    if place and server_list.faults:
        return server_list.fault_cause(place.socket, place.server)
    return None


def _screens_to_capture(
    sessions: Sequence[SessionProcess], server_list: ServerList, now: float
) -> dict[tuple[str, str], list[_CaptureRequest]]:
    """Return a request for each screen that may have changed, by terminal name and socket.

    Panes on a server that could not be listed are left out.
    """
    requests: dict[tuple[str, str], list[_CaptureRequest]] = defaultdict(list)
    for _, reader, _, pane in sessions:
        if pane is None or server_fault_at(pane, server_list):
            continue
        printed_at = last_output_time(pane, server_list, now)
        stamp = None if printed_at is None else (printed_at, pane)
        if stamp is None or stamp != reader.screen_stamp:
            requests[pane.terminal, pane.socket].append(_CaptureRequest(reader, pane.id, stamp))
    return requests


def _capture_screens(
    requests: list[_CaptureRequest], terminals: Terminals, *, terminal: str, socket: str
) -> ServerFault | None:
    """Capture one server's screens into their readers. Return the fault if that fails.

    A pane that gives no capture loses its screen. If the server does not answer, or the error is an
    unexpected one, the readers keep their screens.
    """
    pane_ids = {request.pane_id for request in requests}
    fault = None
    try:
        captures = terminals.named(terminal).capture(socket, pane_ids)
    except NoAnswer as error:
        return ServerFault(socket, str(error))
    except TerminalError as error:
        captures = {}
        # A capture also fails if its panes have closed since they were listed.
        if _may_still_have_panes(terminals, pane_ids, terminal=terminal, socket=socket):
            fault = ServerFault(socket, str(error))
    except Exception as error:  # one server must never hide the others
        return ServerFault(
            socket, f"{terminal}'s screens could not be read: {describe_error(error)}"
        )

    for reader, pane_id, screen_stamp in requests:
        capture = captures.get(pane_id)
        old_capture = reader.screen.capture if reader.screen else None
        if capture != old_capture:  # an unchanged screen is kept, and so is not parsed again
            reader.screen = Screen(capture) if capture else None
        reader.screen_stamp = screen_stamp if capture else None
    return fault


def _may_still_have_panes(
    terminals: Terminals, pane_ids: set[str], *, terminal: str, socket: str
) -> bool:
    """List the server's panes again. Return True if any of these is open, or if that fails."""
    try:
        open_panes = terminals.panes_at(terminal, socket)
    except TerminalError:
        return True
    return any(pane_id in open_panes for pane_id in pane_ids)

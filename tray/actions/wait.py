"""Waiting for a turn to end, so that a script can go on only after a reply."""

from tray.actions.turn_watch import Ending, Patience, TurnWatch
from tray.base.errors import Failed, Refused
from tray.base.text import plain
from tray.base.waiting import Cancel
from tray.model import Outcome, Result, Turn, targets
from tray.scanning.machine import Machine

NAME = "wait"


def wait(machine: Machine, cancel: Cancel, target: str, patience: Patience) -> Ending:
    """Wait for the session's reply. A dialog or a usage limit does not end a turn."""
    now = machine.update().snapshot
    try:
        session = targets.resolve(target, now, now.sessions)
    except Refused as error:
        return Ending(Outcome(NAME, Result.REFUSED, str(error), plain(target)))
    seen = session.observation
    if seen is None or seen.file is None:
        why = f"it has no turn to wait for: {session.evidence}"
        return Ending(Outcome.of(session, NAME, Result.REFUSED, why), session.activity)
    # A reply from before a turn began, or before its work was cut off, is not the one to wait for.
    is_unanswered = session.turn in (Turn.WORKING, Turn.INTERRUPTED)
    since = seen.file.status_at if is_unanswered else 0
    watch = TurnWatch(machine.close_up(seen), cancel, patience)
    try:
        reply = watch.reply(seen.file, since)
    except Failed as error:
        return Ending(Outcome.of(session, NAME, Result.FAILED, str(error)), watch.activity)
    ended = Outcome.of(session, NAME, Result.DONE, "the turn has ended with a reply")
    return Ending(ended, watch.activity, reply)

"""Waiting for a turn to end, so that a script can go on only after a reply."""

from collections.abc import Callable

from tray.actions.turn_watch import Ending, TurnWatch
from tray.base.errors import Failed, Refused
from tray.base.text import plain
from tray.base.waiting import Cancel
from tray.claude.replies import last_reply
from tray.claude.session_files import SessionFile
from tray.judge import facts, turns
from tray.model import Activity, Observation, Outcome, Result, targets
from tray.scanning.machine import Machine

NAME = "wait"
_LIMITED = "It waits for a usage limit to reset, and then goes on by itself."


def wait(
    machine: Machine,
    cancel: Cancel,
    target: str,
    timeout: float | None,
    on_delay: Callable[[str], None],
) -> Ending:
    """A dialog or a usage limit does not end a turn. `on_delay` is told of each."""
    now = machine.update().snapshot
    try:
        session = targets.resolve(target, now, now.sessions)
    except Refused as error:
        return Ending(Outcome(NAME, Result.REFUSED, str(error), plain(target)))
    seen = session.observation
    if seen is None or seen.file is None:
        why = f"it has no turn to wait for: {session.evidence}"
        return Ending(Outcome.of(session, NAME, Result.REFUSED, why), session.activity)
    watch = TurnWatch(machine.close_up(seen), cancel, timeout)
    try:
        reply = _reply(watch, seen.file, on_delay)
    except Failed as error:
        return Ending(Outcome.of(session, NAME, Result.FAILED, str(error)), watch.activity)
    ended = Outcome.of(session, NAME, Result.DONE, "the turn has ended with a reply")
    return Ending(ended, watch.activity, reply)


def _reply(watch: TurnWatch, file: SessionFile, on_delay: Callable[[str], None]) -> str:
    """Raises Failed if the turn ends in any other way."""
    began_at, was_delayed = 0.0, False
    while True:
        seen = watch.look()
        _check_conversation(seen, file)
        if seen.file and watch.activity is Activity.BUSY:
            began_at = began_at or seen.file.status_at
        is_delayed = watch.activity is Activity.GATE or turns.waits_out_a_limit(seen)
        if is_delayed and not was_delayed:
            is_asking = watch.activity is Activity.GATE
            on_delay(f"It needs a human: {watch.question()}" if is_asking else _LIMITED)
        was_delayed = is_delayed
        if watch.is_over(has_replied=True) and (reply := last_reply(file, since=began_at)):
            return reply
        if watch.is_over(has_replied=False):
            error = facts.failed_turn(seen)
            raise Failed(
                f"the turn ended in: {error.text or error.kind}"
                if error
                else "it is idle, and its last word is no reply"
            )


def _check_conversation(seen: Observation, file: SessionFile) -> None:
    if seen.file and seen.file.parked_job_id:
        raise Failed("the conversation has moved to the background")
    if seen.file and seen.file.session_id != file.session_id:
        raise Failed("it switched to another conversation")

"""The one way in which an action is run: select, still offered?, guard, run, log."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

from tray.actions.action import AnyAction, Effect, NoLongerOffered, NotWanted, Task, still_offered
from tray.actions.keystrokes import LeftInBox
from tray.base.errors import Cancelled, NothingToDo, NotNow, Refused, StoreError, TrayError, reason
from tray.base.masking import masked
from tray.base.text import plain
from tray.base.waiting import results_in_order
from tray.model import AnySession, Outcome, Result, Snapshot
from tray.model.targets import all_sessions_in, target_of

Progress = Callable[[Outcome], None]


class _Chosen(NamedTuple):
    subject: AnySession
    is_named: bool
    was_offered: bool  # then it must still be when it is handled


class _Attempt(NamedTuple):
    outcome: Outcome
    error: Exception | None = None
    on_screen: str | None = None


def run(
    action: AnyAction,
    targets: Iterable[str] = (),
    *,
    apply: bool = False,
    progress: Progress | None = None,
) -> list[Outcome]:
    """On the named sessions, or on all that need it. A dry run unless `apply` is true.

    Returns one outcome for each, and passes it to `progress` as soon as it is known. Raises
    TrayError where nothing at all can be done.
    """
    named = [targets] if isinstance(targets, str) else list(targets)
    return _run(action, lambda now: _select(action, named, now), apply, progress)


def press(action: AnyAction, subjects: Sequence[AnySession]) -> list[Outcome]:
    """On those for which a button or a menu entry offered it, however long ago."""
    return _run(action, lambda _: [_Chosen(one, True, True) for one in subjects], True, None)


def refusal_outcome(subject: AnySession, action: str, error: TrayError) -> Outcome:
    is_settled = isinstance(error, NoLongerOffered) and error.is_settled
    result = Result.SKIPPED if is_settled or isinstance(error, NothingToDo) else Result.REFUSED
    return Outcome.of(subject, action, result, str(error).removesuffix("."))


def _run(
    action: AnyAction,
    select: Callable[[Snapshot], Sequence[_Chosen | Outcome]],
    apply: bool,
    progress: Progress | None,
) -> list[Outcome]:
    def outcome_for(one: _Chosen | Outcome, go: threading.Event, next_: threading.Event) -> Outcome:
        if action.acts_in_order:
            go.wait()
        try:
            return (
                one if isinstance(one, Outcome) else _Handling(action, one, apply, next_).handle()
            )
        finally:
            next_.set()

    def rank_of(one: _Chosen | Outcome) -> int:
        return 0 if isinstance(one, Outcome) else action.rank_of(one.subject)

    action.machine.settings.to_act_on()
    outcomes = []
    # The choice is made under the lock, so that a second process finds the work done.
    with action.run_context() if apply else contextlib.nullcontext():
        chosen = sorted(select(action.machine.scan_and_save().snapshot), key=rank_of)
        turns = [threading.Event() for _ in range(len(chosen) + 1)]
        turns[0].set()
        jobs = [
            functools.partial(outcome_for, one, turns[index], turns[index + 1])
            for index, one in enumerate(chosen)
        ]
        with ThreadPoolExecutor(action.max_parallel) as pool:
            if action.max_parallel > 1:
                results = results_in_order([pool.submit(job) for job in jobs])
            else:
                results = (job() for job in jobs)
            with contextlib.closing(results):
                for outcome in results:
                    outcomes.append(outcome)
                    if progress:
                        progress(outcome)
        if any(outcome.result in (Result.DONE, Result.FAILED) for outcome in outcomes):
            action.machine.scan_and_save()
    return outcomes


def _select(action: AnyAction, named: list[str], now: Snapshot) -> list[_Chosen | Outcome]:
    """Each once, with a refusal for each target that names none."""
    known = set(map(target_of, all_sessions_in(now)))

    def chosen(subject: AnySession) -> _Chosen:
        was_offered = target_of(subject) in known and action.is_offered(subject)
        return _Chosen(subject, bool(named), was_offered)

    def found() -> Iterator[_Chosen | Outcome]:
        for target in named:
            try:
                yield chosen(action.find(target, now))
            except Refused as error:
                result = Result.SKIPPED if isinstance(error, NothingToDo) else Result.REFUSED
                yield Outcome(action.name, result, str(error), plain(target))

    return list(dict.fromkeys(found() if named else map(chosen, action.default_sessions(now))))


class _Handling:
    """Takes one session's task through its steps."""

    def __init__(
        self, action: AnyAction, chosen: _Chosen, apply: bool, next_may_begin: threading.Event
    ) -> None:
        self._offer, self._chosen, self._apply = type(action), chosen, apply
        self._action, self._subject = action, chosen.subject
        self._machine, self._cancel = action.machine, action.cancel
        self._next_may_begin = next_may_begin
        self._task: Task | None = None

    def handle(self) -> Outcome:
        try:
            self._cancel.check()
            self._subject = self._as_it_is_now()
            task = self._task = self._action.task_for(self._subject)
            self._action, task.let_the_next_begin = task.action, self._next_may_begin.set
            task.guard()
            if not self._apply:
                return self._outcome(Result.PLANNED, task.preview())
            task.prepare()
        except TrayError as error:
            return self._refused(error)
        return self._logged_attempt(task)

    def _as_it_is_now(self) -> AnySession:
        if not (self._apply and self._chosen.was_offered):
            return self._subject
        return still_offered(
            self._offer, self._chosen.subject, self._machine.scan_and_save().snapshot
        )

    def _refused(self, error: TrayError) -> Outcome:
        if isinstance(error, NotWanted) and not self._chosen.is_named:
            error = NothingToDo(*error.args)
        outcome = refusal_outcome(self._subject, self._action.name, error)
        if self._apply:
            is_news = self._chosen.is_named or not outcome.ok
            if is_news and self._action.is_logged and not self._action.automatic:
                self._machine.action_log.add(target_of(self._subject), outcome)
            return self._conclude(outcome, error)
        return outcome

    def _logged_attempt(self, task: Task) -> Outcome:
        """Run the task, but only if that can be written down first."""
        log, cut_short = self._machine.action_log, self._outcome(Result.FAILED, "cut short")
        try:
            is_logged = self._action.is_logged
            entry = log.begin(target_of(self._subject), cut_short) if is_logged else None
        except StoreError as error:
            return refusal_outcome(self._subject, self._action.name, error)
        attempt = self._attempt(task)
        if entry is not None:
            log.finish(entry, attempt.outcome, left_in_box=isinstance(attempt.error, LeftInBox))
        outcome = self._conclude(attempt.outcome, attempt.error)
        # Text from a screen or a prompt is for the user to see, and never for the log.
        if attempt.on_screen:
            quoted = masked(attempt.on_screen)
            notes = (*outcome.notes, quoted)
            return replace(outcome, message=f"{outcome.message}; {quoted}", notes=notes)
        said = [outcome.message, *map(masked, getattr(attempt.error, "__notes__", []))]
        return replace(outcome, message=". ".join(said))

    def _attempt(self, task: Task) -> _Attempt:
        try:
            with (held := task.hold()) or contextlib.nullcontext():
                if held:  # which may have taken a while
                    self._cancel.check()
                    self._as_it_is_now()
                return self._done(task.run())
        except (Refused, StoreError) as error:
            return _Attempt(refusal_outcome(self._subject, self._action.name, error), error)
        except (TrayError, OSError) as error:
            return _Attempt(self._outcome(Result.FAILED, reason(error)), error)

    def _conclude(self, outcome: Outcome, error: Exception | None) -> Outcome:
        is_worth_keeping = not (outcome.ok or isinstance(error, Cancelled | NoLongerOffered))
        if self._task and error and is_worth_keeping:
            with contextlib.suppress(StoreError):
                self._task.went_wrong(error)
                if isinstance(error, NotNow) and self._task.keep_for_later():
                    return replace(outcome, pending=True)
        return outcome

    def _done(self, said: str | Effect) -> _Attempt:
        seen = Effect(said) if isinstance(said, str) else said
        outcome = self._outcome(Result.DONE, seen.message)
        outcome = replace(
            outcome,
            turn=seen.turn,
            notes=seen.notes,
            position=seen.position or outcome.position,
            terminal=seen.terminal or outcome.terminal,
        )
        return _Attempt(outcome, on_screen=seen.on_screen)

    def _outcome(self, result: Result, message: str) -> Outcome:
        return Outcome.of(self._subject, self._action.name, result, message)

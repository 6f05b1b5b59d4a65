"""The runner is the one way in which an action is run.

It chooses the sessions, and takes each one's task through its steps. It adds what all actions
have in common: the dry run, the check that the action is still offered, the pane's lock,
cancelling and the action log. Commands and the library call `run`, and buttons call `press`.
"""

import contextlib
import functools
import threading
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

from tray.actions import keystrokes
from tray.actions.action import (
    AnyAction,
    AnyTask,
    Effect,
    NoLongerOffered,
    NotWanted,
    still_offered,
)
from tray.base.errors import (
    Cancelled,
    NothingToDo,
    NotNow,
    Refused,
    StoreError,
    TrayError,
    describe_error,
)
from tray.base.masking import mask_secrets
from tray.base.text import one_line
from tray.base.waiting import results_in_order
from tray.model import AnySession, Outcome, Result
from tray.model.targets import all_sessions_in, is_running, target_of

Progress = Callable[[Outcome], None]


class _Chosen(NamedTuple):
    """A session that a run is for."""

    session: AnySession
    is_requested: bool  # by a TARGET or a button, so that a refusal is worth reporting
    was_offered: bool  # then the action must still be offered when its turn comes


_Choice = _Chosen | Outcome  # the outcome is the refusal of a TARGET that means no session


class _Attempt(NamedTuple):
    """How a task's `run` ended."""

    outcome: Outcome
    error: Exception | None = None
    screen_note: str | None = None


def run(
    action: AnyAction,
    targets: Iterable[str] = (),
    *,
    apply: bool = False,
    progress: Progress | None = None,
) -> list[Outcome]:
    """Run the action on the named sessions, or on its default ones. A dry run unless `apply`.

    Even a dry run scans and saves first. Returns one outcome for each session, and passes each to
    `progress` as soon as it and those before it are known. Raises TrayError where nothing at all
    can be done, as with invalid settings.
    """
    named = [targets] if isinstance(targets, str) else list(targets)
    action.machine.settings.require_valid()
    if not apply:
        return _run_all(action, _choose(action, named), apply=False, progress=progress)
    # The choice is made inside, so that a second process that waited there finds the work done.
    with action.run_context():
        return _run_all(action, _choose(action, named), apply=True, progress=progress)


def press(action: AnyAction, sessions: Sequence[AnySession]) -> list[Outcome]:
    """Run the action on the sessions for which a button offered it, and return their outcomes.

    The offer may be old, so a session that no longer offers the action is left alone. Raises
    TrayError where nothing at all can be done, as with invalid settings.
    """
    action.machine.settings.require_valid()
    choices = [_Chosen(session, is_requested=True, was_offered=True) for session in sessions]
    with action.run_context():
        return _run_all(action, choices, apply=True, progress=None)


def refusal_outcome(session: AnySession, action_name: str, error: TrayError) -> Outcome:
    """Return the outcome for a session that was left alone: skipped if all is well, or refused."""
    is_settled = isinstance(error, NoLongerOffered) and error.is_settled
    result = Result.SKIPPED if is_settled or isinstance(error, NothingToDo) else Result.REFUSED
    message = str(error).removesuffix(".")
    return Outcome.for_session(
        session, action=action_name, result=result, message=message, advice=error.advice
    )


def _choose(action: AnyAction, named: list[str]) -> list[_Choice]:
    """Scan and save, and return each session that the TARGETs mean, once.

    With no TARGETs, return the action's default sessions. A TARGET that the action refuses gives an
    `Outcome` in place of a session.
    """
    snapshot = action.machine.scan_and_save().snapshot
    listed = {target_of(session) for session in all_sessions_in(snapshot)}

    def chosen(session: AnySession) -> _Chosen:
        was_offered = target_of(session) in listed and action.is_offered(session)
        return _Chosen(session, is_requested=bool(named), was_offered=was_offered)

    choices: list[_Choice] = []
    if not named:
        choices += [chosen(session) for session in action.default_sessions(snapshot)]
    for target in named:
        try:
            choices.append(chosen(action.find(target, snapshot)))
        except Refused as error:
            result = Result.SKIPPED if isinstance(error, NothingToDo) else Result.REFUSED
            outcome = Outcome(
                action.name, result, message=str(error), name=one_line(target), advice=error.advice
            )
            choices.append(outcome)
    return list(dict.fromkeys(choices))


def _run_all(
    action: AnyAction, choices: Sequence[_Choice], *, apply: bool, progress: Progress | None
) -> list[Outcome]:
    """Run or preview a task for each chosen session, and return the outcomes.

    If any task was done or has failed, scan and save afterwards, to record what has changed.
    """
    if apply:
        action.begin([choice.session for choice in choices if isinstance(choice, _Chosen)])
    outcomes = []
    jobs = _jobs_for(action, choices, apply=apply)
    with contextlib.closing(_results_of(jobs, action.max_parallel)) as results:
        for outcome in results:
            outcomes.append(outcome)
            if progress:
                progress(outcome)

    if any(outcome.result in (Result.DONE, Result.FAILED) for outcome in outcomes):
        action.machine.scan_and_save()
    return outcomes


def _jobs_for(
    action: AnyAction, choices: Sequence[_Choice], *, apply: bool
) -> list[Callable[[], Outcome]]:
    """Return a function for each choice, in the order of the run, that runs its task.

    Each function returns the outcome. With `acts_in_order`, it first waits until the task before it
    has ended, or has called `let_the_next_begin`.
    """

    def sort_key(choice: _Choice) -> int:
        return 0 if isinstance(choice, Outcome) else action.sort_key(choice.session)

    def run_one(choice: _Choice, may_begin: threading.Event, next_may: threading.Event) -> Outcome:
        if action.acts_in_order:
            may_begin.wait()
        try:
            if isinstance(choice, Outcome):
                return choice
            return _TaskRun(action, choice, apply=apply, let_the_next_begin=next_may.set).execute()
        finally:
            next_may.set()

    jobs: list[Callable[[], Outcome]] = []
    may_begin = threading.Event()
    may_begin.set()
    for choice in sorted(choices, key=sort_key):
        next_may = threading.Event()
        jobs.append(functools.partial(run_one, choice, may_begin, next_may))
        may_begin = next_may
    return jobs


def _results_of(
    jobs: Sequence[Callable[[], Outcome]], max_parallel: int
) -> Generator[Outcome, None, None]:
    """Call the functions, up to `max_parallel` at once, and yield their outcomes in order."""
    if max_parallel == 1:
        for job in jobs:
            yield job()
        return
    with ThreadPoolExecutor(max_parallel) as pool:
        yield from results_in_order([pool.submit(job) for job in jobs])


class _TaskRun:
    """Takes one session's task through its steps, and turns every ending into an Outcome."""

    def __init__(
        self,
        action: AnyAction,
        chosen: _Chosen,
        *,
        apply: bool,
        let_the_next_begin: Callable[[], None],
    ) -> None:
        self._offered_action = type(action)
        self._action = action
        self._chosen = chosen
        self._session = chosen.session
        self._apply = apply
        self._let_the_next_begin = let_the_next_begin
        self._machine = action.machine
        self._cancel = action.cancel
        self._task: AnyTask | None = None

    def execute(self) -> Outcome:
        """Check the task, then preview it or else run and log it, and return its outcome."""
        try:
            self._cancel.check()
            self._session = self._check_still_offered()
            task = self._make_task()
            task.check()
            if not self._apply:
                return self._outcome_of(Result.PLANNED, task.preview())
            task.prepare()
        except TrayError as error:
            return self._refuse(error)
        return self._run_and_log(task)

    def _check_still_offered(self) -> AnySession:
        """Read the session again, or scan and save, and return the session as it is now.

        Raises NoLongerOffered if the offer has lapsed. In a dry run, if the action was never
        offered for the session, or if it checks that itself, this returns the session unchecked.
        """
        before = self._chosen.session
        must_check = self._chosen.was_offered and not self._offered_action.checks_offers_itself
        if not (self._apply and must_check):
            return self._session
        if is_running(before) and not self._offered_action.needs_whole_scan:
            snapshot = self._machine.refresh_session(target_of(before))
        else:
            # Only a scan can tell whether its conversation is open somewhere else.
            snapshot = self._machine.scan_and_save().snapshot
        return still_offered(self._offered_action, before, snapshot)

    def _make_task(self) -> AnyTask:
        """Make, keep and return the session's task, and report from now on under its action."""
        task = self._action.task_for(self._session)
        task.let_the_next_begin = self._let_the_next_begin
        self._task = task
        self._action = task.action  # for example, Restart hands a crashed session to Resume
        return task

    def _refuse(self, error: TrayError) -> Outcome:
        """Log the refusal of a task that never ran, call `_follow_up`, and return the outcome.

        A dry run only returns the outcome. Nothing is logged for an automatic or unlogged action,
        or for skipping a session that nobody asked for.
        """
        if isinstance(error, NotWanted) and not self._chosen.is_requested:
            error = NothingToDo(*error.args)
        outcome = refusal_outcome(self._session, self._action.name, error)
        if not self._apply:
            return outcome

        is_worth_logging = self._chosen.is_requested or not outcome.ok
        if is_worth_logging and self._action.is_logged and not self._action.automatic:
            self._machine.action_log.add(target_of(self._session), outcome)
        return self._follow_up(outcome, error)

    def _run_and_log(self, task: AnyTask) -> Outcome:
        """Run the task, log it if the action is logged, call `_follow_up`, and return the outcome.

        The log entry is begun first. If that fails, the task is refused and does not run.
        """
        action_log = self._machine.action_log
        entry = None
        if self._action.is_logged:
            # This entry stays as it is if we are killed.
            cut_short = self._outcome_of(Result.FAILED, "it was cut short, with an unknown result")
            try:
                entry = action_log.begin(target_of(self._session), cut_short)
            except StoreError as error:
                return refusal_outcome(self._session, self._action.name, error)

        attempt = self._attempt(task)
        if entry is not None:
            left_in_box = isinstance(attempt.error, keystrokes.LeftInBox)
            action_log.finish(entry, attempt.outcome, left_in_box=left_in_box)
        outcome = self._follow_up(attempt.outcome, attempt.error)
        return _with_unlogged_notes(outcome, attempt)

    def _attempt(self, task: AnyTask) -> _Attempt:
        """Run the task, and return how it ended. A TrayError or OSError becomes its outcome."""
        try:
            effect = self._run_under_pane_lock(task) if task.needs_pane_lock else task.run()
        except (Refused, StoreError) as error:
            return _Attempt(refusal_outcome(self._session, self._action.name, error), error)
        except TrayError as error:
            failed = self._outcome_of(Result.FAILED, describe_error(error))
            return _Attempt(replace(failed, advice=error.advice), error)
        except OSError as error:
            return _Attempt(self._outcome_of(Result.FAILED, describe_error(error)), error)

        done = self._outcome_of(Result.DONE, effect.message)
        done = replace(
            done,
            turn=effect.turn,
            notes=effect.notes,
            position=effect.position or done.position,
            terminal=effect.terminal or done.terminal,
        )
        return _Attempt(done, screen_note=effect.screen_note)

    def _run_under_pane_lock(self, task: AnyTask) -> Effect:
        """Wait for the pane's lock, check for a cancel or a lapsed offer, and run the task."""
        with keystrokes.pane_lock(task.session, self._cancel):
            # Another action may have held the lock, and changed the session in the meantime. The
            # task keeps the session that it has checked, and observes it afresh before it acts.
            self._cancel.check()
            self._check_still_offered()
            return task.run()

    def _follow_up(self, outcome: Outcome, error: Exception | None) -> Outcome:
        """After an error, let the task record it, and after NotNow, keep the press for later.

        Returns the outcome, marked as pending if the press was kept. Nothing is recorded for a
        skipped session, a cancel or a lapsed offer. An error of the store is ignored.
        """
        if error is None or outcome.ok or isinstance(error, Cancelled | NoLongerOffered):
            return outcome
        with contextlib.suppress(StoreError):
            if self._task:
                self._task.record_failure(error)
            if isinstance(error, NotNow) and self._keep_for_later():
                outcome = replace(outcome, pending=True)
        return outcome

    def _keep_for_later(self) -> bool:
        """Have the task keep the press, or the action if it made no task; return True if kept."""
        if self._task:
            return self._task.keep_for_later()
        return self._action.keep_for_later(self._session)

    def _outcome_of(self, result: Result, message: str) -> Outcome:
        return Outcome.for_session(
            self._session, action=self._action.name, result=result, message=message
        )


def _with_unlogged_notes(outcome: Outcome, attempt: _Attempt) -> Outcome:
    """Return the outcome with the attempt's quotes of a screen or a prompt added to its message.

    Secrets in them are masked. The quotes are for the user, so the result must not be logged.
    """
    if attempt.screen_note:
        note = mask_secrets(attempt.screen_note)
        return replace(outcome, message=f"{outcome.message}; {note}", notes=(*outcome.notes, note))
    error_notes = [mask_secrets(note) for note in getattr(attempt.error, "__notes__", [])]
    return replace(outcome, message=". ".join([outcome.message, *error_notes]))

"""The one scheduler. It keeps going through sleep, and when the clock is set."""

import logging
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

from apscheduler.executors.debug import DebugExecutor
from apscheduler.jobstores.memory import MemoryJobStore
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.base import BaseTrigger

_CLOCK_STEP_SECONDS = 0.5


class Schedule:
    """Work runs in the scheduler's own thread, so it hands over anything that can block."""

    def __init__(self) -> None:
        logging.getLogger("apscheduler").setLevel(logging.ERROR)
        self._scheduler = BackgroundScheduler(
            timezone=UTC, executors={"default": DebugExecutor()}, jobstores={"default": _Jobs()}
        )

    def start(self) -> None:
        self._scheduler.start()

    def stop(self) -> None:
        self._scheduler.pause()

    def every(self, seconds: Callable[[], float], work: Callable[[], None]) -> "Job":
        trigger = _AfterAPause(seconds)
        job = self._scheduler.add_job(work, trigger, coalesce=True, misfire_grace_time=None)
        return Job(self._scheduler, job.id)


class Job:
    def __init__(self, scheduler: Any, job_id: str) -> None:
        self._scheduler, self._id, self._lock = scheduler, job_id, threading.Lock()

    def run_within(self, seconds: float) -> None:
        """Bring the next run forward, if it is later than that. Not from the work itself."""
        with self._lock:
            moment = datetime.now(UTC) + timedelta(seconds=seconds)
            if moment < self._scheduler.get_job(self._id).next_run_time:
                self._scheduler.modify_job(self._id, next_run_time=moment)


class _AfterAPause(BaseTrigger):  # type: ignore[misc]
    """Counts from now. An interval trigger would list every run missed during a long sleep."""

    def __init__(self, seconds: Callable[[], float]) -> None:
        self.seconds = seconds

    def get_next_fire_time(self, previous_fire_time: datetime | None, now: datetime) -> datetime:
        return now + timedelta(seconds=self.seconds())


class _Jobs(MemoryJobStore):  # type: ignore[misc]
    """Once the clock has been set back, each job is due. It would else wait for the old time."""

    _clock_offset = float("-inf")

    def get_due_jobs(self, now: datetime) -> Any:
        before, self._clock_offset = self._clock_offset, time.time() - time.monotonic()
        if self._clock_offset < before - _CLOCK_STEP_SECONDS:
            for job in self.get_all_jobs():
                job.modify(next_run_time=now)
        return super().get_due_jobs(now)

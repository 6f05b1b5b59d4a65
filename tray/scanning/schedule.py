"""Scanning on a schedule that keeps going through sleep, clock jumps and a scan that hangs."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from apscheduler.executors.debug import DebugExecutor
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.base import BaseTrigger

from tray.base.errors import reason
from tray.base.log import log_fault
from tray.model import Snapshot
from tray.scanning.machine import Machine

STALE_SECONDS = 10
_WATCHDOG_SECONDS = 2


class _AfterAPause(BaseTrigger):  # type: ignore[misc]
    """Counts from now. An interval trigger would list every run missed during a long sleep."""

    def __init__(self, seconds: Callable[[], float]) -> None:
        self.seconds = seconds

    def get_next_fire_time(self, previous_fire_time: datetime | None, now: datetime) -> datetime:
        return now + timedelta(seconds=self.seconds())


class Schedule:
    """Calls `on_change` with each snapshot that differs from the last, from a thread of its own."""

    def __init__(
        self,
        machine: Machine,
        on_change: Callable[[Snapshot], None],
        each_tick: Callable[[], None] | None = None,
    ) -> None:
        self._machine, self._on_change, self._each_tick = machine, on_change, each_tick
        self._scheduler = BackgroundScheduler(timezone=UTC, executors={"default": DebugExecutor()})
        self._snapshot: Snapshot | None = None
        self._config = machine.settings.config
        self._publishing = threading.Lock()
        self._stopped = threading.Event()
        self._asked = True
        self._scanned_at = self._ticked_at = time.monotonic()
        self._in_tick = False

    def start(self) -> None:
        logging.getLogger("apscheduler").setLevel(logging.ERROR)
        self._job = self._scheduler.add_job(
            self._tick,
            _AfterAPause(self._pause),
            next_run_time=datetime.now(UTC),
            coalesce=True,
            misfire_grace_time=None,
        )
        self._scheduler.start()
        threading.Thread(target=self._watchdog, daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()
        if self._scheduler.running and not self._in_tick:
            self._scheduler.pause()

    def refresh(self) -> None:
        """Scan now."""
        self._asked = True
        self._run_soon()

    def _run_soon(self) -> None:
        # The scheduler holds its lock throughout a tick, and the caller must not wait for that.
        def reschedule() -> None:
            self._job.modify(next_run_time=datetime.now(UTC))

        if not self._in_tick:
            threading.Thread(target=reschedule, daemon=True).start()

    def _pause(self) -> float:
        config = self._machine.settings.config
        return min(config.files_interval, config.tmux_interval)

    def _tick(self) -> None:
        if self._stopped.is_set():
            return
        self._in_tick, self._ticked_at = True, time.monotonic()
        try:
            if self._each_tick:
                self._each_tick()
            full_interval = self._machine.settings.config.tmux_interval - self._pause() / 2
            is_due = self._ticked_at - self._scanned_at >= full_interval
            if self._asked or is_due or self._machine.files_changed():
                self._asked, self._scanned_at = False, self._ticked_at
                self._publish(self._machine.scan())
        except Exception as error:
            logging.getLogger("tray").debug("The scan failed", exc_info=True)
            self._publish_blind(f"the scan failed: {reason(error)}")
        finally:
            self._in_tick = False

    def _watchdog(self) -> None:
        while not self._stopped.wait(_WATCHDOG_SECONDS):
            quiet = time.monotonic() - self._ticked_at
            if self._in_tick and quiet > STALE_SECONDS:
                self._asked = True
                self._publish_blind("the scan does not finish")
            elif quiet > self._pause() * 1.2:
                self._run_soon()  # the clock stepped back, and the job would wait for it

    def _publish_blind(self, why: str) -> None:
        log_fault(f"Not up to date: {why}")
        last = self._snapshot or Snapshot()
        stale = tuple(replace(session, stale=True) for session in last.sessions)
        self._publish(replace(last, sessions=stale, blind_spots=(why,)))

    def _publish(self, snapshot: Snapshot) -> None:
        with self._publishing:
            config = self._machine.settings.config
            changed = snapshot != self._snapshot or config != self._config
            self._snapshot, self._config = snapshot, config
            if changed:
                self._on_change(snapshot)

"""This module watches this machine and every host, and merges what they report into one snapshot.

`AllHostsWatcher` owns the scanner for this machine, and one `_HostStream` for each host. A stream
keeps `claude-tray watch --json` running on its host, and reconnects with backoff. While a host is
silent, its sessions are shown as stale.

Points in time are on the uptime clock, unless a comment says otherwise.
"""

import threading
import time
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from tray.base import files, processes
from tray.base.errors import describe_error
from tray.hosts import answers, commands, registry, ssh
from tray.hosts.registry import Remote
from tray.model import LOCAL, Activity, CostKind, Host, Link, RebootCost, Session, Snapshot, Verdict
from tray.model.wording import state_of
from tray.scanning.machine import Machine
from tray.scanning.scanner import Scanner, Schedule

_MAX_SILENCE_SECONDS = 12  # a host that is silent for so long has missed two heartbeats
_FIRST_RETRY_SECONDS = 1
_LONGEST_RETRY_SECONDS = 20
_FUTILE_RETRY_SECONDS = 300  # after an error that only the user can fix
_STEADY_SECONDS = 10  # a connection that worked for so long resets the backoff
_THROTTLE_SECONDS = 0.02  # the pause between reads, so that a flood cannot take all the CPU


class _StaleView(NamedTuple):
    """The snapshot that is shown for a failing host, with the failure that it was made for."""

    failing_since: float
    error: str | None
    snapshot: Snapshot


class AllHostsWatcher:
    """A watcher of this machine and every host, which starts as soon as it is created."""

    def __init__(
        self,
        machine: Machine,
        schedule: Schedule,
        on_change: Callable[[Snapshot], None],
        only: str | None = None,
    ) -> None:
        """Start watching everything, or `only` the host with that name, which may be `local`.

        `on_change` is called from other threads with the merged snapshot, whenever that or the
        settings have changed.
        """
        self._settings = machine.settings
        self._on_change = on_change
        self._only = only
        self._lock = threading.RLock()
        self._is_stopped = False

        self._local_snapshot: Snapshot | None = None  # None until the first scan is done
        self._streams: dict[str, _HostStream] = {}  # by host name
        self._stale_views: dict[str, _StaleView] = {}  # by host name
        self._last_published: object = None  # the snapshots and settings behind the last call

        self._registry_path = registry.registry_path()
        self._registry_stamp: files.Stamp | None = None
        self._registry_errors = Snapshot()

        self._scanner: Scanner | None = None
        if only is None or only == LOCAL:
            self._scanner = Scanner(
                machine, schedule, on_scan=self._on_local_scan, extra_files=[self._registry_path]
            )
        else:
            self._settings.refresh()
            self._local_snapshot = Snapshot()
            self._set_hosts({only: registry.find_remote(only)})

    def stop(self) -> None:
        """End the connections to all hosts. Local scans go on until their schedule stops."""
        self._is_stopped = True
        self._set_hosts({})

    def refresh(self) -> None:
        """Scan this machine again, and retry each failing host without waiting for its backoff."""
        if self._scanner:
            self._scanner.refresh()
        for stream in list(self._streams.values()):
            stream.retry_now()

    def _on_local_scan(self, snapshot: Snapshot) -> None:
        """Keep a new snapshot of this machine, pick up any change to hosts.json, and publish."""
        if self._only is None and not self._is_stopped:
            self._reload_registry_if_changed()
        self._local_snapshot = snapshot
        self._publish()

    def _reload_registry_if_changed(self) -> None:
        """If hosts.json has changed, start and stop streams to match it, and keep its errors.

        This waits briefly for an editor that is saving the file. If the whole file is bad, the
        present hosts stay watched.
        """
        files.wait_for_editor_save(self._registry_path, self._registry_stamp)
        stamp = files.stamp(self._registry_path)
        if stamp == self._registry_stamp:
            return
        self._registry_stamp = stamp

        watched = {name: stream.remote for name, stream in self._streams.items()}
        hosts = registry.load(last_good=watched)
        self._set_hosts(hosts.remotes)
        self._registry_errors = hosts.errors_as_snapshot()

    def _set_hosts(self, remotes: dict[str, Remote]) -> None:
        """Start and stop streams so that exactly these hosts are watched."""
        with self._lock:
            for name, stream in list(self._streams.items()):
                if remotes.get(name) != stream.remote:
                    self._streams.pop(name).stop()
            for name in sorted(remotes.keys() - self._streams.keys()):
                self._streams[name] = _HostStream(remotes[name], on_update=self._publish)
                self._streams[name].start()

    def _publish(self) -> None:
        """Call `on_change` with the merged snapshot, if any part or the settings have changed.

        Nothing is published before the first scan of this machine.
        """
        with self._lock:
            if self._local_snapshot is None:
                return
            grace_cutoff = processes.uptime() - self._settings.config.host_grace
            is_offline = self._is_offline(grace_cutoff)

            parts = [self._local_snapshot, self._registry_errors]
            for stream in self._streams.values():
                parts.append(self._snapshot_to_show(stream, grace_cutoff, is_offline))

            if (parts, self._settings.config) != self._last_published:
                self._last_published = (parts, self._settings.config)
                self._on_change(self._apply_auto_reconnect_setting(Snapshot.merged(parts)))

    def _is_offline(self, grace_cutoff: float) -> bool:
        """Return True if every host is failing, and one of them since before `grace_cutoff`.

        This machine is then taken to be offline. All hosts become unreachable together, so that the
        user gets one notification.
        """
        failure_times = []
        for stream in self._streams.values():
            failing_since = stream.failing_since
            if not failing_since:
                return False
            failure_times.append(failing_since)
        return min(failure_times, default=0) < grace_cutoff

    def _snapshot_to_show(
        self, stream: "_HostStream", grace_cutoff: float, is_offline: bool
    ) -> Snapshot:
        """Return a host's latest snapshot, or a stale version of it while the host is failing.

        The stale version is cached in `_stale_views`. It marks the host as unreachable if that has
        been failing since before `grace_cutoff`, or if this machine is offline. Until then, a
        failing host without sessions is shown as a blind spot.
        """
        name = stream.remote.name
        latest = stream.snapshot or Snapshot()
        failing_since = stream.failing_since
        if failing_since is None:
            return latest

        is_unreachable = is_offline or failing_since < grace_cutoff
        error = stream.error if is_unreachable else None
        if not latest.sessions and not error:
            # Without a blind spot, the silence would be shown as "no sessions".
            why = f"{name} has not answered yet"
            unknown_cost = RebootCost(CostKind.UNKNOWN, why, host=name)
            return Snapshot(blind_spots=(why,), hosts=latest.hosts, reboot_costs=(unknown_cost,))

        # The view is kept, because a recomputed wall-clock time could differ and count as a change.
        view = self._stale_views.get(name)
        if view is None or view.failing_since != failing_since or view.error != error:
            failed_at = round(time.time() - (processes.uptime() - failing_since))
            snapshot = _stale_snapshot(latest, host=name, error=error, failed_at=failed_at)
            view = self._stale_views[name] = _StaleView(failing_since, error, snapshot)
        return view.snapshot

    def _apply_auto_reconnect_setting(self, snapshot: Snapshot) -> Snapshot:
        """Return the snapshot without any `next_try`, if automatic reconnecting is off here.

        A host cannot know that the tray here has stopped reconnecting. A watcher of only `local`
        keeps the times, since it may be reporting to the tray of another machine.
        """
        if self._only == LOCAL or self._settings.config.auto_reconnect:
            return snapshot
        sessions = tuple(
            replace(session, next_try=None) if session.next_try else session
            for session in snapshot.sessions
        )
        return replace(snapshot, sessions=sessions)


def _stale_snapshot(latest: Snapshot, host: str, error: str | None, failed_at: float) -> Snapshot:
    """Return a silent host's snapshot, in which its sessions are stale: neither healthy nor lost.

    `error` is None during the grace period. `failed_at` is a wall-clock time.
    """
    verdict = Verdict.UNREACHABLE if error else Verdict.UNKNOWN
    sessions = tuple(_stale_session(session, verdict, failed_at) for session in latest.sessions)
    hosts = (Host(host, "unreachable", error),) if error else latest.hosts
    unknown_cost = RebootCost(CostKind.UNKNOWN, f"{host} does not answer", host=host)
    return Snapshot(sessions=sessions, hosts=hosts, reboot_costs=(unknown_cost,))


def _stale_session(session: Session, verdict: Verdict, failed_at: float) -> Session:
    """Return a copy of a silent host's session, marked stale and with an unknown state.

    The copy has the given `verdict`, since the wall-clock time `failed_at`.
    """
    why = "its host does not answer"
    return replace(
        session,
        verdict=verdict,
        link=Link.UNKNOWN,
        activity=Activity.UNKNOWN,
        evidence=f"{why}. Its last known state was: {state_of(session)}",
        refusal=why,
        reconnect_refusal=None,
        prompt_is_hidden=False,
        stuck=False,
        starting=False,
        outage=False,
        next_try=None,
        since=failed_at,
        url=None,
        detail=None,
        stale=True,
    )


class _HostStream:
    """A thread that reads one host's `watch --json` stream, and reconnects whenever it ends."""

    def __init__(self, remote: Remote, on_update: Callable[[], None]) -> None:
        """Set the stream up to call `on_update` at each change, and every second while failing."""
        self.remote = remote
        self.snapshot: Snapshot | None = None  # the latest that the host has sent
        # None while the stream works. A host counts as failing until its first answer.
        self.failing_since: float | None = processes.uptime()
        self.error = "it has not answered yet"  # the cause of the latest failure

        self._on_update = on_update
        self._clock_skew = 0
        self._connection: ssh.Connection | None = None
        self._is_stopped = False
        self._wake_up = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def start(self) -> None:
        """Start the thread, which connects to the host in the background."""
        self._thread.start()

    def stop(self) -> None:
        """Kill the connection and tell the thread to end, without waiting for it."""
        self._is_stopped = True
        self._wake_up.set()
        if self._connection:
            self._connection.kill()

    def retry_now(self) -> None:
        """Cut short the wait before the next attempt to connect."""
        self._wake_up.set()

    def _run(self) -> None:
        """Connect again and again until stopped, with a growing wait between the attempts.

        Each failure is kept in `error` and `failing_since`. After a refused login or an unusable
        answer, the wait is 5 minutes.
        """
        retry_seconds = _FIRST_RETRY_SECONDS
        while not self._is_stopped:
            started_at = processes.uptime()
            try:
                self._connect()
            except Exception as error:  # whatever a host does, it is tried again
                if not self.failing_since and processes.uptime() - started_at > _STEADY_SECONDS:
                    retry_seconds = _FIRST_RETRY_SECONDS
                self.error = describe_error(error)
                self.failing_since = self.failing_since or processes.uptime()

                is_futile = isinstance(error, commands.LoginRefused | answers.UnusableAnswer)
                self._wait_before_retry(_FUTILE_RETRY_SECONDS if is_futile else retry_seconds)
                retry_seconds = min(2 * retry_seconds, _LONGEST_RETRY_SECONDS)

    def _wait_before_retry(self, seconds: int) -> None:
        """Wait this long or until woken, and call `on_update` every second."""
        for _ in range(seconds):
            if not self._is_stopped:
                self._on_update()  # the grace period may have run out
            if self._wake_up.wait(1):
                break
        self._wake_up.clear()

    def _connect(self) -> None:
        """Read the stream over a new connection, and in the end raise the error that ended it.

        If that connection gives no status, the user's ControlMaster is tried, if one is open. It is
        the last resort, because the stream would hold it open with everything that it forwards.
        """
        snapshot_before = self.snapshot
        try:
            self._read_stream(bypass_master=True)
        except ssh.Unreachable:
            has_answered = self.snapshot is not snapshot_before
            if has_answered or self._is_stopped or not ssh.has_control_master(self.remote):
                raise
            self._read_stream(bypass_master=False)

    def _read_stream(self, *, bypass_master: bool) -> None:
        """Run `watch --json` on the host, read it until it ends, and raise the cause of its end."""
        command = ssh.command_line(self.remote, "watch", "--json", "--host", LOCAL)
        connection = ssh.Connection(self.remote, command, bypass_master=bypass_master)
        self._connection = connection
        try:
            self._read_statuses(connection)
        finally:
            exit_status = connection.close()
        raise commands.connection_error(self.remote, connection, exit_status)

    def _read_statuses(self, connection: ssh.Connection) -> None:
        """Take in each new status until the connection ends or the stream is stopped.

        Raises Unreachable if the host goes silent, and `UnusableAnswer` if its status cannot be
        used.
        """
        last_heard_at = processes.uptime()
        last_status_line = None
        last_read_at = last_heard_at
        while not self._is_stopped:
            lines = connection.read_lines(1 if self.failing_since else _MAX_SILENCE_SECONDS / 4)
            if lines is None:
                return
            if processes.uptime() - last_read_at > _MAX_SILENCE_SECONDS:
                # The lines are old, and their times would give a wrong clock skew. The grace period
                # starts now, when `_run` catches the error.
                raise ssh.Unreachable("this machine has been asleep")
            last_read_at = processes.uptime()

            if status_line := self._accept_newest_status(lines, last_status_line):
                last_heard_at = processes.uptime()
                last_status_line = status_line
            else:
                limit = _MAX_SILENCE_SECONDS if last_status_line else ssh.LOGIN_SECONDS
                self._handle_silence(last_heard_at, limit)

            if lines:
                self._wake_up.wait(_THROTTLE_SECONDS)
                self._wake_up.clear()

    def _accept_newest_status(self, lines: list[bytes], previous: bytes | None) -> bytes | None:
        """Update the snapshot from the last line that is a status, and return that line.

        This clears `failing_since` and calls `on_update`. None means that no line is a status. A
        repeat of the `previous` line is a heartbeat, which is returned and changes nothing. Raises
        UnusableAnswer if the status cannot be used.
        """
        for line in reversed(lines):
            if line == previous:
                return line
            document = answers.parse_document(line, self.remote.name)
            if document is not None:
                skew = answers.clock_skew(document, self._clock_skew)
                self.snapshot = answers.parse_snapshot(document, self.remote.name, skew)
                self.failing_since = None
                self._clock_skew = skew
                self._on_update()
                return line
        return None

    def _handle_silence(self, last_heard_at: float, limit: float) -> None:
        """If the host has sent no status for `limit` seconds, mark it as failing, and raise.

        The error is Unreachable. Until then, a stream that is failing already calls `on_update`.
        """
        if processes.uptime() - last_heard_at > limit:
            # The grace period counts from the last status.
            self.failing_since = self.failing_since or last_heard_at
            raise ssh.Unreachable(f"it has sent nothing for {limit} s")
        if self.failing_since:
            self._on_update()

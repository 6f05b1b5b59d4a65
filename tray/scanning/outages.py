"""This module notices when the service cannot be reached while Claude Code still says "connected".

A tray or `watch` probes the service by each route in use, and stores an outage as a note. Every
scan, in any process, reads those notes. See docs/architecture/watching.md.
"""

import os
import threading
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

from tray.base import processes
from tray.base.errors import Refused
from tray.base.this_computer import Clock
from tray.claude import environment
from tray.judge import facts
from tray.model import Observation
from tray.store.table import Notes

if TYPE_CHECKING:
    from tray.scanning.probe import Probe

# The seconds between two probes of one route.
USUAL_PAUSE = 60
PAUSE_AFTER_A_FAILURE = 10
PAUSE_IN_AN_OUTAGE = 30

_FAILURES_FOR_AN_OUTAGE = 2
# An outage note expires, so that it does not outlast a tray that has quit.
_NOTE_LIFETIME_SECONDS = 3 * PAUSE_IN_AN_OUTAGE
_ANSWERED_NOTE = "service answered"  # holds the names of the routes that have ever answered
_OUTAGE_NOTE_PREFIX = "outage:"  # followed by a route's name; holds the time of the last failure


class Route(NamedTuple):
    """The address, proxy settings and certificates with which a session reaches the service."""

    url: str
    proxy: str = ""
    no_proxy: str = ""
    certificates: str = ""  # the path of a file with extra certificates

    @classmethod
    def for_process(cls, pid: int, url: str) -> "Route":
        """Return the route by which this process reaches `url`, according to its environment."""
        scheme, _, _ = url.partition(":")
        scheme_proxy = f"{scheme.lower()}_proxy"
        proxy_names = (scheme_proxy, scheme_proxy.upper(), "all_proxy", "ALL_PROXY")
        no_proxy_names = ("no_proxy", "NO_PROXY")
        variables = processes.environ(
            pid, (*proxy_names, *no_proxy_names, environment.EXTRA_CERTIFICATES)
        )
        return cls(
            url=url,
            proxy=_first_value(variables, proxy_names),
            no_proxy=_first_value(variables, no_proxy_names),
            certificates=variables.get(environment.EXTRA_CERTIFICATES, ""),
        )

    @property
    def name(self) -> str:
        """The checksum that stands for this route in the store. It omits a proxy's password."""
        _, _, proxy_without_login = self.proxy.rpartition("@")
        text = " ".join((self.url, proxy_without_login, self.no_proxy, self.certificates))
        return f"{zlib.crc32(os.fsencode(text)):08x}"


def _first_value(variables: Mapping[str, str], names: Iterable[str]) -> str:
    """Return the value of the first of the named variables that is not empty, or ""."""
    for name in names:
        if value := variables.get(name):
            return value
    return ""


@dataclass
class _ProbeState:
    """The progress of the probing of one route."""

    due_at: float = 0  # when to probe next, by the uptime clock
    failures: int = 0  # in a row
    probe: "Probe | None" = None


class Outages:
    """Probes the service, stores the outages that it finds, and marks the affected sessions."""

    def __init__(self, notes: Notes, clock: Clock) -> None:
        self._notes = notes
        self._clock = clock
        self._routes: dict[tuple[str, str], Route] = {}  # by process key and URL
        self._probe_states: dict[Route, _ProbeState] = {}

    def mark_affected(self, observations: list[Observation], url: str) -> list[Observation]:
        """Return the observations, with `is_in_an_outage` set on those whose route is down.

        Only connected sessions are marked. This goes by the stored outage notes, and sends no
        request. `url` is the `probe_url` setting. If it is empty, nothing is marked.
        """
        noted = self._notes.names_under(_OUTAGE_NOTE_PREFIX)
        routes_down = {route_name for route_name in noted if self._has_a_fresh_note(route_name)}
        if not (routes_down and url):
            return observations

        routes = self._routes_of_connected(observations, url)
        marked = []
        for seen in observations:
            if seen.key in routes and routes[seen.key].name in routes_down:
                seen = replace(seen, is_in_an_outage=True)
            marked.append(seen)
        return marked

    def probe_due_routes(self, observations: Iterable[Observation], url: str) -> None:
        """Start a thread to probe `url` by each due route that a connected session uses.

        The threads store what they find, and are not waited for. Routes that are no longer in use
        are forgotten. If `url` is empty, nothing is probed.
        """
        in_use = set(self._routes_of_connected(observations, url).values()) if url else set()
        self._probe_states = {
            route: self._probe_states.get(route) or _ProbeState() for route in in_use
        }
        for route, state in self._probe_states.items():
            if state.due_at <= self._clock.uptime():
                state.due_at = self._clock.uptime() + USUAL_PAUSE
                threading.Thread(target=self._probe, args=[route, state], daemon=True).start()

    def _routes_of_connected(
        self, observations: Iterable[Observation], url: str
    ) -> dict[str, Route]:
        """Return the route of each session that says it is connected, by process key.

        These routes replace the cache, so a process's environment is not read again while it stays
        connected.
        """
        cached = self._routes
        self._routes = {
            (seen.key, url): cached.get((seen.key, url)) or Route.for_process(seen.pid, url)
            for seen in observations
            if facts.says_connected(seen)
        }
        return {process_key: route for (process_key, _), route in self._routes.items()}

    def _has_a_fresh_note(self, route_name: str) -> bool:
        """Return True if this route has an outage note that is within `_NOTE_LIFETIME_SECONDS`."""
        age = self._clock.now() - (self._notes.get(_OUTAGE_NOTE_PREFIX + route_name) or 0)
        return abs(age) < _NOTE_LIFETIME_SECONDS

    def _probe(self, route: Route, state: _ProbeState) -> None:
        """Send one request by this route, wait for it, and update `state` and the stored notes.

        An answer deletes the route's outage note. A failure counts towards an outage only if the
        route has answered before.
        """
        # Imported here, which saves 2 MB in a tray whose sessions do not use Remote Control.
        from tray.scanning.probe import Probe  # noqa: PLC0415

        if state.probe is None:
            state.probe = Probe(route)
        has_ever_answered = route.name in self._notes.members(_ANSWERED_NOTE)
        try:
            state.probe.check()
            state.failures = 0
            self._notes.put(_OUTAGE_NOTE_PREFIX + route.name, None)
            if not has_ever_answered:
                self._notes.add(_ANSWERED_NOTE, [route.name])
        except Refused:
            # A route that has never answered proves nothing: a firewall may block this request
            # and still let Claude Code's through.
            if has_ever_answered:
                self._count_failure(route, state)

    def _count_failure(self, route: Route, state: _ProbeState) -> None:
        """Count a failure in `state`, and bring the next probe forward.

        From `_FAILURES_FOR_AN_OUTAGE` failures in a row on, also store or renew the outage note.
        """
        state.failures += 1
        if state.failures >= _FAILURES_FOR_AN_OUTAGE:
            state.due_at = self._clock.uptime() + PAUSE_IN_AN_OUTAGE
            self._notes.put(_OUTAGE_NOTE_PREFIX + route.name, self._clock.now())
        else:
            state.due_at = self._clock.uptime() + PAUSE_AFTER_A_FAILURE


class ServiceCheck:
    """Probes the service before an automatic reconnect. It asks only once by each route."""

    def __init__(self) -> None:
        self._refusals: dict[Route, str | None] = {}
        self._lock = threading.Lock()

    def check(self, route: Route) -> None:
        """Send a request to the service by this route, and raise Refused unless it answers.

        A route that was already tried gets its earlier result. With `probe_url` off, this passes.
        """
        if not route.url:
            return
        from tray.scanning.probe import Probe  # noqa: PLC0415 - saves an idle tray 2 MB

        with self._lock:
            if route not in self._refusals:
                self._refusals[route] = None
                try:
                    Probe(route).check()
                except Refused as error:
                    self._refusals[route] = f"{error}, so no reconnect was tried"
        if refusal := self._refusals[route]:
            raise Refused(refusal)

"""Noticing that the service cannot be reached, while Claude Code goes on saying "connected"."""

import contextlib
import os
import threading
import zlib
from collections.abc import Iterable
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

USUAL_PAUSE, PAUSE_AFTER_A_FAILURE, PAUSE_IN_AN_OUTAGE = 60, 10, 30
_FAILURES_IN_AN_OUTAGE = 2
_TRUSTED_SECONDS = 3 * PAUSE_IN_AN_OUTAGE  # so that the note of a tray that has quit runs out
_ANSWERED, _OUTAGE = "service answered", "outage:"  # notes


class Route(NamedTuple):
    """The way by which a session reaches the service."""

    url: str
    proxy: str = ""
    no_proxy: str = ""
    certificates: str = ""

    @classmethod
    def of(cls, pid: int, url: str) -> "Route":
        scheme = url.partition(":")[0].lower()
        proxies = (f"{scheme}_proxy", f"{scheme}_proxy".upper(), "all_proxy", "ALL_PROXY")
        exceptions = ("no_proxy", "NO_PROXY")
        given = processes.environ(pid, (*proxies, *exceptions, environment.EXTRA_CERTIFICATES))
        return cls(
            url=url,
            proxy=next(filter(None, map(given.get, proxies)), ""),
            no_proxy=next(filter(None, map(given.get, exceptions)), ""),
            certificates=given.get(environment.EXTRA_CERTIFICATES, ""),
        )

    @property
    def name(self) -> str:
        """What it is stored as. A proxy's password is no part of that."""
        parts = (self.url, self.proxy.rpartition("@")[2], self.no_proxy, self.certificates)
        return f"{zlib.crc32(os.fsencode(' '.join(parts))):08x}"


@dataclass
class _Asking:
    due_at: float = 0  # by the uptime clock
    failures: int = 0  # in a row
    probe: "Probe | None" = None


class Outages:
    """A tray or `watch` asks the service, and stores what it finds. Every command reads that."""

    def __init__(self, notes: Notes, clock: Clock) -> None:
        self._notes, self._clock = notes, clock
        self._routes: dict[tuple[str, str], Route] = {}  # by process and address
        self._asking: dict[Route, _Asking] = {}

    def marked(self, observations: list[Observation], url: str) -> list[Observation]:
        """Return the observations, with a mark on each whose route to the service is down."""
        down = {name for name in self._notes.keys_under(_OUTAGE) if self._is_current(name)}
        if not (down and url):
            return observations
        routes = self._routes_of(observations, url)
        return [
            replace(seen, is_in_an_outage=True)
            if seen.key in routes and routes[seen.key].name in down
            else seen
            for seen in observations
        ]

    def ask_where_due(self, observations: Iterable[Observation], url: str) -> None:
        """Ask in the background, once for each route of a session that says it is connected."""
        in_use = set(self._routes_of(observations, url).values()) if url else set()
        self._asking = {route: self._asking.get(route) or _Asking() for route in in_use}
        for route, asking in self._asking.items():
            if asking.due_at <= self._clock.uptime():
                asking.due_at = self._clock.uptime() + USUAL_PAUSE
                threading.Thread(target=self._ask, args=[route, asking], daemon=True).start()

    def _routes_of(self, observations: Iterable[Observation], url: str) -> dict[str, Route]:
        known = self._routes
        self._routes = {
            (seen.key, url): known.get((seen.key, url)) or Route.of(seen.pid, url)
            for seen in observations
            if facts.says_connected(seen)
        }
        return {key: route for (key, _), route in self._routes.items()}

    def _is_current(self, name: str) -> bool:
        return abs(self._clock.now() - (self._notes.get(_OUTAGE + name) or 0)) < _TRUSTED_SECONDS

    def _ask(self, route: Route, asking: _Asking) -> None:
        from tray.scanning.probe import Probe  # noqa: PLC0415 - without Remote Control, saves 2 MB

        asking.probe = asking.probe or Probe(route)
        has_answered = route.name in self._notes.members(_ANSWERED)
        with contextlib.suppress(Refused):
            asking.probe.check()
            asking.failures = 0
            self._notes.put(_OUTAGE + route.name, None)
            if not has_answered:
                self._notes.add(_ANSWERED, [route.name])
            return
        if not has_answered:  # a firewall may bar our request, and let Claude Code's through
            return
        asking.failures += 1
        is_an_outage = asking.failures >= _FAILURES_IN_AN_OUTAGE
        pause = PAUSE_IN_AN_OUTAGE if is_an_outage else PAUSE_AFTER_A_FAILURE
        asking.due_at = self._clock.uptime() + pause
        if is_an_outage:
            self._notes.put(_OUTAGE + route.name, self._clock.now())

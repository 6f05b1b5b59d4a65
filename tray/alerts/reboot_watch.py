"""This module carries out "Tell me when it is safe": it notices when a host is safe to reboot."""

from typing import NamedTuple

from tray.alerts.messages import Message
from tray.base.text import join_names
from tray.base.this_computer import Clock
from tray.model import LOCAL, Colour, Snapshot, planned
from tray.model.planned import RebootVerdict
from tray.store.table import NoteStore

NOTE_NAME = "awaited reboots"  # the id of this boot, and the names of the hosts
# A queued prompt, or the reply to background work that has ended, starts a turn within this time.
_STEADY_SECONDS = 3


class Changes(NamedTuple):
    """The hosts whose notification is to be shown, and those whose notification is to go."""

    safe: list[str]
    no_longer_safe: list[str]


class RebootWatch:
    """Follows the hosts that the user waits to reboot. A request lasts until this machine boots."""

    def __init__(self, notes: NoteStore) -> None:
        self.due_at: float | None = None  # when a host will have been safe for long enough
        self._notes = notes
        self._boot = Clock().boot
        self._safe_since: dict[str, float] = {}  # by awaited host
        self._announced: dict[str, RebootVerdict] = {}  # by host

    @property
    def awaited(self) -> frozenset[str]:
        """The names of the hosts about which the user wants to be told."""
        boot, hosts = self._notes.get(NOTE_NAME) or (None, ())
        return frozenset(hosts if boot == self._boot else ())

    def set_awaited(self, host: str, *, on: bool) -> None:
        """Store that the user wants to be told about this host, or with `on=False` does not."""
        hosts = self.awaited | {host} if on else self.awaited - {host}
        self._notes.put(NOTE_NAME, [self._boot, sorted(hosts)] if hosts else None)

    def update(self, snapshot: Snapshot, now: float) -> Changes:
        """Return which notifications change, end the requests that are met, and set `due_at`."""
        self._safe_since = {
            host: self._safe_since.get(host, now)
            for host in self.awaited
            if _is_wait_over(snapshot, host)
        }
        safe = [host for host, since in self._safe_since.items() if now - since >= _STEADY_SECONDS]
        for host in safe:
            self.set_awaited(host, on=False)
            del self._safe_since[host]
        due_times = (since + _STEADY_SECONDS for since in self._safe_since.values())
        self.due_at = min(due_times, default=None)

        no_longer_safe = [
            host
            for host, verdict in self._announced.items()
            if planned.reboot_verdict(snapshot, host) not in (verdict, RebootVerdict.SAFE)
        ]
        for host in no_longer_safe:
            del self._announced[host]
        for host in safe:
            self._announced[host] = planned.reboot_verdict(snapshot, host)
        return Changes(safe, no_longer_safe)


def safe_message(snapshot: Snapshot, host: str) -> Message:
    """Return the notification that this host is safe to reboot, or would be but for drafts."""
    verdict = planned.reboot_verdict(snapshot, host)
    title = str(verdict) if host == LOCAL else f"{host}: {verdict}"
    if verdict is RebootVerdict.SAFE:
        return Message(title, "A reboot would cut nothing off.", Colour.GREEN)

    keys = {cost.key for cost in planned.reboot_costs_of(snapshot, host)}
    labels = [one.label for one in snapshot.sessions if one.host == host and one.key in keys]
    body = f"No session is working. Check for unsent text in {join_names(labels)}."
    return Message(title, body, Colour.GREEN)


def safe_event(snapshot: Snapshot, host: str) -> str:
    """Return the name of the `on_alert` event that goes with `safe_message`."""
    is_safe = planned.reboot_verdict(snapshot, host) is RebootVerdict.SAFE
    return "safe_to_reboot" if is_safe else "check_for_drafts"


def _is_wait_over(snapshot: Snapshot, host: str) -> bool:
    """Return True if the host is safe to reboot, or is so but for prompts that cannot be read."""
    return planned.reboot_verdict(snapshot, host) is not RebootVerdict.NOT_YET

"""This module makes the menu's rows about updating, parking and rebooting. It does no I/O.

There is always something to say about a reboot, and nearly always something to park. So those rows
are in a submenu of the summary, and add no row to the top level.
"""

from collections.abc import Collection, Iterator, Sequence

from tray.actions import offers
from tray.actions.park import ParkIdle
from tray.actions.update import CancelUpdate, Update
from tray.base.text import join_names, one_line
from tray.desktop.commands import AwaitSafeReboot, Entry
from tray.desktop.session_rows import text_rows
from tray.model import LOCAL, CostKind, RebootCost, Snapshot, planned
from tray.model.planned import RebootVerdict

_MAX_NAMES = 12
_MAX_REASONS = 3
_ROW_WIDTH = 72
_HEADINGS = {
    CostKind.TURN: "In the middle of a turn",
    CostKind.BACKGROUND: "Background work",
    CostKind.DRAFT: "Unsent text in the prompt",
    CostKind.HELD_BACK: "Could not be resumed as it is",
    CostKind.UNKNOWN: "State unknown",
    CostKind.UNSEEN_PROMPT: "Prompts that cannot be read",
}
_KINDS_WITH_REASONS = (CostKind.HELD_BACK, CostKind.UNKNOWN)


def summary_row(snapshot: Snapshot, title: str, awaited_reboots: Collection[str]) -> Entry:
    """Return the menu's first row: the title, and whether this machine is safe to reboot.

    Its submenu has "Park idle sessions", and then what a reboot of each host would cost.
    """
    rows = []
    park = offers.for_all(ParkIdle, snapshot.sessions)
    if park.sessions:
        idle = [session for session in snapshot.sessions if session in park.sessions]
        rows += [Entry("park", planned.park_label(idle), park), Entry("rule")]

    rows += _reboot_rows(snapshot, LOCAL, is_awaited=LOCAL in awaited_reboots)
    other_hosts = [host.name for host in snapshot.hosts if host.name != LOCAL]
    if other_hosts:
        rows.append(Entry("rule"))
    for host in other_hosts:
        host_rows = tuple(_reboot_rows(snapshot, host, is_awaited=host in awaited_reboots))
        label = f"{host}: {planned.reboot_verdict(snapshot, host)}"
        rows.append(Entry(f"host/{host}", label, children=host_rows))
    return Entry(
        "summary", f"{title} · {planned.reboot_verdict(snapshot, LOCAL)}", children=tuple(rows)
    )


def update_submenu(snapshot: Snapshot) -> Iterator[Entry]:
    """Yield a row such as "9 sessions run an older Claude Code", unless none does.

    Its submenu has Update all, a way to cancel that, and how each session stands.
    """
    outdated = tuple(one for one in snapshot.sessions if one.outdated and not one.stale)
    if not outdated:
        return
    rows = []
    for action in (Update, CancelUpdate):
        request = offers.for_all(action, outdated)
        if request.sessions:
            rows.append(Entry(action.label, request.label, request))
    rows.append(Entry("rule"))
    for session in outdated:
        text = f"{session.label} — {planned.update_state_of(session)}"
        rows.append(Entry(f"{session.host}/{session.key}", one_line(text, _ROW_WIDTH)))

    label = planned.outdated_count_text(len(outdated))
    if waiting := sum(session.update_pending for session in outdated):
        label += f", {waiting} to be updated"
    yield Entry("outdated", label, children=tuple(rows))


def _reboot_rows(snapshot: Snapshot, host: str, *, is_awaited: bool) -> Iterator[Entry]:
    """Yield the rows that say what a reboot of the host would cost, if anything."""
    verdict = planned.reboot_verdict(snapshot, host)
    if verdict is RebootVerdict.SAFE:
        yield Entry("safe", "A reboot would cut nothing off.")
    elif verdict is RebootVerdict.NOT_YET:
        command = AwaitSafeReboot(host, on=not is_awaited)
        yield Entry("tell", "Tell me when it is safe", command, checked=is_awaited)

    costs = planned.reboot_costs_of(snapshot, host)
    for kind in CostKind:
        of_this_kind = [cost for cost in costs if cost.kind is kind]
        yield from _cost_rows(kind, of_this_kind, snapshot)


def _cost_rows(kind: CostKind, costs: Sequence[RebootCost], snapshot: Snapshot) -> Iterator[Entry]:
    """Yield the rows for one kind of cost: its sessions' titles, or the first few reasons.

    They are kept few, since GNOME leaves a submenu little room.
    """
    if not costs:
        return
    heading = _HEADINGS[kind]
    if kind not in _KINDS_WITH_REASONS:
        titles = {(session.host, session.key): session.title for session in snapshot.sessions}
        names = [titles.get((cost.host, cost.key or ""), cost.description) for cost in costs]
        yield from text_rows(kind, f"{heading}: {join_names(names, _MAX_NAMES)}")
        return
    for index, cost in enumerate(costs[:_MAX_REASONS]):
        yield from text_rows(f"{kind}{index}/", f"{heading}: {cost.description}")
    if len(costs) > _MAX_REASONS:
        yield Entry(f"{kind}/more", f"and {len(costs) - _MAX_REASONS} more")

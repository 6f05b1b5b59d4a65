"""Tables for the terminal. Every cell is text, never markup."""

import os
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.table import Table
from rich.text import Text

from tray.actions import offers
from tray.base import paths
from tray.base.text import count, duration, listed, plain
from tray.hosts.status import silences
from tray.model import LOCAL, AnySession, Session, Snapshot, targets, wording
from tray.model.groups import Sign, grouped, sign_of, since_of

NO_SESSIONS = (
    "No Claude Code sessions are running. Start `claude` in tmux, or in any terminal.\n"
    "For a Claude home other than ~/.claude, set CLAUDE_CONFIG_DIR, or `homes` in the settings."
)
_STYLES = {Sign.AMBER: "yellow", Sign.GREY: "dim", Sign.WORKING: "green", Sign.IDLE: "green"}
_MARKS = {sign: Text(glyph, _STYLES.get(sign, sign)) for sign, glyph in wording.GLYPHS.items()}
# A column that no row fills is left out.
_HEADINGS = {
    "session": "SESSION",
    "task": "TASK",
    "place": "PLACE",
    "state": "STATE",
    "age": "FOR",
    "folder": "FOLDER",
    "account": "ACCOUNT",
}
# Where rows are too long, these columns give way in turn, each down to this width.
_NARROWEST = (
    ("TASK", 40),
    ("FOLDER", 12),
    ("STATE", 44),
    ("TASK", 24),
    ("SESSION", 18),
    ("PLACE", 14),
    ("ACCOUNT", 12),
    ("STATE", 24),
    ("FOLDER", 6),
    ("TASK", 14),
    ("SESSION", 10),
    ("PLACE", 8),
    ("ACCOUNT", 7),
    ("STATE", 12),
    ("TASK", 4),
)


class _Row(NamedTuple):
    sign: Sign
    session: str
    task: str
    place: str
    state: str
    age: str
    folder: str
    account: str = ""


def console() -> Console:
    has_a_width = sys.stdout.isatty() or "COLUMNS" in os.environ
    return Console(highlight=False, width=None if has_a_width else 400)


def table(headings: Sequence[str], rows: Iterable[Sequence[str | Text]]) -> Table:
    grid = Table(box=None, pad_edge=False, header_style="dim", padding=(0, 1))
    for heading in headings:
        grid.add_column(
            heading, overflow="fold", no_wrap=heading in ("", "FOR", "ID", "LAST", "WHEN")
        )
    for row in rows:
        grid.add_row(*(cell if isinstance(cell, Text) else Text(plain(cell)) for cell in row))
    return grid


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str | Text]]) -> None:
    print_trimmed(table(headings, rows))


def print_trimmed(renderable: RenderableType) -> None:
    screen = console()
    with screen.capture() as captured:
        screen.print(renderable)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def status(snapshot: Snapshot) -> RenderableType:
    parts: list[RenderableType] = []
    if snapshot.sessions or snapshot.lost:
        parts += [sessions(snapshot), Text(""), Text(wording.summary(snapshot), "bold")]
    elif not snapshot.blind_spots and snapshot.worst is None:
        parts.append(Text(NO_SESSIONS))
    parts += [Text(plain(line, 3000)) for line in _advice(snapshot)]
    parts += [Text(plain(line), "yellow") for line in snapshot.blind_spots + snapshot.warnings]
    return Group(*parts)


def sessions(snapshot: Snapshot) -> Table:
    now, accounts = time.time(), wording.account_labels(snapshot.sessions)
    in_order = [session for group in grouped(snapshot.sessions).values() for session in group]
    rows = [
        _Row(
            sign=sign_of(session),
            session=name,
            task=session.task or "",
            place=session.place,
            state=", ".join(filter(None, (wording.state_of(session), wording.link_of(session)))),
            age=duration(now - since_of(session)),
            folder=paths.tilde(session.cwd),
            account=accounts.get(session.home, ""),
        )
        for session, name in wording.under_their_leads(in_order)
    ]
    rows += [
        _Row(
            sign=Sign.BLUE,
            session=lost.title,
            task=lost.task or "",
            place=lost.place,
            state=wording.state_of_lost(lost),
            age=duration(now - lost.last_seen),
            folder=paths.tilde(lost.cwd),
        )
        for lost in snapshot.lost
    ]
    shown = [field for field in _HEADINGS if any(getattr(row, field) for row in rows)]
    cells = [[_MARKS[row.sign], *(Text(plain(getattr(row, f))) for f in shown)] for row in rows]
    return _one_line_each(["", *(_HEADINGS[field] for field in shown)], cells)


def _one_line_each(headings: Sequence[str], rows: Sequence[Sequence[Text]]) -> Table:
    widths = {
        heading: max([len(heading), *(row[number].cell_len for row in rows)])
        for number, heading in enumerate(headings)
    }
    room = console().width - 2 * (len(headings) - 1)
    for heading, narrowest in _NARROWEST:
        if heading in widths:
            excess = min(sum(widths.values()) - room, widths[heading] - narrowest)
            widths[heading] -= max(excess, 0)
    grid = table(headings, rows)
    for column, width in zip(grid.columns, widths.values(), strict=True):
        column.width, column.no_wrap, column.overflow = width, True, "ellipsis"
    return grid


def _advice(snapshot: Snapshot) -> Iterable[str]:
    yield from silences(snapshot)
    for host in snapshot.hosts:
        if host.state == "down" and host.name != LOCAL:
            yield f"{host.name} is reachable, and runs no sessions."
    yield from _hints([session for session in snapshot.sessions if not session.stale])
    for session in snapshot.sessions:
        if session.last_words:
            yield f"{session.label}: {wording.quoted(session)}"
    held_back: dict[tuple[str, str], list[AnySession]] = defaultdict(list)
    for lost in snapshot.lost:
        if lost.held_back:
            held_back[lost.host, lost.held_back].append(lost)
    for (_, why), group in held_back.items():
        verb = "is" if len(group) == 1 else "are"
        yield f"{_labels(group)} {verb} held back: {why}.{_command_for(group)}"
    ready = [lost for lost in snapshot.lost if not lost.held_back]
    for name, number in Counter(lost.host for lost in ready).items():
        command = " ".join(["claude-tray resume", *_host_option(name)])
        yield f"{count(number, 'session')} can be brought back: {command}"
    yield from wording.waiting_for_terminals(ready)


def _host_option(host: str) -> list[str]:
    return [] if host == LOCAL else ["--host", host]


def _hints(sessions: Sequence[Session]) -> Iterator[str]:
    """Yield what each session asks, and one hint for each kind of problem."""
    alike: dict[tuple[str, str], list[Session]] = defaultdict(list)
    for session in sessions:
        if hint := wording.hint_of(session, with_its_place=False):
            alike[session.host, hint].append(session)
    for (_, hint), group in alike.items():
        if len(group) == 1:
            (only,) = group
            asking = f"{only.detail} — " if only.detail else ""
            yield f"{only.label}: {asking}{wording.hint_of(only)}{_command_for(group)}"
        else:
            yield from (f"{one.label}: {one.detail}" for one in group if one.detail)
            yield f"{_labels(group)}: {hint}{_command_for(group)}"


def _labels(group: Sequence[AnySession]) -> str:
    return listed([one.label for one in group], 3)


def _command_for(group: Sequence[AnySession]) -> str:
    """Return the command that mends these, which are of one host and have one problem."""
    first = group[0]
    fix = next((action for action in offers.offered(first) if not action.effect_is_visible), None)
    if fix is None or (isinstance(first, Session) and first.pending):
        return ""
    willing = offers.for_all(fix, tuple(group)).sessions
    names = [one.id[:8] if one.id else targets.target_of(one) for one in willing]
    return (
        f" (claude-tray {' '.join([fix.name, *fix.cli_flags, *_host_option(first.host), *names])})"
    )


def draw_live(snapshots: Iterator[Snapshot]) -> None:
    if sys.stdout.isatty():
        with Live(console=console(), auto_refresh=False) as live:
            for snapshot in snapshots:
                live.update(status(snapshot), refresh=True)
    last = None
    for snapshot in snapshots:
        if snapshot is not last:
            print_trimmed(status(last := snapshot))
            print()

"""Tables for the terminal. Every cell is text, never markup."""

import os
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.table import Table
from rich.text import Text

from tray.actions import offers
from tray.base import paths
from tray.base.text import count, duration, plain
from tray.hosts.survey import silences
from tray.model import LOCAL, Session, Snapshot, Subject, targets, wording
from tray.model.standing import Sign, grouped, sign_of, since_of

NO_SESSIONS = (
    "No Claude Code sessions are running. Start `claude` in tmux, or in any terminal.\n"
    "For a Claude home other than ~/.claude, set CLAUDE_CONFIG_DIR, or `homes` in the settings."
)
_STYLES = {Sign.AMBER: "yellow", Sign.GREY: "dim", Sign.WORKING: "green", Sign.IDLE: "green"}
_MARKS = {sign: Text(glyph, _STYLES.get(sign, sign)) for sign, glyph in wording.GLYPHS.items()}
# Where rows are too long, these columns give way in turn, each down to this width.
_NARROWEST = (
    ("FOLDER", 12),
    ("SESSION", 18),
    ("PLACE", 14),
    ("ACCOUNT", 12),
    ("STATE", 24),
    ("FOLDER", 6),
    ("SESSION", 10),
    ("PLACE", 8),
    ("ACCOUNT", 7),
    ("STATE", 12),
)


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
    parts += [Text(plain(line, 600)) for line in _advice(snapshot)]
    parts += [Text(plain(line), "yellow") for line in snapshot.blind_spots + snapshot.warnings]
    return Group(*parts)


def sessions(snapshot: Snapshot) -> Table:
    now, accounts = time.time(), wording.account_labels(snapshot.sessions)
    in_order = [session for group in grouped(snapshot.sessions).values() for session in group]
    rows = [
        (
            sign_of(session),
            name,
            session.place,
            ", ".join(filter(None, (wording.state_of(session), wording.link_of(session)))),
            duration(now - since_of(session)),
            paths.tilde(session.cwd),
            accounts.get(session.home, ""),
        )
        for session, name in wording.under_their_leads(in_order)
    ]
    for lost in snapshot.lost:
        ago, folder = duration(now - lost.last_seen), paths.tilde(lost.cwd)
        rows.append(
            (Sign.BLUE, lost.title, lost.place, wording.state_of_lost(lost), ago, folder, "")
        )
    headings = ["", "SESSION", "PLACE", "STATE", "FOR", "FOLDER"] + ["ACCOUNT"] * bool(accounts)
    cells = [[_MARKS[sign], *(Text(plain(text)) for text in texts)] for sign, *texts in rows]
    return _one_line_each(headings, [row[: len(headings)] for row in cells])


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
    for session in snapshot.sessions:
        if (hint := wording.hint_of(session)) and not session.stale:
            asking = f"{session.detail} — " if session.detail else ""
            yield f"{session.label}: {asking}{hint}{_command_for(session)}"
    for session in snapshot.sessions:
        if session.last_words:
            yield f"{session.label}: {wording.quoted(session)}"
    for lost in snapshot.lost:
        if lost.held_back:
            yield f"{lost.label} is held back: {lost.held_back}.{_command_for(lost)}"
    ready = [lost for lost in snapshot.lost if not lost.held_back]
    for name, number in Counter(lost.host for lost in ready).items():
        command = " ".join(["claude-tray resume", *_host_option(name)])
        yield f"{count(number, 'session')} can be brought back: {command}"
    yield from wording.waiting_for_terminals(ready)


def _host_option(host: str) -> list[str]:
    return [] if host == LOCAL else ["--host", host]


def _command_for(session: Subject) -> str:
    fix = next((action for action in offers.offered(session) if not action.is_plain_to_see), None)
    if fix is None or (isinstance(session, Session) and session.pending):
        return ""
    host = _host_option(session.host)
    target = session.id[:8] if session.id else targets.target_of(session)
    return f" (claude-tray {' '.join([fix.name, *fix.flags, *host, target])})"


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

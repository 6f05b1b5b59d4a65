"""This module draws tables for the terminal, above all the report of `status` and `watch`.

That report is a table of sessions, followed by a summary and advice on what to do. Every cell is
passed to rich as `Text`, so that a session's name is never read as markup.
"""

import os
import shlex
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.table import Table
from rich.text import Text

from tray.actions import offers
from tray.base import paths
from tray.base.text import count_noun, format_duration, join_names, one_line
from tray.hosts.status import unreachable_messages
from tray.model import (
    LOCAL,
    Absent,
    AnySession,
    Session,
    Snapshot,
    hints,
    planned,
    targets,
    wording,
)
from tray.model.groups import Sign, sessions_by_group, shown_state_since, sign_of

_NO_SESSIONS = (
    "No Claude Code sessions are running. Start `claude` in tmux, or in any terminal.\n"
    "If yours keep their files outside ~/.claude, add that folder to `homes` in the settings."
)
# The other signs are named after a colour that rich knows.
_STYLES = {Sign.AMBER: "yellow", Sign.GREY: "dim", Sign.WORKING: "green", Sign.IDLE: "green"}
_MARKS = {sign: Text(glyph, _STYLES.get(sign, sign)) for sign, glyph in wording.GLYPHS.items()}
# The columns of the table of sessions, by their field in `_SessionRow`.
_HEADING_BY_FIELD = {
    "session": "SESSION",
    "task": "TASK",
    "place": "PLACE",
    "state": "STATE",
    "age": "FOR",
    "folder": "FOLDER",
    "account": "ACCOUNT",
}
# While the table of sessions is too wide, these columns shrink in turn, each down to this width.
_SHRINK_STEPS = (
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
_UNWRAPPED_HEADINGS = ("", "FOR", "ID", "LAST", "WHEN")
_COLUMN_GAP = 2  # one space of padding on each side
_WIDTH_WITHOUT_TERMINAL = 400
_MAX_ADVICE_LENGTH = 3000


class _SessionRow(NamedTuple):
    """The cells of one row in the table of sessions."""

    sign: Sign
    session: str
    task: str
    place: str
    state: str
    age: str
    folder: str
    account: str = ""


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str | Text]]) -> None:
    """Print a table without borders, in which long cells wrap."""
    print_trimmed(_make_table(headings, rows))


def print_trimmed(renderable: RenderableType) -> None:
    """Print a table or text as `as_text` gives it."""
    print(as_text(renderable))


def as_text(renderable: RenderableType) -> str:
    """Render a table or text for stdout, without the spaces that rich leaves at the line ends."""
    console = _make_console()
    with console.capture() as captured:
        console.print(renderable)
    return "\n".join(line.rstrip() for line in captured.get().splitlines())


def draw_live(snapshots: Iterator[Snapshot]) -> None:
    """Redraw the status report in place for each snapshot, until the iterator ends.

    If stdout is not a terminal, each new snapshot's report is printed below the last instead.
    """
    if sys.stdout.isatty():
        with Live(console=_make_console(), auto_refresh=False) as live:
            for snapshot in snapshots:
                live.update(status_report(snapshot), refresh=True)
        return

    previous = None
    for snapshot in snapshots:
        if snapshot is not previous:
            print_trimmed(status_report(snapshot))
            print()
        previous = snapshot


def _make_console() -> Console:
    """Return a console for stdout. It is very wide for a pipe or a file, unless COLUMNS is set."""
    has_width = sys.stdout.isatty() or "COLUMNS" in os.environ
    return Console(highlight=False, width=None if has_width else _WIDTH_WITHOUT_TERMINAL)


def _make_table(headings: Sequence[str], rows: Iterable[Sequence[str | Text]]) -> Table:
    """Return a table without borders, in which long cells wrap."""
    table = Table(box=None, pad_edge=False, header_style="dim", padding=(0, 1))
    for heading in headings:
        table.add_column(heading, overflow="fold", no_wrap=heading in _UNWRAPPED_HEADINGS)
    for row in rows:
        cells = [cell if isinstance(cell, Text) else Text(one_line(cell)) for cell in row]
        table.add_row(*cells)
    return table


def status_report(snapshot: Snapshot, *, lists_closed: bool = False) -> RenderableType:
    """Return all that `status` prints: the sessions, a summary, advice and warnings.

    Closed sessions are left out, unless `lists_closed` is set.
    """
    if not lists_closed:
        snapshot = replace(snapshot, closed=())
    parts: list[RenderableType] = []
    if targets.all_sessions_in(snapshot):
        parts += [sessions_table(snapshot), Text(""), Text(wording.summary(snapshot), "bold")]
    elif not snapshot.blind_spots and snapshot.worst is None:
        parts.append(Text(_NO_SESSIONS))
    parts += [Text(one_line(line, _MAX_ADVICE_LENGTH)) for line in _advice_lines(snapshot)]
    parts += [Text(one_line(line), "yellow") for line in snapshot.blind_spots + snapshot.warnings]
    return Group(*parts)


def sessions_table(snapshot: Snapshot) -> Table:
    """Return a table with one line for each session, the running ones first. No column is empty."""
    rows = _session_rows(snapshot)
    fields = [field for field in _HEADING_BY_FIELD if any(getattr(row, field) for row in rows)]

    headings = ["", *(_HEADING_BY_FIELD[field] for field in fields)]
    cells = []
    for row in rows:
        texts = [Text(one_line(getattr(row, field))) for field in fields]
        cells.append([_MARKS[row.sign], *texts])
    return _make_truncating_table(headings, cells)


def _session_rows(snapshot: Snapshot) -> list[_SessionRow]:
    """Return a row for each session, group by group, and then for each that does not run."""
    now = time.time()
    accounts = wording.account_labels(snapshot.sessions)
    in_order = [
        session for group in sessions_by_group(snapshot.sessions).values() for session in group
    ]

    rows = []
    for listed in wording.with_teammates_indented(in_order):
        session = listed.session
        state_and_link = (wording.state_of(session), wording.link_label(session))
        row = _SessionRow(
            sign=sign_of(session),
            session=listed.name,
            task=session.task or "",
            place=session.place,
            state=", ".join(part for part in state_and_link if part),
            age=format_duration(now - shown_state_since(session)),
            folder=paths.with_tilde(session.cwd),
            account=accounts.get(session.home, ""),
        )
        rows.append(row)
    for absent in (*snapshot.lost, *snapshot.parked, *snapshot.closed):
        row = _SessionRow(
            sign=Sign.BLUE if absent.is_lost else Sign.IDLE,
            session=absent.title,
            task=absent.task or "",
            place=absent.place,
            state=wording.state_of_absent(absent),
            age=format_duration(now - absent.last_seen),
            folder=paths.with_tilde(absent.cwd),
        )
        rows.append(row)
    return rows


def _make_truncating_table(headings: Sequence[str], rows: Sequence[Sequence[Text]]) -> Table:
    """Return a table in which each row takes one line, with cells cut short to fit the terminal.

    Only the columns in `_SHRINK_STEPS` are narrowed, each no further than its last width there.
    """
    widths = {}
    for index, heading in enumerate(headings):
        widest_cell = max((row[index].cell_len for row in rows), default=0)
        widths[heading] = max(len(heading), widest_cell)

    available = _make_console().width - _COLUMN_GAP * (len(headings) - 1)
    for heading, min_width in _SHRINK_STEPS:
        excess = sum(widths.values()) - available
        if excess > 0 and heading in widths and widths[heading] > min_width:
            widths[heading] = max(widths[heading] - excess, min_width)

    table = _make_table(headings, rows)
    for column, width in zip(table.columns, widths.values(), strict=True):
        column.width = width
        column.no_wrap = True
        column.overflow = "ellipsis"
    return table


def _advice_lines(snapshot: Snapshot) -> Iterator[str]:
    """Yield the lines below the table: about hosts, problems, replies, losses and updates."""
    yield from unreachable_messages(snapshot)
    for host in snapshot.hosts:
        if host.state == "down" and host.name != LOCAL:
            yield f"{host.name} is reachable, and runs no sessions."
    yield from _problem_hints([session for session in snapshot.sessions if not session.stale])
    for session in snapshot.sessions:
        if session.last_words:
            yield f"{session.label}: {wording.quoted_reply(session)}"
    yield from _lost_session_hints(snapshot.lost)
    yield from _update_hints(snapshot.sessions)


def _problem_hints(sessions: Sequence[Session]) -> Iterator[str]:
    """Yield what each session is asking, and each distinct hint once for each host.

    A hint is followed by the commands that fix the problem, if there are any.
    """
    by_host_and_hint: dict[tuple[str, str], list[Session]] = defaultdict(list)
    for session in sessions:
        if hint := hints.hint_of(session, include_place=False):
            by_host_and_hint[session.host, hint].append(session)

    for (_host, hint), group in by_host_and_hint.items():
        if len(group) == 1:
            (session,) = group
            question = f"{session.detail} — " if session.detail else ""
            yield f"{session.label}: {question}{hint}"
        else:
            for session in group:
                if session.detail:
                    yield f"{session.label}: {session.detail}"
            yield f"{_list_labels(group)}: {hint}"
        yield from _fix_commands(group)


def _lost_session_hints(lost_sessions: Sequence[Absent]) -> Iterator[str]:
    """Yield why lost sessions are held back, how to resume the others, and what those wait for."""
    by_host_and_reason: dict[tuple[str, str], list[Absent]] = defaultdict(list)
    for lost in lost_sessions:
        if lost.held_back:
            by_host_and_reason[lost.host, lost.held_back].append(lost)
    for (_host, why), group in by_host_and_reason.items():
        verb = "is" if len(group) == 1 else "are"
        line = f"{_list_labels(group)} {verb} held back: {why}."
        if group[0].files_unavailable:  # no command helps
            line = f"{line} {hints.UNAVAILABLE_FILES_ADVICE}"
        yield line
        yield from _fix_commands(group)

    resumable = [lost for lost in lost_sessions if not lost.held_back]
    for host, number in Counter(lost.host for lost in resumable).items():
        yield f"{count_noun(number, 'session')} can be resumed."
        yield _command_line("Resume all", ["resume", "--apply"], host)
    yield from wording.terminal_wait_lines(resumable)


def _update_hints(sessions: Sequence[Session]) -> Iterator[str]:
    """Yield how to update each host's outdated sessions, and why each pending update waits."""
    outdated = [session for session in sessions if session.outdated and not session.stale]
    not_pending = Counter(session.host for session in outdated if not session.update_pending)
    for host, number in not_pending.items():
        yield f"{planned.outdated_count_text(number)}."
        yield _command_line("Update all", ["restart", "--outdated", "--apply"], host)
    for session in outdated:
        if session.update_pending:
            yield f"The update of {session.label} {planned.update_state_of(session)}."


def _fix_commands(sessions: Sequence[AnySession]) -> Iterator[str]:
    """Yield a line for each command that fixes these sessions, after the name of its button.

    The sessions must be on one host and have the same problem. Nothing is yielded if the fix is
    already pending.
    """
    first = sessions[0]
    if isinstance(first, Session) and first.pending:
        return
    for fix in offers.offered(first):
        if fix.effect_is_visible:  # such as Show or Dismiss, which do not fix the problem
            continue
        to_fix = offers.request_for(fix, tuple(sessions)).sessions
        arguments = [fix.name, *fix.cli_flags, *map(targets.short_target_of, to_fix)]
        yield _command_line(fix.label_for(first), arguments, first.host)


def _command_line(button: str, arguments: Sequence[str], host: str) -> str:
    """Return a line such as "→ Resume all: claude-tray resume --apply", for this host."""
    words = [paths.APP, *arguments]
    if host != LOCAL:
        words += ["--host", host]
    return f"→ {button}: {shlex.join(words)}"


def _list_labels(sessions: Sequence[AnySession]) -> str:
    """Return the first three sessions' labels, joined by commas, and "and 2 more" for the rest."""
    return join_names([session.label for session in sessions], 3)

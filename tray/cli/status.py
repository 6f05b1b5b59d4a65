"""The `status` command.

The snapshot as one line for a status bar.
"""

import html
import json

import click

from tray.base.errors import UsageError
from tray.base.text import plain
from tray.cli.common import (
    Call,
    format_option,
    host_option,
    json_option,
    print_json,
    say,
    status_json,
)
from tray.hosts.status import scan_all_hosts
from tray.model import Colour, Snapshot, wording
from tray.model.groups import Group, Sign, grouped

_TMUX_COLOURS = {Colour.AMBER: "yellow", Colour.GREY: "default"}
_MOST_TOOLTIP_LINES = 20


@click.command()
@json_option
@format_option
@host_option
@click.pass_obj
def status(call: Call, as_json: bool, bar: str | None, host: str | None) -> None:
    """List every session on every host, worst first."""
    _check_choice(bar, as_json)
    snapshot = scan_all_hosts(call.machine, host)
    if bar:
        say(_status_bar_line(bar, snapshot))
    elif as_json:
        print_json(status_json(snapshot, host))
        for warning in snapshot.warnings:
            say(warning, err=True)
    else:
        from tray.cli import tables  # noqa: PLC0415 - JSON is spared its imports

        tables.print_trimmed(tables.status(snapshot))


def _check_choice(bar: str | None, as_json: bool) -> None:
    if bar and as_json:
        raise UsageError("--format and --json cannot be used together")


def _status_bar_line(bar: str, snapshot: Snapshot) -> str:
    """The summary has no text of the user's, so only the tooltip needs escapes."""
    colour, summary = snapshot.colour, wording.summary(snapshot)
    sign = wording.GLYPHS[Sign(colour)]
    if bar == "tmux":
        ground = _TMUX_COLOURS.get(colour, colour)
        return f"#[bg={ground}{',fg=black' * (ground != 'default')}] {sign} #[default] {summary}"
    if bar == "waybar":
        tooltip = html.escape("\n".join(_news(snapshot)) or summary, quote=False)
        fields = {"text": f"{sign} {summary}", "tooltip": tooltip, "class": colour, "alt": colour}
        return json.dumps(fields)
    return summary


def _news(snapshot: Snapshot) -> list[str]:
    groups = grouped(snapshot.sessions)
    groups.pop(Group.IDLE, None)
    lines = [*snapshot.blind_spots, *snapshot.warnings]
    for session in (session for group in groups.values() for session in group):
        name = wording.with_its_task(session, 30)
        said = session.detail or wording.quoted(session)
        lines.append(f"{name} — {wording.state_of(session)}{f': {said}' if said else ''}")
    return [plain(line, 150) for line in lines[:_MOST_TOOLTIP_LINES]]

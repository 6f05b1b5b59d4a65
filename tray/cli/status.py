"""This module has the command `status`, and the status bar line that `watch` also prints."""

import html
import json

import click

from tray.base.errors import UsageError
from tray.base.text import one_line
from tray.cli.common import (
    Call,
    format_option,
    host_option,
    json_option,
    print_json,
    say,
    status_json,
    targets_argument,
)
from tray.hosts.status import scan_all_hosts
from tray.model import Colour, Snapshot, wording
from tray.model.groups import Group, Sign, sessions_by_group
from tray.model.targets import only_these

# The other colours have the same name in tmux.
_TMUX_COLOURS = {Colour.AMBER: "yellow", Colour.GREY: "default"}
_MAX_TOOLTIP_LINES = 20
_MAX_TOOLTIP_LINE_LENGTH = 150


@click.command()
@targets_argument
@json_option
@format_option
@host_option
@click.pass_obj
def status(
    call: Call, targets: tuple[str, ...], as_json: bool, bar_format: str | None, host: str | None
) -> None:
    """List your sessions, with those that need you first.

    This covers every host. With TARGETs, it lists only those sessions.
    """
    check_output_options(bar_format, as_json)
    snapshot = scan_all_hosts(call.machine, host, with_memory=as_json)
    if targets:
        snapshot = only_these(targets, snapshot)
    if bar_format:
        say(status_bar_line(bar_format, snapshot))
    elif as_json:
        print_json(status_json(snapshot, host))
        for warning in snapshot.warnings:
            say(warning, err=True)
    else:
        from tray.cli import tables  # noqa: PLC0415 - slow to import, and only needed here

        tables.print_trimmed(tables.status_report(snapshot, lists_closed=bool(targets)))


def check_output_options(bar_format: str | None, as_json: bool) -> None:
    """Raise UsageError if both --format and --json are given."""
    if bar_format and as_json:
        raise UsageError("--format and --json cannot be used together")


def status_bar_line(bar_format: str, snapshot: Snapshot) -> str:
    """Return a summary of the snapshot as one line, in the format "tmux", "waybar" or "line"."""
    colour = snapshot.colour
    summary = wording.summary(snapshot)  # has none of the user's text, and so needs no escaping
    glyph = wording.GLYPHS[Sign(colour)]

    if bar_format == "tmux":
        background = _TMUX_COLOURS.get(colour, colour)
        style = "bg=default" if background == "default" else f"bg={background},fg=black"
        return f"#[{style}] {glyph} #[default] {summary}"
    if bar_format == "waybar":
        tooltip = html.escape("\n".join(_tooltip_lines(snapshot)) or summary, quote=False)
        fields = {"text": f"{glyph} {summary}", "tooltip": tooltip, "class": colour, "alt": colour}
        return json.dumps(fields)
    return summary


def _tooltip_lines(snapshot: Snapshot) -> list[str]:
    """Return waybar's tooltip lines: blind spots, warnings, and each session that is not idle.

    Only the first 20 are returned, each cut to 150 characters.
    """
    lines = [*snapshot.blind_spots, *snapshot.warnings]
    for group, sessions in sessions_by_group(snapshot.sessions).items():
        if group is Group.IDLE:
            continue
        for session in sessions:
            line = f"{wording.label_with_task(session, 30)} — {wording.state_of(session)}"
            if detail := session.detail or wording.quoted_reply(session):
                line += f": {detail}"
            lines.append(line)
    return [one_line(line, _MAX_TOOLTIP_LINE_LENGTH) for line in lines[:_MAX_TOOLTIP_LINES]]

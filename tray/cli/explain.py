"""This module has the commands `explain` and `log`, which account for verdicts and actions."""

from pathlib import Path

import click

from tray.cli import tables
from tray.cli.common import Call, json_option, print_json, say, target_argument
from tray.cli.host_option import on_any_host
from tray.judge import describe
from tray.model import json_format, targets
from tray.scanning import captures

_LOG_FIELD_BY_HEADING = {
    "WHEN": "at",
    "ACTION": "action",
    "SESSION": "title",
    "PLACE": "position",
    "RESULT": "result",
    "DETAIL": "message",
}


@click.command()
@target_argument
@click.option(
    "--save",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Save the observation as a capture for a bug report, with the conversation blanked.",
)
@click.option("--keep-text", is_flag=True, help="With --save, keep the text on the screen.")
@json_option
@on_any_host
@click.pass_obj
def explain(call: Call, target: str, save: Path | None, keep_text: bool, as_json: bool) -> None:
    """Say why a session has its verdict."""
    snapshot = call.machine.take_snapshot(with_memory=True)
    session = targets.resolve(target, snapshot, snapshot.sessions)
    reasons = describe.explanation_of(session)
    if save:
        captures.save(session, save, keep_text=keep_text)

    if as_json:
        print_json(json_format.document(**json_format.session_json(session), reasons=reasons))
        return
    say(f"{session.label}: {session.verdict}")
    for heading, text in reasons.items():
        say(f"  {heading + ':':<12}{text}")
    if save:
        say(f"Saved to {save}. Read it before you share it.")


@click.command()
@click.option("-n", "--limit", default=30, type=click.IntRange(1, 10**6), help="How many entries.")
@json_option
@on_any_host
@click.pass_obj
def log(call: Call, limit: int, as_json: bool) -> None:
    """List what claude-tray did, or refused to do."""
    entries = list(reversed(call.machine.action_log.entries(limit)))  # oldest first
    if as_json:
        print_json(json_format.document(entries=entries))
    elif not entries:
        say("Nothing has been done yet.")
    else:
        tables.print_table(list(_LOG_FIELD_BY_HEADING), map(_log_cells, entries))


def _log_cells(entry: json_format.Json) -> list[str]:
    """Return a log entry's row for the table. An entry without a title shows the session's name."""
    fields = {"title": entry.get("name")} | entry
    return [str(fields.get(field) or "") for field in _LOG_FIELD_BY_HEADING.values()]

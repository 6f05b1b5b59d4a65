"""This module has the commands `explain` and `log`, which account for verdicts and actions."""

from pathlib import Path

import click

from tray.base.text import local_time
from tray.cli import tables
from tray.cli.common import Call, json_option, limit_option, print_json, say, target_argument
from tray.cli.host_option import on_any_host_printed_here
from tray.judge import describe
from tray.model import LOCAL, json_format, targets
from tray.model.wording import aimed_at_host, state_of
from tray.scanning import captures

_LOG_FIELD_BY_HEADING = {
    "WHEN": "at",
    "ACTION": "action",
    "SESSION": "title",
    "PLACE": "position",
    "RESULT": "result",
    "DETAIL": "message",
}


def _print_explanation(document: json_format.Json) -> None:
    """Print the document of `explain` as text, and say where a capture was saved."""
    host = document["host"]
    session = json_format.session_from_json(document, host, skew=0)
    say(f"{session.label}: {state_of(session)} ({session.verdict})")
    reasons = document["reasons"] | {"since": local_time(document["since"])}
    for heading, text in reasons.items():
        say(f"  {heading + ':':<12}{aimed_at_host(text, host)}")

    if saved_to := click.get_current_context().params["save"]:
        where = "" if host == LOCAL else f" on {host}"
        say(f"Saved to {saved_to}{where}. Read it before you share it.")


@click.command()
@target_argument
@click.option(
    "--save",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Save its screen and state for a bug report, with the conversation's text blanked out.",
)
@click.option("--keep-text", is_flag=True, help="With --save, do not blank out the text.")
@json_option
@on_any_host_printed_here(_print_explanation)
@click.pass_obj
def explain(call: Call, target: str, save: Path | None, keep_text: bool, as_json: bool) -> None:
    """Say why a session is shown in its present state."""
    snapshot = call.machine.take_snapshot(with_memory=True)
    session = targets.resolve(target, snapshot, snapshot.sessions)
    reasons = describe.explanation_of(session)
    if save:
        captures.save(session, save, keep_text=keep_text)

    document = json_format.document(**json_format.session_json(session), reasons=reasons)
    if as_json:
        print_json(document)
    else:
        _print_explanation(document)


def _print_log(document: json_format.Json) -> None:
    """Print the document of `log` as a table."""
    if document["entries"]:
        tables.print_table(list(_LOG_FIELD_BY_HEADING), map(_log_cells, document["entries"]))
    else:
        say("Nothing has been done yet.")


def _log_cells(entry: json_format.Json) -> list[str]:
    """Return a log entry's row for the table. An entry without a title shows the session's name."""
    fields = {"title": entry.get("name")} | entry | {"at": local_time(entry.get("at"))}
    return [str(fields.get(field) or "") for field in _LOG_FIELD_BY_HEADING.values()]


@click.command()
@limit_option(default=30)
@json_option
@on_any_host_printed_here(_print_log)
@click.pass_obj
def log(call: Call, limit: int, as_json: bool) -> None:
    """List what claude-tray did, or refused to do."""
    entries = list(reversed(call.machine.action_log.entries(limit)))  # oldest first
    document = json_format.document(entries=entries)
    if as_json:
        print_json(document)
    else:
        _print_log(document)

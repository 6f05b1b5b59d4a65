"""This module has the commands `sessions`, `show` and `history`, which read past conversations."""

import contextlib
import heapq
import itertools
import re
import time
from pathlib import Path

import click

from tray.base import paths
from tray.base.text import format_duration, from_iso, local_time, one_line
from tray.claude.transcripts.history import Prompt, prompt_history, text_with_pastes
from tray.claude.transcripts.post_mortem import post_mortem
from tray.claude.transcripts.summary import summarize
from tray.cli import tables
from tray.cli.common import Call, json_option, limit_option, print_json, say
from tray.cli.host_option import on_any_host, on_any_host_printed_here
from tray.model import Snapshot, json_format
from tray.scanning import conversations

_CHARACTERS_BEFORE_MATCH = 20
_HEADING_WIDTH = 14  # in the output of `show`


@click.command()
@limit_option(default=50)
@json_option
@on_any_host
@click.pass_obj
def sessions(call: Call, limit: int, as_json: bool) -> None:
    """List your past and running conversations in all projects, newest first."""
    machine = call.machine
    snapshot = machine.take_snapshot()
    states = conversations.states_by_id(snapshot)
    transcripts = conversations.all_transcripts(machine.homes())
    # A conversation that is live, crashed, lost or parked is listed even beyond the limit.
    shown = [
        path
        for index, path in enumerate(transcripts)
        if limit == 0 or index < limit or path.stem in states
    ]
    rows = _conversation_rows(shown, snapshot, states)
    older = len(transcripts) - len(shown)

    if as_json:
        print_json(json_format.document(sessions=rows, older=older))
    elif not rows:
        say("No conversations were found in " + ", ".join(map(paths.with_tilde, machine.homes())))
    else:
        headings = ["ID", "STATE", "LAST", "TURNS", "FOLDER", "TITLE"]
        tables.print_table(headings, map(_conversation_cells, rows))
        if older:
            say(f"Older conversations: {older}. To list them too, add --limit 0.")


def _conversation_rows(
    transcripts: list[Path], snapshot: Snapshot, states: dict[str, str]
) -> list[json_format.Json]:
    """Read the transcripts, and return a JSON summary of each, after the sessions that have none.

    `states` has the state of each conversation that is not "past", by id. A transcript that cannot
    be read is left out, as is a session that has no id yet.
    """
    rows = []
    ids_with_transcript = {path.stem for path in transcripts}
    for session in snapshot.sessions:
        if session.id and session.id not in ids_with_transcript:
            summary = conversations.summary_without_transcript(session)
            rows.append(json_format.summary_json(summary, states[session.id]))
    for path in transcripts:
        with contextlib.suppress(OSError):
            rows.append(json_format.summary_json(summarize(path), states.get(path.stem, "past")))
    return rows


def _conversation_cells(row: json_format.Json) -> list[str]:
    """Return a conversation's row for the table, from its JSON summary."""
    age = format_duration(time.time() - (from_iso(row["updated_at"]) or 0))
    title = one_line(row["title"] or row["first_message"] or "", 60)
    folder = paths.with_tilde(row["cwd"] or "")
    return [row["id"][:8], row["state"], f"{age} ago", str(row["turns"]), folder, title]


def _print_last_activity(document: json_format.Json) -> None:
    """Print the document of `show` as text, with a heading for each fact that is known."""
    result = document["result_tail"]
    if result is None and document["last_tool"]:
        result = "none, since it had not finished"
    interrupted = "yes, by Esc or by a signal" if document["interrupted"] else None

    facts = {
        "conversation": f"{document['id']} ({document['state']})",
        "last written": local_time(document["last_at"]) or None,
        "last tool": document["last_tool"],
        "command": document["command"],
        "exit code": document["exit_code"],
        "result": result,
        "final reply": document["final_reply"],
        "interrupted": interrupted,
        "transcript": paths.with_tilde(document["path"]),
    }
    for heading, value in facts.items():
        if value is not None:
            indented = str(value).strip().replace("\n", "\n" + " " * _HEADING_WIDTH)
            say(f"{heading}:".ljust(_HEADING_WIDTH) + indented)


@click.command()
@click.argument("conversation", metavar="ID")
@json_option
@on_any_host_printed_here(_print_last_activity)
@click.pass_obj
def show(call: Call, conversation: str, as_json: bool) -> None:
    """Say what a conversation was last doing: its last tool call, result and reply.

    ID is the start of an id that `sessions` lists, or any other TARGET. To go to a session, as the
    menu's Show does, use `attach`.
    """
    machine = call.machine
    snapshot = machine.take_snapshot()
    path = conversations.transcript_for(
        conversation, snapshot, homes=machine.homes(), records=machine.ledger.records()
    )
    state = conversations.states_by_id(snapshot).get(path.stem, "past")
    fields = json_format.post_mortem_json(post_mortem(path))  # with any tokens masked
    document = json_format.document(id=path.stem, state=state, path=str(path), **fields)
    if as_json:
        print_json(document)
    else:
        _print_last_activity(document)


def _print_prompts(document: json_format.Json) -> None:
    """Print the document of `history` as a table, with each prompt cut to where TEXT matches."""
    text = click.get_current_context().params["text"]
    if document["prompts"]:
        cells = (_prompt_cells(row, text) for row in document["prompts"])
        tables.print_table(["WHEN", "ID", "FOLDER", "PROMPT"], cells)
    elif text:
        say(f"No prompt contains {one_line(text)}.")
    else:
        say("No prompts have been recorded.")


@click.command()
@click.argument("text", default="")
@limit_option(default=50)
@json_option
@on_any_host_printed_here(_print_prompts)
@click.pass_obj
def history(call: Call, text: str, limit: int, as_json: bool) -> None:
    """Search the prompts that you have typed or pasted, newest first.

    TEXT matches in upper and lower case. Without it, all prompts are listed.
    """
    machine = call.machine
    machine.take_snapshot()  # the scan finds the Claude homes
    # Several homes can share one history file, which must be searched only once.
    home_by_history_file = {(home / "history.jsonl").resolve(): home for home in machine.homes()}
    histories = [prompt_history(home, text) for home in home_by_history_file.values()]
    newest_first = heapq.merge(*histories, key=lambda prompt: -prompt.at)
    prompts = itertools.islice(newest_first, limit or None)

    document = json_format.document(prompts=[json_format.prompt_json(one) for one in prompts])
    if as_json:
        print_json(document)
    else:
        _print_prompts(document)


def _prompt_cells(row: json_format.Json, search_text: str) -> list[str]:
    """Return a prompt's row for the table, from its JSON."""
    prompt = Prompt(
        text=row["text"],
        at=from_iso(row["at"]) or 0,
        project=row["project"],
        session_id=row["session_id"],
        pasted=tuple(row["pasted"]),
    )
    return [
        local_time(row["at"]),
        (prompt.session_id or "")[:8],
        paths.with_tilde(prompt.project),
        _excerpt(prompt, search_text),
    ]


def _excerpt(prompt: Prompt, search_text: str) -> str:
    """Return the prompt from just before `search_text`, or all of it if that is near its start.

    It is also returned whole if there is no match. Pasted text is included only if the typed text
    does not match.
    """
    words = [re.escape(word) for word in search_text.split()]
    pattern = re.compile(r"\s+".join(words), re.IGNORECASE)
    text = prompt.text if pattern.search(prompt.text) else text_with_pastes(prompt)

    match = pattern.search(text)
    start = match.start() - _CHARACTERS_BEFORE_MATCH if match else 0
    # Cut only if that drops more than _CHARACTERS_BEFORE_MATCH characters.
    is_worth_cutting = start > _CHARACTERS_BEFORE_MATCH
    return "…" + text[start:] if is_worth_cutting else text

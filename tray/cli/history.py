"""Commands about past conversations: sessions, show, history."""

import contextlib
import heapq
import itertools
import re
import time

import click

from tray.base import paths
from tray.base.text import duration, from_iso, iso, plain
from tray.claude.transcripts.history import Prompt, in_full, prompt_history
from tray.claude.transcripts.post_mortem import post_mortem
from tray.claude.transcripts.summary import summarize
from tray.cli import tables
from tray.cli.common import Call, json_option, print_json, say
from tray.cli.host_option import on_any_host
from tray.model import json_format
from tray.scanning import conversations

_BEFORE_A_MATCH = 20

limit_option = click.option(
    "-n", "--limit", default=50, type=click.IntRange(0, 10**9), help="How many; 0 is all."
)


@click.command()
@limit_option
@json_option
@on_any_host
@click.pass_obj
def sessions(call: Call, limit: int, as_json: bool) -> None:
    """List past and live conversations across projects, newest first."""
    machine = call.machine
    now = machine.take_snapshot()
    states = conversations.states(now)
    found = conversations.all_transcripts(machine.homes())
    shown = [p for n, p in enumerate(found) if n < (limit or len(found)) or p.stem in states]
    rows = []
    for path in shown:
        with contextlib.suppress(OSError):
            rows.append(json_format.summary_json(summarize(path), states.get(path.stem, "past")))
    filed = {path.stem for path in shown}
    unfiled = (s for s in now.sessions if s.id and s.id not in filed)
    rows = [
        json_format.summary_json(conversations.summary_without_transcript(s), states[s.id or ""])
        for s in unfiled
    ] + rows
    if as_json:
        print_json(json_format.document(sessions=rows, older=len(found) - len(shown)))
    elif not rows:
        say("No conversations were found in " + ", ".join(map(paths.tilde, machine.homes())))
    else:
        tables.print_table(["ID", "STATE", "LAST", "TURNS", "FOLDER", "TITLE"], map(_row, rows))
        if older := len(found) - len(shown):
            say(f"And {older} older; --limit 0 lists all.")


def _row(row: json_format.Json) -> list[str]:
    ago = duration(time.time() - (from_iso(row["updated_at"]) or 0))
    title = plain(row["title"] or row["first_message"] or "", 60)
    folder = paths.tilde(row["cwd"] or "")
    return [row["id"][:8], row["state"], f"{ago} ago", str(row["turns"]), folder, title]


@click.command()
@click.argument("conversation", metavar="ID")
@json_option
@on_any_host
@click.pass_obj
def show(call: Call, conversation: str, as_json: bool) -> None:
    """Say what a conversation was last doing: its last tool, result and reply."""
    machine = call.machine
    now = machine.take_snapshot()
    path = conversations.transcript_for(
        conversation, now, machine.homes(), machine.ledger.records()
    )
    found, state = post_mortem(path), conversations.states(now).get(path.stem, "past")
    fields = {
        "id": path.stem,
        "state": state,
        "path": str(path),
        **json_format.post_mortem_json(found),
    }
    if as_json:
        print_json(json_format.document(**fields))
        return
    unanswered = "none: it had not finished" if found.last_tool else None
    marker = "the marker is there, which does not prove that anyone meant it"
    lines = {
        "conversation": f"{path.stem} ({state})",
        "last written": fields["last_at"],
        "last tool": found.last_tool,
        "command": fields["command"],
        "exit code": found.exit_code,
        "result": unanswered if found.result_tail is None else fields["result_tail"],
        "final reply": fields["final_reply"],
        "interrupted": marker if found.interrupted else None,
        "transcript": paths.tilde(path),
    }
    for heading, value in lines.items():
        if value is not None:
            say(f"{heading + ':':<14}" + str(value).strip().replace("\n", "\n" + " " * 14))


@click.command()
@click.argument("text", default="")
@limit_option
@json_option
@on_any_host
@click.pass_obj
def history(call: Call, text: str, limit: int, as_json: bool) -> None:
    """Search all that you have typed or pasted, in any case. Newest first."""
    machine = call.machine
    machine.take_snapshot()
    homes = {(home / "history.jsonl").resolve(): home for home in machine.homes()}.values()
    merged = heapq.merge(*(prompt_history(home, text) for home in homes), key=lambda p: -p.at)
    prompts = list(itertools.islice(merged, limit or None))
    if as_json:
        print_json(json_format.document(prompts=[json_format.prompt_json(p) for p in prompts]))
    elif not prompts:
        say(f"No prompt holds {plain(text)}." if text else "No prompts have been recorded.")
    else:
        rows = (
            [iso(p.at), (p.session_id or "")[:8], paths.tilde(p.project), _excerpt(p, text)]
            for p in prompts
        )
        tables.print_table(["WHEN", "ID", "FOLDER", "PROMPT"], rows)


def _excerpt(prompt: Prompt, text: str) -> str:
    """From just before the match, which can lie deep in a paste."""
    pattern = re.compile(r"\s+".join(map(re.escape, text.split())), re.IGNORECASE)
    whole = prompt.text if pattern.search(prompt.text) else in_full(prompt)
    start = found.start() - _BEFORE_A_MATCH if (found := pattern.search(whole)) else 0
    return "…" + whole[start:] if start > _BEFORE_A_MATCH else whole

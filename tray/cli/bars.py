"""The snapshot as one line for a status bar."""

import html
import json

from tray.base.errors import UsageError
from tray.base.text import plain
from tray.model import Colour, Snapshot, wording
from tray.model.standing import Sign, Standing, grouped

_TMUX_COLOURS = {Colour.AMBER: "yellow", Colour.GREY: "default"}
_MOST_TOOLTIP_LINES = 20


def check_choice(bar: str | None, as_json: bool) -> None:
    if bar and as_json:
        raise UsageError("--format and --json cannot be used together")


def line_for(bar: str, snapshot: Snapshot) -> str:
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
    groups.pop(Standing.IDLE, None)
    lines = [*snapshot.blind_spots, *snapshot.warnings]
    for session in (session for group in groups.values() for session in group):
        name = wording.with_its_task(session, 30)
        said = session.detail or wording.quoted(session)
        lines.append(f"{name} — {wording.state_of(session)}{f': {said}' if said else ''}")
    return [plain(line, 150) for line in lines[:_MOST_TOOLTIP_LINES]]

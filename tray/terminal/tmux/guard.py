"""Checking a pane and acting on it in one step of the server."""

from tray.terminal.panes import ExpectedPane, Pane, Row
from tray.terminal.tmux.client import Client, command, condition, pattern

_ACTED, _HAS_A_TWIN = "acted", "twin"
_SAMPLE_BYTES = 180  # tmux gives a format only the start of a buffer


def only_if(client: Client, pane: Pane, expected: ExpectedPane, action: str) -> bool:
    """True if it acted."""
    action, holds = f"{action} ; {_say(_ACTED)}", condition(pane, expected)
    if (row := expected.row) is None:
        return _ACTED in client.script(pane.socket, _if(pane, holds, action))
    # A search gives only the first row that matches, and counts from 1.
    found = f"#{{C/r:{_matching(row)}}}"
    twin = _if(pane, found, _say(_HAS_A_TWIN))
    on_that_row = _if(pane, f"#{{==:{found},{row.number + 1}}}", action, twin)
    said = client.script(pane.socket, _if(pane, holds, on_that_row))
    if _HAS_A_TWIN in said:
        said = client.script(pane.socket, _if(pane, holds, _through_a_buffer(pane, row, action)))
    return _ACTED in said


def delaying_keys(pane: Pane, seconds: float) -> str:
    """A command that puts a wait in the queue of whoever views the pane, where keys queue too.

    `run-shell` takes no client: it picks the latest one of the pane that the caller is inside.
    """
    wait = command("run-shell", "-d", str(seconds))
    return _if(pane, "#{window_active_clients}", command("run-shell", "-b", "-C", wait))


def _through_a_buffer(pane: Pane, row: Row, action: str) -> str:
    """Only the newest unnamed buffer can be tested. The limit is raised, to push out no other."""
    start = row.text.encode()[:_SAMPLE_BYTES].decode(errors="ignore")
    wanted = row._replace(text=start, is_whole=row.is_whole and start == row.text)
    test = f"#{{m/r:{_matching(wanted, end='.n$')},#{{buffer_sample}}}}"
    line, tidy = str(row.number), command("delete-buffer")
    steps = (
        command("set-option", "-sF", "buffer-limit", "#{e|+:#{buffer-limit},1}"),
        command("capture-pane", "-t", pane.id, "-S", line, "-E", line),
        command("set-option", "-sF", "buffer-limit", "#{e|-:#{buffer-limit},1}"),
        _if(pane, test, f"{tidy} ; {action}", tidy),
    )
    return " ; ".join(steps)


def _matching(row: Row, end: str = "$") -> str:
    return f"^{pattern(row.text)}" + (f"[^!-~]*{end}" if row.is_whole else "")


def _if(pane: Pane, test: str, *branches: str) -> str:
    return command("if-shell", "-F", "-t", pane.id, test, *branches)


def _say(word: str) -> str:
    return command("display-message", "-p", word)

import pytest
from bench.panes import replay

from tray.claude.screen import Screen
from tray.terminal.tmux import client, panes


@pytest.mark.parametrize("moved_by", [0, -1, 1, 500])
def test_a_glance_tells_a_suggestion_from_a_draft_wherever_the_cursor_was_listed(world, moved_by):
    suggested, draft = (
        replay(world, 1, f"358-{name}")[0].pane.id
        for name in ("idle-suggestion", "draft-cursor-start")
    )
    socket = client.default_socket()
    rows = {pane: y + moved_by for pane, y in panes.list_panes(socket).cursor_rows.items()}

    glanced, whole = panes.glance(socket, {"%99": 3} | rows), panes.capture(socket, rows)

    assert {pane: Screen(seen).lines for pane, seen in glanced.items()} == {
        pane: Screen(seen).lines for pane, seen in whole.items()
    }
    assert Screen(glanced[suggested]).is_empty and not Screen(glanced[draft]).is_empty

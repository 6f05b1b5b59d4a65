import pytest
from bench.panes import replay

from tray.claude.screen import Screen
from tray.terminal import supported_terminals
from tray.terminal.tmux import Tmux


def test_a_capture_tells_a_suggestion_from_a_draft_and_skips_a_pane_that_is_gone(world):
    suggested, draft = (
        replay(world, 1, f"358-{name}")[0].pane.id
        for name in ("idle-suggestion", "draft-cursor-start")
    )
    tmux = Tmux()

    captures = tmux.capture(tmux.current_socket(None), ["%99", suggested, draft])

    empty = {pane: Screen(capture).is_empty for pane, capture in captures.items()}
    assert empty == {suggested: True, draft: False}


@pytest.mark.macos
def test_the_capture_that_an_action_goes_by_names_the_program_in_the_foreground(world):
    wanted = replay(world, 1)[0].pane.id
    terminals = supported_terminals()
    socket = Tmux().current_socket(None)

    capture = terminals.capture(terminals.panes_at("tmux", socket)[wanted])

    assert capture.program == "claude"
    assert Screen(capture).is_empty

from bench.panes import replay

from tray.claude.screen import Screen
from tray.terminal.tmux import Tmux


def test_a_capture_tells_a_suggestion_from_a_draft_and_skips_a_pane_that_is_gone(world):
    suggested, draft = (
        replay(world, 1, f"358-{name}")[0].pane.id
        for name in ("idle-suggestion", "draft-cursor-start")
    )
    tmux = Tmux()

    captures = tmux.capture(tmux.socket_for(None), ["%99", suggested, draft])

    empty = {pane: Screen(capture).is_empty for pane, capture in captures.items()}
    assert empty == {suggested: True, draft: False}

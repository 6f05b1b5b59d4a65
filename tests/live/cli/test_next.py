import time

from support.world import TRAY, recipe, until


def test_it_goes_round_the_red_the_waiting_and_the_finished_longest_waiting_first(world):
    world.claude(status="busy"), world.claude(link="held"), world.claude()
    finished = world.claude(say="hello")
    later, earlier = world.claude(), world.claude(question="Go?")
    world.cli("status")
    later.set(question="Stop?")
    dropped = world.claude(link="dropped")
    world.viewer(world.shell("elsewhere"))

    visited = [world.cli("next").returncode or world.viewed()[0] for _ in range(8)]

    order = [claude.pane.id for claude in (dropped, earlier, later)]
    assert visited == [*order, finished.pane.id, *order, order[0]]
    assert not any(claude.keys_received() for claude in (dropped, earlier, later, finished))


def test_a_drop_that_comes_in_the_middle_of_a_round_is_next(world):
    first, _, well = world.claude(question="Go?"), world.claude(question="Go?"), world.claude()
    world.viewer(world.shell("elsewhere"))
    world.cli("next")
    assert world.viewed() == [first.pane.id]

    well.set(link="dropped")
    world.cli("next")

    assert world.viewed() == [well.pane.id]


def test_with_nobody_to_go_to_it_says_so(world):
    world.claude()

    done = world.cli("next")

    assert (done.returncode, done.stdout) == (0, "No session needs you.\n")


def test_the_tmux_key_switches_the_client_that_pressed_it_and_opens_no_terminal(world):
    opened = world.program("xterm")
    world.program("claude-tray", f'DISPLAY=:99 TERMINAL=xterm {TRAY} "$@"; echo $? >>"$0.log"')
    asking, idle = world.claude(question="Go?"), world.shell()
    (world.root / "recipe").write_text(recipe("bind"))
    world.tmux("source-file", world.root / "recipe")
    world.viewer(idle)
    attached_at = int(world.tmux("list-clients", "-F", "#{client_activity}"))
    until(lambda: time.time() > attached_at + 1, "a later second, as tmux dates keys no finer")
    types = world.viewer(world.shell("elsewhere"))

    types(b"\x02N")

    until((world.root / "bin/claude-tray.log").exists, "the command")
    assert world.viewed() == [asking.pane.id] * 2
    assert (asking.pane.get("pane_in_mode"), opened()) == ("0", "")

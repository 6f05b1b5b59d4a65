"""The real Claude Code in the real kitty."""

from support.desktop import Desktop
from support.kitty import Kitty
from support.resuming import results
from support.world import leader_of, need, until
from tray import restore, revive, scan


def test_a_drop_reconnect_a_power_cut_and_resume_all(world, real):
    need("Xvfb")
    world.bind()
    desktop = Desktop(world)
    desktop.start_display()
    kitty = Kitty(world).start()
    api = real.start("--name", "api", "--remote-control", "--model", "opus", pane=kitty.shell())
    web = real.start("--name", "web", "--permission-mode", "plan", pane=kitty.shell("web"))
    ids = [real.converse(pane) for pane in (api, web)]
    api.type("half a thought")
    api.shows("half a thought")

    real.drop(api)
    until(lambda: scan().worst == "reconnectable", "the drop to show")
    reconnected = revive(["api"], apply=True)

    assert [outcome.message for outcome in reconnected] == ["reconnected with one keystroke"]
    assert real.connected(api) and "❯\xa0half a thought" in api.screen()

    until(lambda: scan().colour == "green")
    assert [s.turn for s in scan().sessions if s.name == "web"] == ["finished"]
    world.reboot()
    desktop.start_display()
    assert results(restore(apply=True)) == ["done", "done"]

    kitty.socket, files = f"{world.runtime}/kitty-0", world.session_files()
    _, api, web = kitty.windows()
    assert [leader_of(files[one]["pid"]) for one in ids] == [api.pid, web.pid]
    api.shows("Lab reply."), api.shows("Opus"), web.shows("plan mode on")
    until(lambda: [s.verdict for s in scan().sessions] == ["connected", "local_only"], scan)

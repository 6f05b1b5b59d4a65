"""The real Claude Code on the doubles of Herdr, whose screens have no cursor."""

import pytest

from support.hc import Hc
from support.herdr import Herdr
from support.resuming import results
from support.world import leader_of, until
from tray import restore, revive, scan


@pytest.mark.parametrize("double", [Hc, Herdr])
def test_a_drop_reconnect_a_power_cut_and_resume_all(world, real, double):
    world.bind()
    terminal = double(world).start()
    pane = real.start("--name", "api", "--remote-control", pane=terminal.shell())
    session_id = real.converse(pane)

    real.drop(pane)
    until(lambda: scan().worst == "reconnectable", "the drop to show")
    assert results(revive(apply=True)) == ["done"] and real.connected(pane)

    until(lambda: scan().colour == "green")
    world.reboot()
    terminal.start()
    assert results(restore(apply=True)) == ["done"]
    assert leader_of(world.session_files()[session_id]["pid"]) == pane.pid


def test_what_herdr_resumed_without_its_mode_is_restarted_with_it(world, real):
    herdr = Herdr(world).start()
    flags = "--permission-mode", "plan", "--disallowedTools", "Bash"
    pane = real.start("--name", "api", *flags, pane=herdr.shell())
    pane.report(real.converse(pane))
    scan()
    world.reboot()
    herdr.start()

    (bare,) = until(lambda: [s for s in scan().sessions if s.activity == "ready"], scan, 60)
    done = world.cli("restart", "--with-its-flags", "--apply")

    assert "--disallowedTools Bash" in bare.lacks and done.returncode == 0, done.stdout
    pane.shows("plan mode on")
    assert real.file(pane)["pid"] != bare.pid and scan().colour == "green"

"""Upgrading under the real tray of release 0.1.0, which has kept its store under an XDG folder."""

from pathlib import Path

from contract.release import install_the_release
from doubles import darwin

from support.world import until
from tray import restore, scan
from tray.base import processes
from tray.ledger.record import ledger_table
from tray.store.database import Store


def test_its_lost_session_is_kept_and_its_shifted_one_is_known(world):
    old, lost = install_the_release(world), world.claude(say="hello")
    script = Path(old)  # which is to keep the mock on its path
    script.write_text(script.read_text().replace("PYTHONPATH=", "PYTHONPATH=$PYTHONPATH:"))
    world.run(old, "status")
    world.reboot()
    tray = world.spawn(old, "run")
    until(lambda: "before the restart" in tray.output(), tray.output)
    darwin.set_the_clock(2)
    live = world.claude(say="hello")
    earlier = ledger_table(Store(world.home / ".local/state/claude-tray/store.sqlite"))
    shifted = until(lambda: earlier.read().get(live.id), "its record").process
    assert processes.by_key(shifted) is None

    assert world.cli("renew").returncode == 0

    assert tray.wait(20) == 0 and [one.id for one in scan().lost] == [lost.id]
    assert processes.by_key(world.ledger()[live.id].process).pid == live.pid
    assert [outcome.id for outcome in restore()] == [lost.id]
    assert "has quit" in world.cli("quit").stdout

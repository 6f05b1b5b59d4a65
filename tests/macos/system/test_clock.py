"""Setting a Mac's clock moves the time of its boot, and with it all that psutil dates."""

import contextlib
import json
import sqlite3
import time

import psutil
import pytest
from doubles import macos_system

from support.resuming import lose, results
from support.world import until
from tray import Verdict, restore, revive, scan
from tray.base import processes
from tray.setup import running_tray
from tray.store import migrations
from tray.store.database import Store
from tray.store.table import Notes

STEPS = pytest.mark.parametrize("step", [1, -1, 7, -7, 3600, -3600])


def test_psutil_itself_shifts_a_start(world):
    pid = world.claude().pid
    before = psutil.Process(pid).create_time()

    macos_system.set_the_clock(7)

    assert psutil.MACOS and not processes.HAS_PROC
    assert psutil.Process(pid).create_time() == before + 7


@STEPS
def test_a_live_session_is_not_lost_and_gets_no_twin(world, step):
    claude = world.claude(say="hello")
    (before,) = scan().sessions

    macos_system.set_the_clock(step)

    world.run_hook(claude)
    for snapshot in (scan(), scan()):  # in this process, which is older than the step
        assert [one.key for one in snapshot.sessions] == [before.key] and not snapshot.lost
    assert [one["key"] for one in world.json("status")["sessions"]] == [before.key]
    assert results(restore(apply=True)) == []
    world.cli("resume", "--apply", claude.id)
    assert world.stand_ins() == {claude.pid}


@STEPS
def test_the_rate_guard_holds_in_every_process(world, step):
    claude = world.claude(say="hello", link="dropped")
    assert revive(apply=True)[0].ok
    claude.set(link="dropped")
    typed = claude.keys_received()

    macos_system.set_the_clock(step)

    assert "try again in" in revive(apply=True)[0].message
    assert "try again in" in world.cli("reconnect", "--json", "--apply").stdout
    assert claude.keys_received() == typed


@pytest.mark.parametrize("step", [7, -3600])
def test_a_running_tray_that_resumes_by_itself_starts_no_twin(world, step):
    world.configure('resume = "auto"')
    first, tray = world.claude(say="hello"), world.start_tray()
    before = until(lambda: world.ledger().get(first.id), "its record")

    macos_system.set_the_clock(step)

    second = world.claude(say="hello")
    until(lambda: second.id in world.ledger(), "a scan after the step")
    assert running_tray.find_process(Notes(Store())).pid == tray.pid
    assert world.cli("quit").returncode == 0 and tray.wait(20) == 0
    after = world.ledger()[first.id]
    assert after.state == "running" and after.run[:3] == before.run[:3]
    assert world.stand_ins() == {first.pid, second.pid}


def test_a_session_is_resumed_beside_panes_that_seem_to_be_from_the_future(world):
    claude = lose(world)
    world.shell("other")

    macos_system.set_the_clock(-3600)

    assert results(restore(apply=True)) == ["done"] and world.find(claude.id)


def test_a_wrapper_keeps_a_child_that_seems_older_than_itself(world):
    shell = world.shell()
    macos_system.set_the_clock(-3600)

    claude = world.claude(pane=shell)

    assert claude.pid in processes.descendants(int(shell.get("pane_pid")))


def test_a_session_is_known_by_its_start_and_not_by_when_it_says_it_began(world):
    claude = world.claude(link="up", started=(time.time() - 3600) * 1000)

    assert claude.file["procStart"].endswith(time.strftime("%Y", time.gmtime()))
    assert scan().worst is Verdict.CONNECTED


def test_a_file_of_an_earlier_process_with_that_pid_gets_no_keys(world):
    claude = world.claude(link="dropped")
    with world.frozen(claude.pid):
        claude.path.write_text(json.dumps(claude.file | {"procStart": "Thu Jan  1 09:00:00 2026"}))

        assert [one.id for one in scan().sessions if one.id] == []


def in_format_1(record):
    fields = {name: getattr(record, name) for name in ("id", "name", "home", "cwd", "state")}
    fields |= {"boot": record.run.boot, "process": record.run.process}
    return fields | {"seat": record.place.saved_pane._asdict(), "host_process": record.place.server}


@pytest.mark.parametrize("shift", [0, 1, 3600])
def test_what_the_earlier_release_stored_still_names_its_processes(world, shift):
    crashed, claude = world.claude(say="hello"), world.claude(say="hello", link="dropped")
    assert revive(apply=True)[0].ok
    claude.set(link="dropped")
    crashed.kill()
    scan()
    before = world.ledger()
    with contextlib.closing(sqlite3.connect(Store().path)) as database, database:
        for record in before.values():
            row = [json.dumps(in_format_1(record)), record.id]
            database.execute("UPDATE ledger SET body = ? WHERE key = ?", row)
        for key in (before[claude.id].run.process, before[claude.id].place.server):
            pid, start = key.split("-")
            swap = {"old": key, "new": f"{pid}-{float(start) + shift:.3f}"}
            for table in ("ledger", "memory", "attempts"):
                change = "key = replace(key, :old, :new), body = replace(body, :old, :new)"
                database.execute(f"UPDATE {table} SET {change}", swap)
        database.execute("PRAGMA user_version = 1")

    scan()

    assert "try again in" in world.cli("reconnect", "--json", "--apply", claude.id).stdout
    states = {key: (one.state, one.run.process) for key, one in world.ledger().items()}
    assert states == {key: (one.state, one.run.process) for key, one in before.items()}


def test_a_later_process_with_the_same_pid_is_not_taken_for_a_shifted_one(world):
    process = processes.by_pid(world.claude().pid)
    keys = [f"p{process.pid}-{float(process.start) + off:.3f}" for off in (-60, 60.5)]

    assert list(map(migrations.corrected_process_key, keys)) == keys


def test_a_new_boot_is_told_by_its_id(world):
    claude = world.claude(say="hello")
    scan()
    before = world.ledger()[claude.id].run.boot
    world.reboot()
    macos_system.change(boot="another")

    assert results(restore(apply=True)) == ["done"]
    assert before and world.ledger()[claude.id].run.boot == "another"


def test_a_mac_stays_itself_under_another_name_and_is_told_from_another_mac(world):
    claude = lose(world)

    macos_system.change(name="dhcp-17.cafe.example")
    assert [one.id for one in scan().lost] == [claude.id]

    macos_system.change(name="studio.local", hardware="another Mac")
    assert not scan().lost

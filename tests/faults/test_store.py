import contextlib
import json
import os
import random
import shutil
import sqlite3
import stat
import subprocess
import time
from pathlib import Path

import pytest

from support.world import OUTER, TRAY, unavailable, until
from tray import restore, revive, scan
from tray.scanning.machine import Machine
from tray.store.database import Store
from tray.store.table import Notes


def kill_while_writing(world, process, chance):
    """SIGKILL at a random point after its transaction has begun. True if that was left open."""
    journal, deadline = world.state / "store.sqlite-journal", time.monotonic() + 20
    store = world.state / "store.sqlite"
    before = store.stat().st_mtime_ns
    while not journal.exists() and store.stat().st_mtime_ns == before:
        assert time.monotonic() < deadline, "it wrote nothing"
    delay = time.perf_counter() + chance.random() ** 2 * 0.002
    while time.perf_counter() < delay:
        pass
    process.kill()
    process.wait()
    return journal.exists()


def check_whole(world, committed):
    with contextlib.closing(sqlite3.connect(world.state / "store.sqlite")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    (world.state / "store.sqlite-journal").unlink(missing_ok=True)  # SQLite found it was not hot
    assert committed <= world.ledger().keys()
    committed |= world.ledger().keys()


@pytest.mark.parametrize("victim", ["tray", "hook"])
def test_a_hundred_sigkills_while_writing_lose_nothing(world, victim):
    sessions, chance, cut = [world.claude() for _ in range(3)], random.Random(victim), 0
    scan()
    committed = {claude.id for claude in sessions}
    for number in range(100):
        if victim == "tray":
            sessions[0].set(id=f"conversation-{number}")
            process = world.spawn(TRAY, "run")
        else:
            env = {"CLAUDE_PID": str(sessions[0].pid)}
            process = world.spawn(TRAY, "hook", env=env, stdin=subprocess.PIPE)
            process.stdin.write(json.dumps({"session_id": f"conversation-{number}"}).encode())
            process.stdin.close()
        cut += kill_while_writing(world, process, chance)
        check_whole(world, committed)

    print(f"{victim}: {cut} of 100 kills left a transaction open")
    assert cut and not list(world.state.glob("*damaged*"))


def full(world):
    tiny = Path(OUTER["HOME"], "tiny")
    if not tiny.is_mount():
        unavailable("a disk to fill is made only under tests/run, with namespaces")
    world.setenv(XDG_STATE_HOME=str(tiny))
    with contextlib.suppress(OSError):
        (tiny / "filler").write_bytes(bytes(2**20))
    return (tiny / "filler").unlink


def read_only(world):
    world.state.mkdir(parents=True, mode=0o500)
    return lambda: world.state.chmod(0o700)


def too_new(world):
    world.state.mkdir(parents=True)
    store = world.state / "store.sqlite"
    with contextlib.closing(sqlite3.connect(store)) as database:
        database.execute("PRAGMA user_version = 99")
    before = store.read_bytes()

    def mend():
        assert store.read_bytes() == before
        store.unlink()

    return mend


@pytest.mark.parametrize(
    ("fault", "cause"),
    [(full, "disk is full"), (read_only, "Permission denied"), (too_new, "newer")],
)
def test_a_store_out_of_order_is_one_message_and_watching_goes_on(world, fault, cause):
    claude, mend = world.claude(say="hello", link="dropped"), fault(world)
    tray = world.start_tray()

    until(lambda: "lost Remote Control" in tray.output(), tray.output)
    claude.set(question="Go?")
    until(lambda: "waiting for you" in tray.output(), tray.output)
    claude.set(question="")
    assert tray.output().count(cause) == 1 and "Traceback" not in tray.output(), tray.output()
    assert cause in revive(apply=True)[0].refusal and claude.keys_received() == b""

    mend()
    until(lambda: claude.id in world.ledger(), "what was held in memory to be stored")
    assert revive(apply=True)[0].ok


@pytest.mark.parametrize("command", ["snooze", "mute api"])
@pytest.mark.parametrize("fault", [full, read_only, too_new])
def test_a_snooze_or_mute_that_cannot_be_stored_says_so(world, fault, command):
    world.claude(name="api")
    mend = fault(world)

    done = world.cli(*command.split())
    mend()

    assert (done.returncode, done.stdout) == (1, "") and "cannot be used" in done.stderr


def test_a_table_sees_the_writes_of_its_own_process_and_of_others(world):
    store = Store()
    mine, beside_it, elsewhere = Notes(store), Notes(store), Notes(Store())

    for number, writer in enumerate([mine, beside_it, elsewhere] * 3):
        writer.put("count", number)
        assert [notes.get("count") for notes in (mine, beside_it, elsewhere)] == [number] * 3


def test_a_corrupt_store_is_set_aside_and_a_running_tray_forgets_nothing(world):
    claude = world.claude(say="hello")
    scan()
    world.reboot()
    machine = Machine()
    assert machine.take_snapshot().lost

    (world.state / "store.sqlite").write_bytes(b"not a database" * 100)

    (warning,) = machine.take_snapshot().warnings
    (kept,) = world.state.glob("store.sqlite.damaged-*")
    assert kept.name in warning and kept.read_bytes() == b"not a database" * 100
    assert machine.take_snapshot().warnings == ()
    assert [outcome.id for outcome in restore()] == [claude.id]


@pytest.mark.quick
def test_a_command_that_finds_the_store_corrupt_says_so(world):
    world.claude()
    scan()
    (world.state / "store.sqlite").write_bytes(b"not a database" * 100)

    assert world.cli("status").stdout.count("store was damaged") == 1


def test_a_row_with_wrong_types_hides_nothing(world):
    claude = world.claude()
    scan()
    row = {"id": "x", "name": 5, "home": None, "cwd": [], "state": "lost"}
    with contextlib.closing(sqlite3.connect(world.state / "store.sqlite")) as database, database:
        database.execute("INSERT INTO ledger VALUES ('x', ?)", [json.dumps(row)])

    assert [session.id for session in scan().sessions] == [claude.id]


def test_state_is_for_its_owner_only(world):
    world.claude(link="dropped")
    world.start_tray()
    revive(apply=True)

    found = [world.state, *world.state.rglob("*")]

    assert len(found) > 3 and not [p for p in found if stat.S_IMODE(p.stat().st_mode) & 0o077]


@pytest.mark.parametrize("another_writes_first", [False, True])
@pytest.mark.parametrize("loss", ["emptied", "deleted", "cut short"])
def test_a_store_that_is_lost_under_a_running_tray_is_filled_again(
    world, loss, another_writes_first
):
    lost, machine, store = world.claude(say="hello"), Machine(), world.state / "store.sqlite"
    scan()
    world.reboot()
    machine.notes.add("muted", [lost.id])
    assert machine.take_snapshot().lost

    if loss == "deleted":
        shutil.rmtree(world.state)
    else:
        os.truncate(store, 0 if loss == "emptied" else 5000)
    running = world.claude()
    if another_writes_first:
        scan()

    assert [one.id for one in machine.take_snapshot().lost] == [lost.id]
    assert world.ledger().keys() == {lost.id, running.id}
    assert Machine().notes.members("muted") == {lost.id}


def test_a_tray_that_ends_just_after_its_store_was_emptied_forgets_nothing(world):
    lost = world.claude(say="hello")
    scan()
    world.reboot()
    world.configure("[intervals]\ntmux = 300")
    tray = world.start_tray()
    until(lambda: "running before" in tray.output(), tray.output)

    os.truncate(world.state / "store.sqlite", 0)
    tray.terminate()

    assert tray.wait(30) == 0 and [one.id for one in scan().lost] == [lost.id]

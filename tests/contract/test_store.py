"""A store that release 0.1.0 wrote opens whole."""

import contextlib
import json
import os
import re
import shutil
import sqlite3
import time
from datetime import datetime
from pathlib import Path

import psutil
import pytest
from contract.release import FILES, cut_to, recorded, write

from support.world import until

THEN = json.loads(recorded("store.json"))
OLD = {one["name"]: one for kind in ("sessions", "lost", "closed") for one in THEN["status"][kind]}
SNOOZE = 3600


@pytest.fixture(autouse=True)
def store(world):
    world.state.mkdir(parents=True, mode=0o700)
    return Path(shutil.copy(FILES / "store.sqlite", world.state))


def key_of(pid):
    return f"p{pid}-{Path(f'/proc/{pid}/stat').read_text().rpartition(')')[2].split()[19]}"


def move_here(world, store, age=2 * SNOOZE, running=None):
    """Change the copy as if it were written in this world `age` seconds ago. Returns the shift.

    With `running`, the tmux server and the session that then ran are still there, in this boot.
    """
    shift = int(time.time() - age - THEN["at"])
    swaps = {THEN["root"]: str(world.root), "/tmux-1000/": f"/tmux-{os.getuid()}/"}
    if running:
        swaps[OLD["running"]["key"]] = key_of(running.pid)
        swaps[THEN["tmux"]] = key_of(running.pane.get("pid"))
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()

    def moved(text):
        if running and THEN["tmux"] in text:
            text = re.sub(r'(?<="boot": ")[^"]*', boot, text)
        for old, new in swaps.items():
            text = text.replace(old, new)
        text = re.sub(r'(?<="last": )[\d.]+', str(time.clock_gettime(time.CLOCK_BOOTTIME)), text)
        return re.sub(r"(?<=[ \[])\d{10}(?=\.\d)", lambda at: str(int(at[0]) + shift), text)

    with contextlib.closing(sqlite3.connect(store)) as database, database:
        database.create_function("moved", 1, moved)
        for table in ("ledger", "memory", "attempts", "notes"):
            database.execute(f"UPDATE {table} SET key = moved(key), body = moved(body)")
    return shift


def still_running(world):
    """Its transcript does not say why it dropped, so only the store can."""
    started = (time.time() - 3 * SNOOZE) * 1000
    flags = "--session-id", OLD["running"]["id"], "--name", "running"
    return world.claude(*flags, folder="running", link="silent", started=started)


def seconds(at):
    return datetime.fromisoformat(at).timestamp()


def test_the_untouched_file_gives_its_log_and_its_lost_sessions(world, store):
    now = world.json("status")

    lost = {one["name"]: one for one in now["lost"]}
    assert lost.keys() == {"api", "srv", "crashed", "running"}  # their tmux server has gone since
    for name in ("api", "srv"):
        # Its mode was known only from the transcript, so it now comes back in manual mode.
        flags = [word.replace("acceptEdits", "default") for word in OLD[name]["flags"]]
        assert cut_to(lost[name], OLD[name]) == OLD[name] | {"flags": flags}
    assert cut_to(world.json("log"), THEN["log"]) == THEN["log"]
    assert now["warnings"] == [] and list(world.state.glob("*damaged*")) == []


def test_the_log_lists_thirty_unless_told_otherwise(world, store):
    with contextlib.closing(sqlite3.connect(store)) as database, database:
        for _ in range(4):
            database.execute("INSERT INTO log SELECT NULL, process, body FROM log")

    assert len(world.json("log")["entries"]) == 30
    assert len(world.json("log", "--limit", "31")["entries"]) == 31
    assert len(world.json("log", "--limit", "0")["entries"]) == 16 * len(THEN["log"]["entries"])


def test_lost_sessions_return_to_their_seats_with_their_flags(world, store):
    move_here(world, store)
    api = OLD["api"]["id"]
    said = {"type": "user", "message": {"content": "hello"}}
    write(world.claude_home / f"projects/-api/{api}.jsonl", json.dumps(said) + "\n")
    world.folder("api"), world.folder("srv")

    outcomes = world.json("resume", "--apply", "--force", "api", "srv")["outcomes"]

    assert [one["result"] for one in outcomes] == ["done", "done"], outcomes
    now = {one["name"]: one for one in world.json("status")["sessions"]}
    mode = ["--permission-mode", "default"]
    for name, position, arguments in [
        ("api", "work:0.0", ["--resume", api, "--name", "api", "--model", "opus", *mode]),
        ("srv", "work:1.0", ["remote-control", "--name", "srv"]),
    ]:
        assert (now[name]["position"], now[name]["cwd"]) == (position, str(world.folder(name)))
        assert psutil.Process(now[name]["pid"]).cmdline()[3:] == arguments
    assert world.find(api).pane.get("window_name") == "edit"


def test_an_upgrade_between_two_scans_forgets_nothing(world, store):
    running = still_running(world)
    shift = move_here(world, store, running=running)

    now = world.json("status")

    assert [one["name"] for one in now["lost"]] == ["api", "srv"]
    (closed,) = now["closed"]
    assert (closed["id"], closed["flags"]) == (OLD["closed"]["id"], OLD["closed"]["flags"])
    assert seconds(closed["last_seen"]) == seconds(OLD["closed"]["last_seen"]) + shift
    assert [one["name"] for one in now["sessions"]] == ["crashed", "running"]
    for one in now["sessions"]:
        old = OLD[one["name"]]
        for field in ("id", "verdict", "evidence", "position", "failed_attempts"):
            assert one[field] == old[field]
        assert seconds(one["since"]) == seconds(old["since"]) + shift
    (outcome,) = world.json("reconnect", "--apply", "running")["outcomes"]
    assert "try again" in outcome["refusal"] and running.keys_received() == b""


def test_a_snooze_holds_to_its_end_and_mutes_and_offers_beyond_it(world, store):
    received = world.program("to-phone", 'printf "%s\\n" "$(cat)" >>"$0.log"')
    world.configure('on_alert = ["to-phone"]')
    # Longer than an alert takes to go out, or an ignored snooze would not show.
    shift = move_here(world, store, SNOOZE - 5, still_running(world))
    tray = world.start_tray()

    until(received, tray.output)
    assert time.time() > THEN["at"] + shift + SNOOZE - 0.5
    # This later alert comes behind anything else that the end of the snooze let out.
    world.claude(name="later", question="Go?")
    until(lambda: "later" in received() and received().endswith("\n"), tray.output)

    events = [json.loads(line) for line in received().splitlines()]
    assert {one["name"] for event in events for one in event["sessions"]} == {"crashed", "later"}
    assert "lost" not in [event["event"] for event in events] and "srv" not in tray.output()


def test_remove_knows_that_setup_made_the_settings_file(world, store):
    move_here(world, store)
    settings = write(world.claude_home / "settings.json", recorded("settings.json", world.root))

    assert world.cli("setup", "--remove", "--yes").returncode == 0
    assert not settings.exists()


def test_format_1_becomes_3_and_what_it_left_out_holds_a_session_back(world, store):
    move_here(world, store)
    notes = [
        "--settings (inline JSON, never stored)",
        "$ANTHROPIC_API_KEY (unless your shell sets it)",
    ]
    with contextlib.closing(sqlite3.connect(store)) as database, database:
        assert database.execute("PRAGMA user_version").fetchone() == (1,)
        leaving_out = "UPDATE ledger SET body = json_set(body, '$.left_out', json(?)) WHERE key = ?"
        database.execute(leaving_out, [json.dumps(notes), OLD["api"]["id"]])

    first, again = (world.json("status")["lost"] for _ in range(2))

    held = {one["name"]: one["held_back"] for one in again}
    assert first == again and all("any sandbox that it had" in why for why in held.values())
    assert "--settings" in held["api"] and "--settings" not in held["srv"]
    with contextlib.closing(sqlite3.connect(store)) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (3,)

"""A store that release 0.2.0 wrote opens whole, and gives up the private text that it held."""

import contextlib
import json
import os
import shutil
import sqlite3
import uuid
from pathlib import Path

import pytest
from contract.release import FILES, write

from support.resuming import add_to, environment_of, stored_bytes
from support.world import need, until
from tray.claude.flags import MANUAL_MODE, mode_chosen_by

THEN = json.loads((FILES / "format-2/store.json").read_text())
RECORDED = [*THEN["status"]["lost"], *THEN["status"]["closed"]]
# Each test worker needs ids of its own: Resume refuses a conversation that any process has open.
NEW_IDS = {one["id"]: str(uuid.uuid4()) for one in RECORDED}
OLD = {one["name"]: one | {"id": NEW_IDS[one["id"]]} for one in RECORDED}


@pytest.fixture(autouse=True)
def store(world):
    """The recorded file, changed as if this world had written it. SQLite keeps what it replaces."""
    world.state.mkdir(parents=True, mode=0o700)
    path = Path(shutil.copy(FILES / "format-2/store.sqlite", world.state))
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.execute("PRAGMA secure_delete = OFF")
        for old, new in {THEN["root"]: str(world.root), "tmux-1000": f"tmux-{os.getuid()}"}.items():
            database.execute("UPDATE ledger SET body = replace(body, ?, ?)", [old, new])
        for old, new in NEW_IDS.items():
            with_new_id = "key = :new, body = replace(body, :old, :new)"
            database.execute(
                f"UPDATE ledger SET {with_new_id} WHERE key = :old", {"old": old, "new": new}
            )
        here = "json_set(body, '$.machine', '', '$.last_seen', strftime('%s') + 0)"
        database.execute(f"UPDATE ledger SET body = {here}")
    said = json.dumps({"type": "user", "message": {"content": "hello"}})
    for name, one in OLD.items():
        world.folder(name)
        write(world.claude_home / f"projects/-{name}/{one['id']}.jsonl", said + "\n")
    return path


def resume(world, name, *flags):
    (outcome,) = world.json("resume", "--apply", *flags, name)["outcomes"]
    return outcome


def test_every_record_opens_and_no_private_text_is_printed(world, store):
    status = world.json("status")

    now = {one["name"]: one for kind in ("lost", "closed") for one in status[kind]}
    for field in ("id", "position", "loss", "title"):
        assert {name: now[name][field] for name in now} == {n: OLD[n][field] for n in OLD}
    assert "PLANT" not in json.dumps(status) + world.cli("resume").stdout + world.cli("log").stdout
    with contextlib.closing(sqlite3.connect(store)) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (3,)


def test_screen_text_and_the_text_of_a_closed_session_leave_no_copy(world):
    assert b"PLANT-closed" in stored_bytes(world) and b"PLANT-screen" in stored_bytes(world)

    world.cli("status")

    assert b"PLANT-closed" not in stored_bytes(world) and b"PLANT-screen" not in stored_bytes(world)


def test_a_lost_session_resumes_and_the_report_says_that_variables_were_not_recorded(world):
    add_to(world, ".profile", "export ANTHROPIC_API_KEY=another-account EDITOR=ed")

    assert "its variables were not recorded" in resume(world, "plain")["message"]

    has = environment_of(world.find(OLD["plain"]["id"]))
    assert (has["AWS_PROFILE"], has["EDITOR"], has.get("ANTHROPIC_API_KEY")) == ("work", "ed", None)


def test_a_lost_session_does_not_bypass_since_no_tray_is_known_to_have_seen_its_end(world, store):
    seen = "'$.mode', 'bypassPermissions', '$.mode_on_screen', json('true')"
    flags = """'$.flags', json('["--dangerously-skip-permissions"]')"""
    with contextlib.closing(sqlite3.connect(store)) as database, database:
        database.execute(f"UPDATE ledger SET body = json_set(body, {seen}, {flags})")

    assert "in manual mode" in resume(world, "plain")["message"]

    arguments = world.find(OLD["plain"]["id"]).arguments
    assert mode_chosen_by(arguments) == MANUAL_MODE
    assert "--allow-dangerously-skip-permissions" in arguments


@pytest.mark.parametrize(("key", "result"), [("PLANT-key", "done"), ("another", "refused")])
def test_its_old_fingerprints_still_tell_one_key_from_another(world, key, result):
    add_to(world, ".profile", f"export ANTHROPIC_API_KEY={key}")

    assert resume(world, "key")["result"] == result


def test_with_no_keyring_private_text_stays_resumable_until_it_is_dismissed(world):
    need("bwrap")

    assert [resume(world, name)["result"] for name in ("prompt", "boxed")] == ["done", "done"]

    assert "log in with PLANT-prompt" in world.find(OLD["prompt"]["id"]).arguments
    assert environment_of(world.find(OLD["boxed"]["id"]))["MYSQL_PWD"] == "PLANT-box"
    assert b"PLANT-hook" in stored_bytes(world)
    world.cli("dismiss")
    assert b"PLANT" not in stored_bytes(world)


def test_private_text_moves_to_the_keyring_and_comes_back_from_there(world, keyring):
    world.start_tray()

    until(lambda: "PLANT-hook" in keyring.text(), "the keyring to have it")
    until(lambda: b"PLANT" not in stored_bytes(world), "the store to give it up")
    assert resume(world, "hook")["result"] == "done"
    assert "bob:PLANT-hook" in world.find(OLD["hook"]["id"]).arguments[-1]


def test_a_script_that_it_would_have_run_again_is_now_offered_and_not_run(world):
    ran = world.program("mine", 'echo ran >>"$0.log"; shift; claude "$@"; true')

    assert "what mine set for it" in resume(world, "script")["refusal"] and not ran()
    assert resume(world, "script", "--through-launcher")["result"] == "done" and ran()

"""Update all restarts each outdated session when it is idle, and stops at the first failure."""

import os
import signal

import pytest

from support.resuming import add_to, outdated, results
from support.world import TRAY, background_shell, records_of_a_call, running, until
from tray import scan
from tray.actions import runner, update
from tray.actions.update import CancelUpdate, PendingUpdate, Update
from tray.base.waiting import Cancel
from tray.scanning.machine import Machine, Scope

NEW = "2.1.358"


@pytest.fixture
def no_pauses(monkeypatch):
    monkeypatch.setattr(update, "_REST_SECONDS", 0)
    monkeypatch.setattr(update, "_TRIAL_SECONDS", 0)


def update_all(*targets, apply=True):
    return runner.run(Update(Machine()), targets, apply=apply)


def pending():
    return {session.name for session in scan().sessions if session.update_pending}


def is_updated(world, claude):
    return world.session_files().get(claude.id, {}).get("version") == NEW


@pytest.mark.quick
@pytest.mark.macos
def test_the_idle_one_is_updated_at_once_and_the_tray_updates_the_other_after_its_turn(world):
    idle = outdated(world, "--name", "idle", "--disallowedTools", "Bash")
    busy = outdated(world, "--name", "busy", status="busy")
    current = world.claude("--name", "current", say="hello")
    places = [claude.pane.position for claude in (idle, busy)]
    tray = world.start_tray()
    until(lambda: world.ledger().get(idle.id) and world.ledger()[idle.id].run.tray, "the tray")

    outcomes = world.json("restart", "--outdated", "--apply")["outcomes"]

    assert [(one["name"], one["result"], one["pending"]) for one in outcomes] == [
        ("idle", "done", False),
        ("busy", "refused", True),
    ]
    assert (outcomes[0]["message"], outcomes[0]["position"]) == (f"updated to {NEW}", "work:0.0")
    assert "--disallowedTools" in world.find(idle.id).arguments and running(busy.pid)
    assert "The update of busy (work:1) waits: it is working." in world.cli("status").stdout

    busy.set(status="idle")

    until(lambda: f"automatically: updated to {NEW}" in tray.output(), tray.output, 40)
    assert [world.find(claude.id).pane.position for claude in (idle, busy)] == places
    assert "not updated" not in tray.output() and "0 of" not in tray.output()
    assert running(current.pid) and not any(session.outdated for session in scan().sessions)


def test_being_outdated_changes_no_colour_and_says_how_to_update(world):
    outdated(world)

    (row,) = world.json("status")["sessions"]

    assert (row["version"], row["outdated"], row["hint"]) == ("2.1.251", True, None)
    assert scan().colour == "green" and scan().warnings == ()
    hint = "1 session runs an older Claude Code.\n→ Update all: claude-tray restart --outdated"
    assert hint in world.cli("status").stdout


def a_schedule():
    given = {"cron": "0 3 1 1 *", "prompt": "tidy up", "recurring": True}
    details = {"id": "c1", "humanSchedule": "every year", "recurring": True}
    return {"records": records_of_a_call("CronCreate", given, details)}


@pytest.mark.parametrize(
    ("state", "why"),
    [
        ({"status": "busy"}, "it is working"),
        ({"box": "half a thought"}, "the prompt holds unsent text"),
        ({"question": "Run it?"}, "a dialog is open"),
        (background_shell(), "still runs in the background"),
        (a_schedule(), "it has scheduled work"),
    ],
)
def test_a_session_that_would_lose_something_waits_and_says_why(world, state, why):
    claude = outdated(world, name="api").set(**state)

    (preview,) = update_all(apply=False)
    assert preview.result == "planned" and why in preview.message and pending() == set()
    (outcome,) = update_all()

    assert outcome.pending and why in outcome.refusal
    assert running(claude.pid) and claude.keys_received() == b"" and pending() == {"api"}


def test_a_session_in_which_someone_types_waits(world):
    claude = outdated(world)
    type_there = world.viewer(claude.pane)
    type_there(b"x\x7f")
    until(lambda: claude.keys_received() == b"x\x7f", "the keys")

    (outcome,) = update_all()

    assert outcome.pending and "someone typed" in outcome.refusal and running(claude.pid)


def test_a_lead_waits_for_its_teammates(world):
    lead = outdated(world)
    world.claude("--agent-id", "a", "--team-name", "t", "--parent-session-id", lead.id)

    (outcome,) = update_all(lead.id)

    assert outcome.pending and "teammates" in outcome.refusal and running(lead.pid)


@pytest.mark.parametrize(
    "change", [{"say": "one more thing"}, {"mode": "plan"}, {"box": "half a thought"}]
)
def test_a_session_that_is_used_during_the_checks_is_not_ended(world, change):
    claude = outdated(world, mode="bypassPermissions")
    add_to(world, ".profile", "touch ~/checking; until [ -e ~/go ]; do sleep 0.05; done")
    command = world.spawn(TRAY, "restart", "--outdated", "--apply")
    until((world.home / "checking").exists, "the hidden shell")

    claude.set(**change)
    (world.home / "go").touch()

    assert command.wait(30) == 1 and running(claude.pid), command.output()


def test_with_no_tray_nothing_is_left_pending(world):
    outdated(world, status="busy")

    (outcome,) = world.json("restart", "--outdated", "--apply")["outcomes"]

    assert (
        "no tray is running" in outcome["refusal"] and not outcome["pending"] and pending() == set()
    )


def test_a_request_that_can_never_be_carried_out_is_not_kept(world):
    outdated(world, status="busy", link="held")

    (outcome,) = update_all()

    assert "held back" in outcome.refusal and not outcome.pending and pending() == set()


def test_a_cancelled_update_is_not_carried_out_by_a_request_that_was_on_its_way(world):
    claude = outdated(world, status="busy")
    update_all()
    claude.set(status="idle")
    (as_the_tray_saw_it,) = scan().sessions

    assert results(runner.run(CancelUpdate(Machine()), apply=True)) == ["done"]

    assert results(runner.press(PendingUpdate(Machine()), [as_the_tray_saw_it])) == ["skipped"]
    assert running(claude.pid) and pending() == set()


def test_cancel_stops_a_run_that_is_under_way(world):
    first, second = outdated(world), outdated(world)
    command = world.spawn(TRAY, "restart", "--outdated", "--apply")
    with world.frozen(until(lambda: not running(first.pid) and command.pid, "the first to end")):
        assert world.cli("cancel-update").returncode == 0

    assert command.wait(30) == 0, command.output()
    assert is_updated(world, first) and running(second.pid)


def test_a_request_ends_when_its_session_is_no_longer_outdated(world):
    claude = outdated(world, status="busy")
    update_all()
    manifest = world.root / "lib/package.json"
    manifest.write_text(manifest.read_text().replace(NEW, "2.1.251"))

    world.start_tray()

    until(lambda: pending() == set(), "the request to end")
    assert running(claude.pid)


@pytest.mark.parametrize("fault", ["exits", "asks", "stays offline"])
def test_nothing_more_is_updated_once_one_has_not_come_back(world, no_pauses, monkeypatch, fault):
    monkeypatch.setattr(update, "LINK_SECONDS", 1)
    # The stand-in connects only for its flag, which this one lacks.
    first = outdated(world, folder="first", link="up" if fault == "stays offline" else "off")
    second, waiting = outdated(world), outdated(world, status="busy")
    update_all(waiting.id)
    marker = {"exits": ".broken", "asks": ".untrusted", "stays offline": "nothing"}[fault]
    (world.folder("first") / marker).touch()

    outcomes = update_all(first.id, second.id)

    assert (
        results(outcomes) == ["failed", "refused"]
        and "the update stopped when first" in outcomes[1].message
    )
    assert running(second.pid) and pending() == set()
    verdict = {"exits": "no_claude", "asks": "needs_trust", "stays offline": "local_only"}[fault]
    assert [one.verdict for one in scan().sessions if one.position == "work:0.0"] == [verdict]


def test_one_that_exits_just_after_it_has_started_stops_the_run_and_stays_on_offer(world):
    first, second = outdated(world), outdated(world)
    command = world.spawn(TRAY, "restart", "--outdated", "--apply")
    until(lambda: world.ledger().get(first.id), "its record")

    def has_arrived():
        record = world.ledger()[first.id]
        return not record.run.process.startswith(f"p{first.pid}-") and record.run.scanned

    until(has_arrived, command.output)
    with world.frozen(command.pid):
        world.find(first.id).set(die="Something went wrong").gone()

    assert command.wait(30) == 1 and running(second.pid), command.output()
    assert [one.id for one in scan().sessions if one.verdict == "no_claude"] == [first.id]


def test_options_that_change_a_session_do_not_go_with_outdated(world):
    claude = outdated(world, status="busy")

    done = world.cli("restart", "--outdated", "--force", "--apply")

    assert done.returncode == 2 and "cannot be used with --force" in done.stderr
    assert running(claude.pid)


def test_a_session_that_misses_its_sigterm_gets_another(world, no_pauses, monkeypatch):
    claude = outdated(world)
    send_signal, missed = os.kill, []

    def lose_the_first_sigterm(pid, number):
        if number == signal.SIGTERM and not missed:
            missed.append(pid)
        else:
            send_signal(pid, number)

    monkeypatch.setattr(os, "kill", lose_the_first_sigterm)

    assert results(update_all()) == ["done"] and missed == [claude.pid]


def test_a_request_that_follows_the_installation_at_once_is_not_dropped(world, monkeypatch):
    monkeypatch.setattr("tray.scanning.outdated._LOOK_AGAIN_SECONDS", 600)
    outdated(world, name="api", status="busy")
    manifest = world.root / "lib/package.json"
    manifest.write_text(manifest.read_text().replace(NEW, "2.1.251"))
    the_trays_machine = Machine()
    the_trays_machine.scan_and_save()
    manifest.write_text(manifest.read_text().replace("2.1.251", NEW))
    update_all()
    (session,) = the_trays_machine.scan_and_save(Scope(is_thorough=False)).snapshot.sessions
    assert session.update_pending and not session.outdated

    (outcome,) = runner.press(PendingUpdate(the_trays_machine), [session])

    assert outcome.pending and pending() == {"api"}


def test_a_request_waits_through_an_installation(world):
    claude = outdated(world, name="api", status="busy")
    update_all()
    (world.root / "lib/package.json").unlink()
    claude.set(status="idle")

    (outcome,) = runner.press(PendingUpdate(Machine()), scan().sessions)

    assert outcome.pending and "not known which release" in outcome.refusal and running(claude.pid)


def test_a_request_waits_while_its_terminal_hangs(world):
    claude = outdated(world, name="api")
    scan()

    with world.frozen(int(claude.pane.get("pid"))):
        (outcome,) = update_all()

    assert outcome.pending and pending() == {"api"}


def test_a_connected_session_waits_while_there_is_no_network(world, monkeypatch):
    monkeypatch.setattr("tray.base.network.Network.is_down", lambda _: True)
    outdated(world, link="up")

    assert scan().sessions[0].update_refusal == "its Remote Control might not reconnect just now"


def test_a_pending_update_that_another_run_has_done_is_no_failure(world, no_pauses):
    outdated(world)
    before = scan().sessions
    update_all()

    assert results(runner.press(PendingUpdate(Machine()), before)) == ["skipped"]
    over_ssh = world.json("restart", "--outdated", "--pending", "--apply", before[0].key)
    assert over_ssh["outcomes"][0]["result"] == "skipped"


@pytest.mark.parametrize(("by_the_tray", "left"), [(True, {"second"}), (False, set())])
def test_quit_keeps_the_rest_of_a_run_and_ctrl_c_does_not(world, no_pauses, by_the_tray, left):
    outdated(world), outdated(world, name="second")
    cancel = Cancel()
    action = Update(Machine(), cancel, outlasts_a_cancel=by_the_tray)

    runner.run(action, apply=True, progress=lambda _: cancel.request())

    assert pending() == left

"""Updating, parking and waiting for a reboot, with the real Claude Code."""

import json
import os
import shlex
import shutil
import time

import psutil
import pytest

from support.world import OUTER, TRAY, running, until
from tray import scan

BYPASS = "--dangerously-skip-permissions"
OLDEST = "2.1.251"


@pytest.fixture
def newest(real):
    """Install the oldest release, and return the number of the one that is being tested."""
    release = ".".join(map(str, real.version))
    if release == OLDEST:
        pytest.skip("there is no newer release to update to")
    real.install(OUTER["TEST_OLDEST_CLAUDE"])
    return release


def session_of(conversation):
    return next((one for one in scan().sessions if one.id == conversation), None)


def facts_of(session):
    """What an update must keep."""
    variables = psutil.Process(session.pid).environ()
    for name in ("_", "SHLVL", "OLDPWD"):  # the shell's own bookkeeping
        variables.pop(name, None)
    return {
        "pane": (session.pane, session.position),
        "mode": session.observation.screen.mode,
        "variables": variables,
        "link": (session.link, session.url),
        "name": session.name,
    }


def test_twelve_sessions_keep_their_pane_mode_variables_and_link(world, real, newest):
    modes = ["--permission-mode=plan", "--permission-mode=acceptEdits", BYPASS]
    panes = [
        real.start(modes[n % 3], f"--name=s{n}", "--remote-control", under=f"KUBECONFIG=stage{n}")
        for n in range(12)
    ]
    conversations = [real.converse(pane) for pane in panes]
    before = [facts_of(session_of(conversation)) for conversation in conversations]
    for pane in panes[::4]:
        real.say(pane, "HOLD go SLOW 0")
    working = [real.file(pane)["pid"] for pane in panes[::4]]
    real.install(OUTER["TEST_CLAUDE"])
    tray = world.start_tray()
    until(lambda: all(record.run.tray for record in world.ledger().values()), "the tray")
    assert [session.outdated for session in scan().sessions] == [True] * 12

    began = time.monotonic()
    outcomes = world.json("restart", "--outdated", "--apply", timeout=600)["outcomes"]

    print(f"9 idle sessions took {time.monotonic() - began:.0f} s")
    assert [one["result"] for one in outcomes] == ["done"] * 9 + ["refused"] * 3, outcomes
    assert all(running(pid) for pid in working)
    real.service.released.add("go")
    until(lambda: tray.output().count("automatically: updated") == 3, tray.output, 240)
    after = [session_of(conversation) for conversation in conversations]
    assert {session.version for session in after} == {newest}
    assert [facts_of(session) for session in after] == before
    assert {session.link for session in after} == {"connected"}
    assert [pane.screen().count("Lab reply.") for pane in panes] == [2, 1, 1, 1] * 3


def test_the_end_of_a_long_turn_is_still_announced_after_its_update(world, real, newest):
    world.configure("[notifications]\nlong_turn_minutes = 0.01")
    pane = real.start("--name=api", "--remote-control")
    real.say(pane, "HOLD go SLOW 1")
    real.install(OUTER["TEST_CLAUDE"])
    tray = world.start_tray()
    until(lambda: any(record.run.tray for record in world.ledger().values()), "the tray")
    assert world.json("restart", "--outdated", "--apply")["outcomes"][0]["pending"]

    real.service.released.add("go")

    until(lambda: "automatically: updated" in tray.output(), tray.output, 60)
    # The first notification goes with the old process.
    until(lambda: tray.output().count("api (work:0) finished") == 2, tray.output)
    assert [(one.version, one.turn) for one in scan().sessions] == [(newest, "finished")]


def test_a_session_that_waits_for_a_usage_limit_is_not_restarted(world, real):
    pane = real.start("--name=api")
    real.say(pane, "LIMIT")
    until(lambda: scan().sessions[0].turn == "limited", pane.screen, 60)
    pid = real.file(pane)["pid"]

    for command in ("restart", "park"):
        (outcome,) = world.json(command, "api", "--apply")["outcomes"]
        assert "usage limit" in outcome["refusal"] and running(pid)
    assert [cost.kind for cost in scan().reboot_costs] == ["turn"]


def test_a_program_whose_files_do_not_tell_is_asked_for_its_release(world, real, newest):
    real.start()
    (world.root / "bin/claude").unlink()
    try:
        os.link(OUTER["TEST_CLAUDE"], world.root / "bin/claude")
    except OSError:
        shutil.copy(OUTER["TEST_CLAUDE"], world.root / "bin/claude")

    (session,) = scan().sessions

    assert (session.version, session.outdated) == (OLDEST, True)


def install_shim(world, program, shell="sh"):
    (shim := world.root / "bin/claude").unlink()
    shim.write_text(f'#!/usr/bin/env {shell}\nexec {program} "$@"\n')
    shim.chmod(0o700)


@pytest.mark.parametrize("shell", ["sh", "bash", "zsh"])
def test_a_session_that_was_started_through_a_shim_follows_it(world, real, newest, shell):
    install_shim(world, OUTER["TEST_OLDEST_CLAUDE"], shell)
    conversation = real.converse(real.start())
    assert world.cli("restart", conversation, "--apply").returncode == 0

    install_shim(world, OUTER["TEST_CLAUDE"], shell)

    assert world.cli("restart", "--outdated", "--apply").returncode == 0
    assert session_of(conversation).version == newest


@pytest.mark.parametrize("on_path", ["a link", "a shim"])
def test_a_session_that_was_started_by_its_path_keeps_that_release(world, real, newest, on_path):
    if on_path == "a shim":
        install_shim(world, OUTER["TEST_CLAUDE"])
    else:
        real.install(OUTER["TEST_CLAUDE"])
    pane = world.shell()
    pane.say(OUTER["TEST_OLDEST_CLAUDE"])
    until(lambda: real.file(pane) and "❯\xa0" in pane.screen(), pane.screen, 60)
    conversation = real.converse(pane)
    assert not session_of(conversation).outdated

    assert world.cli("restart", conversation, "--apply").returncode == 0

    back = session_of(conversation)
    assert (back.version, back.outdated) == (OLDEST, False)


@pytest.mark.parametrize(("shell", "in_front"), [("sh", "env"), ("zsh", "")])
def test_a_path_that_the_shim_did_not_lead_to_is_kept(world, real, newest, shell, in_front):
    install_shim(world, OUTER["TEST_CLAUDE"], shell)
    pane = world.shell()
    pane.say(f"{in_front} {OUTER['TEST_OLDEST_CLAUDE']}")
    until(lambda: real.file(pane) and "❯\xa0" in pane.screen(), pane.screen, 60)
    conversation = real.converse(pane)
    assert not session_of(conversation).outdated
    install_shim(world, OUTER["TEST_CLAUDE"], shell)  # as the next update would write it again

    assert world.cli("restart", conversation, "--apply").returncode == 0

    back = session_of(conversation)
    assert (back.version, back.outdated) == (OLDEST, False)


@pytest.mark.quick
def test_a_parked_session_comes_back_connected_and_its_transcript_is_renewed(world, real):
    pane = real.start("--name=api", "--remote-control", "--permission-mode=acceptEdits")
    conversation = real.converse(pane)
    transcript = next(world.claude_home.glob(f"projects/*/{conversation}.jsonl"))
    assert world.json("park", "--apply")["outcomes"] == []

    assert world.cli("park", "api", "--apply").returncode == 0

    os.utime(transcript, (time.time() - 28 * 86400,) * 2)
    assert world.session_files() == {} and len(scan().warnings) == 1
    assert world.cli("resume", "api", "--apply").returncode == 0
    until(lambda: real.connected(pane), "the link", 60)
    assert session_of(conversation).observation.screen.mode == "acceptEdits"
    until(lambda: world.cli("park", "api", "--apply").returncode == 0, "it to be parked again")
    assert scan().warnings == ()


def test_a_lead_waits_for_its_workers_and_not_for_itself(world, real):
    lead, worker = real.start(BYPASS, "--name=lead"), real.start("--name=worker")
    real.say(worker, "HOLD go SLOW 0")
    answer = world.root / "answer"
    wait = shlex.join([TRAY, "wait"])
    real.call(lead, "Bash", command=f"{wait} --any --json >{answer} && {wait} --all && touch ~/ok")
    until(world.ledger, "its first scan", 60)

    real.service.released.add("go")

    until((world.home / "ok").exists, lead.screen, 60)
    document = json.loads(answer.read_text())
    assert (document["outcomes"][0]["name"], document["reply"]) == ("worker", "Lab reply.")


def test_a_repeated_sigterm_does_not_cut_a_slow_exit_short(world, real):
    hook = {"type": "command", "command": "sleep 5; touch ~/hook-finished", "timeout": 20}
    settings = json.dumps({"hooks": {"SessionEnd": [{"hooks": [hook]}]}})
    (world.home / "hooks.json").write_text(settings)
    patience = "CLAUDE_CODE_SESSIONEND_HOOKS_TIMEOUT_MS=20000"
    conversation = real.converse(real.start(f"--settings={world.home}/hooks.json", under=patience))

    assert world.cli("park", conversation, "--apply").returncode == 0

    assert (world.home / "hook-finished").exists()

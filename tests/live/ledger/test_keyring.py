"""Private values go to the system keyring, whatever state that is in, and to no file of ours."""

import json

import pytest

from support.resuming import add_to, environment_of, results, stored_bytes
from support.world import until
from tray import restore, scan
from tray.base import keyring as keyring_client
from tray.scanning.machine import Machine

pytestmark = pytest.mark.macos

PROMPT = "The staging login is admin, password: PLANT-prompt"


def with_private_values(world):
    add_to(world, ".profile", "export GH_TOKEN=PLANT-admin")
    prefix = ["env", "GH_TOKEN=PLANT-readonly"]
    return world.claude("--append-system-prompt", PROMPT, prefix=prefix, say="hello")


def is_saved(world, claude):
    record = world.ledger().get(claude.id)
    return record and record.launch.in_keyring


def lost_after_the_tray_saved_it(world, keyring):
    claude = with_private_values(world)
    world.start_tray()
    until(lambda: is_saved(world, claude), "the keyring to have it")
    world.reboot()
    keyring.start()
    return claude


def is_back_whole(world, claude):
    back = world.find(claude.id)
    return environment_of(back)["GH_TOKEN"] == "PLANT-readonly" and PROMPT in back.arguments


@pytest.mark.quick
def test_its_own_token_and_prompt_come_back_and_are_in_no_file_or_output(world, keyring):
    claude = lost_after_the_tray_saved_it(world, keyring)

    commands = (["status", "--json"], ["resume"], ["resume", "--apply"], ["log"])
    printed = [world.cli(*arguments).stdout for arguments in commands]

    assert is_back_whole(world, claude) and "with its own $GH_TOKEN" in printed[2]
    assert "PLANT" not in str(printed) and b"PLANT" not in stored_bytes(world)


def test_they_outlast_a_second_power_cut_with_no_tray(world, keyring):
    claude = lost_after_the_tray_saved_it(world, keyring)
    restore(apply=True)
    world.reboot()
    keyring.start()

    assert results(restore(apply=True)) == ["done"] and is_back_whole(world, claude)


def test_they_outlast_a_start_that_fails_under_a_running_tray(world, keyring):
    claude = lost_after_the_tray_saved_it(world, keyring)
    world.start_tray()
    (broken := world.home / "stand-in/broken").touch()
    assert results(restore(apply=True)) == ["failed"]
    broken.unlink()

    assert results(restore(apply=True)) == ["done"] and is_back_whole(world, claude)


def test_they_follow_a_clear(world, keyring):
    claude = with_private_values(world)
    world.start_tray()
    until(lambda: is_saved(world, claude), "the keyring to have it")
    before = claude.id

    claude.pane.say("/clear")

    until(lambda: claude.id != before and is_saved(world, claude), "the new conversation's")


def test_they_are_deleted_when_the_session_is_closed(world, keyring):
    claude = with_private_values(world)
    world.start_tray()
    until(lambda: "PLANT-readonly" in keyring.text(), "the keyring to have it")

    claude.exit()

    until(lambda: keyring.text() == "", "the keyring to be empty")


@pytest.mark.parametrize("command", [["dismiss"], ["setup", "--remove", "--yes"]])
def test_they_are_deleted_by_a_command_with_no_tray(world, keyring, command):
    lost_after_the_tray_saved_it(world, keyring)

    assert world.cli(*command).returncode == 0

    assert keyring.text() == ""


def test_turning_the_keyring_off_empties_it_and_setup_says_that_it_is_used(world, keyring):
    claude = with_private_values(world)
    world.start_tray()
    until(lambda: is_saved(world, claude), "the keyring to have it")
    assert "keyring = false" in world.cli("setup").stdout

    world.configure("keyring = false")

    until(lambda: keyring.text() == "" and not is_saved(world, claude), "it to be emptied")
    assert "keyring" not in world.cli("setup").stdout


def test_the_hook_and_status_leave_the_keyring_alone(world, keyring):
    claude = with_private_values(world)

    world.run_hook(claude)
    world.cli("status")

    assert claude.id in world.ledger() and keyring.text() == ""


def test_the_tray_never_loads_the_keyring_library(world, keyring):
    claude = with_private_values(world)

    tray = world.start_tray(env={"PYTHONPROFILEIMPORTTIME": "1"})

    until(lambda: is_saved(world, claude), "the keyring to have it")
    imported = {line.rpartition("|")[2].strip() for line in tray.output().splitlines()}
    assert "tray.base.keyring" in imported and not {"keyring", "secretstorage"} & imported


@pytest.mark.linux_only("only there can the keyring be asked without the helper")
@pytest.mark.parametrize("state", ["absent", "locked"])
def test_a_keyring_that_cannot_be_written_costs_no_helper_process(
    world, keyring, monkeypatch, state
):
    with_private_values(world)
    machine = Machine()
    machine.take_snapshot()
    keyring.lock() if state == "locked" else keyring.stop()
    monkeypatch.setattr(keyring_client, "update", lambda *_, **__: pytest.fail("it was started"))

    machine.keyring.sync_now()

    assert not machine.keyring.is_in_use


def test_a_locked_keyring_gets_no_prompt_and_is_written_once_it_is_unlocked(world, keyring):
    keyring.lock()
    prompts, claude = keyring.watch_for_prompts(), with_private_values(world)
    world.start_tray()
    until(lambda: claude.id in world.ledger(), "the record")
    with pytest.raises(keyring_client.KeyringLocked):
        keyring_client.update({"launch": "value"}, keep=())
    assert prompts() == 0 and not is_saved(world, claude)

    keyring.unlock()

    until(lambda: is_saved(world, claude), "the keyring to have it", 60)


def test_resume_asks_to_unlock_it_and_a_refusal_leaves_the_session_on_offer(world, keyring):
    claude = lost_after_the_tray_saved_it(world, keyring)
    keyring.lock()
    prompts = keyring.watch_for_prompts()
    assert results(restore()) == ["planned"] and prompts() == 0

    (outcome,) = restore(apply=True)

    assert "the keyring is locked" in outcome.refusal and until(prompts, "the prompt")
    assert scan().lost[0].held_back is None
    keyring.unlock()
    assert results(restore(apply=True)) == ["done"] and is_back_whole(world, claude)


def test_a_keyring_that_hangs_stalls_no_scan(world, keyring):
    first = with_private_values(world)

    with keyring.hanging():
        tray = world.start_tray()
        until(lambda: first.id in world.ledger(), "the record")
        second = world.claude(say="hello", link="dropped")
        until(lambda: "lost Remote Control" in tray.output(), tray.output)
        assert second.id in world.ledger() and not is_saved(world, first)

    until(lambda: is_saved(world, first), "the keyring to have it", 60)


def test_resume_gives_up_on_a_keyring_that_hangs_and_loses_nothing(world, keyring, monkeypatch):
    claude = lost_after_the_tray_saved_it(world, keyring)

    with keyring.hanging(), monkeypatch.context() as impatient:
        impatient.setattr(keyring_client, "ANSWER_SECONDS", 1)
        assert "the keyring does not answer" in restore(apply=True)[0].refusal

    assert results(restore(apply=True)) == ["done"] and is_back_whole(world, claude)


def test_a_lost_session_is_held_back_once_the_user_has_emptied_the_keyring(world, keyring):
    lost_after_the_tray_saved_it(world, keyring)
    keyring.empty()

    assert results(restore(apply=True)) == ["refused"]

    assert "--append-system-prompt" in scan().lost[0].held_back and world.session_files() == {}


def test_a_running_session_is_saved_again_after_the_user_has_emptied_the_keyring(world, keyring):
    with_private_values(world)
    world.start_tray()
    until(lambda: "PLANT-readonly" in keyring.text(), "the keyring to have it")
    keyring.empty()

    world.claude(say="hello")

    until(lambda: "PLANT-readonly" in keyring.text(), "the keyring to have it again")


@pytest.mark.linux_only("every Mac has a Keychain")
def test_with_no_keyring_nothing_private_is_kept_and_the_session_is_held_back(world):
    servers = {"mcpServers": {"db": {"command": "/bin/true", "args": ["-pPLANT1"]}}}
    flags = "--mcp-config", json.dumps(servers), "--append-system-prompt", PROMPT
    claude = world.claude(*flags, prefix=["env", "ALL_PROXY=bob:PLANT2@proxy:1"], say="hello")
    world.start_tray()
    until(lambda: claude.id in world.ledger(), "the record")
    world.reboot()

    printed = world.cli("status", "--json").stdout + world.cli("resume", "--apply").stdout

    assert "private text in --mcp-config, --append-system-prompt" in scan().lost[0].held_back
    assert "PLANT" not in printed and b"PLANT" not in stored_bytes(world)

"""A session comes back with no more power than it had, and on the same account, or not at all."""

import json
import os
import shutil
from pathlib import Path

import psutil
import pytest

from support.resuming import (
    add_to,
    environment_of,
    in_mode,
    lose,
    results,
    started_by,
    stored_bytes,
)
from support.world import need, until
from tray import restore, scan
from tray.claude.settings import bypasses_by_default

BYPASS = "--dangerously-skip-permissions"
BWRAP = ["bwrap", "--dev-bind", "/", "/"]
# Confines itself and then becomes its command, so that no parent is left to show it.
EXECS = ["setpriv", "--no-new-privs"]


def has_own_mounts(claude):
    return os.readlink(f"/proc/{claude.pid}/ns/mnt") != os.readlink("/proc/self/ns/mnt")


@pytest.mark.macos
def test_the_variables_that_choose_its_model_and_provider_come_back_and_no_others(world):
    chosen = {"ANTHROPIC_MODEL": "opus", "CLAUDE_CODE_USE_BEDROCK": "1", "AWS_PROFILE": "work"}
    claude = lose(world, prefix=["env", *map("=".join, chosen.items())])
    add_to(world, ".profile", "export ANTHROPIC_MODEL=haiku ANTHROPIC_API_KEY=another-account")

    assert results(restore(apply=True)) == ["done"]

    now = environment_of(world.find(claude.id))
    assert chosen.items() <= now.items() and "ANTHROPIC_API_KEY" not in now


def test_a_secret_that_the_shell_sets_again_holds_nothing_back(world):
    add_to(world, ".secrets", "export ANTHROPIC_API_KEY=hush-1")
    add_to(world, ".profile", ". ~/.secrets")
    claude = lose(world)

    assert scan().lost[0].held_back is None
    assert results(restore(apply=True)) == ["done"]
    assert environment_of(world.find(claude.id))["ANTHROPIC_API_KEY"] == "hush-1"
    assert b"hush" not in stored_bytes(world)


def test_a_secret_that_has_gone_since_the_offer_is_noticed_in_the_pane(world):
    add_to(world, ".profile", "[ -e ~/locked ] || export ANTHROPIC_API_KEY=hush-1")
    lose(world)
    assert scan().lost[0].held_back is None
    (world.home / "locked").touch()

    assert results(restore(apply=True)) == ["refused"]
    assert "$ANTHROPIC_API_KEY" in scan().lost[0].held_back and world.session_files() == {}


def test_resume_anyway_needs_a_name_and_says_what_is_missing(world):
    settings = {"permissions": {"deny": ["Bash"]}, "env": {"DB": "hush-1"}}
    claude = lose(world, "--settings", json.dumps(settings))

    assert world.cli("resume", "--apply", "--force").returncode == 2
    assert world.cli("resume", "--apply", claude.id).returncode == 1
    done = world.cli("resume", "--apply", "--force", claude.id)

    assert done.returncode == 0 and "without the private text in --settings" in done.stdout
    assert json.loads(world.find(claude.id).arguments[-1]) == settings | {"env": {}}


@pytest.mark.parametrize("more", [[], ["--unshare-net"], ["--new-session"]])
@pytest.mark.linux_only("its sandbox is Linux's")
def test_it_comes_back_inside_its_sandbox(world, more):
    need("bwrap")
    claude = lose(world, BYPASS, prefix=[*BWRAP, *more])

    assert "through bwrap" in restore()[0].message
    assert results(restore(apply=True)) == ["done"]
    assert has_own_mounts(world.find(claude.id))


@pytest.mark.linux_only("its sandbox is Linux's")
def test_a_sandbox_that_is_the_panes_own_command_comes_back_too(world):
    need("bwrap")
    claude = world.only_stand_in(world.pane("work", *BWRAP, "claude")).set(say="hello")
    scan()
    world.reboot()

    assert results(restore(apply=True)) == ["done"] and has_own_mounts(world.find(claude.id))


@pytest.mark.parametrize(
    "script",
    [
        'bwrap --dev-bind / / claude --verbose "$@"; true',
        'exec bwrap --dev-bind / / claude --verbose "$@"',
        "bwrap --dev-bind / / claude --verbose; true",  # which would drop --resume
    ],
)
@pytest.mark.linux_only("its sandbox is Linux's")
def test_the_sandbox_of_a_script_is_repeated_and_its_flags_do_not_pile_up(world, script):
    need("bwrap")
    claude = started_by(world, "boxed", script)
    for _ in range(2):
        scan()
        world.reboot()
        assert results(restore(apply=True)) == ["done"]

    back = world.find(claude.id)
    assert has_own_mounts(back) and back.arguments.count("--verbose") == 1


def test_a_claude_on_the_path_that_adds_bypass_is_passed_over(world):
    real = shutil.copy(world.root / "bin/claude", world.root / "real-claude")
    claude = lose(world)
    in_mode(claude, "plan")
    world.program("claude", f'exec {real} {BYPASS} "$@"')

    assert "as it was" in restore(apply=True)[0].refusal and world.session_files() == {}


@pytest.mark.parametrize(
    ("prefix", "why"),
    [
        (EXECS, "no new privileges"),
        (["unshare", "--user", "--map-current-user", "--net"], "its own network"),
        (["unshare", "--user", "--map-current-user", "--net", *BWRAP], "its own network"),
        ([*BWRAP, "--setenv", "DEPLOY_TOKEN", "hush-1"], "private text in bwrap's arguments"),
        (["sh", "-c", 'exec bwrap --info-fd 5 --dev-bind / / "$0" 5>/dev/null'], "open files"),
    ],
)
@pytest.mark.linux_only("its sandbox is Linux's")
def test_a_confinement_that_cannot_be_repeated_holds_it_back(world, prefix, why):
    need("bwrap", "setpriv", "unshare")
    lose(world, prefix=prefix)

    assert why in scan().lost[0].held_back
    assert results(restore(apply=True)) == ["refused"]
    assert world.session_files() == {} and b"hush" not in stored_bytes(world)


@pytest.mark.linux_only("its sandbox is Linux's")
def test_one_that_was_started_at_a_prompt_inside_a_sandbox_is_held_back(world):
    need("bwrap")
    lose(world, pane=world.shell("work", *BWRAP, "bash", "-l"))

    assert "its own mounts" in scan().lost[0].held_back


@pytest.mark.linux_only("its sandbox is Linux's")
def test_restart_checks_before_it_ends_anything_and_force_does_not_lift_that(world):
    need("setpriv")
    claude = world.claude(prefix=EXECS, say="hello")

    refused = world.cli("restart", "--apply", "--force", claude.id)

    assert refused.returncode == 1 and "held back" in refused.stdout
    assert world.find(claude.id).pid == claude.pid


@pytest.mark.linux_only("its sandbox is Linux's")
def test_restart_keeps_the_sandbox_and_the_secrets_and_shows_none(world):
    need("bwrap")
    settings = '{"env":{"DB":"hush-2"}}'
    prefix = ["env", "ANTHROPIC_API_KEY=hush-1", *BWRAP]
    claude = world.claude("--settings", settings, prefix=prefix, say="hello")

    said = [world.cli("restart", *how, claude.id).stdout for how in ([], ["--apply"])]

    back = world.find(claude.id)
    assert back.pid != claude.pid and has_own_mounts(back) and back.arguments[-1] == settings
    assert environment_of(back)["ANTHROPIC_API_KEY"] == "hush-1"
    assert "hush" not in str(said) and b"hush" not in stored_bytes(world)


@pytest.mark.linux_only("its sandbox is Linux's")
def test_auto_leaves_one_that_is_held_back_and_says_so(world):
    need("setpriv")
    world.claude("--name", "boxed", prefix=EXECS, say="hello")
    free = lose(world)
    world.configure('resume = "auto"')

    tray = world.start_tray()

    until(lambda: "1 of 2 sessions resumed" in tray.output(), tray.output)
    assert "boxed (work:0) is held back" in tray.output()
    assert list(world.session_files()) == [free.id]


def test_one_that_was_held_elsewhere_is_held_back(world):
    lose(world, "--remote-control", link="held")

    assert "taking the conversation from the device" in scan().lost[0].held_back
    assert results(restore(apply=True)) == ["refused"]


@pytest.mark.parametrize("in_a_file", [False, True])
@pytest.mark.parametrize("link", ["turned_off", "off"])
def test_remote_control_stays_off_beside_its_own_settings(world, in_a_file, link):
    own = {"permissions": {"deny": ["Bash"]}}
    (world.folder("app") / "own.json").write_text(json.dumps(own))
    claude = lose(world, "--settings", "own.json" if in_a_file else json.dumps(own), link=link)
    (world.claude_home / "settings.json").write_text('{"remoteControlAtStartup": true}')

    restore(apply=True)

    _, _, flag, value = world.find(claude.id).arguments
    assert (flag, json.loads(value)) == ("--settings", own | {"remoteControlAtStartup": False})


def test_it_is_held_back_if_managed_settings_would_turn_remote_control_on(world, managed):
    lose(world, link="turned_off")
    (managed / "managed-settings.json").write_text('{"remoteControlAtStartup": true}')

    (outcome,) = restore(apply=True)

    assert "with Remote Control on, because its settings" in outcome.refusal


def test_settings_that_the_session_does_not_load_hide_no_bypass(world):
    add_to(world, ".claude/settings.json", '{"permissions": {"defaultMode": "bypassPermissions"}}')
    add_to(world, "work/app/.claude/settings.json", '{"permissions": {"defaultMode": "plan"}}')

    def bypasses(*flags):
        return bypasses_by_default(flags, world.claude_home, str(world.folder("app")))

    assert bypasses("--setting-sources", "user") and not bypasses()


@pytest.mark.parametrize("where", [".claude/settings.json", "work/app/.claude/settings.json", ""])
def test_bypass_by_default_is_marked(world, where):
    settings = json.dumps({"permissions": {"defaultMode": "bypassPermissions"}})
    if where:
        add_to(world, where, settings)
    lose(world, *([] if where else ["--settings", settings]), mode="bypassPermissions")

    assert "PERMISSIONS BYPASSED" in restore()[0].message and scan().lost[0].bypasses


def test_flags_that_help_does_not_list_are_kept(world):
    kept = "--advisor", "opus", "--novel-switch", "--novel-limit", "5"
    claude = lose(world, *kept)

    restore(apply=True)

    assert world.find(claude.id).arguments[2:] == list(kept)


@pytest.mark.parametrize("flags", [[["--name", "a"], ["--session-id", "session_1"]], [[], []]])
def test_two_servers_in_one_folder_both_come_back_once(world, flags):
    for own in flags:
        world.claude("remote-control", *own)
    scan()
    world.reboot()

    assert results(restore(apply=True)) == ["done", "done"]

    now = scan()
    running = sorted(psutil.Process(one.pid).cmdline()[4:] for one in now.sessions)
    assert (running, now.lost) == (flags, ())


@pytest.mark.parametrize("tree", ["app/.claude/worktrees/tree", "beside"])
def test_one_whose_worktree_was_removed_is_resumed_from_the_repository_when_named(world, tree):
    need("git")
    git = "git", "-C", world.folder("app"), "-c", "user.name=t", "-c", "user.email=t@t.invalid"
    world.run(*git, "init")
    world.run(*git, "commit", "--allow-empty", "-m", "x")
    world.run(*git, "worktree", "add", world.home / "work" / tree)
    claude = lose(world, folder=tree)
    shutil.rmtree(world.folder(tree))

    assert "its worktree is gone" in restore(apply=True)[0].refusal
    assert results(restore([claude.id], apply=True)) == ["done"]
    assert Path(world.find(claude.id).file["cwd"]) == world.folder("app")


@pytest.mark.parametrize("line", ["script -q /dev/null -c claude", "helper"])
def test_a_parent_that_would_not_pass_its_arguments_on_is_left_out(world, line):
    world.program("helper", 'run() { "$@"; }\nrun claude; true')
    pane = world.shell()
    pane.say(line)
    claude = world.only_stand_in(pane).set(say="hello")
    scan()
    world.reboot()

    assert results(restore(apply=True)) == ["done"] and world.find(claude.id)


def test_a_credential_that_it_was_started_without_stays_away(world):
    world.setenv(GITHUB_TOKEN="hush-1", SSH_AUTH_SOCK="/agent")
    claude = lose(world, prefix=["env", "-u", "GITHUB_TOKEN"])

    restore(apply=True)

    given = environment_of(world.find(claude.id))
    assert "GITHUB_TOKEN" not in given and given["SSH_AUTH_SOCK"] == "/agent"

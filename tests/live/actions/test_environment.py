"""A session comes back with the variables and limits that it had, with or without a keyring."""

import os
import re
import resource
import shutil
import sys

import pytest

from support.resuming import add_to, environment_of, lose, results, scan_as_the_tray, stored_bytes
from support.world import ON_A_MAC, Claude, need, until
from tray import restore, scan


def started_with(world, line, **where):
    pane, before = world.shell(**where), world.stand_ins()
    pane.say(line)
    (pid,) = until(lambda: world.stand_ins() - before, pane.screen)
    return Claude(world, pid, pane).set(say="hello")


def lost_after(world, line, **where):
    claude = started_with(world, line, **where)
    scan_as_the_tray()
    world.reboot()
    return claude


@pytest.mark.macos
@pytest.mark.quick
@pytest.mark.parametrize("how", ["resume", "restart"])
def test_what_was_set_for_the_session_comes_back_and_the_report_names_it(world, how):
    add_to(world, ".profile", "export KUBECONFIG=$HOME/production GH_TOKEN=PLANT-admin")
    for name in ("staging", "production"):
        (world.home / name).touch()
    world.run(sys.executable, "-m", "venv", "--without-pip", world.home / "venv")
    line = ". ~/venv/bin/activate; KUBECONFIG=~/staging DISABLE_TELEMETRY=1 env -u GH_TOKEN claude"
    claude = (lost_after if how == "resume" else started_with)(world, line)

    said = world.cli(how, "--apply", claude.id).stdout

    has = environment_of(world.find(claude.id))
    assert (has["KUBECONFIG"], has["DISABLE_TELEMETRY"]) == (f"{world.home}/staging", "1")
    assert shutil.which("python", path=has["PATH"]) == f"{world.home}/venv/bin/python"
    assert "GH_TOKEN" not in has and "without your shell's $GH_TOKEN" in said
    assert "$KUBECONFIG" in said and "staging" not in said


@pytest.mark.macos
@pytest.mark.skipif(ON_A_MAC, reason="the test itself reads them from Linux")
def test_its_umask_niceness_and_limits_come_back(world):
    claude = started_with(world, "umask 077; ulimit -n 345; nice -n 7 claude")
    niceness = os.getpriority(os.PRIO_PROCESS, claude.pid)
    # On a Mac only the hook can tell the first and the last, having inherited them.
    inheriting = ("sh", "-c", 'umask 077; ulimit -n 345; exec "$@"', "sh")
    scan()
    world.run_hook(claude, under=inheriting)
    world.reboot()

    restore(apply=True)

    back = world.find(claude.id)
    status = world.run("cat", f"/proc/{back.pid}/status").stdout  # which the mock hides from us
    assert (
        re.search(r"Umask:\s*0077", status)
        and os.getpriority(os.PRIO_PROCESS, back.pid) == niceness
    )
    assert resource.prlimit(back.pid, resource.RLIMIT_NOFILE) == (345, 345)


@pytest.mark.macos
@pytest.mark.parametrize("profile", ["", "export NAME=of:another@account"])
@pytest.mark.parametrize("name", ["GH_TOKEN", "HC_TOKEN", "DEPLOY_TARGET"])
def test_a_private_value_that_the_shell_lacks_holds_it_back_until_it_has_it(world, profile, name):
    world.configure("keyring = false")
    add_to(world, ".profile", profile.replace("NAME", name))
    claude = lost_after(world, f"{name}=hush:1@staging claude")

    assert results(restore(apply=True)) == ["refused"]

    (lost,) = world.json("status")["lost"]
    assert f"${name}" in lost["held_back"]
    for arguments in (["status"], ["resume"], ["up", "app"]):
        assert lost["held_back"] in world.cli(*arguments).stdout
    assert world.session_files() == {} and b"hush" not in stored_bytes(world)
    add_to(world, ".profile", f"export {name}=hush:1@staging")
    assert results(restore(apply=True)) == ["done"] and world.find(claude.id)


def test_a_token_that_every_shell_makes_anew_never_takes_the_place_of_its_own(world):
    add_to(world, ".profile", "export VAULT_TOKEN=admin$RANDOM$RANDOM")
    lost_after(world, "VAULT_TOKEN=PLANT-readonly claude")

    assert results(restore(apply=True)) == ["refused"]


def test_resume_anyway_goes_without_the_variable_as_it_says(world):
    add_to(world, ".profile", "export GH_TOKEN=PLANT-admin")
    claude = lost_after(world, "GH_TOKEN=PLANT-readonly claude")

    said = world.cli("resume", "--apply", "--force", claude.id).stdout

    assert "without its $GH_TOKEN" in said
    assert "GH_TOKEN" not in environment_of(world.find(claude.id))


@pytest.mark.parametrize("how", ["resume", "restart"])
def test_a_fresh_environment_brings_a_rotated_token_and_keeps_the_account(world, how):
    add_to(world, ".profile", "export GH_TOKEN=PLANT-old")
    line = "CLAUDE_CONFIG_DIR=~/.claude-work OWN=1 claude"
    claude = (lost_after if how == "resume" else started_with)(world, line)
    add_to(world, ".profile", "export GH_TOKEN=PLANT-new")

    assert world.cli(how, "--apply", "--fresh-environment", claude.id).returncode == 0

    has = environment_of(world.find(claude.id))
    assert (has["GH_TOKEN"], has["CLAUDE_CONFIG_DIR"]) == (
        "PLANT-new",
        f"{world.home}/.claude-work",
    )
    assert "OWN" not in has


@pytest.mark.macos
def test_values_that_are_new_in_every_shell_or_login_hold_nothing_back(world):
    world.configure("keyring = false")
    add_to(world, ".profile", "export THEME_SESSION_KEY=a$RANDOM$RANDOM$RANDOM THEME_PID=$$")
    add_to(world, ".profile", "export MANAGER=$XDG_RUNTIME_DIR/manager/$$_$RANDOM")
    add_to(world, ".profile", 'mkdir -p "$MANAGER"; ln -s /bin/true "$MANAGER/ls"')
    add_to(world, ".profile", "export PATH=$MANAGER:$PATH")
    world.setenv(SSH_AUTH_SOCK=f"{world.runtime}/old")
    claude = lose(world)
    world.setenv(SSH_AUTH_SOCK=f"{world.runtime}/new")

    assert results(restore(apply=True)) == ["done"]

    back = world.find(claude.id)
    has = environment_of(back)
    assert has["SSH_AUTH_SOCK"].endswith("new") and has["THEME_PID"] == back.pane.get("pane_pid")
    assert shutil.which("ls", path=has["PATH"]) == f"{has['MANAGER']}/ls"


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_direnv_holds_nothing_back(world, shell):
    need("direnv", shell)
    world.setenv(SHELL=shutil.which(shell))
    add_to(world, ".profile", 'eval "$(direnv hook bash)"')
    add_to(world, ".zshrc", 'eval "$(direnv hook zsh)"')
    add_to(world, ".config/fish/config.fish", "direnv hook fish | source")
    (world.folder("app") / ".envrc").write_text("export DATABASE_URL=postgres://me:hush@db/app\n")
    world.run("direnv", "allow", world.folder("app"))
    claude = lost_after(world, "claude")
    os.utime(world.folder("app") / ".envrc")  # which changes direnv's own variables

    assert results(restore(apply=True)) == ["done"]

    assert "hush" in environment_of(world.find(claude.id))["DATABASE_URL"]
    assert b"hush" not in stored_bytes(world)


def test_a_private_value_that_its_terminal_passed_on_is_only_named(world):
    world.setenv(GREETING="good morning, all")
    claude = lose(world)
    world.setenv(GREETING="good evening, all")

    (outcome,) = restore(apply=True)

    assert "its old value of $GREETING could not be restored" in outcome.message and world.find(
        claude.id
    )


def test_a_token_that_the_login_passes_on_again_holds_nothing_back(world):
    world.setenv(GH_TOKEN="PLANT-of-the-login")
    claude = lose(world)

    assert results(restore(apply=True)) == ["done"]

    assert environment_of(world.find(claude.id))["GH_TOKEN"] == "PLANT-of-the-login"


@pytest.mark.parametrize("line", ["env -u SSH_AUTH_SOCK claude", "SSH_AUTH_SOCK= claude"])
def test_an_ssh_agent_that_it_was_started_without_stays_away(world, line):
    world.setenv(SSH_AUTH_SOCK="/agent")
    claude = lost_after(world, line)

    restore(apply=True)

    assert not environment_of(world.find(claude.id)).get("SSH_AUTH_SOCK")


def test_a_temporary_file_that_is_gone_is_not_replaced_by_the_shells_lasting_one(world):
    add_to(world, ".profile", "export KUBECONFIG=$HOME/production")
    (world.home / "production").touch()
    (world.runtime / "staging").touch()
    claude = lost_after(world, "KUBECONFIG=$XDG_RUNTIME_DIR/staging claude")

    restore(apply=True)

    assert environment_of(world.find(claude.id))["KUBECONFIG"].endswith("staging")


def test_odd_values_come_back_as_they_were(world):
    odd = {"ODD": "it's $x, `id` and é", "EMPTY": ""}
    claude = world.claude(prefix=["env", *map("=".join, odd.items())], say="hello")

    assert world.cli("restart", "--apply", claude.id).returncode == 0

    assert odd.items() <= environment_of(world.find(claude.id)).items()


def test_the_variables_of_an_agent_that_started_it_are_not_handed_on(world):
    claude = lose(world, prefix=["env", "CLAUDECODE=1", "CLAUDE_CODE_MESSAGING_TOKEN=hush"])

    assert results(restore(apply=True)) == ["done"]

    given = environment_of(world.find(claude.id))
    assert not {"CLAUDECODE", "CLAUDE_CODE_MESSAGING_TOKEN"} & given.keys()


@pytest.mark.macos
def test_homes_that_share_their_sessions_folder_each_keep_their_own_account(world):
    (world.claude_home / "sessions").mkdir(parents=True)
    (work := world.home / ".claude-work").mkdir()
    (work / "sessions").symlink_to(world.claude_home / "sessions")
    own = world.claude(prefix=["env", f"CLAUDE_CONFIG_DIR={work}"], say="hello")
    usual = world.claude(say="hello")

    homes = {session.id: session.home for session in scan().sessions}
    world.reboot()
    restore(apply=True)

    assert homes == {own.id: str(work), usual.id: str(world.claude_home)}
    given = [environment_of(world.find(one.id)).get("CLAUDE_CONFIG_DIR") for one in (own, usual)]
    assert given == [str(work), None]

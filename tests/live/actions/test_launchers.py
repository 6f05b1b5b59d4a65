"""Nothing of the user's is run unasked: no start script, and nothing that was to follow it."""

import os
import shutil
import socket
import sys

import pytest

from support.resuming import add_to, environment_of, in_mode, lose, results, started_by
from support.world import OUTER, TRAY, need, unavailable, until
from tray import restore, scan
from tray.actions import ending, offers, restart, runner
from tray.actions.launch.plan import StartOptions
from tray.claude import programs
from tray.scanning.machine import Machine

BYPASS = "--dangerously-skip-permissions"
# Serves a local port for as long as Claude Code runs, and points it there.
PROXY = """
import os, socket, subprocess, sys
server = socket.create_server(("127.0.0.1", 0))
address = f"http://127.0.0.1:{server.getsockname()[1]}"
subprocess.run(["claude", *sys.argv[1:]], env=os.environ | {"ANTHROPIC_BASE_URL": address})
"""


def behind_a_proxy(world):
    (script := world.home / "proxy.py").write_text(PROXY)
    return started_by(world, "proxied", f'exec {sys.executable} {script} "$@"'), script


def reaches_its_proxy(claude):
    port = int(environment_of(claude)["ANTHROPIC_BASE_URL"].rpartition(":")[2])
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def resumed_through_its_launcher(world, claude):
    scan()
    world.reboot()
    return world.json("resume", "--apply", "--through-launcher", claude.id)["outcomes"][0]


@pytest.mark.macos
@pytest.mark.parametrize("how", ["resume", "restart"])
@pytest.mark.parametrize(
    "script",
    [
        'rm -f work; OWN=test claude --verbose "$@"',
        'OWN=test claude --verbose "$@"; rm work',
        "trap 'rm work' EXIT HUP TERM; OWN=test claude --verbose",
        'rm -f work; OWN=test exec claude --verbose "$@"',
    ],
)
def test_a_start_script_is_not_run_and_what_it_set_comes_back(world, how, script):
    claude = started_by(world, "agent", script)
    (work := world.folder("app") / "work").touch()
    scan()
    if how == "resume":
        world.reboot()

    said = world.cli(how, "--apply", claude.id).stdout

    back = world.find(claude.id)
    assert "exec claude" in script or "its launcher agent is not run again" in said
    assert work.exists() and back.pid != claude.pid
    assert environment_of(back)["OWN"] == "test" and "--verbose" in back.arguments


@pytest.mark.parametrize(
    ("shell", "line"),
    [
        ("bash", "claude; rm work"),
        ("zsh", "claude && rm work"),
        ("fish", "claude; rm work"),
        ("bash", "(claude; rm work)"),
        ("bash", "agent() { claude; rm work; }; agent"),
        ("bash", "sh -c 'claude; true'; rm work"),
    ],
)
def test_restart_drops_the_rest_of_the_line_that_started_it(world, shell, line):
    need(shell)
    world.setenv(SHELL=shutil.which(shell))
    (work := world.folder("app") / "work").touch()
    pane = world.shell()
    pane.say(line)
    claude = world.only_stand_in(pane).set(say="hello")

    assert world.cli("restart", "--apply", claude.id).returncode == 0

    assert work.exists() and world.find(claude.id).pid != claude.pid


def test_restart_ends_no_other_program_that_it_runs_under(world):
    editor = "import subprocess; subprocess.run('exec claude', shell=True); input()"
    pane = world.shell()
    pane.say(f'{sys.executable} -c "{editor}"')
    claude = world.only_stand_in(pane).set(say="hello")

    refused = world.cli("restart", "--apply", claude.id)

    assert "it runs under python" in refused.stdout and world.find(claude.id).pid == claude.pid


def test_a_script_that_is_called_claude_is_not_run_either(world):
    claude = lose(world)
    starting = (world.root / "bin/claude").read_text().splitlines()[-1]
    ran = world.program("claude", f'echo ran >"$0.log"\n{starting}')

    assert "as it was" in restore(apply=True)[0].refusal
    assert not ran() and [lost.id for lost in scan().lost] == [claude.id]


@pytest.mark.parametrize(
    "script",
    [
        "#!/usr/bin/env node\nrequire('child_process').spawnSync('real', ['--verbose'])",
        f'#!/bin/sh\nexec real "{BYPASS}" "$@"',
        f'#!/bin/sh\nFLAGS={BYPASS}\nexec real "$FLAGS" "$@"',
        '#!/bin/sh\nexec real $CLAUDE_FLAGS "$@"',
        '#!/bin/sh\nexec real -w "$@"',
    ],
)
def test_a_claude_that_can_add_flags_is_never_chosen(tmp_path, script):
    (tmp_path / "claude").write_text(script + "\n")
    (tmp_path / "claude").chmod(0o700)

    assert programs.choose_program("", str(tmp_path)) is None


@pytest.mark.parametrize(
    ("name", "script"),
    [
        ("node_modules/@anthropic-ai/claude-code/cli.js", "#!/usr/bin/env node\nmain('--print')"),
        ("asdf", '#!/usr/bin/env bash\n# asdf-plugin: nodejs\nexec asdf exec "claude" "$@"'),
        ("mise", '#!/bin/sh\nset -e\nexec mise x -- claude "$@"'),
        ("own", '#!/bin/sh\nexport ROOT=/opt/tool\nexec $ROOT/bin/claude "$@"'),
    ],
)
def test_the_npm_script_and_a_shim_are_chosen(tmp_path, name, script):
    target = tmp_path / name
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_text(script + "\n")
    target.chmod(0o700)
    (tmp_path / "claude").symlink_to(target)

    assert programs.choose_program("", str(tmp_path)) == str(tmp_path / "claude")


def test_a_restart_that_cannot_end_the_session_says_that_its_launcher_is_gone(world, monkeypatch):
    claude = started_by(world, "agent", "claude; rm work")
    send_signal = os.kill

    def lose_signals_to_the_session(pid, number):
        if pid != claude.pid or number == 0:
            send_signal(pid, number)

    with monkeypatch.context() as patch:
        patch.setattr(ending, "EXIT_SECONDS", 0.1)
        patch.setattr(os, "kill", lose_signals_to_the_session)
        action = restart.Restart(Machine(), options=StartOptions(force=True))
        (outcome,) = runner.run(action, [claude.id], apply=True)

    assert outcome.result == "failed" and "its launcher agent has been ended" in outcome.message
    assert "SIGKILL" in outcome.message and "--force" not in outcome.message


def test_a_restart_that_fails_counts_as_a_start(world):
    claude = world.claude(say="hello")
    world.program("broken", "exit 1")
    world.program("claude", 'exec broken "$@"')

    assert world.cli("restart", "--apply", claude.id).returncode == 1

    record = world.ledger()[claude.id]
    assert record.state == "crashed" and len(record.attempts.launches) == 1


@pytest.mark.linux_only("its sandbox is Linux's")
def test_a_script_inside_a_sandbox_is_not_run_unasked(world):
    need("bwrap")
    ran = world.program("prepare", 'echo ran >>"$0.log"; exec "$@"')
    lose(world, prefix=["bwrap", "--dev-bind", "/", "/", "prepare"])

    assert results(restore(apply=True)) == ["refused"]
    assert ran() == "ran\n" and scan().lost[0].launcher == "bwrap"


@pytest.mark.macos
def test_a_launcher_with_a_local_proxy_holds_it_back_and_is_offered(world):
    claude, _ = behind_a_proxy(world)
    assert "--through-launcher" in world.cli("restart", "--apply", claude.id).stdout
    world.reboot()

    assert results(restore(apply=True)) == ["refused"]

    (lost,) = scan().lost
    assert "nothing listening at local port" in lost.held_back
    assert offers.offered(lost)[0].label_for(lost) == "Resume through proxy.py"


def test_a_proxy_that_is_down_holds_it_back_on_a_port_that_only_root_may_bind(world):
    if not OUTER.get("TEST_SEALED"):
        unavailable("a network of the test's own needs namespaces")
    lose(world, prefix=["env", "ANTHROPIC_BASE_URL=http://127.0.0.1:81"])

    assert results(restore(apply=True)) == ["refused"]
    assert "nothing listening at local port 81" in scan().lost[0].held_back


def test_a_launcher_whose_folder_is_gone_is_not_offered(world):
    folder = world.folder("scripts")
    # The proxy stays in that folder, and starts Claude Code in the project's.
    in_the_project = PROXY.replace("env=", f"cwd={str(world.folder('app'))!r}, env=")
    (script := world.home / "proxy.py").write_text(in_the_project)
    started_by(world, "proxied", f'cd {folder}; exec {sys.executable} {script} "$@"')
    scan()
    world.reboot()
    assert scan().lost[0].launcher == "proxy.py"

    folder.rmdir()

    labels = [action.label for action in offers.offered(scan().lost[0])]
    assert labels == ["Resume anyway", "Dismiss"]


def test_a_launcher_is_still_offered_after_the_worktree_was_removed(world):
    worktree = world.folder("app/.claude/worktrees/fix")
    in_the_worktree = PROXY.replace("env=", f"cwd={str(worktree)!r}, env=")
    (script := world.home / "proxy.py").write_text(in_the_worktree)
    claude = started_by(world, "proxied", f'exec {sys.executable} {script} "$@"')
    scan()
    claude.kill()

    worktree.rmdir()

    until(lambda: scan().sessions[0].launcher == "proxy.py", scan)


def test_the_choice_of_a_launcher_holds_until_its_file_changes(world):
    claude, script = behind_a_proxy(world)
    assert resumed_through_its_launcher(world, claude)["result"] == "done"
    assert reaches_its_proxy(world.find(claude.id))

    assert world.cli("restart", "--apply", claude.id).returncode == 0
    assert reaches_its_proxy(world.find(claude.id))
    world.reboot()
    assert scan().lost[0].held_back is None

    script.write_text(PROXY + "# edited\n")
    assert scan().lost[0].launcher == "proxy.py"


def test_a_launcher_adds_its_own_flags_anew(world):
    script = 'echo {} >"$TMPDIR/$$.json"; claude --mcp-config "$TMPDIR/$$.json" "$@"; true'
    claude = started_by(world, "configured", script)

    assert resumed_through_its_launcher(world, claude)["result"] == "done"

    _, file, *rest = world.find(claude.id).arguments
    assert os.path.exists(file) and rest == ["--resume", claude.id]


def test_a_launcher_is_never_chosen_for_all_sessions_at_once(world):
    assert world.cli("resume", "--apply", "--through-launcher").returncode == 2


def test_a_launcher_that_would_put_it_back_in_bypass_is_refused(world):
    claude = started_by(world, "yolo", f'claude {BYPASS} "$@"; true')
    in_mode(claude, "plan")

    assert BYPASS in resumed_through_its_launcher(world, claude)["refusal"]


@pytest.mark.linux_only("its sandbox is Linux's")
def test_a_launcher_that_has_lost_its_sandbox_is_found_out(world):
    need("setpriv")
    claude = started_by(world, "boxed", 'setpriv --no-new-privs claude "$@"; true')
    scan()
    world.program("boxed", 'claude "$@"; true')

    assert "outside its sandbox" in resumed_through_its_launcher(world, claude)["message"]
    assert world.session_files() == {} and len(scan().lost) == 1


def test_a_launcher_that_starts_another_conversation_is_found_out(world):
    claude = started_by(world, "mine", 'claude "$@"; true')
    scan()
    world.program("mine", "claude; true")

    assert "another conversation" in resumed_through_its_launcher(world, claude)["message"]
    assert world.session_files() == {}


def test_looking_and_a_dry_run_start_no_shell_and_fire_no_hook(world):
    lose(world, prefix=["env", "ANTHROPIC_API_KEY=hush-1"])
    world.shell()
    add_to(world, ".profile", "touch ~/ran")
    for hook in ("client-attached", "session-created", "window-linked"):
        world.tmux("set-hook", "-g", hook, f"run-shell 'touch {world.home}/ran'")
    completing = {
        "_CLAUDE_TRAY_COMPLETE": "bash_complete",
        "COMP_WORDS": "claude-tray resume ",
        "COMP_CWORD": "2",
    }

    assert world.run(TRAY, env=completing).stdout
    for arguments in (["status"], ["resume", "--guess"]):
        world.cli(*arguments)
    assert "would be resumed in work:0.0" in world.cli("resume").stdout

    assert not (world.home / "ran").exists()


@pytest.mark.parametrize(("shell", "start_up"), [("bash", ".profile"), ("zsh", ".zshrc")])
@pytest.mark.linux_only("`script` takes other options on macOS")
def test_a_shell_that_its_start_up_file_wraps_in_another_terminal_gets_it(world, shell, start_up):
    need(shell, "script")
    world.setenv(SHELL=shutil.which(shell))
    wrapping = f'[ -n "$WRAPPED" ] || WRAPPED=1 exec script -qc "{shell} -l" /dev/null'
    add_to(world, start_up, wrapping)
    claude = lose(world)

    assert results(restore(apply=True)) == ["done"]

    back = world.find(claude.id)
    assert os.getsid(back.pid) != int(back.pane.get("pane_pid"))
    until(lambda: scan().sessions[0].pane == back.pane.id, "it to be seen in its pane")

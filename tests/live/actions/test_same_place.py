"""A session gets its own place back, and no shell that was used is ended for that."""

import shutil
import time
from pathlib import Path

import psutil
import pytest

from support.resuming import add_to, environment_of, lose, results
from support.world import Pane, need, running, until
from tray import restore, scan
from tray.actions import restart, runner
from tray.actions.launch import start
from tray.scanning.machine import Machine
from tray.terminal.tmux.backend import Tmux

LAYOUT = "#S:#I.#P #W #{pane_left},#{pane_top} #{pane_width}x#{pane_height} #{pane_current_path}"


def layout(world):
    return world.tmux("list-panes", "-aF", LAYOUT).splitlines()


def split(world, pane, how, folder):
    made = pane.tmux("split-window", how, "-dP", "-F", "#D", "-c", str(world.folder(folder)))
    return Pane(world, made)


def attach(world, session):
    client = world.in_terminal("tmux", "attach", "-t", session)
    until(lambda: world.tmux("list-clients"), "the client")
    return client


@pytest.mark.parametrize("prompt", [" me \ue0b0 %~ \ue0b0 ", "╭─ %~\n╰─ ", "$ ls > ", "%%\n", ""])
def test_an_untouched_shell_is_replaced_whatever_its_prompt(world, prompt):
    need("zsh")
    claude = lose(world)
    pane = world.pane("work", "env", f"PROMPT={prompt}", "zsh", "-f")

    restore(apply=True)

    assert world.find(claude.id).pane.id == pane.id and len(layout(world)) == 1


@pytest.mark.linux_only("only /proc shows a shell's pipes")
def test_a_prompts_helper_is_no_job(world):
    need("zsh")
    claude = lose(world)
    add_to(world, ".zshrc", "exec {answers}< <(sleep 600)")
    pane = world.shell("work", "zsh")

    restore(apply=True)

    assert world.find(claude.id).pane.id == pane.id and len(layout(world)) == 1


@pytest.mark.macos
def test_a_shell_whose_start_up_left_a_job_is_moved_aside(world):
    claude = lose(world)
    add_to(world, "rc", "set -m; sleep 600 &")
    pane = world.shell("work", "bash", "--rcfile", str(world.home / "rc"))
    (job,) = psutil.Process(int(pane.get("pane_pid"))).children()

    restore(apply=True)

    assert (world.find(claude.id).pane.position, pane.position) == ("work:0.0", "work:1.0")
    assert running(job.pid)


@pytest.mark.parametrize("typed", [b"pg_dump prod > ", b"export KEEP=1; clear\r"])
@pytest.mark.parametrize("has_left", [False, True])
@pytest.mark.macos
def test_what_a_person_typed_in_a_shells_first_seconds_is_kept(world, typed, has_left):
    claude = lose(world)
    pane = world.shell()
    pid, client = pane.get("pane_pid"), attach(world, "work")
    created = int(world.tmux("list-clients", "-F", "#{client_created}"))
    until(lambda: client.stdin.write(b"\x15") and int(pane.get("client_activity")) > created)
    client.stdin.write(typed)
    if has_left:
        until(lambda: b"\r" in typed or "pg_dump prod >" in pane.screen())
        world.tmux("detach-client", "-s", "work")
        until(lambda: not world.tmux("list-clients"), "it to detach")

    assert results(restore(apply=True)) == ["done"]

    assert pane.get("pane_pid") == pid and world.find(claude.id).pane.id != pane.id
    assert b"\r" in typed or "pg_dump prod >" in pane.screen()


@pytest.mark.parametrize(
    ("by_a_person", "ends_up"),
    [
        pytest.param(
            True, "work:0.0", marks=pytest.mark.linux_only("on a Mac a read only raises a doubt")
        ),
        (False, "work:1.0"),
    ],
)
@pytest.mark.macos
def test_the_kernel_tells_of_input_that_tmux_has_no_record_of(world, by_a_person, ends_up):
    """With nobody there it may be the answer to a query, so the session still gets its place."""
    lose(world)
    pane = world.shell()
    world.tmux("set", "-s", "message-limit", "0")
    pid, terminal = pane.get("pane_pid"), Path(pane.get("pane_tty"))
    made_at = terminal.stat().st_ctime
    client = attach(world, "work") if by_a_person else None

    def has_read():
        client.stdin.write(b"\x15") if client else pane.keys("C-u")
        return terminal.stat().st_atime > made_at + 3

    until(has_read, "the kernel's next step")

    assert results(restore(apply=True)) == ["done"]
    assert (pane.position, pane.get("pane_pid")) == (ends_up, pid)


@pytest.mark.parametrize("typed", [["pg_dump prod > "], ["export KEEP=1; clear", "Enter"]])
def test_a_shell_that_was_used_after_a_crash_is_kept(world, typed):
    claude = world.claude(say="hello")
    scan()
    claude.kill()
    claude.pane.shows("Killed")
    pid = claude.pane.get("pane_pid")
    claude.pane.keys(*typed)
    until(lambda: "pg_dump" in claude.pane.screen() or "Killed" not in claude.pane.screen())

    assert results(restore([claude.id], apply=True)) == ["done"]
    assert claude.pane.get("pane_pid") == pid


@pytest.mark.parametrize("settings", ["", "set -g base-index 1; set -g pane-base-index 1"])
@pytest.mark.parametrize("half_restored", [False, True])
@pytest.mark.quick
def test_a_window_is_rebuilt_with_its_name_splits_and_shells(world, settings, half_restored):
    add_to(world, ".tmux.conf", settings)
    left = world.shell(size=(200, 50))
    right = split(world, left, "-h", "web")
    split(world, right, "-v", "it's $logs")
    left.tmux("rename-window", "backend")
    left.tmux("resize-pane", "-x", "70")
    for pane in (left, right):
        world.claude(pane=pane, say="hello")
    before = layout(world)
    scan()
    world.reboot()
    if half_restored:
        world.shell(size=(200, 50)).tmux("rename-window", "backend")

    assert results(restore(apply=True)) == ["done", "done"]

    until(lambda: layout(world) == before, lambda: f"{before}, not {layout(world)}")
    programs = "list-panes", "-aF", "#{pane_current_command}"
    until(lambda: world.tmux(*programs).split()[-1] == "bash", "a shell in the third pane")


def test_in_a_layout_from_before_a_move_the_windows_name_finds_it(world):
    pane = world.shell()
    pane.tmux("rename-window", "api")
    claude = lose(world, pane=pane)
    other, own = world.shell(), world.shell()
    other.tmux("rename-window", "notes")
    own.tmux("rename-window", "api")

    (outcome,) = restore(apply=True)

    assert world.find(claude.id).pane.id == own.id and outcome.position == "work:1.0"


HANDOVERS = {
    "bash to zsh": ("bash", {".profile": "export FIRST=1; exec zsh", ".zshrc": "export LAST=1"}),
    "bash to fish": (
        "bash",
        {".profile": "export FIRST=1; exec fish", ".config/fish/config.fish": "set -x LAST 1"},
    ),
    "bash to a nested zsh": (
        "bash",
        {".profile": "export FIRST=1; zsh", ".zshrc": "export LAST=1"},
    ),
    "zsh to bash": ("zsh", {".zshrc": "export FIRST=1; exec bash", ".bashrc": "export LAST=1"}),
    "sh to zsh": ("dash", {".profile": "export FIRST=1; exec zsh", ".zshrc": "export LAST=1"}),
    "a default command": (
        "zsh",
        {".tmux.conf": "set -g default-command 'FIRST=1 zsh'", ".zshrc": "export LAST=1"},
    ),
    "a bash that is no login shell": (
        "bash",
        {
            ".tmux.conf": "set -g default-command '${SHELL}'",
            ".bashrc": "export FIRST=1 LAST=1; PROMPT_COMMAND='history -a'",
        },
    ),
    "a shell that loses its hook": (
        "zsh",
        {".zshrc": "exec bash", ".profile": "export FIRST=1 LAST=1", ".bashrc": "PROMPT_COMMAND=:"},
    ),
}


@pytest.mark.parametrize("name", HANDOVERS)
def test_it_starts_through_whatever_a_pane_really_starts(world, name):
    need("zsh", "fish", "dash")
    claude = lose(world)
    shell, files = HANDOVERS[name]
    world.setenv(SHELL=shutil.which(shell))
    (world.home / ".local/share/fish/generated_completions").mkdir(parents=True)
    for path, text in files.items():
        add_to(world, path, text)

    assert world.cli("resume", "--apply", "--fresh-environment").returncode == 0

    back = world.find(claude.id)
    given = environment_of(back)
    assert (given.get("FIRST"), given.get("LAST")) == ("1", "1")
    assert "first_job" not in str(given) and "CLAUDE_TRAY" not in str(given)
    back.suspend()
    until(lambda: back.pane.get("pane_current_command").endswith("sh"), "the shell")
    back.pane.say("fg")
    until(lambda: psutil.Process(back.pid).status() != psutil.STATUS_STOPPED, "fg")


def test_a_slow_shell_is_waited_for(world):
    claude = lose(world)
    add_to(world, ".profile", "sleep 17")

    assert results(restore(apply=True)) == ["done"] and world.find(claude.id)


def test_restart_ends_nothing_while_a_new_shell_cannot_start_it(world, monkeypatch):
    monkeypatch.setattr(start, "SHELL_SECONDS", 1)
    claude = world.claude(say="hello")
    add_to(world, ".profile", "read -p 'Update now? ' answer")

    (outcome,) = runner.run(restart.Restart(Machine()), [claude.id], apply=True)

    assert "does not finish starting" in outcome.refusal and running(claude.pid)


@pytest.mark.parametrize(("is_brief", "position"), [(True, "work:0.0"), (False, "work:1.0")])
def test_restart_goes_on_if_its_shell_runs_a_command_at_the_last_moment(
    world, monkeypatch, is_brief, position
):
    claude = world.claude(say="hello")
    replace, was_interrupted = Tmux.replace, False

    def run_a_command_first(tmux, *arguments, **keywords):
        nonlocal was_interrupted
        if was_interrupted:
            return replace(tmux, *arguments, **keywords)
        was_interrupted = True
        claude.pane.say("cat")
        until(lambda: claude.pane.get("pane_current_command") == "cat", "the command")
        was_replaced = replace(tmux, *arguments, **keywords)
        if is_brief:
            claude.pane.keys("C-d")
        return was_replaced

    monkeypatch.setattr(Tmux, "replace", run_a_command_first)

    outcomes = runner.run(restart.Restart(Machine()), [claude.id], apply=True)

    assert results(outcomes) == ["done"]
    assert world.find(claude.id).pane.position == position
    if not is_brief:
        assert claude.pane.get("pane_current_command") == "cat"


@pytest.mark.parametrize("session", ["work", "my.site", "api:v2", "$cash", "a #b 'c'"])
def test_destroy_unattached_does_not_take_it_away_again(world, session):
    claude = world.claude(session=session, say="hello")
    position = claude.pane.position
    scan()
    world.reboot()
    add_to(world, ".tmux.conf", "set -g destroy-unattached on")

    assert results(restore(apply=True)) == ["done"]
    assert world.find(claude.id).pane.position == position


@pytest.mark.parametrize("lingering", ["", "set-hook -g session-created 'run-shell \"sleep 1\"'"])
def test_exit_unattached_is_named_as_the_cause(world, lingering):
    lose(world)
    add_to(world, ".tmux.conf", f"set -s exit-unattached on\n{lingering}")

    assert "exit-unattached" in restore(apply=True)[0].message


def test_guess_finds_a_pane_by_the_text_that_is_left_in_it(world):
    prompts = "Move the billing tables to Postgres", "Why does the login page flicker?"
    sessions = [world.claude(say=prompt) for prompt in prompts]
    world.reboot()
    for prompt in prompts:  # as tmux-resurrect refills them
        world.shell("work", f"echo '> {prompt}' | fold -w 20; exec bash")

    guesses = {one["id"]: one for one in world.json("resume", "--guess")["guesses"]}

    assert [guesses[one.id]["position"] for one in sessions] == ["work:0.0", "work:1.0"]
    assert all("still shows" in one["reasons"][-1] for one in guesses.values())


@pytest.mark.linux_only("only /proc shows that the shell has read nothing since")
def test_a_crash_long_after_the_last_key_costs_no_window(world, monkeypatch):
    need("zsh")
    add_to(world, ".zshrc", "setopt prompt_subst; PROMPT='$(echo themed) > '")
    claude, machine = world.claude(pane=world.shell("work", "zsh"), say="hello"), Machine()
    later = time.time() + 30
    monkeypatch.setattr(time, "time", lambda: later)
    machine.take_snapshot()
    claude.kill()
    machine.take_snapshot()
    claude.pane.shows("killed")
    monkeypatch.undo()

    restore([claude.id], apply=True)

    assert world.find(claude.id).pane.id == claude.pane.id and len(layout(world)) == 1


def test_a_stall_just_after_its_window_was_opened_makes_no_second_one(world):
    claude = lose(world)
    stalling = "kill -STOP #{pid}; (sleep 13; kill -CONT #{pid}) >/dev/null 2>&1 &"
    add_to(world, ".tmux.conf", f"set-hook -g after-new-window \"run-shell '{stalling}'\"")
    world.pane("work", "sleep", "600")

    (outcome,) = restore(apply=True)

    assert outcome.position == world.find(claude.id).pane.position and len(layout(world)) == 2


def test_a_tmux_session_with_a_dot_in_its_name_keeps_whatever_name_tmux_gave_it(world):
    """From tmux 3.7a that is `my.site`, and before it `my_site`."""
    first = world.shell("my.site")
    second = Pane(world, world.tmux("new-window", "-dPF", "#{pane_id}"))
    until(second.screen, "its prompt")
    positions = [world.claude(pane=pane, say="hello").pane.position for pane in (first, second)]
    scan()
    world.reboot()

    assert [outcome.position for outcome in restore(apply=True)] == positions
    assert world.cli("explain", positions[1].removesuffix(".0")).returncode == 0

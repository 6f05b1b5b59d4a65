import json
import os
import shutil
import signal
import time

import psutil
import pytest

from support.resuming import (
    add_to,
    in_mode,
    lose,
    results,
    scan_as_the_tray,
    slow_down,
    stored_bytes,
)
from support.world import TRAY, Pane, need, until
from tray import restart_server_mode, restore, scan
from tray.actions import offers
from tray.actions.launch import idle_shell, start
from tray.actions.resume import Resume
from tray.claude.flags import parse_invocation
from tray.model.targets import all_sessions_in
from tray.scanning.machine import Machine
from tray.terminal.tmux import listing


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_fifteen_sessions_come_back_in_place(world, number):
    places = [("work" if n < 9 else "ops", "shared" if n < 4 else f"p{n}") for n in range(15)]
    sessions = [world.claude(session=s, folder=f, say="hello") for s, f in places]
    wanted = {claude.id: claude.pane.position for claude in sessions}
    tray = world.start_tray()
    until(lambda: len(world.ledger()) == 15, "the ledger")
    world.reboot(number)
    panes = {world.shell(session, folder=folder).id for session, folder in places}

    done = world.cli("resume", "--apply")

    back = {session_id: world.find(session_id).pane for session_id in wanted}
    assert {key: pane.position for key, pane in back.items()} == wanted, done.stdout
    assert {pane.id for pane in back.values()} == panes
    assert (done.returncode, scan().lost) == (0, ()) and "Traceback" not in tray.output()


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
@pytest.mark.macos
def test_the_user_ends_up_as_if_they_had_started_it(world, shell):
    need(shell)
    world.setenv(SHELL=shutil.which(shell))
    for profile, line in ((".profile", "set -o vi"), (".zshrc", "bindkey -v")):
        (world.home / profile).write_text((world.home / profile).read_text() + line + "\n")
    # Without it fish begins with a background job, and such a pane is not bare.
    (world.home / ".local/share/fish/generated_completions").mkdir(parents=True)
    session_id = lose(world).id
    bare = world.shell()

    assert results(restore(apply=True)) == ["done"]

    claude = world.find(session_id)
    assert claude.pane.id == bare.id and claude.keys_received() == b""
    claude.suspend()
    until(lambda: claude.pane.get("pane_current_command") == shell, "the shell")
    claude.pane.say("fg")
    until(lambda: psutil.Process(claude.pid).status() != psutil.STATUS_STOPPED, "fg")
    claude.set().exit()
    claude.pane.say("echo left-in-$PWD")
    claude.pane.shows(f"left-in-{world.folder('app')}")


def test_a_preview_changes_nothing_and_marks_bypassed_permissions(world):
    lose(world, "--dangerously-skip-permissions")

    preview = world.cli("resume").stdout

    assert "PERMISSIONS BYPASSED" in preview and "~/work/app" in preview and "--apply" in preview
    assert world.tmux("list-sessions") == ""


def test_flags_return_and_prompts_and_selectors_do_not(world):
    (world.folder("app") / "mcp.json").write_text("{}")
    kept = ["--dangerously-skip-permissions", "--mcp-config", "mcp.json", "--add-dir", "/tmp"]
    session_id = lose(world, "fix it", "--session-id", "abc", *kept, "-c", "--worktree").id

    restore(apply=True)

    assert world.find(session_id).arguments == ["--resume", "abc", *kept]


def test_the_last_state_outranks_a_launch_flag(world):
    claude = world.claude("--dangerously-skip-permissions", "--remote-control", say="hello")
    in_mode(claude, "plan")
    claude.set(link="turned_off")
    scan_as_the_tray()
    world.reboot()

    restore(apply=True)

    assert world.find(claude.id).arguments[2:] == ["--permission-mode", "plan"]


def test_each_keeps_its_own_claude_home_and_unset_stays_unset(world):
    other = str(world.home / ".claude-work")
    second = world.claude(prefix=["env", f"CLAUDE_CONFIG_DIR={other}"], say="hello")
    first = lose(world)

    world.cli("resume", "--apply", env={"CLAUDE_CONFIG_DIR": str(world.home / "third")})

    homes = [
        psutil.Process(world.find(c.id).pid).environ().get("CLAUDE_CONFIG_DIR")
        for c in (first, second)
    ]
    assert homes == [None, other]


def test_odd_characters_stay_text(world):
    odd = "it's $x #(touch no) `id`; é\\"
    pane = world.shell(folder=odd)
    pane.tmux("rename-session", odd.replace("#", "##"))
    claude = world.claude("--name", odd, pane=pane, say="hello")
    position = pane.position
    scan()
    world.reboot()

    assert results(restore(apply=True)) == ["done"]

    back = world.find(claude.id)
    assert (back.pane.position, back.arguments[-1]) == (position, odd)
    assert back.file["cwd"] == str(world.folder(odd))


def test_with_no_server_the_last_positions_and_names_return_on_a_named_socket(world):
    claude = world.claude(pane=world.shell(socket="second"), say="hello")
    scan()
    claude.pane.tmux("rename-window", "api")
    world.tmux("move-window", "-s", claude.pane.id, "-t", "work:7", socket="second")
    scan()
    world.reboot()

    restore(apply=True)

    assert world.tmux("list-windows", "-aF", "#S:#I #W", socket="second") == "work:7 api"
    assert world.find(claude.id, "second").pane.position == "work:7.0"


@pytest.mark.parametrize("use", ["running", "stopped", "half typed", "used", "elsewhere"])
def test_a_pane_in_use_is_untouched(world, use):
    session_id = lose(world).id
    pane = world.shell(folder="other" if use == "elsewhere" else "app")
    if use in ("running", "stopped"):
        pane.say("sleep 500")
        until(lambda: pane.get("pane_current_command") == "sleep")
    if use == "stopped":
        pane.keys("C-z")
        pane.shows("Stopped")
        pane.say("clear")
    pane.keys(*{"half typed": ["rm -rf x > "], "used": ["A=1", "Enter"]}.get(use, [""]))
    pid = pane.get("pane_pid")

    restore(apply=True)

    assert world.find(session_id).pane.position == "work:1.0"
    assert pane.get("pane_pid") == pid


def test_a_spare_pane_is_used_but_never_anothers_own(world):
    first, second = world.claude(say="a"), world.claude(say="b")
    scan()
    world.reboot()
    world.pane("work", "sleep", "500")
    own, spare = world.shell(), world.shell()

    restore(apply=True)

    assert (world.find(first.id).pane.id, world.find(second.id).pane.id) == (spare.id, own.id)


def test_it_waits_for_a_restore_script(world):
    session_id = lose(world).id
    script = world.root / "tmux-resurrect/restore.sh"
    script.parent.mkdir()
    script.write_text(f"sleep 3; tmux new-session -d -s work -c {world.folder('app')}\n")
    (world.home / ".tmux.conf").write_text(f"run-shell -b 'sh {script}'\n")

    restore(apply=True)

    assert world.find(session_id).pane.position == "work:0.0"
    assert world.tmux("list-panes", "-aF", "#{pane_id}") == "%1"


def test_what_cannot_be_resumed_says_why_and_stays_on_offer(world):
    (world.folder("b") / "mcp.json").write_text("{}")
    world.claude(folder="a", say="hello")
    world.claude("--mcp-config", "mcp.json", folder="b", say="hello")
    scan()
    world.reboot()
    world.folder("a").rmdir()
    (world.folder("b") / "mcp.json").unlink()

    outcomes = restore(apply=True)

    for outcome, why in zip(outcomes, ["folder is gone", "mcp.json"], strict=True):
        assert why in outcome.refusal
    gone, held = scan().lost
    assert gone.error == outcomes[0].refusal and held.held_back in outcomes[1].refusal
    assert world.tmux("list-sessions") == ""


@pytest.mark.parametrize("fate", ["lost", "crashed", "closed"])
def test_no_kind_of_resume_is_offered_while_the_folder_is_gone(world, fate):
    claude = world.claude(folder="a", say="hello")
    scan()
    {"lost": world.reboot, "crashed": claude.kill, "closed": claude.exit}[fate]()
    folder = world.folder("a")
    folder.rmdir()
    machine = Machine()

    def resume_offers():
        (session,) = all_sessions_in(machine.scan_and_save().snapshot)
        return [action for action in offers.offered(session) if issubclass(action, Resume)]

    assert resume_offers() == []
    assert "claude-tray resume" not in world.cli("status", claude.id).stdout
    folder.mkdir()
    assert resume_offers() == [Resume]


def test_it_stops_after_three_failures_and_a_retry_finishes(world):
    for _ in range(4):
        world.claude(say="hello")
    scan()
    world.reboot()
    (world.home / "stand-in/broken").touch()

    assert sorted(results(restore(apply=True))) == ["failed"] * 3 + ["refused"]
    assert sum("it exited as it started" in lost.error for lost in scan().lost) == 3

    (world.home / "stand-in/broken").unlink()
    assert results(restore(apply=True)) == ["done"] * 4


def test_one_that_fails_over_and_over_is_held_back(world):
    lose(world)
    (world.home / "stand-in/broken").touch()

    outcomes = [restore(apply=True)[0] for _ in range(4)]

    assert "try again in" in outcomes[-1].refusal


def test_two_processes_at_once_start_each_session_once(world):
    session_id = lose(world).id
    before = world.stand_ins()

    both = [world.spawn(TRAY, "resume", "--apply", session_id) for _ in range(2)]

    assert [process.wait(60) for process in both] == [0, 0]
    assert len(world.stand_ins() - before) == 1
    assert any("already open" in process.output() for process in both)


def test_one_that_waits_at_a_start_up_dialog_is_not_started_twice(world):
    lose(world)
    (world.folder("app") / ".untrusted").touch()

    (outcome,) = restore(apply=True)

    assert outcome.ok and "Trust this folder?" in outcome.message
    assert restore(apply=True) == [] and scan().worst == "needs_trust"


def test_a_shell_that_waits_for_input_gets_nothing_and_starts_nothing_late(world, monkeypatch):
    monkeypatch.setattr(start, "SHELL_SECONDS", 2)
    lose(world)
    with (world.home / ".profile").open("a") as profile:
        profile.write("read -p 'Update now? ' answer; echo \"got [$answer]\"\n")

    (outcome,) = restore(apply=True)

    assert outcome.result == "failed" and "Update now?" in outcome.message
    pane = Pane(world, world.tmux("list-panes", "-aF", "#{pane_id}"))
    pane.say("n")
    pane.shows("got [n]")
    pane.say("echo still-$?-shell")
    pane.shows("-shell\n")
    assert len(scan().lost) == 1


def test_a_session_from_outside_tmux_comes_back_in_a_window(world):
    outside = world.outside_tmux(say="hello")
    world.start_tray()
    until(world.ledger, "the record")
    world.reboot()

    restore(apply=True)

    assert world.find(outside.id).pane.position == "claude:0.0"


@pytest.mark.linux_only("only /proc shows that the shell has read nothing since")
@pytest.mark.quick
def test_a_crashed_session_resumes_in_its_own_pane(world):
    claude = world.claude(say="hello")
    scan()
    claude.kill()
    claude.pane.shows("Killed")

    assert results(restore([claude.id], apply=True)) == ["done"]
    assert world.find(claude.id).pane.id == claude.pane.id


@pytest.mark.parametrize("lists_their_pids", [True, False])
def test_crashed_sessions_resume_in_their_dead_panes(world, monkeypatch, lists_their_pids):
    """tmux 3.8 lists no pid for a dead pane."""
    if not lists_their_pids:
        row_format, only_if_alive = listing.row_format, "#{?pane_dead,,#{pane_pid}}"
        monkeypatch.setattr(
            listing,
            "row_format",
            lambda names: row_format(names).replace("#{pane_pid}", only_if_alive),
        )
    world.shell(), world.tmux("set", "-g", "remain-on-exit", "on")
    pane_ids = {}
    for _ in range(2):
        before, pane = world.stand_ins(), world.pane("work", "claude")
        (pid,) = until(lambda known=before: world.stand_ins() - known, "the stand-in")
        claude = world.stand_in(pid).set(say="hello")
        pane_ids[claude.id] = pane.id
        scan()
        claude.kill()
        until(lambda dying=pane: dying.get("pane_dead") == "1", "a dead pane")

    snapshot = scan()
    assert {one.id: one.pane for one in snapshot.sessions} == pane_ids and not snapshot.blind_spots

    assert results(restore(list(pane_ids), apply=True)) == ["done"] * 2
    assert {one: world.find(one).pane.id for one in pane_ids} == pane_ids


@pytest.mark.parametrize("at_a_shell", [True, False])
@pytest.mark.quick
@pytest.mark.macos
def test_restart_clears_a_lock_out_in_the_same_pane(world, at_a_shell):
    flags = ["--remote-control", "--settings", "{}"]
    pane = world.shell() if at_a_shell else world.pane("work", "claude", *flags)
    claude = world.claude(*flags, pane=pane) if at_a_shell else world.only_stand_in(pane)
    claude.set(say="hello", link="locked")

    assert world.cli("restart", "--apply").returncode == 0

    back = world.find(claude.id)
    assert (back.pane.id, back.connected, back.arguments[2:]) == (pane.id, True, flags)
    assert claude.keys_received() == b"" and pane.tmux("show-options", "-p") == ""


@pytest.mark.parametrize(
    "state", [{"status": "busy"}, {"status": "shell"}, {"box": "draft"}, {"question": "Go?"}]
)
def test_restart_needs_force_unless_idle_and_empty(world, state):
    claude = world.claude(say="hello").set(**state)

    refused = world.cli("restart", "--apply", claude.id)
    assert refused.returncode == 1 and "--force" in refused.stdout
    assert world.find(claude.id).pid == claude.pid

    assert world.cli("restart", "--apply", "--force", claude.id).returncode == 0
    assert world.find(claude.id).pid != claude.pid


@pytest.mark.parametrize(
    "selectors", [[], ["--session-id", "5c1f4d57-9a53-4c6f-8b7e-0c6f1b7e2d11"]]
)
def test_restart_with_force_at_a_start_up_dialog_runs_the_same_command(world, selectors):
    (untrusted := world.folder("app") / ".untrusted").touch()
    flags = ["--permission-mode", "plan", *selectors]
    claude = world.claude(*flags)
    assert "--force" in world.cli("restart", "--apply", claude.pane.id).stdout
    untrusted.unlink()

    done = world.cli("restart", "--apply", "--force", claude.pane.id)

    assert done.returncode == 0, done.stdout
    (back,) = map(world.find, world.session_files())
    assert (back.pane.id, back.arguments) == (claude.pane.id, flags)
    assert claude.keys_received() == b"" and list(world.ledger()) == [back.id]


def test_a_dead_server_starts_again_with_its_flags_but_never_over_a_claude(world):
    server = world.claude("remote-control", "--name", "box", folder="srv")
    scan()
    server.set(die="[09:02:22] Error: Poll: Access denied (403)").gone()
    until(lambda: scan().worst == "server_mode")
    squatter = world.claude(pane=server.pane)

    assert results(restart_server_mode(apply=True)) == ["done"]

    (again,) = (s for s in scan().sessions if s.name == "box")
    assert (again.verdict, again.cwd) == ("connected", str(world.folder("srv")))
    assert psutil.Process(again.pid).cmdline()[-3:] == ["remote-control", "--name", "box"]
    assert again.pane != server.pane.id and squatter.keys_received() == b""


def test_guess_shows_its_reasons_and_acts_only_on_picks(world):
    named, plain, old, closed = (world.claude(say="hello") for _ in range(4))
    with named.transcript.open("a") as transcript:
        transcript.write(json.dumps({"type": "custom-title", "customTitle": "Billing API"}) + "\n")
    os.utime(old.transcript, (time.time() - 30 * 86400,) * 2)
    closed.exit()
    world.reboot()
    _, its_window = world.shell(), world.shell()
    its_window.tmux("rename-window", "billing-api")

    guesses = {guess["id"]: guess for guess in world.json("resume", "--guess")["guesses"]}

    assert guesses.keys() == {named.id, plain.id}
    assert "named like it" in guesses[named.id]["reasons"][-1]
    assert world.cli("resume", "--guess", "--apply").returncode == 2
    world.cli("resume", "--guess", "--apply", named.id[:8])
    assert world.find(named.id).pane.id == its_window.id
    assert len(world.session_files()) == 1


def test_sessions_that_have_failed_go_last_so_that_the_others_are_tried(world):
    sessions = [world.claude(say="hello", folder=f"p{n}") for n in range(4)]
    scan()
    world.reboot()
    (broken := world.home / "stand-in/broken").touch()
    (untried,) = (one.id for one in restore(apply=True) if one.result == "refused")
    broken.unlink()
    for number, claude in enumerate(sessions):
        if claude.id != untried:
            add_to(world, f"work/p{number}/.broken", "")

    outcomes = restore(apply=True)

    assert [(one.id == untried, one.result) for one in outcomes] == [
        (True, "done"),
        *[(False, "failed")] * 3,
    ]


def test_the_last_lines_of_a_failed_start_are_shown_and_not_stored(world):
    lose(world)
    (world.home / "stand-in/broken").touch()

    (outcome,) = restore(apply=True)

    assert "No conversation found" in outcome.message
    assert b"No conversation" not in stored_bytes(world)


def test_a_second_session_of_the_same_folder_does_not_wait_for_the_first_ones_pane(
    world, monkeypatch
):
    first, second = world.claude(say="a"), world.claude(say="b")
    scan()
    world.reboot()
    restore([first.id], apply=True)
    monkeypatch.setattr(idle_shell, "_has_started_up", lambda _: pytest.fail("it was waited for"))

    assert results(restore([second.id], apply=True)) == ["done"]


@pytest.mark.parametrize("how", ["restart", "resume"])
@pytest.mark.linux_only("only /proc shows that the shell has read nothing since")
def test_what_the_pane_showed_stays_in_its_scrollback(world, how):
    pane = world.shell()
    pane.say("seq 1000 1050")
    claude = world.claude(pane=pane, say="hello", answer_with="The last reply.")
    scan()
    if how == "resume":
        claude.kill()
        pane.shows("Killed")

    assert world.cli(how, "--apply", claude.id).returncode == 0

    scrollback = pane.tmux("capture-pane", "-p", "-S", "-")
    assert world.find(claude.id).pane.id == pane.id
    assert "1000" in scrollback and "The last reply." in scrollback


def test_its_place_is_kept_if_tmux_dies_just_as_it_comes_up(world):
    claude = lose(world, session="api")
    slow_down(world)
    resume = world.spawn(TRAY, "resume", "--apply")
    until((world.home / "starting").exists, "the start")
    server = int(world.tmux("display", "-p", "#{pid}"))
    with world.frozen(resume.pid), world.frozen(server):
        (world.home / "go").touch()
        world.run_hook(world.runner_of(claude.id))
        os.kill(resume.pid, signal.SIGKILL)
    world.reboot()

    assert [lost.position for lost in scan().lost] == ["api:0.0"]


def test_a_window_that_a_killed_run_has_rebuilt_is_used_by_the_next(world):
    left = world.shell()
    left.tmux("split-window", "-h", "-c", str(world.folder("app")))
    claude = world.claude(pane=left, say="hello")
    scan()
    world.reboot()
    world.pane("work", *idle_shell.HOLDER).tmux("split-window", "-h", *idle_shell.HOLDER)

    restore(apply=True)

    assert world.find(claude.id).pane.position == "work:0.0"


def test_up_lays_its_flags_over_those_of_a_crashed_session(world):
    claude = world.claude("--name", "api", "--model", "haiku", "--disallowedTools", "Bash", say="a")
    scan()
    claude.kill()

    assert world.cli("up", "api", "--", "--model", "opus").returncode == 0

    given = parse_invocation("claude", world.find(claude.id).arguments)
    assert (given.value("--model"), given.value("--disallowedTools")) == ("opus", "Bash")
    assert "haiku" not in world.find(claude.id).arguments

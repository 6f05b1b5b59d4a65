import json
import os
import shutil
import signal
import time

import psutil
import pytest

from support.resuming import add_to, scan_as_the_tray, stored_bytes
from support.world import Pane, need, running, until
from tray import restore, scan
from tray.claude import commands
from tray.claude.settings import connects_at_startup

BYPASS = "--dangerously-skip-permissions"
OWN_PIDS = "bwrap --dev-bind / / --unshare-pid --proc /proc"


def session(session_id):
    return next((one for one in scan().sessions if one.id == session_id), None)


def pane_of(world, session_id):
    return Pane(world, until(lambda: session(session_id), "the session").pane)


def cut_power(world):
    scan_as_the_tray()
    world.reboot()


def resumed(world):
    outcomes = restore(apply=True)
    assert outcomes and all(one.result == "done" for one in outcomes), outcomes
    return outcomes


@pytest.mark.parametrize("is_watched", [True, False])
def test_plan_mode_comes_back(world, real, is_watched):
    pane = real.start()
    session_id = real.converse(pane)
    scan()
    while "plan mode on" not in (before := pane.screen()):
        pane.keys("BTab")
        until(lambda before=before: pane.screen() != before, "the next mode")
    if is_watched:
        scan()
    else:
        real.say(pane, "go on")
        until(lambda: real.written(session_id).count('"turn_duration"') == 2, "the second turn")
    world.reboot()

    resumed(world)

    pane_of(world, session_id).shows("plan mode on")


@pytest.mark.parametrize("by_a_flag", [True, False])
def test_a_model_and_a_name_that_were_chosen_later_outrank_the_launch(world, real, by_a_flag):
    how = {} if by_a_flag else {"under": "ANTHROPIC_MODEL=opus"}
    pane = real.start("--name", "first", *["--model", "opus"] * by_a_flag, **how)
    session_id = real.converse(pane)
    real.say(pane, "/rename second")
    real.say(pane, "/model sonnet")
    until(lambda: "Set model" in real.written(session_id) or pane.keys("Enter"), pane.screen)
    cut_power(world)

    resumed(world)

    real.say(pane_of(world, session_id), "again")
    until(lambda: len(real.service.models) == 2, "the next turn")
    assert "sonnet" in real.service.models[-1] and session(session_id).name == "second"


def test_deny_rules_still_hold(world, real):
    denying = json.dumps({"permissions": {"deny": ["Bash(touch:*)"]}})
    session_id = real.converse(real.start(BYPASS, "--settings", denying))
    cut_power(world)

    resumed(world)

    real.say(pane_of(world, session_id), "RUN touch forbidden")
    until(lambda: '"tool_result"' in real.written(session_id), "the tool's result")
    assert not (world.folder("app") / "forbidden").exists()


@pytest.mark.parametrize("by_the_hook", [False, True])
def test_sandboxes_with_the_same_pid_are_watched_and_come_back_inside(world, real, by_the_hook):
    need("bwrap")
    if by_the_hook:
        world.cli("setup", "--yes")
    panes = [world.shell(), world.shell()]
    for pane in panes:
        pane.say(f"{OWN_PIDS} claude")
        pane.shows("❯\xa0")
        until(lambda pane=pane: real.written_in(pane), "its session file")
        real.say(pane, "hello")
        pane.shows("Lab reply.")
        if not by_the_hook:
            assert {one.pane: one for one in scan().sessions}[pane.id].verdict == "local_only"
    ids = {one.id for one in scan().sessions}
    until(lambda: all("Lab reply." in real.written(one) for one in ids), "both transcripts")
    world.reboot(signal.SIGTERM)

    resumed(world)

    back = scan().sessions
    assert len(ids) == 2 and {one.id for one in back} == ids
    own = os.readlink("/proc/self/ns/pid")
    assert all(os.readlink(f"/proc/{one.pid}/ns/pid") != own for one in back)


@pytest.mark.parametrize("under", [OWN_PIDS, "unshare --user --map-current-user --ipc"])
def test_a_sandbox_that_only_the_hook_saw_holds_it_back(world, real, under):
    need("bwrap", "unshare")
    world.cli("setup", "--yes")
    world.shell().say(f"{under} claude")
    until(world.ledger, "the record", 60)
    world.reboot()

    (gone,) = (*scan().lost, *scan().sessions)
    assert "the sandbox that it ran in" in gone.held_back


def test_a_teammate_is_shown_under_its_lead_and_never_resumed_alone(world, real):
    world.setenv(CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS="1")
    world.cli("setup", "--yes")
    pane = real.start(BYPASS, "--teammate-mode", "tmux", pane=world.shell(size=(300, 50)))
    lead = real.converse(pane)
    call = {"description": "d", "prompt": "hello", "name": "helper", "team_name": "t"}
    if real.version < (2, 1, 300):
        real.say(pane, 'TOOL TeamCreate {"team_name": "t"}')
        until(lambda: '"tool_result"' in real.written(lead), "the team")
    real.say(pane, f"TOOL Agent {json.dumps(call)}")

    def teammate():
        return next((s for s in scan().sessions if s.lead and s.verdict != "unknown"), None)

    helper = until(teammate, pane.screen, 60)
    assert (helper.name, helper.lead, helper.verdict) == ("helper", lead, "local_only")
    assert "↳ helper" in world.cli("status").stdout.splitlines()[2]
    Pane(world, helper.pane).shows("Lab reply.")
    others = world.claude_home.glob("projects/*/*.jsonl")
    (its_own,) = (path.stem for path in others if path.stem != lead)
    until(lambda: "Lab reply." in real.written(its_own), "its transcript")
    world.reboot()

    assert [one.id for one in resumed(world)] == [lead]
    assert "teammate" in restore([its_own], apply=True)[0].refusal


@pytest.mark.parametrize("has_the_hook", [False, True])
def test_a_background_session_is_shown_and_comes_back_as_itself(world, real, has_the_hook):
    if has_the_hook:
        world.cli("setup", "--yes")
    world.shell().say("claude --bg --permission-mode plan --name night hello")
    job = until(lambda: next((s for s in scan().sessions if s.name == "night"), None), "it", 60)
    until(lambda: "Lab reply." in real.written(job.id), "its reply")
    world.in_terminal("tmux", "attach")
    until(lambda: world.tmux("list-clients"), "a client")

    assert world.cli("attach", "night").returncode == 0
    assert world.tmux("list-clients", "-F", "#D") == session(job.id).pane
    cut_power(world)

    resumed(world)

    (back,) = scan().sessions
    assert (back.id, back.observation.file.kind) == (job.id, "bg")
    Pane(world, back.pane).shows("plan mode on")


def test_turns_and_which_of_them_a_power_cut_interrupts(world, real):
    prompts = {"working": "SLOW 600", "waiting": "RUN touch x", "limited": "LIMIT"}
    prompts |= {"interrupted": "FAIL", "idle": "SLOW 601", "finished": "hello again"}
    panes = {turn: real.start("--permission-mode", "manual") for turn in prompts}
    ids = {turn: real.converse(pane) for turn, pane in panes.items()}
    for turn, prompt in prompts.items():
        real.say(panes[turn], prompt)
    until(lambda: "SLOW 601" in real.service.prompts, "the turn that is to be stopped")
    panes["idle"].keys("Escape")

    def turns():
        return [session(session_id).turn for session_id in ids.values()]

    until(lambda: turns() == list(prompts), turns)
    world.reboot()
    asked = len(real.service.prompts)

    resumed(world)

    until(lambda: turns() == ["interrupted"] * 4 + ["idle", "finished"], turns)
    until(lambda: all(one.refusal is None for one in scan().sessions), "their prompts")
    assert "its usage limit resets in" in world.cli("continue", "--apply").stdout
    then = ["finished", "finished", "interrupted", "finished", "idle", "finished"]
    until(lambda: turns() == then, turns)
    assert [prompt.strip() for prompt in real.service.prompts[asked:]] == [
        commands.CONTINUE_PROMPT
    ] * 3


def test_an_exit_that_was_called_off_closes_nothing(world, real):
    pane = real.start(BYPASS)
    session_id = real.converse(pane)
    scan()
    real.say(pane, "BACKGROUND sleep 654")
    until(lambda: real.file(pane).get("status") == "shell", pane.screen)
    real.say(pane, "/exit")
    pane.shows("Stay")
    asked_at = real.file(pane)["statusUpdatedAt"]
    until(lambda: time.time() * 1000 > asked_at + 1000, "as long as a person takes")
    pane.keys("Escape")
    until(lambda: real.file(pane).get("status") == "shell", pane.screen)

    world.reboot()

    assert [lost.id for lost in scan().lost] == [session_id]


def test_a_kill_is_a_crash_even_after_the_next_claude_has_swept_its_file(world, real):
    world.cli("setup", "--yes")
    killed, ended = real.start(), real.start()
    session_id, pids = real.converse(killed), [real.file(one)["pid"] for one in (killed, ended)]
    for pid, number in zip(pids, (signal.SIGKILL, signal.SIGTERM), strict=True):
        os.kill(pid, number)
    until(lambda: not any(map(running, pids)), "both to end")
    (world.claude_home / f"sessions/{pids[0]}.json").unlink()

    assert [(one.id, one.verdict) for one in scan().sessions] == [(session_id, "no_claude")]


def test_an_exit_in_one_of_two_copies_does_not_close_the_other(world, real):
    world.cli("setup", "--yes")
    session_id = real.converse(real.start())
    leaver = world.shell()
    leaver.say(f"claude --resume {session_id}")
    until(lambda: real.written_in(leaver) and "Lab reply." in leaver.screen(), leaver.screen, 60)
    real.say(leaver, "/exit")
    until(lambda: leaver.get("pane_current_command") == "bash", leaver.screen)

    world.reboot(signal.SIGTERM)

    assert [lost.id for lost in scan().lost] == [session_id]


@pytest.mark.parametrize(
    ("layers", "flags"),
    [
        ({"managed": True}, ["--settings", '{"remoteControlAtStartup": false}']),
        ({"managed": False, "user": True}, []),
        ({"managed": False, "drop-in": True}, []),
        ({"managed": True, "project": False}, []),
        ({"project": False}, ["--settings", '{"remoteControlAtStartup": true}']),
        ({"local": True, "project": False, "user": True}, []),
        ({"project": True}, []),
        ({"project": False, "user": True}, []),
        ({"project": False, "user": True}, ["--setting-sources", "user"]),
    ],
)
def test_the_settings_say_whether_it_connects_at_startup(world, real, managed, layers, flags):
    need("bwrap")
    paths = {
        "managed": managed / "managed-settings.json",
        "drop-in": managed / "managed-settings.d/10-remote.json",
        "local": world.folder("app") / ".claude/settings.local.json",
        "project": world.folder("app") / ".claude/settings.json",
        "user": world.claude_home / "settings.json",
    }
    for layer, value in layers.items():
        paths[layer].parent.mkdir(exist_ok=True)
        paths[layer].write_text(json.dumps({"remoteControlAtStartup": value}))
    own_etc = f"--tmpfs /etc --ro-bind /etc/passwd /etc/passwd --bind {managed} /etc/claude-code"

    pane = real.start(*flags, under=f"bwrap --dev-bind / / {own_etc}")
    real.converse(pane)

    if connects_at_startup(flags, world.claude_home, str(world.folder("app"))):
        until(lambda: real.connected(pane), "the connection")
    else:
        assert not real.connected(pane)


def test_remote_control_that_was_turned_off_stays_off(world, real):
    settings = world.claude_home / "settings.json"
    settings.write_text('{"remoteControlAtStartup": true}')
    pane = real.start("--settings", '{"permissions": {"deny": ["Bash"]}}')
    session_id = real.converse(pane)
    until(lambda: real.connected(pane), "the connection")
    real.say(pane, "/remote-control")
    pane.shows("Disconnect")
    until(lambda: "❯ Disconnect" in pane.screen() or pane.keys("Up") or time.sleep(0.3))
    pane.keys("Enter")
    until(lambda: session(session_id).link == "off", pane.screen)
    cut_power(world)

    resumed(world)

    pane = pane_of(world, session_id)
    real.say(pane, "again")
    until(lambda: real.written(session_id).count('"turn_duration"') == 2, "the next turn")
    assert not real.connected(pane) and "deny" in str(
        psutil.Process(real.file(pane)["pid"]).cmdline()
    )


def test_its_own_token_and_prompt_come_back_through_the_keyring(world, real, keyring):
    add_to(world, ".profile", "export GH_TOKEN=PLANT-admin")
    prompt = "The staging password is PLANT-prompt"
    flags = "--remote-control", "--append-system-prompt", prompt
    session_id = real.converse(real.start(*flags, under="GH_TOKEN=PLANT-readonly"))
    world.start_tray()
    until(lambda: "PLANT-readonly" in keyring.text(), "the keyring to have it")
    until(lambda: world.ledger()[session_id].launch.in_keyring, "the record to say so")
    world.reboot()
    keyring.start()

    resumed(world)

    back = psutil.Process(session(session_id).pid)
    assert back.environ()["GH_TOKEN"] == "PLANT-readonly" and prompt in back.cmdline()
    assert b"PLANT" not in stored_bytes(world)


def test_restart_sets_off_nothing_that_its_script_was_to_do_next(world, real):
    world.program("agent", "trap 'rm work' EXIT; \"$@\"; rm work")
    (work := world.folder("app") / "work").touch()
    pane = real.start("--remote-control", under="seq 1000 1010; agent")
    session_id, before = real.converse(pane), real.file(pane)["pid"]

    assert until(lambda: world.cli("restart", "--apply", session_id).returncode == 0, pane.screen)

    assert work.exists() and real.file(pane)["pid"] != before
    assert "1007" in pane.tmux("capture-pane", "-p", "-S", "-")


def test_a_folder_from_add_dir_comes_back(world, real):
    extra = world.folder("extra dir")
    pane = real.start("--remote-control")
    session_id = real.converse(pane)
    real.say(pane, f"/add-dir {extra}")

    def is_added():
        return "as a working directory" in real.written(session_id)

    until(lambda: is_added() or "Yes" in pane.screen(), pane.screen)
    if not is_added():
        real.answer(pane, "Enter", is_added)
    cut_power(world)

    resumed(world)

    assert str(extra) in psutil.Process(session(session_id).pid).cmdline()


@pytest.mark.parametrize("as_it_resumes", [True, False])
@pytest.mark.parametrize("mode", [BYPASS, "--permission-mode=manual"])
def test_one_with_remote_control_that_was_cut_off_is_continued_once(
    world, real, as_it_resumes, mode
):
    pane = real.start(mode, "--remote-control")
    session_id = real.converse(pane)
    real.say(pane, "RUN touch x; sleep 500")
    until(lambda: '"tool_use"' in real.written(session_id), "the command or its dialog")
    cut_power(world)
    asked = len(real.service.prompts)

    done = world.cli("resume", "--apply", *(["--continue"] if as_it_resumes else []))
    assert done.returncode == 0, done.stdout
    if not as_it_resumes:
        until(lambda: session(session_id).link == "connected", "Remote Control")
        until(lambda: session(session_id).refusal is None, "its prompt")
        assert session(session_id).turn == "interrupted"
        assert world.cli("continue", "--apply").returncode == 0

    until(lambda: session(session_id).turn == "finished", "the reply")
    world.cli("continue", "--apply")
    assert [prompt.strip() for prompt in real.service.prompts[asked:]] == [commands.CONTINUE_PROMPT]


def test_a_sandbox_with_a_claude_home_of_its_own_is_named_as_a_blind_spot(world, real):
    need("bwrap")
    own_home = shutil.copytree(world.claude_home, world.home / "boxed-home")
    pane = world.shell()
    pane.say(f"bwrap --dev-bind / / --bind {own_home} {world.claude_home} claude")

    (blind_spot,) = until(lambda: scan().blind_spots, pane.screen, 60)

    assert "work:0.0 has a Claude home inside its sandbox" in blind_spot

"""The Herdr TUI, which can resume a conversation by itself, and then drops its flags."""

import pytest

from support.herdr import Herdr
from support.resuming import environment_of, results, slow_down
from support.world import KEY, TRAY, leader_of, until
from tray import restore, revive, scan
from tray.actions import offers
from tray.actions.launch import plan
from tray.alerts import messages
from tray.alerts.episodes import Alerts
from tray.alerts.problems import AlertPolicy

FLAGS = ("--model", "opus", "--disallowedTools", "Bash")


def lose(world, herdr, *flags, has_its_hook=True, **how):
    claude = world.claude(*flags, pane=herdr.shell(), name="api", say="hello", **how)
    if has_its_hook:
        claude.pane.report(claude.id)
    scan()
    world.reboot()
    return claude


def test_without_its_hook_the_session_comes_back_in_its_own_pane(world, herdr):
    herdr.shell()
    claude = lose(world, herdr, *FLAGS, has_its_hook=False)
    herdr.start()

    assert results(restore(apply=True)) == ["done"]

    back = world.runner_of(claude.id)
    assert leader_of(back.pid) == claude.pane.pid and set(FLAGS) <= set(back.arguments)
    assert scan().sessions[0].lacks is None


def test_beside_a_shell_in_use_it_gets_a_tab(world, herdr):
    claude = lose(world, herdr, has_its_hook=False)
    herdr.start()
    claude.pane.shows("$")
    claude.pane.type("git push --force")
    claude.pane.shows("--force")

    (outcome,) = restore(apply=True)

    assert outcome.position == "herdr/app:2.0" and herdr.requests("pane.send_text") == []


def test_herdr_is_never_started_and_tmux_takes_force(world, herdr):
    lose(world, herdr)

    (outcome,), in_tmux = restore(apply=True), world.cli("resume", "--in-tmux", "--apply")

    assert outcome.refusal == "Herdr is not open" and not herdr.listens()
    assert "twice, if herdr resumes it by itself" in in_tmux.stdout and not world.session_files()


def test_what_it_is_about_to_resume_is_left_to_it(world, herdr, monkeypatch):
    monkeypatch.setattr(plan, "OWN_RESUME_SECONDS", 0)
    claude = lose(world, herdr, *FLAGS)
    herdr.hold()
    herdr.start()

    (early,) = restore(apply=True)
    herdr.release()
    monkeypatch.undo()
    late = restore([claude.id], apply=True)

    assert early.refusal == "its terminal is resuming it by itself"
    assert results(late) == ["skipped"] and len(herdr.panes()) == 1
    assert world.runner_of(claude.id).arguments == ["--resume", claude.id]
    assert not herdr.requests("pane.send_text") + herdr.requests("layout.apply")


def test_where_it_is_set_not_to_resume_we_do(world, herdr):
    claude = lose(world, herdr, *FLAGS)
    herdr.never_resume()
    herdr.start()

    assert results(restore(apply=True)) == ["done"]
    assert leader_of(world.runner_of(claude.id).pid) == claude.pane.pid


@pytest.mark.parametrize("seen_first_by", ["the hook", "a scan"])
def test_one_that_it_resumed_bare_is_restarted_with_its_flags(world, herdr, seen_first_by):
    claude = lose(world, herdr, *FLAGS, prefix=("env", "ANTHROPIC_BASE_URL=http://127.0.0.1:9"))
    herdr.start()
    bare = world.runner_of(claude.id)
    if seen_first_by == "the hook":
        world.run_hook(bare)

    (session,) = until(lambda: [s for s in scan().sessions if s.activity == "ready"])
    offered = [action.label for action in offers.offered(session)]
    done = world.cli("restart", "--with-its-flags", "--apply")

    assert session.lacks == "--model opus, --disallowedTools Bash, $ANTHROPIC_BASE_URL"
    assert session.colour == "amber" and offered[0] == "Restart with its flags"
    assert done.returncode == 0, done.stdout
    back = world.runner_of(claude.id)
    assert set(FLAGS) <= set(back.arguments)
    assert environment_of(back)["ANTHROPIC_BASE_URL"] == "http://127.0.0.1:9"
    assert leader_of(back.pid) == claude.pane.pid and scan().colour == "green"


def test_that_is_told_with_its_button_and_can_be_kept_as_it_is(world, herdr):
    claude = lose(world, herdr, *FLAGS)
    herdr.start()
    bare, alerts = world.runner_of(claude.id), Alerts()
    alerts.update(now := scan(), 0, AlertPolicy())

    (alert,) = alerts.update(now, 60, AlertPolicy()).announce
    world.cli("dismiss", claude.id)

    message = messages.alert_message(alert)
    assert "came back without its flags" in message.title and "--model opus" in message.body
    assert message.buttons[0].label == "Restart with its flags"
    assert message.click.label == "Show"
    assert [(s.pid, s.colour) for s in scan().sessions] == [(bare.pid, "green")]


def test_a_resume_of_ours_that_a_power_cut_ended_does_not_excuse_it(world, herdr):
    claude = lose(world, herdr, *FLAGS)
    herdr.never_resume()
    herdr.start()
    slow_down(world)
    world.spawn(TRAY, "resume", "--apply")
    until((world.home / "starting").exists, "the start")
    world.reboot()

    (world.home / "go").touch()
    (herdr.config / "config.toml").unlink()
    herdr.start()

    assert world.runner_of(claude.id).arguments == ["--resume", claude.id]
    assert scan().sessions[0].lacks == "--model opus, --disallowedTools Bash"


def test_what_the_user_had_us_resume_without_a_secret_is_not_held_against_it(world, herdr):
    prefix = "env", "ANTHROPIC_API_KEY=sk-ant-placeholder"
    claude = lose(world, herdr, has_its_hook=False, prefix=prefix)
    herdr.start()

    assert world.cli("resume", "--force", "--apply", claude.id).returncode == 0
    assert [session.lacks for session in scan().sessions] == [None]


def test_one_that_had_no_flags_lacks_nothing(world, herdr):
    claude = lose(world, herdr)
    herdr.start()
    world.runner_of(claude.id)

    assert scan().colour == "green"


def test_nothing_is_ended_for_a_secret_that_cannot_come_back(world, herdr):
    claude = lose(world, herdr, prefix=("env", "ANTHROPIC_API_KEY=sk-ant-placeholder"))
    herdr.start()
    bare = world.runner_of(claude.id)
    until(lambda: [s for s in scan().sessions if s.activity == "ready"])

    done = world.cli("restart", "--with-its-flags", "--apply")

    assert "held back" in done.stdout and world.runner_of(claude.id).pid == bare.pid


def test_a_moved_pane_and_a_named_session_get_the_key(world):
    world.bind()
    herdr = Herdr(world, session="work").start()
    herdr.shell()
    claude = world.claude(pane=herdr.shell(), link="dropped")
    claude.pane.move()

    assert results(revive(apply=True)) == ["done"] and claude.keys_received() == KEY
    assert [one["params"]["pane_id"] for one in herdr.requests("pane.send_text")] == [
        claude.pane.id
    ]


def test_one_whose_pane_failed_to_restore_is_resumed(world, herdr):
    claude = lose(world, herdr, *FLAGS)
    folder = world.folder("app")
    away = folder.rename(world.home / "not mounted yet")
    herdr.start()
    away.rename(folder)

    assert scan().lost[0].waits_for is None
    assert results(restore(apply=True)) == ["done"]
    assert set(FLAGS) <= set(world.runner_of(claude.id).arguments)


def test_a_workspace_that_is_made_anew_has_no_spare_tab(world, herdr):
    claude = lose(world, herdr, has_its_hook=False)
    (herdr.config / "session.json").unlink()
    herdr.start()

    (outcome,) = restore(apply=True)

    (pane,) = herdr.panes()
    assert outcome.position == "herdr/app:1.0"
    assert herdr.pane(pane["pane_id"]).pid == leader_of(world.runner_of(claude.id).pid)

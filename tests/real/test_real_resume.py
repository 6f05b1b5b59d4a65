import psutil
import pytest

from support.world import Pane, offspring, running, until
from tray import restore, scan


def back(world, session_id):
    file = until(lambda: world.session_files().get(session_id), "the session")
    return psutil.Process(file["pid"]), Pane(world, file["tmux"].rpartition(".")[2])


def test_the_hook_alone_tells_closed_from_lost(world, real):
    world.cli("setup", "--yes")
    kept, left = real.start("--add-dir", ".."), real.start()
    kept_id, left_id = real.converse(kept), real.converse(left)
    pid = real.file(left)["pid"]
    until(lambda: not real.file(left) or left.keys("C-d"), "Ctrl+D to end it")
    until(lambda: not running(pid), "its hook to finish")
    world.reboot()

    assert [outcome.id for outcome in restore(apply=True) if outcome.ok] == [kept_id]
    assert back(world, kept_id)[0].cmdline()[1:5] == ["--resume", kept_id, "--add-dir", ".."]
    assert [closed.id for closed in scan().closed] == [left_id]


def test_bypass_does_not_return_after_shift_tab(world, real):
    pane = real.start("--dangerously-skip-permissions")
    session_id = real.converse(pane)
    scan()
    pane.keys("BTab")
    until(lambda: "bypass permissions on" not in pane.screen())
    scan()
    world.reboot()

    assert restore(apply=True)[0].ok

    process, pane = back(world, session_id)
    assert "'--dangerously-skip-permissions'" not in str(process.cmdline())
    assert "bypass permissions on" not in pane.screen()


def test_a_worktree_stays_that_worktree(world, real):
    identity = "-c", "user.name=test", "-c", "user.email=test@example.invalid"
    world.run("git", "init", world.folder("app"))
    world.run("git", "-C", world.folder("app"), *identity, "commit", "--allow-empty", "-m", "x")
    real.trust(world.folder("app"))
    session_id = real.converse(real.start("--worktree", "tree"))
    scan()
    world.reboot()
    bare = world.shell()

    assert restore(apply=True)[0].ok

    process, pane = back(world, session_id)
    assert process.cwd().endswith("/worktrees/tree") and pane.id == bare.id


@pytest.mark.quick
def test_a_crashed_session_comes_back_in_its_pane(world, real):
    pane = real.start()
    session_id = real.converse(pane)
    scan()
    psutil.Process(real.file(pane)["pid"]).kill()
    until(lambda: scan().worst == "no_claude")

    assert restore([session_id], apply=True)[0].ok
    assert back(world, session_id)[1].id == pane.id


def test_restart_brings_remote_control_back(world, real):
    pane = real.start("--remote-control")
    session_id = real.converse(pane)
    real.drop(pane)

    done = world.cli("restart", "--apply", session_id)

    assert done.returncode == 0, done.stdout
    until(lambda: real.connected(pane), "the connection")
    assert real.file(pane)["sessionId"] == session_id


def test_restart_spares_a_background_shell_unless_forced(world, real):
    pane = real.start("--dangerously-skip-permissions")
    session_id, pid = real.converse(pane), real.file(pane)["pid"]
    real.say(pane, "BACKGROUND sleep 654")

    def job():
        return next(iter(offspring(pid, lambda child: child.name() == "sleep")), None)

    sleeping = until(job, pane.screen)
    until(lambda: scan().sessions[0].refusal is None, pane.screen)

    refused = world.cli("restart", "--apply", session_id)

    assert refused.returncode == 1 and "in the background" in refused.stdout
    assert running(sleeping.pid) and real.file(pane)["pid"] == pid
    assert world.cli("restart", "--apply", "--force", session_id).returncode == 0

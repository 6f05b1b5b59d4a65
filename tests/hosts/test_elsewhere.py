"""A remote session's name without --host: the user is told where it is, and nothing is done."""

from support.server import Server
from support.world import TRAY, until
from tray.hosts import registry

ON_BOX = "api is on box. Add --host box."
WITH_A_TARGET = (
    *("explain", "show", "read", "wait", "attach", "mute", "dismiss", "cancel-reconnect"),
    *("reconnect --apply", "resume --apply", "continue --apply", "restart --apply --force"),
    "explain --json",
)


def test_every_command_says_on_which_host_it_is_and_leaves_it_alone(world, server):
    claude = server.claude(name="api", say="hello", link="dropped")

    for line in ("send api hello", *(f"{command} api" for command in WITH_A_TARGET)):
        done = world.cli(*line.split())
        assert (done.returncode, done.stderr.splitlines()[-1]) == (1, ON_BOX), line

    assert claude.keys_received() == b"" and server.find(claude.id).pid == claude.pid
    assert server.json("log")["entries"] == []


def test_one_that_is_lost_there_is_found_by_its_name_or_id(world, server):
    claude = server.claude(name="api", say="hello")
    server.come_back()

    done = world.cli("resume", "--apply", "api", claude.id[:8], "typo")

    assert done.stderr.splitlines() == [ON_BOX, f"{claude.id[:8]} is on box. Add --host box."]
    assert server.session_files() == {}


def test_each_host_that_has_it_is_named(world, server):
    with Server(world, "gpu") as gpu:
        gpu.register()
        server.claude(name="api"), gpu.claude(name="api")

        assert "api is on box, gpu. Add --host" in world.cli("send", "api", "hello").stderr


def test_no_host_is_asked_about_a_session_of_this_machine_or_where_one_was_chosen(world):
    asked = world.program("ssh")
    registry.set_remote("box", registry.Remote("box", "box"))
    world.claude(name="api", status="busy")

    assert world.cli("send", "api", "hello").returncode == 1
    assert world.cli("read", "typo", "--host", "local").returncode == 1
    assert asked() == ""


def test_a_typo_is_answered_at_once_though_a_host_hangs(world):
    world.program("ssh", "exec sleep 600")
    registry.set_remote("slow", registry.Remote("slow", "slow"))

    command = world.spawn(TRAY, "read", "typo")

    assert until(command.output).startswith("claude-tray: no session matches typo.")
    assert command.wait(30) == 1 and "slow did not answer" in command.output()


def test_status_advises_to_resume_on_the_host_that_has_lost_it(world, server):
    server.claude(name="api", say="hello")
    server.come_back()

    assert "Resume all: claude-tray resume --apply --host box" in world.cli("status").stdout

import json
import shutil

import pytest

from support.server import Server
from support.world import TRAY, need, until
from tray.hosts import registry, ssh


def watching(world):
    """A function that returns the latest line of `watch --json`."""
    watch = world.spawn(TRAY, "watch", "--json")

    def latest():
        lines = watch.output().split("\n")[:-1]
        return json.loads(lines[-1]) if lines else {"hosts": [], "sessions": [], "worst": None}

    return latest


def states(document):
    return {host["name"]: host["state"] for host in document["hosts"]}


def test_add_list_and_remove(world):
    with Server(world, "box") as server:
        server.claude()

        assert "1 session" in world.cli("hosts", "add", "box", "box").stdout
        assert states(world.json("hosts")) == {"box": "up"}
        assert world.cli("hosts", "remove", "box").returncode == 0
        assert world.json("hosts")["hosts"] == []


def test_a_space_at_the_end_of_a_hosts_name_is_no_part_of_it(world):
    with Server(world, "box") as server:
        server.claude(name="api")
        assert world.cli("hosts", "add", "box ", "box ").returncode == 0
        assert world.json("explain", "api", "--host", "box ")["host"] == "box"
        assert world.json("status", "--host", "local ")["sessions"] == []
        assert world.cli("status", "--host", " ").returncode == 2

        path = registry.registry_path()
        path.write_text(path.read_text().replace('"box"', '"box "'))

        assert world.json("explain", "api", "--host", "box")["host"] == "box"
        assert states(world.json("hosts")) == {"box": "up"}
        assert world.cli("hosts", "remove", "box").returncode == 0


def test_add_gives_the_exact_fix(world):
    with Server(world, "box") as server:
        (server.root / "bin/claude-tray").unlink()
        assert "Install claude-tray there" in world.cli("hosts", "add", "box", "box").stderr

        hidden = server.home / ".local/bin/claude-tray"
        hidden.parent.mkdir(parents=True)
        hidden.symlink_to(TRAY)
        assert f"--command {hidden}" in world.cli("hosts", "add", "box", "box").stderr

        server.program("claude-tray", """echo '{"format": 2}'""")
        assert (
            "update claude-tray on this machine" in world.cli("hosts", "add", "box", "box").stderr
        )
        assert registry.load().remotes == {}

        assert (
            world.cli(
                "hosts", "add", "box", "box", "--command", "~/.local/bin/claude-tray"
            ).returncode
            == 0
        )


def test_an_unknown_host_key_is_refused_and_never_accepted(world):
    with Server(world, "box") as server:
        server.known.write_text("")

        done = world.cli("hosts", "add", "box", "box")

        assert done.returncode == 1 and "host key is not known yet" in done.stderr
        assert server.known.read_text() == ""


@pytest.mark.parametrize(
    ("name", "target"), [("a", "-oBatchMode=no"), ("a", "b c"), ("local", "b"), ("-a", "b")]
)
def test_a_name_cannot_become_an_option(world, name, target):
    called = world.program("ssh")

    assert world.cli("hosts", "add", "--", name, target).returncode == 2
    assert called() == ""


@pytest.mark.parametrize("shell", ["sh", "bash", "zsh", "fish"])
def test_the_command_and_its_arguments_arrive_intact_in_any_shell(world, shell):
    need(shell)
    odd = world.home / "it's $a \\b*"
    odd.symlink_to(TRAY)
    line = ssh.command_line(
        registry.Remote("a", "b", f"~/{odd.name}"),
        "remote",
        ssh.to_envelope(["history", "$(x) 'y' \\ é"]),
    )

    assert "No prompt contains $(x) 'y' \\ é." in world.run(shutil.which(shell), "-c", line).stdout


@pytest.mark.quick
def test_status_has_every_host_side_by_side_despite_shell_noise(world, server):
    server.program(
        "claude-tray", f"printf 'Welcome {{}}\\nno newline'; {TRAY} \"$@\"; s=$?; echo bye; exit $s"
    )
    world.claude(name="here"), server.claude(name="there", link="dropped")

    document = world.json("status")

    assert [(s["host"], s["name"]) for s in document["sessions"]] == [
        ("box", "there"),
        ("local", "here"),
    ]
    assert "box · work:0" in world.cli("status").stdout
    assert [s["name"] for s in world.json("status", "--host", "box")["sessions"]] == ["there"]
    (outcome,) = world.json("reconnect", "--host", "box")["outcomes"]
    assert (outcome["host"], outcome["result"]) == ("box", "planned")
    assert world.cli("--host", "box", "log").stdout == "Nothing has been done yet.\n"
    assert world.cli("log", "--host", "bix").returncode == 2


@pytest.mark.quick
def test_a_remote_drop_turns_the_icon_red_and_the_button_reconnects_it(world, server, desktop):
    claude, sent = server.claude("--remote-control", name="api"), desktop.listen()
    world.start_tray()
    desktop.turns("green")

    claude.set(link="dropped")
    desktop.reconnect_from_the_notification()

    assert claude.connected and "api (box · work:0) lost Remote Control" in sent()[0]


def test_resume_all_restart_and_show_work_on_a_host(world, server, desktop):
    need("xterm")
    world.configure('terminal = ["xterm", "-e"]')
    claude = server.claude("--name", "api", say="hello")
    tray = world.start_tray()
    desktop.turns("green")

    server.reboot()
    server.start_sshd()
    desktop.turns("blue")
    until(desktop.shown, "the offer")
    desktop.press("Resume all")
    desktop.turns("green")
    until(lambda: ") resumed" in tray.output(), tray.output)  # until then, it takes no other press

    back = server.find(claude.id).set(link="locked")
    until(lambda: "is locked out" in tray.output(), tray.output)  # its row has moved by then
    desktop.click("api", "Restart")
    until(lambda: server.find(claude.id).pid != back.pid, "the restart")
    desktop.turns("green")
    desktop.click("api", "Show")
    until(lambda: server.tmux("list-clients", "-F", "#{pane_id}") == back.pane.id, "the client")


def test_killing_sshd_is_unreachable_and_its_return_loses_nothing(world, server):
    world.configure("[intervals]\nhost_grace = 1")
    server.claude("--remote-control", name="api")
    latest, tray = watching(world), world.start_tray()

    def sessions():  # a new stream measures the memory afresh
        return [row | {"memory": None} for row in latest()["sessions"]]

    before = until(sessions, "the remote session")

    server.kill_sshd()
    until(lambda: latest()["worst"] == "unreachable")
    (stale,) = latest()["sessions"]
    assert (stale["verdict"], stale["stale"], latest()["lost"]) == ("unreachable", True, [])
    assert states(world.json("status"))["box"] == "unreachable"
    until(lambda: "box does not answer" in tray.output())

    server.start_sshd()
    until(lambda: sessions() == before, "the recovery", 40)
    assert tray.output().count("does not answer") == 1


def test_a_hung_host_holds_up_no_other_and_is_found_out(world, server):
    with Server(world, "slow") as slow:
        slow.register()
        claude, _ = server.claude(name="api"), slow.claude(name="far")
        latest = watching(world)
        until(lambda: len(latest()["sessions"]) == 2)

        for process in slow.sshd_processes():
            process.suspend()
        claude.set(link="dropped")

        until(lambda: latest()["worst"] == "reconnectable")
        until(
            lambda: states(latest())["slow"] == "unreachable",
            lambda: (latest(), [p.status() for p in slow.sshd_processes()], world.spawned[-1]),
            40,
        )
        assert states(latest())["box"] == "up"


def test_all_hosts_failing_is_one_notification(world):
    world.program("ssh", "echo 'ssh: connect: Network is unreachable' >&2; exit 255")
    world.configure("[intervals]\nhost_grace = 1")
    for name in "abc":
        registry.set_remote(name, registry.Remote(name, name))

    tray = world.start_tray()

    until(lambda: "3 hosts do not answer" in tray.output(), tray.output)
    assert tray.output().count("not answer") == 1


def test_an_endless_line_is_dropped_and_the_stream_goes_on(world):
    session = {"key": "a", "name": "far", "verdict": "connected"}
    good = json.dumps({"format": 1, "sessions": [session], "at": "2026-01-01T00:00:00Z"})
    world.program("ssh", f"head -c 30000000 /dev/zero; echo; echo '{good}'; exec sleep 100")
    registry.set_remote("a", registry.Remote("a", "a"))

    latest = watching(world)

    until(lambda: latest()["worst"] == "connected")


def test_a_broken_list_of_hosts_is_named_and_left_alone(world):
    registry.registry_path().parent.mkdir(parents=True)
    registry.registry_path().write_text('{"format": 1, "hosts": [')
    world.claude()

    document = world.json("status")

    assert len(document["sessions"]) == 1 and "hosts.json" in document["warnings"][0]
    assert world.cli("hosts", "add", "a", "b").returncode == 1
    assert registry.registry_path().read_text().endswith("[")


def test_a_format_given_as_text_is_told_from_the_number(world):
    registry.registry_path().parent.mkdir(parents=True)
    registry.registry_path().write_text('{"format": "1", "hosts": []}')

    assert 'it has format "1", and this release reads 1' in world.cli("hosts").stderr


@pytest.mark.parametrize(
    ("row", "said"),
    [
        ({"name": "gpu", "traget": "x"}, 'row 1 (gpu): "traget" is not a key'),
        ({"name": "gpu"}, 'row 1 (gpu): "target" is missing'),
        ({"name": "gpu", "target": 7}, 'row 1 (gpu): "target" must be text'),
        ({"name": "gpu", "target": "-oX"}, "row 1 (gpu): the target '-oX'"),
        ({"name": "g pu", "target": "x"}, "the name 'g pu' cannot be used"),
        ("gpu", 'row 1: "name" is missing'),
    ],
)
def test_one_bad_row_costs_only_its_own_host_and_is_never_green(world, server, row, said):
    server.claude(name="there")
    rows = [row, {"Name": "box", "Target": "box"}]
    registry.registry_path().write_text(json.dumps({"format": 1, "hosts": rows}))

    for document in (world.json("status"), until(_with_sessions(watching(world)))):
        assert [session["name"] for session in document["sessions"]] == ["there"]
        assert said in document["warnings"][0] and document["blind_spots"]


def _with_sessions(latest):
    return lambda: latest()["sessions"] and latest()


def test_a_bad_row_outlives_other_changes_and_can_be_removed(world, server):
    bad, path = {"name": "gpu", "traget": "x"}, registry.registry_path()
    path.write_text(json.dumps({"format": 1, "hosts": [bad]}))

    assert world.cli("hosts", "add", "box", "box").returncode == 0
    assert json.loads(path.read_text())["hosts"][0] == bad
    assert "traget" in world.cli("status", "--host", "gpu").stderr

    assert world.cli("hosts", "remove", "gpu").returncode == 0
    assert world.json("status")["warnings"] == []

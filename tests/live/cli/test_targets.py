"""A TARGET reaches the session that the user means, or none."""

import pytest

from tray import restore, scan
from tray.model import Session, Snapshot, Verdict, targets


def ended(world, how, **state):
    claude = world.claude(say="hello", **state)
    scan()
    {"exit": claude.exit, "crash": claude.kill, "reboot": world.reboot}[how]()
    return claude


@pytest.mark.parametrize("how", ["exit", "crash", "reboot"])
@pytest.mark.parametrize(("name", "typed"), [("db", "db"), ("cafe", "cafe"), ("Cafe", "cafe")])
def test_the_name_of_one_that_has_gone_is_not_tried_as_the_start_of_an_id(world, how, name, typed):
    ended(world, how, name=name)
    other = world.claude("--session-id", f"{typed}41e2a0", name="payments", session="other")

    done = world.cli("send", typed, "drop the staging tables")

    assert done.returncode == 1 and done.stdout.count(name) and other.keys_received() == b""


@pytest.mark.parametrize(
    "command",
    ["send db hello", "reconnect --apply db", "restart --apply --force db", "read db", "attach db"],
)
def test_nor_as_the_name_of_a_tmux_session(world, command):
    other = world.claude(name="payments", session="db", link="dropped")
    ended(world, "exit", name="db", session="db")

    done = world.cli(*command.split())

    assert done.returncode == 1 and "db (db:1) has ended" in done.stdout + done.stderr
    assert other.keys_received() == b"" and world.find(other.id).pid == other.pid


def test_a_name_that_is_in_use_again_means_the_one_that_runs(world):
    ended(world, "exit", name="db")
    again = world.claude(name="db")

    assert world.json("send", "db", "hello")["outcomes"][0]["id"] == again.id


def test_a_name_that_is_also_anothers_place_is_ambiguous(world):
    world.claude(name="db"), world.claude(name="payments", session="db")

    assert "ambiguous" in world.cli("send", "db", "hello").stdout


@pytest.mark.parametrize(("name", "typed"), [("api ", "api"), ("api", "api "), ("a  b ", "a  b ")])
def test_a_name_with_a_space_at_its_end_matches(world, name, typed):
    claude = world.claude(name=name, say="hello")

    assert world.json("explain", typed)["id"] == world.json("show", typed)["id"] == claude.id
    assert world.json("show", f"{claude.id[:8]} ")["id"] == claude.id
    assert world.json("up", typed)["outcomes"][0]["result"] == "skipped"
    world.reboot()
    assert [(one.id, one.result) for one in restore([typed])] == [(claude.id, "planned")]


def test_so_does_a_tmux_sessions(world):
    claude = world.claude(session="work ")

    assert [world.json("explain", typed)["id"] for typed in ("work", "work ")] == [claude.id] * 2


def test_names_that_differ_only_by_that_space_are_ambiguous(world):
    both = world.claude(name="api"), world.claude(name="api ")

    assert "ambiguous" in world.cli("send", "api ", "hello").stdout
    assert not any(claude.keys_received() for claude in both)


@pytest.mark.parametrize("typed", ["", " "])
def test_an_empty_target_means_nobody(typed):
    now = Snapshot((Session("p1", "abcd", "api", Verdict.CONNECTED, position="kitty:2"),))

    with pytest.raises(targets.NoMatch, match="an empty name"):
        targets.resolve(typed, now, now.sessions)


def test_the_start_of_an_id_needs_four_characters(world):
    claude = world.claude("--session-id", "db41e2a0", say="hello")

    for command in ("explain", "show"):
        assert "needs 4 characters" in world.cli(command, "db4").stderr
        assert world.json(command, "DB41")["id"] == claude.id


def test_the_start_of_two_ids_is_ambiguous_though_one_has_ended(world):
    ended(world, "exit", id="abcd-1")
    other = world.claude("--session-id", "abcd-2")

    assert "ambiguous" in world.cli("send", "abcd", "hello").stdout
    assert other.keys_received() == b""


def test_resume_dismiss_and_show_go_by_the_name_too(world):
    lost = ended(world, "reboot", id="cafe41e2", name="payments")
    named = world.claude(name="cafe", say="hello")

    assert [(o.id, o.result) for o in restore(["cafe"], apply=True)] == [(named.id, "skipped")]
    assert "is running" in world.cli("dismiss", "cafe").stdout
    assert world.json("show", "cafe")["id"] == named.id
    assert [one.id for one in scan().lost] == [lost.id]

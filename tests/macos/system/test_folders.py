"""A shell may set XDG variables and TMPDIR, and launchd sets none of them."""

import fcntl
import shutil

import platformdirs
import pytest
from doubles import macos_system

from support.resuming import lose
from tray import scan
from tray.base import files
from tray.store.database import Store

NO_XDG = dict.fromkeys(("XDG_STATE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"), "")


def lost_for_launchd(world):
    return {one["id"] for one in world.json("status", env=NO_XDG)["lost"]}


def test_platformdirs_itself_follows_the_variables(world, monkeypatch):
    assert platformdirs.user_state_dir("claude-tray") != str(world.state)

    monkeypatch.delenv("XDG_STATE_HOME")

    assert platformdirs.user_state_dir("claude-tray") == str(world.state)


def test_a_shell_and_launchd_share_one_store(world):
    claude = lose(world)

    assert lost_for_launchd(world) == {claude.id}


def test_a_shell_finds_the_tray_of_launchd_even_with_its_state_deleted(world):
    world.start_tray(env=NO_XDG | {"TMPDIR": str(world.folder("elsewhere"))})
    assert "already running" in world.cli("run").stderr

    shutil.rmtree(world.state / "locks")

    assert "already running" in world.cli("run").stderr


@pytest.mark.quick
def test_the_lost_sessions_of_both_stores_are_kept(world):
    first = lose(world)
    (world.state / "tokens").mkdir()
    (world.state / "tokens/0badcafe").write_text("placeholder")
    world.state.rename(world.home / "aside")
    second = lose(world)
    (world.home / ".local/state").mkdir(parents=True, exist_ok=True)
    earlier = (world.home / "aside").rename(world.home / ".local/state/claude-tray")

    scan()

    assert lost_for_launchd(world) == {first.id, second.id}
    assert (world.state / "tokens/0badcafe").read_text() == "placeholder"
    assert len(list(earlier.glob("store.sqlite.taken-over-*"))) == 1


def test_a_session_that_was_dismissed_is_not_brought_back_by_the_other_store(world):
    claude = lose(world)
    scan()
    shutil.copytree(world.state, world.home / "aside")
    world.cli("dismiss", claude.id)
    shutil.copytree(world.home / "aside", world.home / ".local/state/claude-tray")

    assert [one.id for one in scan().closed] == [claude.id] and not scan().lost


def test_a_damaged_earlier_store_is_said_and_left(world):
    earlier = files.ensure_private_dir(world.home / ".local/state/claude-tray") / "store.sqlite"
    earlier.write_text("no database" * 100)

    done = world.cli("status")

    assert done.returncode == 0 and "could not be taken over" in done.stderr
    assert earlier.read_text() == "no database" * 100


def test_settings_under_xdg_are_linked_once(world):
    earlier = files.ensure_private_dir(world.home / ".config/claude-tray") / "hosts.json"
    earlier.write_text('{"format": 1, "hosts": [{"name": "box", "target": "box.invalid"}]}')

    assert "box" in world.cli("hosts").stdout
    assert "box" in world.cli("hosts", env=NO_XDG).stdout

    (world.settings / "hosts.json").unlink()
    assert "box" not in world.cli("hosts").stdout


def test_settings_in_both_places_stay_as_they_are_and_that_is_said(world):
    ours = world.configure("auto_reconnect = false")
    earlier = files.ensure_private_dir(world.home / ".config/claude-tray") / "config.toml"
    earlier.write_text("auto_reconnect = true")

    assert "config.toml is no longer read" in world.cli("status").stderr

    assert ours.read_text() == "auto_reconnect = false" and earlier.exists()


def test_the_store_asks_for_a_full_sync():
    with Store().transaction() as database:
        assert database.execute("PRAGMA fullfsync").fetchone() == (1,)


@pytest.mark.parametrize("is_supported", [True, False])
def test_a_file_gets_a_full_sync_where_its_file_system_has_one(world, monkeypatch, is_supported):
    asked = []

    def control(_, command):
        asked.append(command)
        if not is_supported:
            raise OSError("not supported")

    with monkeypatch.context() as patch:
        patch.setattr(fcntl, "fcntl", control)
        files.write_atomically(world.home / "file", b"whole")

    assert asked == [macos_system.F_FULLFSYNC] and (world.home / "file").read_bytes() == b"whole"

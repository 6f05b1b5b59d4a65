"""The key in keybindings.json: `setup`, `setup --remove` and `doctor`."""

import json

import pytest

from support.world import CHORD, RECONNECT
from tray import revive
from tray.claude.keybindings import RECONNECT_CHORDS

THEIRS = {"$docs": "é", "bindings": [{"context": "Chat", "bindings": {"ctrl+e": None}}]}
SAVED = [
    None,
    b"",
    b"{ }",
    b'{"bindings": [\n]}',
    json.dumps(THEIRS).encode(),
    json.dumps(THEIRS, indent="\t").replace("\n", "\r\n").encode(),
    b"\xef\xbb\xbf" + json.dumps(THEIRS, indent=4, ensure_ascii=False).encode(),
    json.dumps(THEIRS, indent=2).encode("utf-16"),
]


@pytest.fixture
def path(world):
    world.claude_home.mkdir(exist_ok=True)
    return world.claude_home / "keybindings.json"


def blocks(path):
    return [block["bindings"] for block in json.loads(path.read_bytes())["bindings"]]


def key_check(world):
    return next(check for check in world.json("doctor")["checks"] if check["name"] == "key")


@pytest.mark.parametrize("saved", SAVED)
def test_it_is_added_once_and_remove_undoes_exactly_that(world, path, saved):
    if saved is not None:
        path.write_bytes(saved)
    assert f"bind {CHORD} to /remote-control in ~/.claude/keybindings" in world.cli("setup").stdout
    assert (path.read_bytes() if path.exists() else None) == saved

    assert world.cli("setup", "--yes").returncode == 0
    assert "Nothing to change" in world.cli("setup", "--yes").stdout
    assert blocks(path)[-1] == {CHORD: RECONNECT}
    assert path.read_bytes().count(b"\n") == path.read_bytes().count(b"\r\n") or b"\r" not in (
        saved or b""
    )

    assert world.cli("setup", "--remove", "--yes").returncode == 0
    assert (path.read_bytes() if path.exists() else None) == saved


@pytest.mark.parametrize(
    ("context", "keys"),
    [
        ("Chat", {"Shift+Meta+Control+R": "chat:stash"}),
        ("Confirmation", {CHORD: "confirm:yes"}),
        ("Chat", {f"{CHORD} x": "chat:undo"}),
        ("Chat", {CHORD: None}),
    ],
)
def test_another_chord_is_taken_where_ours_is_in_use(world, path, context, keys):
    world.bind(keys, context)
    world.cli("setup", "--yes")
    claude = world.claude(link="dropped", status="busy")

    assert blocks(path) == [keys, {RECONNECT_CHORDS[1]: RECONNECT}]
    assert revive(apply=True)[0].ok and claude.keys_received() == b"\x1b[114;15u"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('{"bindings": [\n// mine\n]}', "line 2"),
        ("[]", "no JSON object"),
        ('{"bindings": {}}', "not a list"),
        ('{"bindings": [{"bindings": {}}]}', "block 1"),
        (
            json.dumps(
                {"bindings": [{"context": "Chat", "bindings": dict.fromkeys(RECONNECT_CHORDS)}]}
            ),
            "is taken",
        ),
    ],
)
def test_a_file_that_cannot_take_it_is_left_untouched_and_the_rest_is_done(world, path, text, said):
    path.write_text(text)

    done = world.cli("setup", "--yes")

    assert done.returncode == 1 and said in done.stderr and "keybindings.json" in done.stderr
    assert path.read_text() == text and (world.claude_home / "settings.json").exists()
    assert key_check(world)["state"] != "ok"


def test_remove_keeps_what_the_user_has_added_since(world, path):
    world.cli("setup", "--yes")
    path.write_text(path.read_text().replace(f'"{CHORD}"', f'"ctrl+e": null, "{CHORD}"'))

    world.cli("setup", "--remove", "--yes")

    assert blocks(path) == [{"ctrl+e": None}]


def test_the_users_own_binding_of_that_key_is_used_and_never_removed(world, path):
    world.bind()
    own = path.read_text()

    world.cli("setup", "--yes"), world.cli("setup", "--remove", "--yes")

    assert path.read_text() == own


def test_every_home_in_use_gets_it_and_a_shared_file_gets_it_once(world, path):
    path.write_text("{}")
    homes = [world.home / ".claude-work", world.home / ".claude-linked"]
    for home in homes:
        world.claude(prefix=["env", f"CLAUDE_CONFIG_DIR={home}"])
    (homes[1] / path.name).symlink_to(path)

    assert world.cli("setup", "--yes").returncode == 0

    assert blocks(path) == blocks(homes[0] / path.name) == [{CHORD: RECONNECT}]
    world.reboot()
    assert world.cli("setup", "--remove", "--yes").returncode == 0
    assert path.read_text() == "{}" and not (homes[0] / path.name).exists()
    assert (homes[1] / path.name).is_symlink()


def test_doctor_checks_it(world, path):
    assert (key_check(world)["state"], key_check(world)["fix"]) == (
        "warning",
        "Run: claude-tray setup",
    )
    world.cli("setup", "--yes")
    assert key_check(world)["state"] == "ok"
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes())
    assert "byte order mark" in key_check(world)["found"]
    world.bind({CHORD: RECONNECT, "enter": "chat:newline"})
    assert "Enter does not submit" in key_check(world)["found"]

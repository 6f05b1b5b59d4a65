"""What `status` and the lines for a bar show."""

import json

import pytest
from rich.cells import cell_len

from support.world import TRAY, recipe, until


def test_a_finished_session_quotes_its_reply_until_it_is_seen(world):
    claude = world.claude(name="db", say="go", answer_with="It is **done**.\n\nShall I run it?")

    assert "db (work:0): “It is done. Shall I run it?”" in world.cli("status").stdout
    world.viewer(world.shell("elsewhere"))
    world.cli("attach", claude.id)
    (session,) = world.json("status")["sessions"]
    assert (session["turn"], session["last_words"]) == ("idle", None)


@pytest.mark.parametrize("source", ["derived", "auto"])
def test_an_unnamed_session_is_known_by_its_folder_running_or_lost(world, source):
    world.claude(folder="shop", name="vm-jolly-boot", named_by=source, link="dropped", say="hello")

    assert world.json("status")["sessions"][0]["name"] == "vm-jolly-boot"
    assert world.cli("explain", "vm-jolly-boot").returncode == 0
    said = [world.cli("status"), world.cli("reconnect", "shop", "--apply"), world.cli("log")]
    world.reboot()
    said += [world.cli("status"), world.cli("resume", "shop")]
    assert all("shop" in done.stdout and "jolly" not in done.stdout for done in said)


def test_a_folder_never_outranks_a_name_nor_picks_one_of_two(world):
    unnamed = [world.claude(folder="shop", name=f"x{n}", named_by="derived") for n in range(2)]
    assert "ambiguous" in world.cli("send", "shop", "hello").stdout

    named = world.claude(name="shop")
    assert world.json("send", "shop", "hello")["outcomes"][0]["id"] == named.id
    assert not any(claude.keys_received() for claude in unnamed)


def test_each_session_takes_one_line_at_80_columns(world):
    (other := world.home / ".claude-for-a-client").mkdir()
    long = {"folder": "a/" + "very-long-folder/" * 5, "session": "a-long-tmux-session-name"}
    world.claude(name="長い名前" * 10, link="dropped", question="Go?", **long)
    world.claude(prefix=["env", f"CLAUDE_CONFIG_DIR={other}"], name="api", link="locked")
    world.claude(name="web", status="busy")

    table = world.cli("status", env={"COLUMNS": "80"}).stdout.partition("\n\n")[0].splitlines()

    assert len(table) == 4 and max(map(cell_len, table)) <= 80
    assert "web" in table[3] and "working" in table[3] and "work:1" in table[3]


def test_watch_prints_a_line_for_each_change_and_no_other(world):
    claude = world.claude(status="busy")
    watch = world.spawn(TRAY, "watch", "--format", "line")
    until(watch.output, "the first line")

    world.claude()
    claude.set(question="Go?")

    until(lambda: "needs you" in watch.output(), watch.output)
    lines = watch.output().splitlines()
    assert (lines[0], lines[-1], lines.count("1 needs you")) == ("1 working", "1 needs you", 1)


def test_waybars_tooltip_keeps_text_as_text(world):
    world.claude(name="<b>&", question="Go?")

    line = json.loads(world.cli("status", "--format", "waybar").stdout)

    assert line["class"] == "amber" and line["tooltip"].startswith("&lt;b&gt;&amp; (work:0)")


def test_a_format_and_json_exclude_each_other(world):
    assert world.cli("status", "--json", "--format", "line").returncode == 2


def test_the_recipe_fills_tmuxs_status_line(world):
    world.program("claude-tray", f'exec {TRAY} "$@"')
    claude = world.claude(name="#(touch ran)")
    (world.root / "recipe").write_text(
        f"{recipe('set -g status-right ')}\n{recipe('set -g status-right-')}"
    )
    world.tmux("source-file", world.root / "recipe")
    screen = world.pane("outer", "env -u TMUX tmux -u attach -t work", socket="outer")
    screen.shows("✔  1 session, all well")

    claude.set(link="dropped")

    screen.shows("✖  1 needs you")


def test_status_with_targets_lists_only_those(world):
    world.claude(name="api", link="dropped")
    world.claude(name="web"), world.claude(name="docs", say="hello")
    world.cli("status")
    world.find(world.json("status", "docs")["sessions"][0]["id"]).exit()

    status = world.json("status", "web", "docs")
    table = world.cli("status", "web", "docs").stdout
    unknown = world.cli("status", "web", "nobody")

    assert [row["name"] for row in status["sessions"] + status["closed"]] == ["web", "docs"]
    assert status["worst"] == "local_only"
    assert "web" in table and "closed" in table and "api" not in table
    assert unknown.returncode == 1 and "no session matches nobody" in unknown.stderr

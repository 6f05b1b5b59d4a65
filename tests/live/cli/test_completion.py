import pytest

from support.world import TRAY, need, recipe


@pytest.mark.parametrize(
    ("shell", "setup"),
    [
        ("bash --norc", 'eval "$(_CLAUDE_TRAY_COMPLETE=bash'),
        ("zsh -f", 'eval "$(_CLAUDE_TRAY_COMPLETE=zsh'),
        ("fish -N", "_CLAUDE_TRAY_COMPLETE=fish"),
    ],
)
def test_tab_completes_a_sessions_name(world, shell, setup):
    need(shell.split()[0])
    world.program("claude-tray", f'exec {TRAY} "$@"')
    world.claude(name="billing"), world.claude(name="api")
    pane = world.shell("mine", shell)
    pane.say("autoload -U compinit; compinit -u" if "zsh" in shell else "")
    pane.say(recipe(setup).partition("  #")[0])
    pane.say("echo rea'dy'")
    pane.shows("ready")

    pane.keys("claude-tray attach bi", "Tab")

    pane.shows("attach billing")


def test_only_words_that_are_safe_and_mean_one_session_are_offered(world):
    odd = [world.claude(name=name) for name in ("$(touch x)", "two words", "twin", "twin")]
    world.claude(folder="shop", name="vm-jolly-boot", named_by="derived")
    asking = {"_CLAUDE_TRAY_COMPLETE": "bash_complete", "COMP_WORDS": "claude-tray mute "}

    offered = world.cli(env=asking | {"COMP_CWORD": "2"}).stdout.replace("plain,", "").split()

    assert set(offered) == {"shop", *(claude.id[:8] for claude in odd)}
    assert not world.ledger()


def test_each_copy_of_a_conversation_that_is_open_twice_gets_a_word_that_works(world):
    first = world.claude(say="hello", name="twin")
    second = world.claude("--resume", first.id, name="twin")
    asking = {"_CLAUDE_TRAY_COMPLETE": "bash_complete", "COMP_WORDS": "claude-tray read "}

    offered = world.cli(env=asking | {"COMP_CWORD": "2"}).stdout.replace("plain,", "").split()

    assert {world.json("read", word)["pid"] for word in offered} == {first.pid, second.pid}

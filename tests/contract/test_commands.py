"""The command line that the docs of the last release show: what it accepts, and how it exits."""

import json
import re
import sys

import pytest
from contract.release import COMMANDS, write

import tray


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_takes_its_arguments_and_options(world, command):
    arguments, options = COMMANDS[command]
    given = []
    for option in options.split():
        value = "line" if option == "--format=" else "1"
        given += [option[:-1], value] if option.endswith("=") else [option]

    # Last, so that a flag that had come to take a value would swallow an option, or `-h` itself.
    done = world.cli(*command.split(), *given, "-h")

    assert done.returncode == 0, done.stderr
    usage, _, rest = done.stdout.partition("\n")
    head = " ".join(["Usage: claude-tray", *command.split(), "[OPTIONS]", *[arguments]]).strip()
    assert usage.startswith(head)
    assert re.fullmatch(r"( \[.*| COMMAND \[ARGS\]...)?", usage.removeprefix(head))
    for option in options.split():
        listed = re.search(rf"^  (?:-\S+, )*{option.rstrip('=')}\b(?:, -\S+)*( \S+)?", rest, re.M)
        assert listed and bool(listed[1]) == option.endswith("="), option


def test_the_version_and_help_are_printed_by_either_name(world):
    by_module = world.run(sys.executable, "-m", "tray", "--help")

    assert world.cli("--version").stdout == f"claude-tray, version {tray.__version__}\n"
    assert by_module.returncode == 0 and by_module.stdout.startswith("Usage: claude-tray")


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("status", 0),
        ("--host local reconnect --apply", 0),
        ("resume --apply", 0),
        ("restart --apply", 0),
        ("dismiss", 0),
        ("continue --apply", 0),
        ("cancel-reconnect", 0),
        ("quit", 0),
        ("status --format tmux", 0),
        ("status --format waybar", 0),
        ("wait nobody", 1),
        ("--host local snooze", 2),
        ("reconnect nobody", 1),
        ("explain nobody", 1),
        ("send nobody hello", 1),
        ("setup", 1),
        ("no-such-command", 2),
        ("status --no-such-option", 2),
        ("explain", 2),
        ("send nobody /exit", 2),
        ("status --host nowhere", 2),
        ("--host local hosts", 2),
    ],
)
def test_the_exit_status_tells_done_from_refused_from_bad_usage(world, line, status):
    assert world.cli(*line.split()).returncode == status


def test_lists_hold_fifty_unless_told_otherwise(world):
    prompts = [{"display": f"p{n}", "timestamp": 10**12 + n, "project": "/p"} for n in range(51)]
    write(world.claude_home / "history.jsonl", "".join(f"{json.dumps(p)}\n" for p in prompts))
    for n in range(51):
        path = world.claude_home / f"projects/-p/00000000-0000-4000-8000-{n:012}.jsonl"
        write(path, '{"type":"user","message":{"content":"hello"}}\n')

    for command, field in (("history", "prompts"), ("sessions", "sessions")):
        assert len(world.json(command)[field]) == 50
        assert len(world.json(command, "-n", "0")[field]) == 51

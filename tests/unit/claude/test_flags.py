import shlex

import pytest

from tray.claude import flags, saved_flags


@pytest.mark.parametrize(
    ("command", "is_claude"),
    [
        ("node /usr/lib/node_modules/@anthropic-ai/claude-code/cli.js", True),
        ("node --no-warnings /opt/claude-code/cli.js --resume", True),
        ("bun /home/me/.bun/bin/claude", True),
        ("node /home/me/my-claude-code/server.js", False),
        ("node /home/me/my-claude-code/cli.js", False),
        ("node /home/me/claude-code/scripts/build.js", False),
        ("python3 /home/me/claude-code/tool.py", False),
        ("node server.js /opt/claude-code/cli.js", False),
    ],
)
def test_only_claude_codes_own_script_is_taken_for_it(command, is_claude):
    assert bool(flags.split_claude_argv(command.split())) == is_claude


@pytest.mark.parametrize("where", ["--cloud", "--cloud 'fix it'", "--desktop"])
def test_a_flag_that_chooses_where_it_runs_is_not_repeated(where):
    invocation = flags.invocation_of(shlex.split(f"claude {where} --model opus"))

    assert saved_flags.flags_to_repeat(invocation) == (("--model", "opus"), ())

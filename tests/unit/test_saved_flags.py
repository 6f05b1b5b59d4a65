"""What is kept of a launch, and what is taken for a secret."""

import json

import pytest

from tray.base import secrets
from tray.claude import flags, modes, relaunch
from tray.claude.carrying import carried
from tray.claude.choices import Choices

SKIP = "--dangerously-skip-permissions"


def kept(*words):
    return carried(flags.invocation("claude", words))


@pytest.mark.parametrize(
    "document",
    [
        {"permissions": {"deny": ["Read(./secrets/**)", "Bash(export TOKEN=:*)"]}},
        {"env": {"ANTHROPIC_MODEL": "claude-opus-4-1-20250805", "DISABLE_TELEMETRY": "1"}},
        {"apiKeyHelper": "pass show anthropic", "sandbox": {"enabled": True}},
        {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "notify-send done"}]}]}},
        {"mcpServers": {"a": {"command": "npx", "args": ["-y", "@scope/server", "/srv"]}}},
        {"mcpServers": {"a": {"url": "https://a.test", "headers": {"X": "Bearer ${TOKEN}"}}}},
        {"reviewer": {"prompt": "Check each key: is the password hashed?"}},
    ],
)
def test_ordinary_inline_json_is_kept_as_it_is(document):
    words = ["--settings", json.dumps(document)]

    assert kept(*words) == (words, [])


@pytest.mark.parametrize(
    "document",
    [
        {"env": {"ANYTHING": "hush"}},
        {"env": {"ANTHROPIC_AUTH_TOKEN": "hush"}},
        {"env": {"ANTHROPIC_BASE_URL": "https://me:hush@a.test"}},
        {"apiKeyHelper": "echo hush"},
        {"mcpServers": {"a": {"headers": {"X-Thing": "hush"}}}},
        {"mcpServers": {"a": {"url": "https://a.test/?k=hush"}}},
        {"mcpServers": {"a": {"args": ["--api-key", "hush"]}}},
        {"mcpServers": {"a": {"args": ["postgres://me:hush@db"]}}},
        {"hooks": {"Stop": [{"hooks": [{"command": "curl -H 'Authorization: hush' a.test"}]}]}},
        {"note": "sk-ant-hush-0123456789"},
    ],
)
def test_a_secret_in_inline_json_is_taken_out_and_named(document):
    words, missing = kept("--settings=" + json.dumps(document))

    assert "hush" not in str((words, missing)) and "--settings" in missing[0]


@pytest.mark.parametrize("words", [["--novel", "hush"], ["--novel=hush"], ["--agents", "{hush"]])
def test_a_value_that_cannot_be_vetted_is_not_kept(words):
    assert kept(*words).words == [] and "cannot be vetted" in kept(*words).missing[0]


@pytest.mark.parametrize(
    ("name", "value", "is_secret"),
    [
        ("ANTHROPIC_API_KEY", "abc", True),
        ("ANTHROPIC_CUSTOM_HEADERS", "X: y", True),
        ("HTTPS_PROXY", "http://me:pw@proxy", True),
        ("HTTPS_PROXY", "http://proxy:3128", False),
        ("CLAUDE_CODE_MAX_OUTPUT_TOKENS", "32000", False),
        ("CLAUDE_CODE_SKIP_BEDROCK_AUTH", "1", False),
        ("ANTHROPIC_MODEL", "us.anthropic.claude-sonnet-4-5-20250929-v1:0", False),
    ],
)
def test_which_variables_are_secret(name, value, is_secret):
    assert secrets.is_secret(name, value) == is_secret


@pytest.mark.parametrize(
    ("words", "mode", "then"),
    [
        ([], "default", "default"),
        ([SKIP], "plan", "plan"),
        (["--permission-mode", "plan"], "auto", "auto"),
        (["--allow-dangerously-skip-permissions"], "bypassPermissions", "bypassPermissions"),
        ([], "bypassPermissions", "default"),
    ],
)
def test_the_last_mode_is_named_and_bypass_only_where_the_launch_allowed_it(words, mode, then):
    assert modes.asked_in(modes.in_mode(words, mode, bypass_is_default=False)) == {then}


@pytest.mark.parametrize(
    ("words", "chosen", "then"),
    [
        ("--model opus", Choices(answered_by="claude-opus-5"), "--model opus"),
        ("--model opus[1m]", Choices(answered_by="claude-opus-5"), "--model opus[1m]"),
        ("--model opusplan", Choices(answered_by="claude-sonnet-5"), "--model opusplan"),
        ("--model opus", Choices(answered_by="claude-haiku-5"), "--model claude-haiku-5"),
        ("--model=opus", Choices(model="sonnet"), "--model sonnet"),
        ("", Choices(model="sonnet"), "--model sonnet"),
        ("--effort low", Choices(effort="high"), "--effort high"),
        ("-n first", Choices(title="second"), "-n second"),
    ],
)
def test_what_was_chosen_in_the_session_outranks_its_flag(words, chosen, then):
    assert relaunch.as_last_chosen(words.split(), chosen, "first", None) == then.split()

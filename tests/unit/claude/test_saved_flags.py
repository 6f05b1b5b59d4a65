"""Which parts of a launch are repeated, and which of those may be stored."""

import json

import pytest

from tray.base import sandboxes, secrets
from tray.claude import flags, resume_flags, saved_flags
from tray.claude.resume_flags import Choices

SKIP = "--dangerously-skip-permissions"


def repeated(*words):
    return saved_flags.flags_to_repeat(flags.parse_invocation("claude", words))


@pytest.mark.parametrize(
    "words",
    [
        ["--model", "us.anthropic.claude-sonnet-4-5-20250929-v1:0", "--effort", "high"],
        ["--agent", "senior-backend-reviewer2", "--betas", "interleaved-thinking-2025-05-14"],
        ["--name", "Fix the 2nd bug", "--add-dir", "../my lib", "--max-turns", "30"],
        ["--allowedTools", "Edit,Bash(git push --force:*)", "mcp__github__create_issue"],
        ["--settings", '{"permissions": {"deny": ["Read(./secrets/**)", "Bash(python3:*)"]}}'],
        ["--settings", '{"env": {"DISABLE_TELEMETRY": "1"}, "sandbox": {"enabled": true}}'],
        ["--mcp-config", '{"mcpServers": {"a": {"type": "http", "url": "https://a.test:8443"}}}'],
        ["--mcp-config", '{"mcpServers": {"a": {"headers": {"X": "Bearer ${TOKEN}"}}}}'],
    ],
)
def test_what_is_plainly_harmless_is_stored_as_it_is(words):
    assert saved_flags.redact_flags(words) == tuple(words)


@pytest.mark.parametrize(
    "document",
    [
        {"env": {"ANYTHING": "hush2go"}},
        {"env": {"ANTHROPIC_AUTH_TOKEN": "hush"}},
        {"env": {"ANTHROPIC_BASE_URL": "https://me:hush@a.test"}},
        {"apiKeyHelper": "echo hush"},
        {"permissions": {"allow": ["Bash(mysql -phushed:*)"]}},
        {"permissions": {"allow": ["Bash(curl -u bob:hush:*)"]}},
        {"permissions": {"allow": ["Bash(login --password hush)"]}},
        {"mcpServers": {"a": {"headers": {"X-Thing": "hush"}}}},
        {"mcpServers": {"a": {"url": "https://a.test/s/hush/mcp"}}},
        {"mcpServers": {"a": {"args": ["-p", "hush"]}}},
        {"hooks": {"Stop": [{"hooks": [{"command": "hush"}]}]}},
        {"reviewer": {"prompt": "hush"}},
        {"a key: hush!": 1},
    ],
)
def test_all_else_in_inline_json_is_private(document):
    shown = saved_flags.redact_flags(["--settings=" + json.dumps(document)])

    assert "hush" not in str(shown) and saved_flags.redacted_flag_names(shown) == ["--settings"]


@pytest.mark.parametrize(
    "words", [["--system-prompt", "hush"], ["--novel=hush 1"], ["--agents", "{hush"]]
)
def test_free_text_is_private(words):
    assert "hush" not in str(saved_flags.redact_flags(repeated(*words).words))


def test_without_its_private_values_the_rules_beside_them_stay():
    rules = {"permissions": {"deny": ["Bash"]}}
    hooks = {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "hush"}]}]}}
    shown = saved_flags.redact_flags(
        ["--settings", json.dumps(rules | hooks), "--system-prompt", "x"]
    )

    flag, value = saved_flags.without_private_values(shown)

    assert (flag, json.loads(value)) == ("--settings", rules | {"hooks": {"Stop": [{"hooks": []}]}})


def test_a_word_after_an_unknown_flag_may_be_the_prompt_and_is_not_repeated():
    words, missing = repeated("--novel", "deploy")

    assert words == () and "cannot be told from a prompt" in missing[0]


def test_flags_that_choose_where_it_runs_are_not_repeated():
    assert repeated("--cloud", "a task", "--desktop", "--verbose") == (("--verbose",), ())


@pytest.mark.parametrize(
    ("name", "value", "is_harmless"),
    [
        ("ANTHROPIC_API_KEY", "abc", False),
        ("MYSQL_PWD", "letmein", False),
        ("AWS_SECRET_ACCESS_KEY", "/k7Qz/9fLmW2xT0aB", False),
        ("ANYTHING", "/k7Qz/9fLmW2xT0aB", False),
        ("ANYTHING", "hunter2", False),
        ("ANYTHING", "Summer-2024", False),
        ("ANYTHING", "kJhGfDsAqWeRtYuI", False),
        ("ANYTHING", "4111111111111111", False),
        ("HTTPS_PROXY", "http://me:pw@proxy", False),
        ("MODEL", "https://me:pw@host/a", False),
        ("WEBHOOK_PATH", "/services/T0A1B2C3/x9Y8z7W6", False),
        ("TZ", "Europe/Berlin", True),
        ("NODE_OPTIONS", "--max-old-space-size=4096", True),
        ("ALL_PROXY", "me:pw@proxy:1080", False),
        ("HTTPS_PROXY", "http://proxy:3128", True),
        ("NO_PROXY", "localhost,.corp.test,10.0.0.0/8", True),
        ("CLAUDE_CODE_MAX_OUTPUT_TOKENS", "32000", True),
        ("CLAUDE_CODE_SKIP_BEDROCK_AUTH", "1", True),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/etc/passwd", True),
        ("AWS_REGION", "us-east-1", True),
        ("LANG", "en_US.UTF-8", True),
        ("PYENV_VERSION", "3.12.4", True),
        ("PATH", "/gone/a b/bin::/usr/bin", True),
    ],
)
def test_which_variables_are_harmless(name, value, is_harmless):
    assert secrets.is_harmless(name, value) == is_harmless


def test_a_fingerprint_is_salted_and_shared_by_many_guesses():
    guesses = [secrets.fingerprint("salt", "PIN", str(number)) for number in range(300_000)]

    assert guesses.count(guesses[1234]) > 1
    assert secrets.fingerprint("other salt", "PIN", "1234") != guesses[1234]


@pytest.mark.parametrize(
    ("line", "is_direct"),
    [
        ("bwrap --dev-bind / / --setenv A claude --chdir /tmp --unshare-net claude", True),
        ("firejail --net=none -- claude", True),
        ("bwrap --dev-bind / / ./prepare.sh claude", False),
        ("firejail --quiet ./prepare.sh claude", False),
        ("op run -- claude", False),
    ],
)
def test_only_a_sandbox_that_runs_claude_code_itself_is_repeated(line, is_direct):
    assert sandboxes.runs_program_directly(line.split()) == is_direct


@pytest.mark.parametrize(
    "words",
    [
        "--setenv DB_PASSWORD hush",
        "--env=API_TOKEN=hush",
        "--token hush",
        "u:hush@host",
        "-phushed",
    ],
)
def test_a_launchers_private_words_are_redacted(words):
    assert "hush" not in str(sandboxes.redacted(["launcher", *words.split(), "claude"]))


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
    assert flags.modes_asked_in(flags.with_mode(words, mode, bypass_is_default=False)) == {then}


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
    assert resume_flags.with_last_choices(words.split(), chosen, "first", None) == then.split()

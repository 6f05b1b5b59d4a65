"""What docs/architecture.md says of who owns what. import-linter holds the layers."""

import ast
import re

import pytest

from support.world import CHECKOUT

SOURCE = CHECKOUT / "tray"
# The stand-in imitates Claude Code, as a script of its own.
TREES = {
    str(path.relative_to(SOURCE)): ast.parse(path.read_text())
    for path in sorted(SOURCE.rglob("*.py"))
    if path.name != "stand_in.py"
}


def files_with(is_it):
    return {name for name, tree in TREES.items() if any(map(is_it, ast.walk(tree)))}


def files_whose_strings_match(pattern):
    """Docstrings aside, which may name anything."""
    statements = (n for tree in TREES.values() for n in ast.walk(tree) if isinstance(n, ast.Expr))
    docstrings = {statement.value for statement in statements}
    return files_with(
        lambda node: (
            isinstance(node, ast.Constant)
            and node not in docstrings
            and re.search(pattern, str(node.value))
        )
    )


def test_no_module_lies_loose():
    assert {name for name in TREES if "/" not in name} == {"__init__.py", "__main__.py"}


@pytest.mark.parametrize(
    ("owner", "pattern"),
    [
        (
            "terminal/",
            r"#\{|\bTMUX(?!_TMPDIR)|send-keys"  # TMUX_TMPDIR is one of the login's variables
            r"|\b(new|kill|list|attach|respawn|capture|paste)-(?!cache)[a-z]{4}",
        ),
        (
            "claude/",
            r"^(idle|waiting|bg|remote-control|--resume|--name|--settings|--remote-control)$"
            r"|/remote-control|/login$|/rc |❯[ \xa0]|CLAUDE_(PID|CODE)|^CLAUDE_CONFIG_DIR$"
            r"|bypassPermissions|Pasted text|SessionStart|bridgeSessionId|claude\.ai/",
        ),
    ],
)
def test_one_package_knows_each_foreign_program(owner, pattern):
    # A migration describes what an earlier release stored, which no later change can alter.
    knowing = files_whose_strings_match(pattern) - {"store/migrations.py"}

    assert knowing and not {name for name in knowing if not name.startswith(owner)}


@pytest.mark.parametrize(
    ("name", "builders"),
    [
        ("Machine", {"cli/common.py", "library/__init__.py"}),
        ("Settings", {"scanning/machine.py"}),
        (
            "Store",
            {
                "scanning/machine.py",
                "ledger/hook.py",
                "ledger/crash_watch.py",
                "store/rate_guard.py",
            },
        ),
        ("BackgroundScheduler", {"scanning/scanner.py"}),
    ],
)
def test_each_is_built_only_where_a_program_begins(name, builders):
    def builds_it(node):
        return isinstance(node, ast.Call) and getattr(node.func, "id", None) == name

    assert files_with(builds_it) == builders


def test_one_module_assigns_a_records_state():
    def assigns_it(node):
        if not isinstance(node, ast.Call):
            return False
        makes_one = ast.unparse(node.func).endswith(("._replace", "Record"))
        return makes_one and any(keyword.arg == "state" for keyword in node.keywords)

    assert files_with(assigns_it) == {"ledger/states.py"}


def test_no_module_keeps_state():
    def keeps_it(node):
        is_a_cache = isinstance(node, ast.Attribute) and node.attr in ("cache", "lru_cache")
        return is_a_cache or isinstance(node, ast.Global)

    def has_an_empty_container(tree):
        values = (n.value for n in tree.body if isinstance(n, ast.Assign | ast.AnnAssign))
        return any(value and ast.unparse(value) in ("{}", "[]", "set()") for value in values)

    assert not files_with(keeps_it)
    assert not [name for name, tree in TREES.items() if has_an_empty_container(tree)]

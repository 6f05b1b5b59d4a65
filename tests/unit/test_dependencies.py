"""The private parts of libraries that claude-tray relies on. A new release may drop any of them."""

import ast
import tomllib
from pathlib import Path

import psutil
import pytest

from support.world import CHECKOUT


@pytest.mark.parametrize("library", ["dbus-fast", "psutil", "pystray"])
def test_its_version_is_capped(library):
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    (requirement,) = [line for line in project["dependencies"] if line.startswith(library)]

    assert ",<" in requirement


def test_psutil_still_gives_the_kernels_own_start_time_on_macos():
    """dbus-fast's private writer is used in tests/desktop/test_bus.py."""
    source = ast.parse(Path(psutil.__file__).with_name("_psosx.py").read_text())
    functions = {node.name: node for node in ast.walk(source) if isinstance(node, ast.FunctionDef)}

    assert "monotonic" in [argument.arg for argument in functions["create_time"].args.args]
    assert hasattr(vars(psutil.Process())["_proc"], "create_time")

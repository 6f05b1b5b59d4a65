from types import SimpleNamespace

import pytest

from support.world import TRAY


@pytest.fixture(params=["local", "box"])
def at(request, world):
    """`at.there` is where the sessions run, and `at.cli` drives them from `world`."""
    there = world if request.param == "local" else request.getfixturevalue("server")
    host = "--host", request.param
    return SimpleNamespace(
        there=there,
        cli=lambda command, *more, **options: world.cli(command, *host, *more, **options),
        json=lambda command, *more, **options: world.json(command, *host, *more, **options),
        in_terminal=lambda command, *more: world.in_terminal(TRAY, command, *host, *more),
    )

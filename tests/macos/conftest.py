import pytest

from support.macos import Mac


@pytest.fixture
def mac(world):
    made = Mac(world)
    yield made
    assert not hasattr(made, "tray") or "Traceback" not in made.tray.output()

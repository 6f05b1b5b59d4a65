import pytest

from support.world import AS_ON_A_MAC


@pytest.fixture(autouse=True)
def no_desktop(world):
    """A world has no display, but a Mac is without its desktop only over ssh."""
    if AS_ON_A_MAC:
        world.setenv(SSH_CONNECTION="127.0.0.1 50000 127.0.0.1 22")

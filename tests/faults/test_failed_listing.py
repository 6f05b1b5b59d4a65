"""A listing of tmux that goes wrong on our own side."""

import errno
import sys
import time

import pytest

from support import faketime
from tray.terminal.tmux import Tmux
from tray.terminal.tmux.listing import Servers


def test_a_server_is_asked_again_at_once_after_its_first_listing_raised(world):
    pane, faults = world.shell(), [OSError(errno.EINVAL, "Invalid argument")]

    def list_panes(socket, seconds):
        if faults:
            raise faults.pop()
        return Tmux().list_panes(socket, seconds)

    servers = Servers(list_panes)
    with pytest.raises(OSError):
        servers.list_servers([])

    (listing,) = servers.list_servers([]).listings.values()
    assert pane.id in listing.panes


def test_python_under_faketime_can_wait_for_a_child_that_is_slow_to_exit(world):
    waiting = "import subprocess; subprocess.run(['sleep', '0.1'], timeout=20)"
    env = faketime.variables() | {"FAKETIME": "+0"}

    done = world.run(sys.executable, "-c", waiting, env=env)

    assert done.returncode == 0, done.stderr


def test_python_starts_under_faketime_although_a_killed_process_with_its_pid_left_a_lock(world):
    locks = "/dev/shm/sem.faketime_sem_$$ /dev/shm/faketime_shm_$$"
    variables = [f"{name}={value}" for name, value in faketime.variables().items()]
    printing = [sys.executable, "-c", "import time; print(time.time())"]

    done = world.run(
        "sh", "-c", f'touch {locks}; exec env "$@"', "sh", *variables, "FAKETIME=+2d", *printing
    )

    assert float(done.stdout) > time.time() + 86400

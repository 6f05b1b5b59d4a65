"""Losing a stand-in session, and looking at what came back."""

import psutil

from tray import scan


def lose(world, *flags, **state):
    claude = world.claude(*flags, **{"say": "hello"} | state)
    scan()
    world.reboot()
    return claude


def results(outcomes):
    print(*(outcome.message for outcome in outcomes), sep="\n")  # shown when a test fails
    return [outcome.result for outcome in outcomes]


def add_to(world, name, text):
    """A start-up file, or any other in the home folder."""
    (world.home / name).parent.mkdir(parents=True, exist_ok=True)
    with (world.home / name).open("a") as file:
        file.write(text + "\n")


def environment_of(claude):
    return psutil.Process(claude.pid).environ()


def stored_bytes(world):
    return b"".join(path.read_bytes() for path in world.state.rglob("*") if path.is_file())


def slow_down(world):
    """`claude` now touches ~/starting, and waits for ~/go."""
    starting = (world.root / "bin/claude").read_text().splitlines()[-1]
    world.program("claude", f"touch ~/starting; until [ -e ~/go ]; do sleep 0.05; done; {starting}")

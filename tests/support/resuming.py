"""Losing a stand-in session, and looking at what came back."""

import json

import psutil

from support.world import Claude, running, until
from tray.demo import stand_in
from tray.scanning.machine import Machine


def scan_as_the_tray():
    """Only a tray is trusted to have seen a session's last mode. This process plays one."""
    machine = Machine()
    machine.ledger.start_watching()
    return machine.take_snapshot()


def lose(world, *flags, **state):
    claude = world.claude(*flags, **{"say": "hello"} | state)
    scan_as_the_tray()
    world.reboot()
    return claude


def outdated(world, *flags, **state):
    """A stand-in that says it runs an older release than the package of the installed one does."""
    manifest = {"name": "@anthropic-ai/claude-code", "version": stand_in.VERSION}
    program = world.root / "lib/claude"
    if program.is_symlink():  # the package is looked for beside the real file
        source = program.read_bytes()
        program.unlink()
        program.write_bytes(source)
    program.with_name("package.json").write_text(json.dumps(manifest))
    return world.claude(*flags, **{"say": "hello", "version": "2.1.251"} | state)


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
    waiting = "touch ~/starting; until [ -e ~/go ]; do sleep 0.05; done"
    world.program("slowly", f"{waiting}; {starting}")
    world.program("claude", 'exec slowly "$@"')  # a shim, since a longer script is never run


def started_by(world, name, script, *arguments):
    """A stand-in that a script of the user's has started."""
    world.program(name, script)
    pane, before = world.shell(), world.stand_ins()
    pane.say(" ".join([name, *arguments]))
    (pid,) = until(lambda: world.stand_ins() - before, "the stand-in")
    return Claude(world, pid, pane).set(say="hello")


def in_mode(claude, mode):
    """As after Shift+Tab and a prompt. Of a session that has gone, only the transcript is left."""
    if running(claude.pid):
        claude.set(mode=mode)
    with claude.transcript.open("a") as transcript:
        transcript.write(json.dumps({"type": "permission-mode", "permissionMode": mode}) + "\n")

"""Builds the image, installs a checkout, and saves the machine that the scenarios begin with."""

import contextlib
import fcntl
import hashlib
import shutil
import subprocess
import sys
from pathlib import Path

from .expectations import PLACES, Guest
from .log import say
from .machine import Stuck

HERE = Path(__file__).resolve().parent
# What shapes the saved machine, besides the image and the checkout.
RECIPE = ("guest/*", "machine.py", "user.py", "expectations.py", "prepare.py")


def host(*command):
    subprocess.run([str(word) for word in command], check=True)


@contextlib.contextmanager
def locked(path):
    """Keeps out another run that uses the same image."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{path}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def build_image(image):
    # Building and running delete folders in it, as root.
    names = {path.name for path in image.glob("*")}
    if names and not names & {"build.lock", "base.done"}:
        raise Stuck(f"{image} is neither empty nor an image")
    with locked(image / "build"):
        if not (image / "disk.img").exists():
            say(f"building the image in {image}")
            host(HERE / "build-image", image)


def product_files(checkout):
    """Uncommitted ones too. A change to the tests or the docs needs no new machine."""
    listing = ["git", "-C", checkout, "ls-files", "-zco", "--exclude-standard"]
    names = subprocess.check_output(listing, text=True).split("\0")
    names = (name for name in names if not name.startswith(("tests/", "docs/")))
    return {name: checkout / name for name in sorted(names) if (checkout / name).is_file()}


def fingerprint(image, files):
    recipe = sorted(path for pattern in RECIPE for path in HERE.glob(pattern) if path.is_file())
    digest = hashlib.sha256(f"{(image / 'disk.img').stat().st_mtime_ns} {[*files]}".encode())
    for path in [*files.values(), *recipe]:
        digest.update(path.read_bytes())
    return digest.hexdigest()[:12]


def saved_machine(image, checkout):
    """A folder with the checkout on a disk of its own, and the machine saved with it running."""
    files = product_files(checkout)
    folder = image / "ready" / fingerprint(image, files)
    with locked(folder):
        if not (folder / "done").exists():
            say(f"installing {checkout} in {folder}")
            shutil.rmtree(folder, ignore_errors=True)
            for name, path in files.items():
                (folder / "source" / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(path, folder / "source" / name)
            make_payload(image, folder)
            say("the checkout is installed")
            save_machine(image, folder)
            (folder / "done").touch()
            say("the machine is saved")
    return folder


def make_payload(image, folder):
    """The guest's own Python installs and byte-compiles it, at native speed in a chroot."""
    root, source, payload = image / "root", folder / "source", folder / "payload"
    version = (root / "usr/bin/python3").readlink().name.removeprefix("python")
    pip = [sys.executable, "-m", "pip", "-qq", "--disable-pip-version-check"]
    wheels = payload / "wheels"
    host(*pip, "wheel", "--no-deps", "-w", wheels, source)
    host(*pip, "download", "--only-binary=:all:", "--python-version", version, "-d", wheels,
         "-c", source / "requirements.lock", *wheels.iterdir())  # fmt: skip
    shutil.copytree(HERE / "guest", payload / "kit")
    shutil.copy(source / "tray/demo/stand_in.py", payload / "kit")
    inside = (
        "cd /opt/payload && python3 -m venv venv && python3 -m compileall -q kit && "
        "venv/bin/pip install -q --no-index --no-cache-dir --find-links wheels claude-tray && "
        "chmod -R a+rX ."
    )
    outside = 'mount --bind "$1" "$2/opt/payload" && chroot "$2" env -i PATH=/usr/bin sh -c "$3"'
    host("unshare", "--mount", "sh", "-c", outside, "sh", payload, root, inside)
    disk = folder / "payload.img"
    host("mke2fs", "-q", "-t", "ext4", "-O", "^has_journal", "-d", payload, disk, "200M")
    shutil.rmtree(payload)
    shutil.rmtree(source)


def save_machine(image, folder):
    disk = folder / "disk.qcow2"
    host("qemu-img", "create", "-qf", "qcow2", "-F", "raw", "-b", image / "disk.img", disk)
    guest = Guest(image, folder / "payload.img", folder)
    try:
        guest.power_on()
        guest.await_boot()
        try:
            begin_the_day(guest)
        except Stuck:
            with contextlib.suppress(Stuck, OSError):
                guest.keep_evidence()
            raise
        guest.keep_evidence()
        if error := guest.qmp("human-monitor-command", **{"command-line": "savevm ready"}):
            raise Stuck(error)
    finally:
        guest.pull_the_plug()


def begin_the_day(guest):
    """A working day: the tray is set up, three sessions run in tmux, and a fourth was closed."""
    guest.sh("systemctl stop lightdm", root=True)  # so that the first login starts the tray
    links = "/opt/payload/venv/bin/claude-tray /opt/payload/kit/claude"
    guest.sh(f"mkdir -p ~/.local/bin ~/.claude ~/api && ln -s {links} ~/.local/bin/")
    guest.configure('probe_url = ""')
    guest.sh("claude-tray setup --yes")
    guest.log_in()
    guest.on_desktop("cd ~/api; exec xterm -geometry +20+60 -e tmux new-session -s work")
    guest.wait("tmux has-session -t work")
    if not guest.eventually(guest.icon):
        raise Stuck("the tray did not start")
    for name, place in PLACES.items():
        guest.start_session(name, place)
    guest.eventually(lambda: len(guest.status()["sessions"]) == len(PLACES))
    guest.type(PLACES["done"], "/exit")
    guest.wait("grep -q 'done SessionEnd' ~/claude.log")
    if not guest.eventually(lambda: guest.status()["closed"] == ["done"]):
        raise Stuck("/exit was not noticed")
    guest.sh("sync")

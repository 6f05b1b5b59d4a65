"""The qemu machine: its power, screen and mouse, and a shell through guest/agent.py."""

import contextlib
import itertools
import json
import socket
import subprocess
import sys
import tempfile
import time

from .log import say

PATIENCE = 900  # seconds for the guest to boot or answer, on a busy host
WIDTH, HEIGHT = 1280, 800
TABLET_RANGE = 32767


class Stuck(Exception):
    """The scenario could not go on."""


class Machine:
    def __init__(self, image, payload, folder):
        self.image, self.payload, self.folder = image, payload, folder
        self.qemu, self.numbers = None, itertools.count()

    def power_on(self, *options):
        kernel = (
            "root=/dev/vda rw console=ttyS0 quiet mitigations=off no_timer_check audit=0 "
            "apparmor=0 init_on_alloc=0 cryptomgr.notests systemd.getty_auto=no"
        )
        with tempfile.TemporaryDirectory() as sockets:
            self.qemu = subprocess.Popen([
                "qemu-system-x86_64", "-accel", "tcg", "-smp", "1", "-m", "1024", "-nic", "none",
                # The guest's clock counts instructions, 10^9 a second. So a busy host makes a run
                # longer, and sets off no timeout inside.
                "-icount", "shift=0", "-display", "none", "-kernel", self.image / "kernel",
                "-initrd", self.image / "initrd", "-append", kernel,
                "-drive", f"file={self.folder}/disk.qcow2,if=virtio,cache=unsafe",
                "-drive", f"file={self.payload},if=virtio,format=raw,readonly=on",
                "-chardev", f"file,id=console,path={self.folder}/console.log,append=on",
                "-serial", "chardev:console", "-device", "virtio-rng-pci",
                "-device", "virtio-tablet-pci", "-device", "virtio-serial-pci",
                "-chardev", f"socket,id=agent,path={sockets}/agent,server=on,wait=off",
                "-device", "virtserialport,chardev=agent,name=agent",
                "-qmp", f"unix:{sockets}/qmp,server=on,wait=off", *options,
            ], stdin=subprocess.DEVNULL, stderr=sys.stdout)  # fmt: skip
            self.agent, self.unread = self._connect(f"{sockets}/agent"), b""
            self.control = self._connect(f"{sockets}/qmp").makefile("rw")
        self.qmp("qmp_capabilities")

    def _connect(self, path):
        while self.qemu.poll() is None:
            connection = socket.socket(socket.AF_UNIX)
            if connection.connect_ex(path) == 0:
                return connection
            connection.close()
            time.sleep(0.1)
        raise Stuck("qemu did not start")

    def qmp(self, command, **arguments):
        request = json.dumps({"execute": command, "arguments": arguments})
        print(request, file=self.control, flush=True)
        for reply in map(json.loads, self.control):
            if "error" in reply:
                raise Stuck(reply["error"]["desc"])
            if "return" in reply:
                return reply["return"]
        raise Stuck("qemu has gone")

    def pull_the_plug(self):
        """What the guest had not written to its disk is lost."""
        if self.qemu and self.qemu.poll() is None:
            try:
                self.qmp("quit")
            except (Stuck, OSError, ValueError, AttributeError):
                self.qemu.terminate()
            self.qemu.wait()

    def _hear(self, wanted, seconds, what):
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            while b"\n" in self.unread:
                line, self.unread = self.unread.split(b"\n", 1)
                with contextlib.suppress(ValueError):
                    if wanted(message := json.loads(line)):
                        return message
            self.agent.settimeout(left)
            with contextlib.suppress(TimeoutError):
                if not (data := self.agent.recv(65536)):
                    raise Stuck("qemu has gone")
                self.unread += data
        raise Stuck(f"no answer in {seconds} s: {what}")

    def await_boot(self):
        self._hear(lambda message: "boot" in message, PATIENCE, "booting")
        say("the guest has booted")

    def send(self, line, root=False):
        """Starts a shell line without waiting for it."""
        number = f"{time.time()}/{next(self.numbers)}"
        self.agent.sendall(json.dumps({"id": number, "line": line, "root": root}).encode() + b"\n")
        return number

    def sh(self, line, root=False, check=True):
        """Its output. A failure raises Stuck, or without `check` gives an empty string."""
        number = self.send(line, root)
        reply = self._hear(lambda message: message.get("id") == number, PATIENCE, line)
        if reply["status"] and check:
            raise Stuck(f"{line}: exit status {reply['status']}: {reply['output']}")
        return "" if reply["status"] else reply["output"].strip()

    def screenshot(self, name):
        self.qmp("screendump", filename=f"{self.folder}/{name}.png", format="png")

    def click(self, x, y):
        place = {"x": x * TABLET_RANGE // WIDTH, "y": y * TABLET_RANGE // HEIGHT}
        moves = [{"type": "abs", "data": {"axis": a, "value": v}} for a, v in place.items()]
        presses = ([{"type": "btn", "data": {"button": "left", "down": d}}] for d in (True, False))
        for events in (moves, *presses):
            self.qmp("input-send-event", events=events)
            self.sleep(0.2)

    def press_keys(self, *keys):
        """By qemu's names, such as "a" and "ret"."""
        for key in keys:
            self.qmp("send-key", keys=[{"type": "qcode", "data": key}])
            self.sleep(0.2)

    def sleep(self, seconds):
        """By the guest's clock."""
        self.sh(f"sleep {seconds}")

    def eventually(self, look, seconds=60, pause=1):
        """What `look` finds, as soon as it finds anything or when the guest's time is up."""
        for _ in range(seconds // pause):
            if found := look():
                return found
            self.sleep(pause)
        return look()

    def wait(self, line, root=False):
        if not self.eventually(lambda: self.sh(f"({line}) && echo yes", root, check=False), 120):
            raise Stuck(f"it never came true: {line}")

    def reboot(self, line="systemctl reboot", root=True):
        say(line)
        self.send(line, root)
        self.await_boot()

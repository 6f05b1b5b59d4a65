"""A Mac, as far as Linux can play one: the system below the desktop.

psutil and platformdirs run their own macOS code, over a mock of psutil's C extension that answers
from the real processes. /proc is gone for everyone else. `tests/run --macos` puts this in every
Python of a test, through `macos_site/`. What a test changes is in a file in its home, so that all
of its processes see the same machine.
"""

import contextlib
import ctypes
import errno
import fcntl
import functools
import importlib.machinery
import json
import os
import socket
import struct
import subprocess
import sys
import time
import types

BOOTED = "MACOS_BOOTED_AT"  # the variable that switches it on
F_FULLFSYNC = 51
# The desktop has a double of its own, so here the tray runs as it does with no desktop.
_FOOLED = ("tray.", "psutil", "platformdirs")
_NOT_FOOLED = ("tray.desktop", "tray.app.start")
# The kernel gives no other process the environment of these.
_APPLES_PROGRAMS = ("sh", "dash", "bash", "zsh", "login", "script", "sleep", "env")
_PROC = "/./proc"  # a spelling that is not hidden
_real_time = time.time


def is_on():
    return BOOTED in os.environ


def facts():
    with contextlib.suppress(OSError), open(os.path.expanduser("~/.macos.json")) as file:
        return json.load(file)
    return {}


def change(**new):
    """`boot`, `hardware`, `name`; `sandboxed`: pids; `failing`: pids by the question that fails.

    `keychain`: "locked" or "hanging"; `user_unlocks`: at its prompt.
    """
    path = os.path.expanduser("~/.macos.json")
    with open(f"{path}.new", "w") as file:
        json.dump(facts() | new, file)
    os.replace(f"{path}.new", path)


def set_the_clock(seconds):
    """The time of the boot moves with it. The start of a process stays as it was noted."""
    tick = 1 / os.sysconf("SC_CLK_TCK")  # so coarse are the starts
    change(steps=[*facts().get("steps", []), (_uptime() // tick * tick + tick / 2, seconds)])


def _uptime():
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def _shift(at=float("inf")):
    return sum(seconds for when, seconds in facts().get("steps", ()) if when < at)


def _read(pid, name):
    try:
        with open(f"{_PROC}/{pid}/{name}", "rb") as file:
            return file.read()
    except FileNotFoundError:
        raise ProcessLookupError(errno.ESRCH, "No such process") from None


def _link(pid, name):
    try:
        return os.readlink(f"{_PROC}/{pid}/{name}")
    except FileNotFoundError:
        raise ProcessLookupError(errno.ESRCH, "No such process") from None


def _stat(pid):
    name, _, rest = _read(pid, "stat").partition(b"(")[2].rpartition(b")")
    return os.fsdecode(name), rest.decode().split()


class Kernel:
    """What `psutil._psutil_osx` asks of it."""

    SIDL, SRUN, SSLEEP, SSTOP, SZOMB = range(1, 6)
    AF_LINK = socket.AF_PACKET if hasattr(socket, "AF_PACKET") else 18

    class ZombieProcessError(Exception):
        pass

    def __init__(self):
        self._booted = float(os.environ[BOOTED])

    def boot_time(self):
        return float(int(self._booted + _shift()))

    def start_of(self, pid):
        since_boot = int(_stat(pid)[1][19]) / os.sysconf("SC_CLK_TCK")
        return self._booted + since_boot + _shift(since_boot)

    def pids(self):
        return [int(name) for name in os.listdir(_PROC) if name.isdecimal()]

    def proc_kinfo_oneshot(self, pid):
        name, fields = _stat(pid)
        states = {"T": self.SSTOP, "Z": self.SZOMB, "X": self.SZOMB}
        uid = int(_read(pid, "status").partition(b"\nUid:")[2].split()[0])
        ids = uid, uid, uid, *[os.getgid()] * 3
        state = states.get(fields[0], self.SRUN)  # as macOS says of a sleeping one too
        return int(fields[1]), *ids, int(fields[4]), self.start_of(pid), state, name

    def proc_pidtaskinfo_oneshot(self, pid):
        cpu_seconds = int(_read(pid, "schedstat").split()[0]) / 1e9
        resident = int(_read(pid, "statm").split()[1]) * os.sysconf("SC_PAGE_SIZE")
        return cpu_seconds, 0.0, resident, 0, 0, 0, 1, 0

    def proc_is_zombie(self, pid):
        with contextlib.suppress(OSError):
            return _stat(pid)[1][0] == "Z"
        return False

    def proc_cmdline(self, pid):
        return self._arguments(pid, "cmdline").removesuffix("\0").split("\0")

    def proc_environ(self, pid):
        is_apples = os.path.basename(self.proc_exe(pid)) in _APPLES_PROGRAMS
        return "\0" if is_apples else self._arguments(pid, "environ") + "\0"

    def proc_net_connections(self, pid, families, kinds):
        """Only its listening TCP sockets."""
        own = {target for target, _ in self.proc_open_files(pid)}
        rows = (line.split() for line in _read(pid, "net/tcp").decode().splitlines()[1:])
        listening = (row for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in own)
        addresses = (("127.0.0.1", int(row[1].partition(":")[2], 16)) for row in listening)
        return [(-1, socket.AF_INET, socket.SOCK_STREAM, at, (), "TCPS_LISTEN") for at in addresses]

    def _arguments(self, pid, name):
        text = os.fsdecode(_read(pid, name))
        if self.proc_is_zombie(pid):
            raise self.ZombieProcessError
        if pid in facts().get("failing", {}).get(name, ()) or not text:
            raise SystemError(f"<built-in function proc_{name}> returned NULL without an exception")
        return text

    def proc_cwd(self, pid):
        return _link(pid, "cwd")

    def proc_exe(self, pid):
        return _link(pid, "exe")

    def proc_open_files(self, pid):
        _stat(pid)
        found = []
        with contextlib.suppress(FileNotFoundError):
            for number in os.listdir(f"{_PROC}/{pid}/fd"):
                with contextlib.suppress(OSError):
                    found.append((_link(pid, f"fd/{number}"), int(number)))
        return found

    def disk_partitions(self):
        return [("/dev/disk3s1s1", "/", "apfs", "ro,local"), ("devfs", "/dev", "devfs", "rw,local")]

    def net_io_counters(self):
        return {name: (0,) * 8 for _, name in socket.if_nameindex()}

    def check_pid_range(self, pid):
        if pid >= 2**31:
            raise OverflowError


class Extension(types.ModuleType):
    """`psutil._psutil_osx`. What is the same on every POSIX system comes from the real one."""

    def __init__(self, kernel):
        super().__init__("psutil._psutil_osx")
        self._kernel = kernel

    @functools.cached_property
    def _posix(self):
        return importlib.import_module("psutil._psutil_linux")

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        if hasattr(self._kernel, name):
            return getattr(self._kernel, name)
        if name.startswith(("net_if_", "getpagesize", "version", "set_debug")):
            return getattr(self._posix, name)
        if name.isupper():
            return name
        if name == "has_cpu_freq":
            return lambda: False

        def unknown(*_):
            raise NotImplementedError(f"the mock of macOS has no {name}")

        return unknown


class LibSystem:
    def sysctlbyname(self, name, value, size, new, new_size):
        answer = facts().get("boot", "6F1D1C0E-8A53-4B7C-9E21-3D5A7B9C0F42").encode()
        if name != b"kern.bootsessionuuid" or size.contents.value <= len(answer):
            return -1
        value.value = answer
        return 0

    def gethostuuid(self, value, patience):
        value.raw = facts().get("hardware", "this Mac").encode().ljust(16)
        return 0

    def proc_pidinfo(self, pid, flavour, argument, info, size):
        if flavour != 3 or size < 136 or pid in facts().get("failing", {}).get("pidinfo", ()):
            return 0
        try:
            _, parent, group, _, device, foreground = _stat(pid)[1][:6]
        except ProcessLookupError:
            return 0
        ids = 0, 0, 0, pid, int(parent), *[0] * 7
        terminal = 0, int(group), 0, int(device), max(int(foreground), 0), 0
        info.raw = struct.pack("12I16s32s6I2Q", *ids, b"", b"", *terminal, 0, 0)
        return 136

    def sandbox_check(self, pid, operation, kind):
        return int(pid in facts().get("sandboxed", ()))


class Security:
    """The framework's one function that is called directly, and not through `keyring`."""

    may_prompt = True

    def SecKeychainSetUserInteractionAllowed(self, allowed):
        Security.may_prompt = allowed


class Keychain(types.ModuleType):
    """`keyring.backends.macOS.api`, under the library's own backend. Its items are in a file."""

    class Error(Exception):
        pass

    class NotFound(Error):
        pass

    class KeychainDenied(Error):
        pass

    def find_generic_password(self, _, service, account):
        items = self._unlocked_items()
        if f"{service} {account}" not in items:
            raise self.NotFound
        return items[f"{service} {account}"]

    def set_generic_password(self, _, service, account, password):
        write_keychain(self._unlocked_items() | {f"{service} {account}": password})

    def delete_generic_password(self, _, service, account):
        items = self._unlocked_items()
        del items[f"{service} {account}"]
        write_keychain(items)

    def _unlocked_items(self):
        while facts().get("keychain") == "hanging":
            time.sleep(0.1)
        if facts().get("keychain") == "locked":
            if not Security.may_prompt:
                raise self.Error(-25308, "User interaction is not allowed.")
            change(prompts=facts().get("prompts", 0) + 1)
            if not facts().get("user_unlocks"):
                raise self.KeychainDenied(-128, "Keychain Access Denied")
            change(keychain="unlocked")
        return read_keychain()


def read_keychain():
    with contextlib.suppress(OSError), open(os.path.expanduser("~/.keychain.json")) as file:
        return json.load(file)
    return {}


def write_keychain(items):
    path = os.path.expanduser("~/.keychain.json")
    with open(f"{path}.new", "w") as file:
        json.dump(items, file)
    os.replace(f"{path}.new", path)


def install():
    kernel = Kernel()
    sys.modules["psutil._psutil_osx"] = Extension(kernel)
    sys.modules["keyring.backends.macOS.api"] = Keychain("keyring.backends.macOS.api")
    time.time = lambda: _real_time() + _shift()
    _call_it_darwin()
    _hide_proc()
    _answer_as_macos(kernel)


def _call_it_darwin():
    """Only to those modules: the standard library must go on knowing what it runs on."""
    real = vars(sys).pop("platform")

    def attribute(name):
        if name != "platform":
            raise AttributeError(f"module 'sys' has no attribute {name!r}")
        asking = sys._getframe(1).f_globals
        asker = getattr(asking.get("__spec__"), "name", None) or asking.get("__name__", "")
        is_fooled = asker.startswith(_FOOLED) and not asker.startswith(_NOT_FOOLED)
        return "darwin" if is_fooled else real

    sys.__getattr__ = attribute


def _hide_proc():
    def refuse(path):
        is_a_path = isinstance(path, str | bytes | os.PathLike)
        if is_a_path and (os.fsdecode(path) + "/").startswith("/proc/"):
            raise FileNotFoundError(errno.ENOENT, "No such file or directory", path)

    def hiding(function):
        @functools.wraps(function)
        def hidden(path, *arguments, **options):
            refuse(path)
            return function(path, *arguments, **options)

        for able in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            able.update([hidden] if function in able else [])
        return hidden

    def audit(event, arguments):
        if event in ("open", "os.listdir", "os.scandir"):
            refuse(arguments[0])

    sys.addaudithook(audit)
    os.stat, os.lstat, os.readlink = map(hiding, (os.stat, os.lstat, os.readlink))


def _replacing(owner, name):
    """The new function gets the real one as its first argument."""

    def replace(new):
        real = getattr(owner, name)
        setattr(owner, name, lambda *arguments, **options: new(real, *arguments, **options))

    return replace


def _answer_as_macos(kernel):
    fcntl.F_FULLFSYNC = F_FULLFSYNC

    @_replacing(fcntl, "fcntl")
    def _(real, descriptor, command, *more):
        return os.fsync(descriptor) if command == F_FULLFSYNC else real(descriptor, command, *more)

    @_replacing(ctypes.CDLL, "__new__")
    def _(real, kind, name=None, *more, **options):
        if str(name).endswith("/Security"):
            return Security()
        return LibSystem() if name == "/usr/lib/libSystem.B.dylib" else real(kind)

    @_replacing(os, "confstr")
    def _(real, name):
        return os.path.expanduser("~/../run/") if name == 65537 else real(name)

    @_replacing(os, "uname")
    def _(real):
        system, name, *rest = real()
        return os.uname_result((system, facts().get("name", name), *rest))

    @_replacing(socket.socket, "getsockopt")
    def _(real, connected, *option):
        if option != (0, 2) or connected.family != socket.AF_UNIX:  # LOCAL_PEERPID
            return real(connected, *option)
        return struct.unpack("3i", real(connected, socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]

    @_replacing(subprocess, "check_output")
    def _(real, command, **options):
        if command[:3] != ["/bin/ps", "-o", "lstart="]:
            return real(command, **options)
        assert options["env"] == {"LC_ALL": "C", "TZ": "UTC"}
        return f"{time.asctime(time.gmtime(kernel.start_of(int(command[-1]))))}    \n".encode()


def run_isolated(script):
    """Run the stand-in, whose Python reads no sitecustomize."""
    import datetime

    class Dated(datetime.datetime):
        @classmethod
        def now(cls, tz=None):
            return cls.fromtimestamp(time.time(), tz)

    install()
    datetime.datetime = Dated
    with open(script) as source:
        exec(compile(source.read(), script, "exec"), {"__name__": "__main__"})

"""A program on a real pty, with the screen that it has drawn. The doubles of Herdr share it."""

import contextlib
import os
import re
import subprocess
import termios
import threading

import pyte

ALTERNATE, BRACKETED_PASTE = 1049 << 5, 2004 << 5  # as pyte numbers the private modes
# Keyboard protocols and private queries, which pyte takes for styles or text.
UNKNOWN = re.compile(rb"\x1b\[([<>=][0-9;]*[a-z]|\?[0-9;]*(\$p|[mun]))")


class _Screen(pyte.Screen):
    """pyte has no alternate screen, and answers no query by itself."""

    answer = None

    def write_process_input(self, data):
        self.answer(data.encode())

    def set_mode(self, *modes, **more):
        if more.get("private") and 1049 in modes:
            self.erase_in_display(2)
        super().set_mode(*modes, **more)

    def reset_mode(self, *modes, **more):
        if more.get("private") and 1049 in modes:
            self.erase_in_display(2)
            self.cursor_position()
        super().reset_mode(*modes, **more)


class Pty:
    def __init__(self, argv, cwd, env, columns=100, rows=30):
        self.master, inner = os.openpty()
        termios.tcsetwinsize(inner, (rows, columns))
        self.screen, self.lock = _Screen(columns, rows), threading.Lock()
        self.screen.answer = self.write
        self.listeners = []  # each is called with every piece of output
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *argv], cwd=cwd, env=env, stdin=inner, stdout=inner, stderr=inner
        )
        self.pid = self.process.pid
        os.close(inner)
        threading.Thread(target=self._draw, daemon=True).start()

    def write(self, data):
        os.write(self.master, data)

    def lines(self):
        with self.lock:
            return [line.rstrip(" ") for line in self.screen.display]

    def foreground(self):
        """The process group that owns the terminal."""
        return os.tcgetpgrp(self.master)

    def _draw(self):
        stream = pyte.ByteStream(self.screen)
        with contextlib.suppress(OSError):
            while data := os.read(self.master, 65536):
                with self.lock:
                    stream.feed(UNKNOWN.sub(b"", data))
                for listener in list(self.listeners):
                    listener(data)

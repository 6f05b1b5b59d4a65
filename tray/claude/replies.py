"""Following a transcript for the arrival of one prompt, and for its reply."""

import contextlib
import time
import unicodedata
from pathlib import Path

from tray.base import files
from tray.claude import jsonl
from tray.claude.events import Event
from tray.claude.home import find_transcript
from tray.claude.session_files import SessionFile


class ReplyReader:
    """Made just before the prompt is sent."""

    def __init__(self, file: SessionFile, prompt: str) -> None:
        self.reply: str | None = None
        self.is_answered = False  # the last word so far is a reply, and no tool call
        self._file, self._prompt, self._began = file, prompt, time.time()
        self._path: Path | None = None
        self._offset = path.stat().st_size if (path := self._transcript()) else 0
        self._arrived = False

    def _transcript(self) -> Path | None:
        file = self._file
        self._path = self._path or find_transcript(file.session_id, file.home, file.cwd)
        return self._path

    def read_on(self) -> bool:
        """Take in what the transcript has gained. True once it has the prompt."""
        if path := self._transcript():
            with contextlib.suppress(OSError), files.open_regular(path) as file:
                file.seek(self._offset)
                for line in jsonl.forward(file, path):
                    if line.endswith(b"\n"):
                        self._offset = file.tell()
                        self._take(Event(jsonl.parse(line, path) or {}))
        return self._arrived

    def _take(self, event: Event) -> None:
        may_be_it = not self._arrived and event.type == "user"
        if may_be_it and _squeezed(self._prompt) in _squeezed(event.text):
            self._arrived = True
        # The reply of a quick first turn can be written ahead of its prompt.
        elif event.is_turn and (self._arrived or (event.at or 0) >= self._began):
            is_reply = event.type == "assistant" and bool(event.text.strip())
            self.is_answered = is_reply and not event.blocks("tool_use")
            self.reply = event.text if is_reply else self.reply


def _squeezed(text: str) -> str:
    return unicodedata.normalize("NFC", "".join(text.split()))

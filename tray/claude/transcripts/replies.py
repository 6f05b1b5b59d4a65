"""What a transcript says of the arrival of one prompt, and of a reply.

The part of a reply that is quoted in a row or a notification.
"""

import contextlib
import itertools
import re
import unicodedata
from pathlib import Path

from tray.base import files
from tray.base.masking import safe_line
from tray.claude.home import find_transcript
from tray.claude.session_files import SessionFile
from tray.claude.transcripts import jsonl
from tray.claude.transcripts.events import PASTE_TAG, Event
from tray.claude.transcripts.summary import events_from_end

_TAIL = 2**24


LONGEST_EXCERPT = 160
_LONGEST_QUESTION = 80
_SEARCHED = 2000  # characters at each end of the reply
_CODE = re.compile(r"^\s*```.*?(?:^\s*```|\Z)", re.MULTILINE | re.DOTALL)
_HEADING = re.compile(r"^\s*(?:#+ .*|\*\*[^*\n.?!]*\*\*:?|[-=*_]{3,})\s*$", re.MULTILINE)
_LIST_MARK = re.compile(r"^\s*(?:[-*>]|#+|\d+\.) ", re.MULTILINE)
_SENTENCE_END = re.compile(r"(?<=[.?!])(?<!e\.g\.)(?<!i\.e\.)\s+|(?<=[。？！])|\n")


class ArrivalReader:
    """Sees a prompt arrive in the transcript. Made just before the prompt is sent."""

    def __init__(self, file: SessionFile, prompt: str) -> None:
        self.arrived_as: str | None = None  # if that is not just the prompt
        self._file, self._prompt = file, prompt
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
        sent, got = _squeezed(self._prompt), _squeezed(event.text)
        # A key of the user's that came just before Enter has added to it, or taken from it.
        if may_be_it and (sent in got or (event.prompt and sent.startswith(got))):
            self._arrived, self.arrived_as = True, None if sent == got else event.text


def last_reply(file: SessionFile, since: float) -> str | None:
    """The text of the reply with which its last turn ended, if it did, and not before then."""
    if (path := find_transcript(file.session_id, file.home, file.cwd)) is None:
        return None
    with contextlib.suppress(OSError):
        turns = (event for event in events_from_end(path, _TAIL) if event.is_turn)
        # Two, since a reply can be written ahead of its prompt.
        last = max(itertools.islice(turns, 2), key=lambda event: event.at or 0, default=None)
        if last and last.ends_the_turn and not (last.is_made_up or last.is_api_error):
            return last.text if (last.at or since) >= since else None
    return None


def _squeezed(text: str) -> str:
    return unicodedata.normalize("NFC", "".join(PASTE_TAG.sub("", text).split()))


def both_ends(reply: str) -> str:
    """Return as much of a reply as an excerpt can come from."""
    is_short = len(reply) <= 4 * _SEARCHED
    return reply if is_short else f"{reply[: 2 * _SEARCHED]}\n{reply[-2 * _SEARCHED :]}"


def excerpt_of_reply(reply: str) -> str:
    """Return its first sentence, and its last too if that is a question."""
    prose = _HEADING.sub("", _CODE.sub("", reply)).strip() or reply.strip()
    opening, closing = _sentences(prose[:_SEARCHED]), _sentences(prose[-_SEARCHED:])
    if not opening:
        return ""
    first, last = opening[0], (closing or opening)[-1]
    if last == first or not last.endswith(("?", "？")):
        return safe_line(first, LONGEST_EXCERPT)
    question = safe_line(last, _LONGEST_QUESTION)
    gap = " " if opening[1:] == [last] else " … "
    return safe_line(first, LONGEST_EXCERPT - len(gap + question)) + gap + question


def _sentences(text: str) -> list[str]:
    bare = _LIST_MARK.sub("", text).replace("**", "")
    return [sentence.strip() for sentence in _SENTENCE_END.split(bare) if sentence.strip()]

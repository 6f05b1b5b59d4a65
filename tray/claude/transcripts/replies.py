"""This module sees a prompt arrive in a transcript, and reads and excerpts the reply.

The excerpt is the part of a reply that is quoted in a menu row or a notification.
"""

import contextlib
import itertools
import re
import unicodedata
from pathlib import Path

from tray.base import files
from tray.base.masking import masked_line
from tray.claude.home import find_transcript
from tray.claude.session_files import SessionFile
from tray.claude.transcripts import jsonl
from tray.claude.transcripts.events import PASTE_TAG, Event
from tray.claude.transcripts.summary import events_from_end

MAX_EXCERPT_LENGTH = 160
_MAX_QUESTION_LENGTH = 80
_EXCERPT_SEARCH_LENGTH = 2000  # an excerpt comes from this many characters at each end of a reply
_KEPT_END_LENGTH = 2 * _EXCERPT_SEARCH_LENGTH  # with room for code and headings, which are skipped
_REPLY_SEARCH_BYTES = 2**24

# A fenced code block, from "```python" to the closing "```" or the end of the text.
_CODE_BLOCK = re.compile(r"^\s*```.*?(?:^\s*```|\Z)", re.MULTILINE | re.DOTALL)
# A line that is a heading or a rule: "## Summary", "**Changes**:" or "---".
_HEADING = re.compile(r"^\s*(?:#+ .*|\*\*[^*\n.?!]*\*\*:?|[-=*_]{3,})\s*$", re.MULTILINE)
# The mark that begins a list item, a quote or a heading: "- ", "1. ", "> " or "# ".
_LINE_MARK = re.compile(r"^\s*(?:[-*>]|#+|\d+\.) ", re.MULTILINE)
# The gap between sentences: the space in "Done. Next" but not in "e.g. this", or a line break.
_SENTENCE_END = re.compile(r"(?<=[.?!])(?<!e\.g\.)(?<!i\.e\.)\s+|(?<=[。？！])|\n")


class ArrivalReader:
    """A reader that watches for a prompt to reach the transcript. Make it just before sending."""

    def __init__(self, file: SessionFile, prompt: str) -> None:
        self.arrived_as: str | None = None  # the text that arrived, if it differs from the prompt
        self._file = file
        self._prompt = prompt
        self._has_arrived = False
        self._path: Path | None = None
        path = self._transcript_path()
        self._offset = path.stat().st_size if path else 0

    def check_arrived(self) -> bool:
        """Read what was added to the transcript, and return True once the prompt has arrived.

        This does not wait. A prompt that arrived extended or cut short counts, and sets
        `arrived_as`.
        """
        if path := self._transcript_path():
            with contextlib.suppress(OSError), files.open_regular(path) as file:
                file.seek(self._offset)
                for line in jsonl.forward(file, path):
                    if line.endswith(b"\n"):
                        self._offset = file.tell()
                        self._check_for_prompt(Event(jsonl.parse(line, path) or {}))
        return self._has_arrived

    def _transcript_path(self) -> Path | None:
        """Find and remember the transcript's path; None before the conversation's first message."""
        if self._path is None:
            self._path = find_transcript(self._file.session_id, self._file.home, self._file.cwd)
        return self._path

    def _check_for_prompt(self, event: Event) -> None:
        """Mark the prompt as arrived if this `user` event contains it, or is a beginning of it.

        If the two differ by more than whitespace, also set `arrived_as`.
        """
        if self._has_arrived or event.type != "user":
            return
        sent = _normalize(self._prompt)
        received = _normalize(event.text)
        # A keystroke of the user's just before Enter may have added to the text, or cut it short.
        if sent in received or (event.prompt and sent.startswith(received)):
            self._has_arrived = True
            self.arrived_as = None if sent == received else event.text


def _normalize(text: str) -> str:
    """Return the text without paste tags or whitespace and in one Unicode form, for comparing."""
    return unicodedata.normalize("NFC", "".join(PASTE_TAG.sub("", text).split()))


def last_reply(file: SessionFile, since: float) -> str | None:
    """Return the text of the reply that ended the session's last turn, with secrets left in.

    Return None if the turn did not end in a reply from the model, if it ended before `since`, or if
    the transcript cannot be read.
    """
    path = find_transcript(file.session_id, file.home, file.cwd)
    if path is None:
        return None
    try:
        messages = (event for event in events_from_end(path, _REPLY_SEARCH_BYTES) if event.is_turn)
        # The last two are compared by time, since a reply can be written ahead of its prompt.
        last = max(itertools.islice(messages, 2), key=lambda event: event.at or 0, default=None)
    except OSError:
        return None
    if last is None or not last.ends_the_turn or last.is_made_up or last.is_api_error:
        return None
    return last.text if (last.at or since) >= since else None


def without_middle(reply: str) -> str:
    """Return a long reply cut down to its two ends, which are all that an excerpt needs.

    A reply of up to 8,000 characters is returned whole.
    """
    if len(reply) <= 2 * _KEPT_END_LENGTH:
        return reply
    return f"{reply[:_KEPT_END_LENGTH]}\n{reply[-_KEPT_END_LENGTH:]}"


def excerpt_of_reply(reply: str) -> str:
    """Return the reply's first sentence, and also its last if that is a question.

    The result is one short line with secrets masked. Code and headings are skipped, unless the
    reply has nothing else.
    """
    prose = _HEADING.sub("", _CODE_BLOCK.sub("", reply)).strip() or reply.strip()
    opening = _sentences(prose[:_EXCERPT_SEARCH_LENGTH])
    closing = _sentences(prose[-_EXCERPT_SEARCH_LENGTH:])
    if not opening:
        return ""

    first = opening[0]
    last = closing[-1] if closing else opening[-1]
    if last == first or not last.endswith(("?", "？")):
        return masked_line(first, MAX_EXCERPT_LENGTH)

    question = masked_line(last, _MAX_QUESTION_LENGTH)
    are_adjacent = opening == [first, last]
    ending = f" {question}" if are_adjacent else f" … {question}"
    return masked_line(first, MAX_EXCERPT_LENGTH - len(ending)) + ending


def _sentences(text: str) -> list[str]:
    """Split Markdown into sentences, without list marks or bold marks."""
    unmarked = _LINE_MARK.sub("", text).replace("**", "")
    return [sentence.strip() for sentence in _SENTENCE_END.split(unmarked) if sentence.strip()]

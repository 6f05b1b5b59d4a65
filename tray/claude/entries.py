"""What the user entered in a conversation. Claude Code records that in several ways."""

from collections import deque

from tray.claude import jsonl
from tray.claude.events import Event

_MOST_WAITING = 200


def may_hold_one(line: bytes) -> bool:
    """So that most of a transcript need not be parsed."""
    if jsonl.is_a_copy(line):
        return False
    return b'"queue' in line or (b'"user"' in line and b'"tool_result"' not in line)


def queued_in(event: Event) -> str | None:
    """The prompt that this record puts in the queue, as when it is typed during a turn."""
    is_queued = event.type == "queue-operation" and event.field("operation") == "enqueue"
    return event.own_words if is_queued else None


class PromptCount:
    """Takes a transcript's records in order, and counts each prompt once."""

    def __init__(self) -> None:
        self.first: str | None = None
        self.unanswered: str | None = None  # a command, which is a prompt if the model replies
        self._said = 0
        # A prompt that joins a turn leaves the queue; only later releases also attach it.
        self._removed = self._attached = 0
        self._waiting: deque[str | None] = deque(maxlen=_MOST_WAITING)

    @property
    def total(self) -> int:
        """With those that were still in the queue at the end."""
        return self._said + max(self._removed, self._attached) + sum(map(_is_asked, self._waiting))

    def take(self, event: Event) -> None:
        if event.type == "queue-operation":
            self._follow_the_queue(event)
        elif prompt := event.prompt:
            self._count(prompt, is_attached=event.type == "attachment")
        elif self.unanswered and event.is_reply and not event.is_made_up:
            self._count(self.unanswered)
        elif event.type == "user" and event.command_line:
            self.unanswered = event.command_line
        elif self.unanswered and event.is_command_output:
            self.unanswered = None

    def _count(self, prompt: str, *, is_attached: bool = False) -> None:
        self.first, self.unanswered = self.first or prompt, None
        self._attached += is_attached
        self._said += not is_attached
        if prompt in self._waiting:
            self._waiting.remove(prompt)

    def _follow_the_queue(self, event: Event) -> None:
        operation, words = event.field("operation"), event.own_words
        if operation == "enqueue":
            self._waiting.append(words)
        elif operation == "popAll":  # back into the input box
            self._waiting.clear()
        elif self._waiting and (words in self._waiting or not event.text):
            words = words if event.text else self._waiting[0]
            self._waiting.remove(words)
            has_joined = event.field("reason") in (None, "absorbed_mid_turn")
            if operation == "remove" and has_joined and _is_asked(words):
                self.first, self._removed = self.first or words, self._removed + 1


def _is_asked(words: str | None) -> bool:
    """A queued command may turn out to be one that never reaches the model."""
    return words is not None and not words.startswith("/")

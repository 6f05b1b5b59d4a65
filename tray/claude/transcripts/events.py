"""One record of a transcript, with fields of the right type whatever the file holds.

What the user entered in a conversation. Claude Code records that in several ways.
"""

import re
from collections import deque
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tray.base.text import from_iso
from tray.claude.transcripts import jsonl

INTERRUPT_MARKER = "[Request interrupted by user"
TASK_REPORT = "<task-notification>"
PASTE_TAG = re.compile(r'</?pasted_content id="[\w-]+">')  # which it may put around a paste
_LOCAL = ("<command-", "<local-command-", "<bash-", TASK_REPORT)
_TO_THE_MODEL = "<command-message>"  # the echo of a local command begins with its name instead
_COMPACT = re.compile(r"/compact(\s|\Z)")  # some releases record it as if it were a prompt
# What Claude Code or an editor puts around a prompt, each at the start of a line or after another.
_CONTEXT = re.compile(
    r"(?:^|(?<=>))[ \t]*<(ide_\w+|system-reminder|browser_instruction|user-prompt-submit-hook"
    r"|session-start-hook|terminal(?= name=)|browser(?= tabGroupId=))(?=[\s>]).*?(?:</\1>|\Z)",
    re.MULTILINE | re.DOTALL,
)
_MADE_UP = "<synthetic>"
_CUT_OFF_CALL = "[Tool call interrupted: the session ended"
_COMMAND = re.compile(r"<command-name>/?([^<]*)</command-name>")
_ARGUMENTS = re.compile(r"<command-args>(.*?)(?:</command-args>|\Z)", re.DOTALL)
_SHELL_INPUT = re.compile(r"<bash-input>(.*)</bash-input>", re.DOTALL)


_MOST_WAITING = 200


@dataclass(frozen=True)
class Event:
    """One record of a transcript."""

    raw: dict[str, Any]

    def field(self, key: str) -> str | None:
        """A top-level field, if it is text."""
        value = self.raw.get(key)
        return value if isinstance(value, str) else None

    @property
    def type(self) -> str | None:
        return self.field("type")

    @property
    def subtype(self) -> str | None:
        return self.field("subtype")

    @property
    def at(self) -> float | None:
        return from_iso(self.raw.get("timestamp"))

    @property
    def cwd(self) -> str | None:
        return self.field("cwd")

    @property
    def text(self) -> str:
        """What a message or a notice says, without tool calls and their results."""
        return text_in(self._content)

    @property
    def is_api_error(self) -> bool:
        return self.type == "assistant" and self.raw.get("isApiErrorMessage") is True

    @property
    def model(self) -> str | None:
        """Of a reply in the main exchange. None for one that Claude Code made up itself."""
        model = self.raw["message"].get("model") if self.is_reply else None
        model = self.field("requestedModel") or model if model != _MADE_UP else None
        return model if self.is_reply and isinstance(model, str) else None

    @property
    def is_reply(self) -> bool:
        return self.type == "assistant" and self.is_turn

    @property
    def is_made_up(self) -> bool:
        return self.is_reply and self.raw["message"].get("model") == _MADE_UP

    @property
    def is_filler(self) -> bool:
        """Whether Claude Code wrote this on `--resume`, to close a turn that was cut off."""
        if self.is_made_up:
            return not self.is_api_error
        results = (text_in(block.get("content")) for block in self.blocks("tool_result"))
        return any(result.startswith(_CUT_OFF_CALL) for result in results)

    @property
    def limit_resets_at(self) -> float:
        """When the usage limit that this error reports resets; 0 if it does not say."""
        limits = self.raw.get("quotaLimits")
        moment = limits.get("resetsAt") if isinstance(limits, dict) else None
        return float(moment) if isinstance(moment, int | float) and 0 < moment < 3e10 else 0

    @property
    def ends_the_turn(self) -> bool:
        goes_on = self.is_reply and self.raw["message"].get("stop_reason") == "tool_use"
        return self.is_reply and not (goes_on or self.blocks("tool_use")) and bool(self.text)

    @property
    def is_turn(self) -> bool:
        """Whether it is part of the main exchange with the model."""
        if self.type not in ("user", "assistant") or not isinstance(self.raw.get("message"), dict):
            return False
        if any(self.raw.get(key) is True for key in ("isSidechain", "isMeta", "isCompactSummary")):
            return False
        if self.type == "assistant" or not self.text or self.blocks("tool_result"):
            return True
        return self.own_words is not None

    @property
    def is_task_report(self) -> bool:
        """Whether this is Claude Code's word on background work, queued or handed to the model."""
        return self.type != "assistant" and self.text.lstrip().startswith(TASK_REPORT)

    @property
    def is_scheduled_prompt(self) -> bool:
        return self.type == "user" and "scheduledTaskId" in self.raw

    @property
    def wakes_the_model(self) -> bool:
        """Whether this begins a turn that the user did not ask for."""
        if self.type != "user" or self.raw.get("isSidechain") is True:
            return False
        is_only_noted = self.raw.get("queueTranscriptOnly") is True
        return self.is_scheduled_prompt or (self.is_task_report and not is_only_noted)

    @property
    def prompt(self) -> str | None:
        """What the user asked, in their own words. A slash command is given as it was typed."""
        is_asked = self._joined_a_turn or (self.type == "user" and self.is_turn)
        if not is_asked or self.field("promptSource") == "system":
            return None
        words = self.own_words
        return None if words is None or words.startswith(INTERRUPT_MARKER) else words

    @property
    def own_words(self) -> str | None:
        """The text less all that was put around it; None if nothing is left for the model."""
        text = self._without_context
        if text.startswith(_TO_THE_MODEL):
            return self.command_line
        if text.startswith(_LOCAL) or _COMPACT.match(text):
            return None
        return PASTE_TAG.sub("", text).strip() or None

    @property
    def command(self) -> tuple[str, str] | None:
        """The name and arguments of the slash command that this record echoes."""
        text = self._without_context if self.type in ("system", "user") else ""
        name = _COMMAND.search(text) if text.startswith("<command-") else None
        arguments = _ARGUMENTS.search(text) if name else None
        return (name[1], arguments[1].strip() if arguments else "") if name else None

    @property
    def command_line(self) -> str | None:
        """The slash or `!` command that this record echoes, as it was typed."""
        if self.raw.get("isSidechain") is True or self.raw.get("isMeta") is True:
            return None
        if command := self.command:
            return PASTE_TAG.sub("", "/" + " ".join(command)).strip()
        shell = _SHELL_INPUT.match(self.text)
        return f"!{shell[1]}" if shell else None

    @property
    def is_command_output(self) -> bool:
        return self.text.startswith(("<local-command-stdout>", "<local-command-stderr>"))

    def blocks(self, kind: str) -> list[dict[str, Any]]:
        """The message's content blocks of one type, such as `tool_use`."""
        content = self._content if isinstance(self._content, list) else []
        return [block for block in content if isinstance(block, dict) and block.get("type") == kind]

    @cached_property
    def _without_context(self) -> str:
        text = self.text
        return (_CONTEXT.sub("", text) if "<" in text else text).strip()

    @property
    def _queued(self) -> dict[str, Any]:
        """What waited in the queue, and was handed to the model in the middle of a turn."""
        attached = self.raw.get("attachment") if self.type == "attachment" else None
        is_queued = isinstance(attached, dict) and attached.get("type") == "queued_command"
        return attached if isinstance(attached, dict) and is_queued else {}

    @property
    def _joined_a_turn(self) -> bool:
        queued = self._queued
        is_hidden = self.raw.get("isSidechain") is True or queued.get("isMeta") is True
        return bool(queued) and queued.get("commandMode") in (None, "prompt") and not is_hidden

    @property
    def _content(self) -> object:
        if queued := self._queued:
            return queued.get("prompt")
        message = self.raw.get("message")
        return message.get("content") if isinstance(message, dict) else self.raw.get("content")


def text_in(content: object) -> str:
    """The text of a content field, which is a string or a list of blocks."""
    if not isinstance(content, list):
        return content if isinstance(content, str) else ""
    texts = (block.get("text") for block in content if isinstance(block, dict))
    return "\n".join(text for text in texts if isinstance(text, str))


def may_hold_a_prompt(line: bytes) -> bool:
    """So that most of a transcript need not be parsed."""
    if jsonl.is_a_copy(line):
        return False
    return b'"queue' in line or (b'"user"' in line and b'"tool_result"' not in line)


def queued_prompt_in(event: Event) -> str | None:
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

"""This module interprets a single event of a transcript, and counts the user's prompts.

`Event` gives an event's fields the right types, whatever the file holds. Much of it is about what
the user really entered, because Claude Code writes commands, their output and its own reports as
`user` events too, and has several ways to write a prompt that was typed during a turn.
"""

import re
from collections import deque
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tray.base.text import from_iso
from tray.claude.transcripts import jsonl

INTERRUPT_MARKER = "[Request interrupted by user"
TASK_REPORT = "<task-notification>"  # begins a report on background work
# The text of a `user` event that begins with one of these is not a prompt.
_NON_PROMPT_TAGS = ("<command-", "<local-command-", "<bash-", TASK_REPORT)
# The echo of a command that the model answers begins with this tag. The echo of a command that
# Claude Code runs by itself begins with <command-name> instead.
_MODEL_COMMAND_TAG = "<command-message>"
_SYNTHETIC_MODEL = "<synthetic>"  # the model named in a reply that Claude Code wrote itself
_CUT_OFF_CALL = "[Tool call interrupted: the session ended"
_EPOCH_SECONDS_LIMIT = 3e10  # about the year 2920
_MAX_QUEUED = 200

# A tag that Claude Code may put around a paste: '<pasted_content id="0a1f">'.
PASTE_TAG = re.compile(r'</?pasted_content id="[\w-]+">')
# "/compact" or "/compact keep the plan", which some releases write as if it were a prompt.
_COMPACT = re.compile(r"/compact(\s|\Z)")
# An element that Claude Code or an editor adds to a prompt: "<ide_selection>…</ide_selection>".
# It counts only at the start of a line or just after another tag.
_ADDED_CONTEXT = re.compile(
    r"(?:^|(?<=>))[ \t]*<(ide_\w+|system-reminder|browser_instruction|user-prompt-submit-hook"
    r"|session-start-hook|terminal(?= name=)|browser(?= tabGroupId=))(?=[\s>]).*?(?:</\1>|\Z)",
    re.MULTILINE | re.DOTALL,
)
# "<command-name>/model</command-name>"
_COMMAND_NAME = re.compile(r"<command-name>/?([^<]*)</command-name>")
# "<command-args>opus</command-args>"
_COMMAND_ARGUMENTS = re.compile(r"<command-args>(.*?)(?:</command-args>|\Z)", re.DOTALL)
# The echo of "!git status": "<bash-input>git status</bash-input>".
_SHELL_INPUT = re.compile(r"<bash-input>(.*)</bash-input>", re.DOTALL)


@dataclass(frozen=True)
class Event:
    """A parsed line of a transcript: a message, a tool's result, a notice, a title and so on."""

    raw: dict[str, Any]

    def field(self, key: str) -> str | None:
        """Return a top-level field of the event if it is a string, and else None."""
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
        """The event's time in Unix seconds, or None if it has none."""
        return from_iso(self.raw.get("timestamp"))

    @property
    def cwd(self) -> str | None:
        return self.field("cwd")

    @property
    def text(self) -> str:
        """The text of a message or a notice, without tool calls and their results."""
        return text_in(self._content)

    def blocks(self, kind: str) -> list[dict[str, Any]]:
        """Return the message's content blocks of one type, such as `tool_use`."""
        content = self._content
        if not isinstance(content, list):
            return []
        return [block for block in content if isinstance(block, dict) and block.get("type") == kind]

    # The exchange with the model

    @property
    def is_turn(self) -> bool:
        """True for a prompt, a message from the model or a tool result in the main exchange.

        This leaves out subagents, hidden messages, and commands that never reach the model.
        """
        if self.type not in ("user", "assistant") or not isinstance(self.raw.get("message"), dict):
            return False
        if any(self.raw.get(key) is True for key in ("isSidechain", "isMeta", "isCompactSummary")):
            return False
        if self.type == "assistant" or not self.text or self.blocks("tool_result"):
            return True
        return self.own_words is not None

    @property
    def is_reply(self) -> bool:
        """True for an `assistant` message in the main exchange, even if it is only a tool call."""
        return self.type == "assistant" and self.is_turn

    @property
    def ends_the_turn(self) -> bool:
        """True for a reply that has text, and neither makes nor announces a tool call."""
        if not self.is_reply:
            return False
        if self.raw["message"].get("stop_reason") == "tool_use" or self.blocks("tool_use"):
            return False
        return bool(self.text)

    @property
    def model(self) -> str | None:
        """The model that was asked for a reply, or else that wrote it.

        This is None for other events, and for a reply that Claude Code wrote itself.
        """
        if not self.is_reply:
            return None
        model = self.raw["message"].get("model")
        if model == _SYNTHETIC_MODEL:
            return None
        model = self.field("requestedModel") or model
        return model if isinstance(model, str) else None

    @property
    def reply_id(self) -> str | None:
        """The id that all the events of one reply share, or None if this event has none."""
        message = self.raw.get("message")
        reply_id = message.get("id") if isinstance(message, dict) else None
        return reply_id if isinstance(reply_id, str) else None

    @property
    def is_made_up(self) -> bool:
        """True for a reply that Claude Code wrote itself, such as an API error."""
        return self.is_reply and self.raw["message"].get("model") == _SYNTHETIC_MODEL

    @property
    def is_filler(self) -> bool:
        """True if Claude Code wrote the event on `--resume`, to close a turn that was cut off."""
        if self.is_made_up:
            return not self.is_api_error
        results = (text_in(block.get("content")) for block in self.blocks("tool_result"))
        return any(result.startswith(_CUT_OFF_CALL) for result in results)

    @property
    def is_api_error(self) -> bool:
        return self.type == "assistant" and self.raw.get("isApiErrorMessage") is True

    @property
    def limit_resets_at(self) -> float:
        """The Unix time at which the usage limit that this error reports resets; 0 if not given."""
        limits = self.raw.get("quotaLimits")
        resets_at = limits.get("resetsAt") if isinstance(limits, dict) else None
        if isinstance(resets_at, int | float) and 0 < resets_at < _EPOCH_SECONDS_LIMIT:
            return float(resets_at)
        return 0

    @property
    def is_task_report(self) -> bool:
        """True for Claude Code's report on background work, queued or handed to the model."""
        return self.type != "assistant" and self.text.lstrip().startswith(TASK_REPORT)

    @property
    def is_scheduled_prompt(self) -> bool:
        return self.type == "user" and "scheduledTaskId" in self.raw

    @property
    def wakes_the_model(self) -> bool:
        """True for a scheduled prompt or a task report that begins a turn without the user."""
        if self.type != "user" or self.raw.get("isSidechain") is True:
            return False
        is_transcript_only = self.raw.get("queueTranscriptOnly") is True
        return self.is_scheduled_prompt or (self.is_task_report and not is_transcript_only)

    # What the user entered

    @property
    def prompt(self) -> str | None:
        """The user's prompt in their own words, or None if the event is not a prompt.

        A slash command that the model answers is given as it was typed.
        """
        is_from_user = self._is_mid_turn_prompt or (self.type == "user" and self.is_turn)
        if not is_from_user or self.field("promptSource") == "system":
            return None
        words = self.own_words
        return None if words is None or words.startswith(INTERRUPT_MARKER) else words

    @property
    def own_words(self) -> str | None:
        """The text without what Claude Code or an editor added; None if no prompt is left."""
        text = self._text_without_context
        if text.startswith(_MODEL_COMMAND_TAG):
            return self.command_line
        if text.startswith(_NON_PROMPT_TAGS) or _COMPACT.match(text):
            return None
        return PASTE_TAG.sub("", text).strip() or None

    @property
    def command(self) -> tuple[str, str] | None:
        """The slash command that this event echoes, such as ("model", "opus"); else None."""
        if self.type not in ("system", "user"):
            return None
        text = self._text_without_context
        name = _COMMAND_NAME.search(text) if text.startswith("<command-") else None
        if name is None:
            return None
        arguments = _COMMAND_ARGUMENTS.search(text)
        return name[1], (arguments[1].strip() if arguments else "")

    @property
    def command_line(self) -> str | None:
        """The slash command or `!` command that this event echoes, as it was typed; else None."""
        if self.raw.get("isSidechain") is True or self.raw.get("isMeta") is True:
            return None
        if command := self.command:
            name, arguments = command
            return PASTE_TAG.sub("", f"/{name} {arguments}").strip()
        shell_input = _SHELL_INPUT.match(self.text)
        return f"!{shell_input[1]}" if shell_input else None

    @property
    def is_command_output(self) -> bool:
        return self.text.startswith(("<local-command-stdout>", "<local-command-stderr>"))

    @cached_property
    def _text_without_context(self) -> str:
        """The text, stripped, without elements such as `<ide_selection>` that were added to it."""
        text = self.text
        return (_ADDED_CONTEXT.sub("", text) if "<" in text else text).strip()

    @property
    def _queued_attachment(self) -> dict[str, Any]:
        """The queued input that this event hands to the model during a turn; else {}."""
        attachment = self.raw.get("attachment") if self.type == "attachment" else None
        if isinstance(attachment, dict) and attachment.get("type") == "queued_command":
            return attachment
        return {}

    @property
    def _is_mid_turn_prompt(self) -> bool:
        """True if the event hands the model a prompt that the user typed during the turn."""
        queued = self._queued_attachment
        if not queued or self.raw.get("isSidechain") is True or queued.get("isMeta") is True:
            return False
        return queued.get("commandMode") in (None, "prompt")

    @property
    def _content(self) -> object:
        """The event's content, wherever this type of event keeps it."""
        if queued := self._queued_attachment:
            return queued.get("prompt")
        message = self.raw.get("message")
        return message.get("content") if isinstance(message, dict) else self.raw.get("content")


def text_in(content: object) -> str:
    """Return the text of a content field, which is a string or a list of blocks."""
    if not isinstance(content, list):
        return content if isinstance(content, str) else ""
    texts = (block.get("text") for block in content if isinstance(block, dict))
    return "\n".join(text for text in texts if isinstance(text, str))


def may_hold_a_prompt(line: bytes) -> bool:
    """Return False for a line that cannot hold a prompt, so that most lines need no parsing."""
    if jsonl.is_request_dump(line):
        return False
    return b'"queue' in line or (b'"user"' in line and b'"tool_result"' not in line)


def queued_prompt_in(event: Event) -> str | None:
    """Return the prompt that this event adds to the queue, as when typed mid-turn; else None."""
    is_enqueue = event.type == "queue-operation" and event.field("operation") == "enqueue"
    return event.own_words if is_enqueue else None


class PromptCounter:
    """A counter of the user's prompts, which is fed a transcript's events in order.

    A prompt can appear in several events as it passes through the queue, and is counted once.
    """

    def __init__(self) -> None:
        self.first_prompt: str | None = None
        self.unanswered_command: str | None = None  # counts as a prompt if the model replies
        self._direct_count = 0  # prompts that have a `user` event
        # A prompt that joins a running turn is removed from the queue. Later releases write it as
        # an attachment as well, so these two count the same prompts.
        self._removed_count = 0
        self._attached_count = 0
        self._queue: deque[str | None] = deque(maxlen=_MAX_QUEUED)  # None for what is no prompt

    @property
    def total(self) -> int:
        """The number of prompts so far, including those that are still in the queue."""
        mid_turn_count = max(self._removed_count, self._attached_count)
        queued_count = sum(1 for words in self._queue if _is_certainly_a_prompt(words))
        return self._direct_count + mid_turn_count + queued_count

    def feed(self, event: Event) -> None:
        """Update the count with the transcript's next event."""
        if event.type == "queue-operation":
            self._apply_queue_operation(event)
        elif prompt := event.prompt:
            self._count(prompt, is_attached=event.type == "attachment")
        elif self.unanswered_command and event.is_reply and not event.is_made_up:
            self._count(self.unanswered_command)
        elif event.type == "user" and event.command_line:
            self.unanswered_command = event.command_line
        elif self.unanswered_command and event.is_command_output:
            self.unanswered_command = None

    def _count(self, prompt: str, *, is_attached: bool = False) -> None:
        """Count a prompt that reached the model, and take it off the queue if it is there."""
        self.first_prompt = self.first_prompt or prompt
        self.unanswered_command = None
        if is_attached:
            self._attached_count += 1
        else:
            self._direct_count += 1
        if prompt in self._queue:
            self._queue.remove(prompt)

    def _apply_queue_operation(self, event: Event) -> None:
        """Apply a `queue-operation` event to the copy of Claude Code's queue.

        A prompt that leaves the queue to join the running turn is counted.
        """
        operation = event.field("operation")
        words = event.own_words
        if operation == "enqueue":
            self._queue.append(words)
        elif operation == "popAll":  # the queue goes back into the input box
            self._queue.clear()
        elif self._queue and (words in self._queue or not event.text):
            if not event.text:  # an operation that names no entry takes the oldest
                words = self._queue[0]
            self._queue.remove(words)
            has_joined_turn = event.field("reason") in (None, "absorbed_mid_turn")
            if operation == "remove" and has_joined_turn and _is_certainly_a_prompt(words):
                self.first_prompt = self.first_prompt or words
                self._removed_count += 1


def _is_certainly_a_prompt(words: str | None) -> bool:
    """Return True for queued text that is no slash command, which might never reach the model."""
    return words is not None and not words.startswith("/")

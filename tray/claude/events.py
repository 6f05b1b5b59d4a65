"""One record of a transcript, with fields of the right type whatever the file holds."""

import re
from dataclasses import dataclass
from typing import Any

from tray.base.text import from_iso

INTERRUPT_MARKER = "[Request interrupted by user"
_LOCAL = ("<command-", "<local-command-", "<bash-", "<system-reminder>", "<task-notification>")
_MADE_UP = "<synthetic>"
_COMMAND = re.compile(r"<command-name>/?([^<]*)</command-name>")
_ARGUMENTS = re.compile(r"<command-args>([^<]*)")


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
        return self.type == "assistant" or not self.text.startswith(_LOCAL)

    @property
    def prompt(self) -> str | None:
        """The text, if this is something that the user asked."""
        text = self.text if self.type == "user" and self.is_turn else ""
        return text if text and not text.startswith(INTERRUPT_MARKER) else None

    @property
    def command(self) -> tuple[str, str] | None:
        """The name and arguments of the slash command that this record echoes."""
        is_echo = self.type in ("system", "user") and self.text.startswith("<command-")
        name = _COMMAND.search(self.text) if is_echo else None
        arguments = _ARGUMENTS.search(self.text) if name else None
        return (name[1], arguments[1].strip() if arguments else "") if name else None

    def blocks(self, kind: str) -> list[dict[str, Any]]:
        """The message's content blocks of one type, such as `tool_use`."""
        content = self._content if isinstance(self._content, list) else []
        return [block for block in content if isinstance(block, dict) and block.get("type") == kind]

    @property
    def _content(self) -> object:
        message = self.raw.get("message")
        return message.get("content") if isinstance(message, dict) else self.raw.get("content")


def text_in(content: object) -> str:
    """The text of a content field, which is a string or a list of blocks."""
    if not isinstance(content, list):
        return content if isinstance(content, str) else ""
    texts = (block.get("text") for block in content if isinstance(block, dict))
    return "\n".join(text for text in texts if isinstance(text, str))

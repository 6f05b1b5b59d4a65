"""The part of a reply that is quoted in a row or a notification."""

import re

from tray.base.masking import safe_line

LONGEST = 160
_LONGEST_QUESTION = 80
_SEARCHED = 2000  # characters at each end of the reply
_CODE = re.compile(r"^\s*```.*?(?:^\s*```|\Z)", re.MULTILINE | re.DOTALL)
_HEADING = re.compile(r"^\s*(?:#+ .*|\*\*[^*\n.?!]*\*\*:?|[-=*_]{3,})\s*$", re.MULTILINE)
_LIST_MARK = re.compile(r"^\s*(?:[-*>]|#+|\d+\.) ", re.MULTILINE)
_SENTENCE_END = re.compile(r"(?<=[.?!])(?<!e\.g\.)(?<!i\.e\.)\s+|(?<=[。？！])|\n")


def both_ends(reply: str) -> str:
    """Return as much of a reply as an excerpt can come from."""
    is_short = len(reply) <= 4 * _SEARCHED
    return reply if is_short else f"{reply[: 2 * _SEARCHED]}\n{reply[-2 * _SEARCHED :]}"


def of_reply(reply: str) -> str:
    """Return its first sentence, and its last too if that is a question."""
    prose = _HEADING.sub("", _CODE.sub("", reply)).strip() or reply.strip()
    opening, closing = _sentences(prose[:_SEARCHED]), _sentences(prose[-_SEARCHED:])
    if not opening:
        return ""
    first, last = opening[0], (closing or opening)[-1]
    if last == first or not last.endswith(("?", "？")):
        return safe_line(first, LONGEST)
    question = safe_line(last, _LONGEST_QUESTION)
    gap = " " if opening[1:] == [last] else " … "
    return safe_line(first, LONGEST - len(gap + question)) + gap + question


def _sentences(text: str) -> list[str]:
    bare = _LIST_MARK.sub("", text).replace("**", "")
    return [sentence.strip() for sentence in _SENTENCE_END.split(bare) if sentence.strip()]

"""This package holds all knowledge of Claude Code: its files, its screen and its flags.

The names exported here are the public, read-only view of a Claude home. See docs/api.md.
"""

from typing import TYPE_CHECKING

from tray.base import lazy

if TYPE_CHECKING:
    from tray.claude.home import (
        decode_slug,
        default_home,
        encode_slug,
        find_transcript,
        list_projects,
    )
    from tray.claude.session_files import SessionFile, list_session_files
    from tray.claude.settings import remote_control_at_startup
    from tray.claude.transcripts.events import Event
    from tray.claude.transcripts.history import Prompt, prompt_history
    from tray.claude.transcripts.post_mortem import PostMortem, post_mortem
    from tray.claude.transcripts.summary import Summary, iter_events, list_transcripts, summarize

__all__ = [
    "Event",
    "PostMortem",
    "Prompt",
    "SessionFile",
    "Summary",
    "decode_slug",
    "default_home",
    "encode_slug",
    "find_transcript",
    "iter_events",
    "list_projects",
    "list_session_files",
    "list_transcripts",
    "post_mortem",
    "prompt_history",
    "remote_control_at_startup",
    "summarize",
]

if not TYPE_CHECKING:
    # The names are imported on first use, so that a short command loads only what it needs.
    __getattr__ = lazy.exports(
        __name__,
        __all__,
        "home transcripts.events transcripts.history settings transcripts.summary "
        "transcripts.post_mortem session_files",
    )

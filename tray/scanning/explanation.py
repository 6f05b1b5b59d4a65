"""Why a session has its verdict."""

from tray.base import paths
from tray.base.text import iso
from tray.judge import facts
from tray.model import Session, wording


def reasons(session: Session) -> dict[str, str]:
    found = {
        "task": session.task,
        "because": session.evidence,
        "detail": session.detail,
        "background": wording.background_of(session),
    }
    if (seen := session.observation) and seen.process != "gone":
        found |= {
            "link": "{}: {}".format(*facts.link_of(seen)),
            "activity": "{}: {}".format(*facts.activity_of(seen)),
            "typing": f"refused: {session.refusal}" if session.refusal else "safe",
            "key": "bound" if session.has_key else "not bound; `claude-tray setup` adds it",
            "reconnect": session.reconnect_refusal and f"refused: {session.reconnect_refusal}",
            "process": f"pid {seen.pid}, {seen.process}",
            "version": seen.file.version if seen.file else None,
            "pane": seen.pane and f"{seen.pane.id} on {paths.tilde(seen.pane.socket)}",
        }
    found |= {
        "attempts": f"{session.failed_attempts} failed" if session.failed_attempts else None,
        "since": iso(session.since),
        "id": session.id,
        "folder": paths.tilde(session.cwd),
        "hint": wording.hint_of(session),
    }
    return {heading: text for heading, text in found.items() if text}

"""The menu's row for a session or a trouble, with its fix first in the submenu. Pure."""

import textwrap
from collections.abc import Collection, Iterator, Sequence

from tray.actions import offers
from tray.actions.offers import Request
from tray.base import paths
from tray.base.text import duration, plain
from tray.desktop.appearance import Entry
from tray.desktop.commands import Mute
from tray.model import Absent, Colour, Session, Snapshot, Subject, Turn, Verdict, wording
from tray.model.standing import Sign, Standing, sign_of, since_of, standing_of

_WIDTH = 48
_QUESTION_WIDTH, _MOST_WORK = 48, 5
_NAME_WIDTH, _TASK_WIDTH, _STATE_WIDTH = 22, 28, 44


def of_troubles(snapshot: Snapshot) -> Iterator[Entry]:
    for number, trouble in enumerate(snapshot.blind_spots + snapshot.warnings):
        lines = tuple(_wrapped("text", trouble))
        yield Entry(f"trouble{number}", plain(trouble, _WIDTH), None, lines, sign=Sign.AMBER)
    for host in snapshot.hosts:
        if host.state == "unreachable":
            advice = wording.hint_for(Verdict.UNREACHABLE) or ""
            lines = (*_wrapped("error", host.error or ""), *_wrapped("hint", advice))
            label = f"{host.name} does not answer"
            yield Entry(f"host/{host.name}", label, None, lines, sign=Sign.RED)


def of_sessions(
    sessions: Sequence[Session], now: float, muted: Collection[str]
) -> Iterator[tuple[Standing, Entry]]:
    """Each with the group that it goes in. A teammate that is well goes in its lead's."""
    accounts, standing = wording.account_labels(sessions), Standing.IDLE
    for session, name in wording.under_their_leads(sessions):
        standing = standing_of(session) if name == session.title else standing
        account = accounts.get(session.home)
        yield standing, _session(session, name, now, account, session.id in muted)


def _session(session: Session, name: str, now: float, account: str | None, is_muted: bool) -> Entry:
    age, link = duration(now - since_of(session)), wording.link_of(session)
    about = [plain(paths.tilde(session.cwd), _WIDTH), account, link]
    about += [f"named {plain(session.name, 32)}"] if session.folder_name else []
    mute = Mute(session.id or "", not is_muted)
    children = (
        *_actions(session),
        *([Entry("mute", "Mute", mute, checked=is_muted)] if session.id else []),
        Entry("rule"),
        *_wrapped("task", session.task or ""),
        *_wrapped("detail", session.detail or wording.quoted(session)),
        *_background(session, now),
        *_wrapped("hint", wording.hint_of(session) or ""),
        *_wrapped("why", session.evidence if session.colour is Colour.GREY else ""),
        *_wrapped("about", " · ".join(filter(None, about))),
    )
    label = f"{_placed(name, session)} — {_news_of(session)} · {age}{', muted' * is_muted}"
    return Entry(f"{session.host}/{session.key}", label, None, children, sign=sign_of(session))


def _news_of(session: Session) -> str:
    """Return what it asks or has said, and otherwise its state."""
    if session.verdict is Verdict.NEEDS_HUMAN and session.detail and not session.stale:
        asks = "dropped, and asks" if session.colour is Colour.RED else "asks"
        return f"{asks} “{plain(session.detail, _QUESTION_WIDTH)}”"
    if standing_of(session) is Standing.FINISHED and session.last_words:
        return f"“{plain(session.last_words, _STATE_WIDTH - 2)}”"
    state = wording.state_of(session)
    return plain(state, _STATE_WIDTH) if session.still_running else state


def _background(session: Session, now: float) -> Iterator[Entry]:
    for number, work in enumerate(session.background[:_MOST_WORK]):
        text = f"{work.kind.capitalize()}: {work.description}, for {duration(now - work.since)}"
        yield from _wrapped(f"work{number}/", text)


def of_absent(absentees: Sequence[Absent], now: float) -> tuple[Entry, ...]:
    def row(one: Absent) -> Entry:
        children = (
            *_actions(one),
            Entry("rule"),
            *_wrapped("task", one.task or ""),
            *_wrapped("held", f"Held back: {one.held_back}." if one.held_back else ""),
            *_wrapped("waits", f"It waits, since {one.waits_for}." if one.waits_for else ""),
            *_wrapped("error", f"Not resumed: {one.error}" if one.error else ""),
            Entry("folder", plain(paths.tilde(one.cwd), _WIDTH)),
            *_wrapped("flags", " ".join(one.flags)),
        )
        ago = f"{duration(now - one.last_seen)} ago"
        ago += ", held back" if one.held_back else ""
        ago += ", resume pending" if one.pending else ""
        ago += ", cut off" if one.turn is Turn.INTERRUPTED else ""
        ago += ", permissions bypassed" if one.bypasses else ""
        return Entry(f"{one.host}/{one.id}", f"{_placed(one.title, one)} — {ago}", None, children)

    return tuple(map(row, absentees))


def _placed(name: str, subject: Subject) -> str:
    label = f"{plain(name, _NAME_WIDTH)} ({plain(subject.place, _NAME_WIDTH)})"
    return f"{label} · {plain(subject.task, _TASK_WIDTH)}" if subject.task else label


def _actions(subject: Subject) -> Iterator[Entry]:
    for action in offers.offered(subject):
        yield Entry(action.label, action.label_for(subject), Request(action, (subject,)))


def _wrapped(key: str, text: str) -> Iterator[Entry]:
    for number, line in enumerate(textwrap.wrap(plain(text), _WIDTH, break_on_hyphens=False)):
        yield Entry(f"{key}{number}", line)

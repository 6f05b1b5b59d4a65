import itertools
import re
from dataclasses import replace

import pytest

from support.desktop import main_hue
from tray import Session, Snapshot, Verdict
from tray.actions.offers import Request, offered
from tray.alerts.reports import build_report
from tray.desktop import icon, menu
from tray.desktop.commands import Entry, IconState
from tray.desktop.linux.menu import Panel, label_for_panel
from tray.model import Absent, Colour, Host, Outcome, Result, Turn, wording


def sessions(*states):
    """Each state is a verdict, or the turn of one that is connected."""

    def session(number, state):
        turn = Turn(state) if state in list(Turn) else None
        verdict = Verdict.CONNECTED if turn else Verdict(state)
        return Session(f"p{number}", f"id{number}", f"s{number}", verdict, pane="%1", turn=turn)

    return tuple(session(number, state) for number, state in enumerate(states))


def everything_in(entries):
    for entry in entries:
        yield entry
        yield from everything_in(entry.children)


@pytest.mark.parametrize("colour", Colour)
@pytest.mark.parametrize("badge", [{"number": 88}, {"is_snoozed": True}])
def test_every_size_keeps_its_colour_under_the_widest_badge(colour, badge):
    pictures = icon.pictures(IconState(colour, **badge))

    assert [picture.width for picture in pictures] == [16, 22, 24, 32, 48, 64]
    assert {main_hue(picture) for picture in pictures} == {None if colour == "grey" else colour}


def test_each_colour_has_its_own_outline_even_at_16_px():
    outlines = [icon.pictures(IconState(colour))[0].getchannel("A").tobytes() for colour in Colour]

    for one, other in itertools.combinations(outlines, 2):
        assert sum(abs(a - b) > 128 for a, b in zip(one, other, strict=True)) > 16


def test_a_count_is_drawn_only_where_it_can_be_read():
    counted = [icon.pictures(IconState(Colour.RED, number)) for number in range(120)]

    different = [
        len({picture.tobytes() for picture in size}) for size in zip(*counted, strict=True)
    ]

    assert different == [1, 10, 10, 11, 11, 11]


@pytest.mark.parametrize("news", [{"number": 1}, {"is_snoozed": True}])
def test_a_finished_turn_and_a_snooze_show_at_every_size(news):
    plain, marked = (icon.pictures(IconState(Colour.GREEN, **given)) for given in ({}, news))

    assert all(one.tobytes() != other.tobytes() for one, other in zip(plain, marked, strict=True))


@pytest.mark.parametrize(
    ("snapshot", "colour", "number"),
    [
        (Snapshot(), "grey", 0),
        (Snapshot(sessions("working", "finished", "finished")), "green", 2),
        (Snapshot(sessions("finished", "held_elsewhere", "needs_human")), "amber", 1),
        (Snapshot(sessions("idle"), lost=(Absent("id", "web"),)), "blue", 1),
        (Snapshot(sessions("idle"), blind_spots=("the scan failed",)), "grey", 0),
    ],
)
def test_the_icon_counts_who_needs_the_user_or_else_who_has_finished(snapshot, colour, number):
    assert menu.build_appearance(snapshot, 0).icon_state == (colour, number, False)


def test_the_summary_goes_by_turn():
    listed = sessions("reconnectable", "interrupted", *["finished"] * 3, *["working"] * 4, "idle")

    assert wording.summary(Snapshot(listed)) == "2 need you, 3 finished, 4 working"


@pytest.mark.parametrize("troubled", [0, 5, 45])
def test_fifty_sessions_fit_on_a_screen_with_every_action_and_the_troubled_first(troubled):
    turns = itertools.islice(itertools.cycle(["finished", "working", "idle"]), 50 - troubled)
    listed = sessions(*["reconnectable"] * troubled, *turns)
    lost, silent = (Absent("id", "web", loss="1"),), (Host("box", "unreachable"),)

    entries = menu.build_appearance(Snapshot(listed, lost, hosts=silent), 0).menu

    rows = [entry for entry in entries if entry.label]
    assert len(rows) <= menu.MAX_TOP_LEVEL_ROWS and "box does not answer" in rows[1].label
    assert not troubled or rows[2].children[0].label == "Reconnect"
    commands = {entry.command for entry in everything_in(entries)}
    for session in listed + lost:
        for action in offered(session):
            assert Request(action, (session,)) in commands


def test_the_age_of_a_working_session_is_its_turns():
    working = replace(sessions("working")[0], since=0, turn_since=7000)

    labels = [
        e.label for e in everything_in(menu.build_appearance(Snapshot((working,)), 7200).menu)
    ]

    assert "s0 (no tmux) — working · 3 min" in labels


@pytest.mark.parametrize("name", ["a_b_c", "a__b", "_a_", "ab_"])
def test_gnome_draws_underscores_as_they_are(name):
    sent = label_for_panel(Entry("key", name), Panel.GNOME)

    assert re.sub("_([^_])", r"\1", sent, count=1) == name


def test_a_teammate_stays_under_its_lead_whatever_their_turns():
    lead, other, teammate = sessions("working", "idle", "idle")

    entries = menu.build_appearance(
        Snapshot((lead, other, replace(teammate, lead=lead.id))), 0
    ).menu

    fold = next(entry for entry in entries if entry.key == "WORKING")
    assert [row.label[:4] for row in fold.children] == ["s0 (", "↳ s2"]


def test_resume_in_one_lost_sessions_menu_reports_on_that_session_alone():
    wanted = Absent("id-1", "api", loss="1")
    held_back = Absent("id-2", "web", loss="2", held_back="its sandbox is gone")
    snapshot = Snapshot(lost=(wanted, held_back))
    resumed = [Outcome.for_session(wanted, "resume", Result.DONE, "resumed in work:1.0")]

    def report_on(label, entries):
        for entry in entries:
            if entry.label == label:
                return build_report(entry.command, resumed, snapshot).message
            if message := report_on(label, entry.children):
                return message
        return None

    entries = menu.build_appearance(snapshot, 0).menu

    assert report_on("Resume", entries).colour == "green"
    assert report_on("Resume all", entries).title == "1 of 2 sessions resumed"


def test_a_teammate_is_listed_once_though_its_lead_is_open_twice():
    lead = Session("p1-1", "lead", "api", Verdict.CONNECTED)
    copy = Session("p2-1", "lead", "api", Verdict.CONNECTED)
    teammate = Session("p3-1", "mate", "tester", Verdict.CONNECTED, lead="lead")

    rows = wording.with_teammates_indented([lead, copy, teammate])

    assert [row.name for row in rows] == ["api", "↳ tester", "api"]

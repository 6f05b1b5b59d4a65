"""`--help` lists every command once, by purpose, with its whole description."""

import re

import click
import pytest

from tray.cli.root import cli

CONTEXT = click.Context(cli)
VISIBLE = [name for name in cli.list_commands(CONTEXT) if not cli.get_command(CONTEXT, name).hidden]


def without_spaces(text):
    """Help is wrapped at spaces and after hyphens."""
    return "".join(text.split())


@pytest.mark.quick
def test_every_command_is_listed_once_and_the_everyday_ones_are_first(world):
    printed = world.cli("--help").stdout

    listed = re.findall(r"^  ([a-z][a-z-]*)  ", printed, re.M)

    assert sorted(listed) == VISIBLE
    assert "\nEvery day:\n  status " in printed and listed[0] == "status"


@pytest.mark.parametrize("columns", ["50", "80", "200"])
def test_no_description_is_cut_off(world, columns):
    printed = without_spaces(world.cli("--help", env={"COLUMNS": columns}).stdout)
    for_hosts = without_spaces(world.cli("hosts", "--help", env={"COLUMNS": columns}).stdout)

    for name in VISIBLE:
        first_sentence = " ".join(cli.get_command(CONTEXT, name).help.split()).partition(". ")[0]
        assert without_spaces(name + first_sentence) in printed
    assert without_spaces("add Check a host, and watch it from now on.") in for_hosts

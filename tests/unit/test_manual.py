"""The manual's links lead somewhere, and it names every command, option, setting and field."""

import re

import click
import pytest

from support.world import CHECKOUT
from tray.cli.root import COMMANDS_BY_PURPOSE, cli
from tray.model import json_format

PAGES = sorted(
    [*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/**/*.md"), *CHECKOUT.glob("tests/*/*.md")]
)
CONTEXT = click.Context(cli)
COMMANDS = [name for names in COMMANDS_BY_PURPOSE.values() for name in names]


def anchors_in(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def visible_options_of(command):
    parameters = cli.get_command(CONTEXT, command).params
    return [one for one in parameters if isinstance(one, click.Option) and not one.hidden]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(CHECKOUT)))
def test_every_link_leads_to_a_file_and_a_heading(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text()):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_in(target)):
            broken.append(link)

    assert broken == []


def test_every_page_that_the_source_names_exists():
    source = "".join(path.read_text() for path in CHECKOUT.glob("tray/**/*.py"))

    named = set(re.findall(r"docs/[\w/-]+\.md", source))

    assert named and [page for page in named if not (CHECKOUT / page).exists()] == []


@pytest.mark.parametrize("command", COMMANDS)
def test_the_list_of_commands_has_every_option(command):
    lines = (CHECKOUT / "docs/commands.md").read_text().splitlines()
    first_cells = [line.split("|")[1] for line in lines if line.startswith("| `")]
    usage = " ".join(cell for cell in first_cells if f"`{command}" in cell)

    assert usage
    for option in visible_options_of(command):
        is_common = option.opts in (["--json"], ["--host"])
        assert is_common or any(name in usage for name in option.opts), option.opts


def test_the_json_page_has_every_field():
    page = (CHECKOUT / "docs/json.md").read_text()

    fields = {*json_format.SESSION, *json_format.ABSENT, *json_format.OUTCOME}

    assert [field for field in fields if f"`{field}`" not in page] == []

"""The `hosts` commands."""

import click

from tray.base import paths
from tray.base.errors import Refused, TrayError
from tray.base.text import count
from tray.cli import tables
from tray.cli.common import json_option, print_json, say
from tray.hosts import commands, registry
from tray.hosts.ssh import Unreachable
from tray.model import json_format


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def hosts(context: click.Context, as_json: bool) -> None:
    """List, add and remove the machines that are watched over ssh."""
    if context.invoked_subcommand:
        return
    listed = registry.load()
    remotes = list(listed.remotes.values())
    rows = [
        {
            **registry.remote_json(remote),
            **json_format.host_json(now.hosts[0]),
            "sessions": len(now.sessions),
        }
        for remote, now in zip(remotes, commands.statuses(remotes), strict=True)
    ]
    if as_json:
        print_json(json_format.document(hosts=rows))
    elif not rows and not listed.mistakes:
        say("No hosts yet. Add one with: claude-tray hosts add NAME SSH-TARGET")
    elif rows:
        cells = (
            [row["name"], row["target"], row["state"], row.get("error") or str(row["sessions"])]
            for row in rows
        )
        tables.print_table(["HOST", "SSH TARGET", "STATE", "SESSIONS"], cells)
    if listed.mistakes:
        raise TrayError("\n".join(listed.mistakes))


@hosts.command()
@click.argument("name")
@click.argument("target", metavar="SSH-TARGET")
@click.option(
    "--command",
    default=paths.APP,
    metavar="PATH",
    help="Where claude-tray is on that host, if ssh's PATH does not have it.",
)
@json_option
def add(name: str, target: str, command: str, as_json: bool) -> None:
    """Check a host, and watch it from now on. Your ssh config, agent and jump hosts apply."""
    name, target, _ = remote = registry.Remote.checked(name, target, command)
    for known in registry.load().remotes.values():
        if known.name.lower() == name.lower() and known.target != target:
            raise Refused(f"{known.name} is {known.target} already; remove it first")
    try:
        now = commands.status(remote)
    except commands.NotInstalled as error:
        raise Refused(
            f"{name} was not added: {error}.\n{commands.fix_for_missing(remote)}"
        ) from None
    except Unreachable as error:
        raise Refused(f"{name} was not added: {error}") from None
    registry.save(name, remote)
    if as_json:
        print_json(
            json_format.document(
                hosts=[{**registry.remote_json(remote), **json_format.host_json(now.hosts[0])}]
            )
        )
    else:
        say(f"Added {name}, which runs {count(len(now.sessions), 'session')}.")
        say(f"To record them while this machine is away: claude-tray setup --systemd --host {name}")


@hosts.command()
@click.argument("name")
def remove(name: str) -> None:
    """Stop watching a host. Nothing changes on the host itself."""
    registry.save(name, None)
    say(f"Removed {name.strip()}.")

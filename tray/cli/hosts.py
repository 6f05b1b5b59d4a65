"""This module has the commands `hosts`, `hosts add` and `hosts remove`."""

import click

from tray.base import paths
from tray.base.errors import Refused, TrayError
from tray.base.text import count_noun
from tray.cli import tables
from tray.cli.common import json_option, print_json, say
from tray.hosts import commands, registry
from tray.hosts.registry import Remote
from tray.hosts.ssh import Unreachable
from tray.model import Snapshot, json_format


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def hosts(context: click.Context, as_json: bool) -> None:
    """List, add and remove the machines that are watched over ssh."""
    if context.invoked_subcommand:
        return
    registered = registry.load()
    remotes = list(registered.remotes.values())
    rows = [
        _host_json(remote, snapshot) | {"sessions": len(snapshot.sessions)}
        for remote, snapshot in zip(remotes, commands.fetch_statuses(remotes), strict=True)
    ]

    if as_json:
        print_json(json_format.document(hosts=rows))
    elif rows:
        tables.print_table(["HOST", "SSH TARGET", "STATE", "SESSIONS"], map(_table_cells, rows))
    elif not registered.errors:
        say("No hosts yet. Add one with: claude-tray hosts add NAME SSH-TARGET")
    if registered.errors:
        raise TrayError("\n".join(registered.errors))


@hosts.command(short_help="Check a host, and watch it from now on.")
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
    """Check a host, and watch it from now on.

    NAME is what you will call it. SSH-TARGET is what you give to ssh, such as me@example.org. Your
    ssh config, agent and jump hosts apply.
    """
    remote = Remote.validated(name, target, command)
    name = remote.name
    for known in registry.load().remotes.values():
        if known.name.lower() == name.lower() and known.target != remote.target:
            raise Refused(
                f"the name {known.name} is already used for {known.target}",
                advice=f"Choose another, or first run `{paths.APP} hosts remove {known.name}`.",
            )

    try:
        snapshot = commands.fetch_status(remote)
    except commands.NotInstalled as error:
        advice = commands.advice_for_missing_command(remote)
        raise Refused(f"{name} was not added: {error}.\n{advice}") from None
    except Unreachable as error:
        raise Refused(f"{name} was not added: {error}") from None
    registry.set_remote(name, remote)

    if as_json:
        print_json(json_format.document(hosts=[_host_json(remote, snapshot)]))
    else:
        say(f"Added {name}, which runs {count_noun(len(snapshot.sessions), 'session')}.")
        say(
            "To record its sessions while this machine is off, run: "
            f"claude-tray setup --systemd --host {name}"
        )


@hosts.command(short_help="Stop watching a host.")
@click.argument("name")
def remove(name: str) -> None:
    """Stop watching a host. Nothing changes on the host itself."""
    registry.set_remote(name, None)
    say(f"Removed {name.strip()}.")


def _host_json(remote: Remote, snapshot: Snapshot) -> json_format.Json:
    """Return a host's row from hosts.json, together with its state from its snapshot."""
    (host,) = snapshot.hosts
    return {**registry.remote_json(remote), **json_format.host_json(host)}


def _table_cells(row: json_format.Json) -> list[str]:
    """Return a host's row for the table. An error takes the place of the number of sessions."""
    return [row["name"], row["target"], row["state"], row.get("error") or str(row["sessions"])]

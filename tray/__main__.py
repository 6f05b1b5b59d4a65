"""The `claude-tray` command."""

import sys


def main() -> None:
    if sys.platform == "win32":
        sys.exit("claude-tray needs tmux, so on Windows it runs inside WSL. Install it there.")
    if sys.argv[1:] == ["hook"]:  # without the command line's imports: Claude Code is waiting
        from tray.ledger.hook import run  # noqa: PLC0415 - each is spared the other
    else:
        from tray.cli.root import run  # noqa: PLC0415 - each is spared the other
    run()


if __name__ == "__main__":
    main()

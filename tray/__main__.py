"""The `claude-tray` command."""

import sys


def main() -> None:
    if sys.platform == "win32":
        sys.exit("claude-tray needs tmux, so on Windows it runs inside WSL. Install it there.")
    if sys.argv[1:] == ["hook"]:  # ahead of the command line's imports: Claude Code is waiting
        from tray.ledger import hook

        return hook.run()
    from tray.cli import run_command_line

    return run_command_line()


if __name__ == "__main__":
    main()

"""The `claude-tray` command."""

import sys


def main() -> None:
    if sys.platform == "win32":
        sys.exit("claude-tray needs tmux, so on Windows it runs inside WSL. Install it there.")
    from tray.cli import run_command_line

    run_command_line()


if __name__ == "__main__":
    main()

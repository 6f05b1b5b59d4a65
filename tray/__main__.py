"""The `claude-tray` command."""

import gc
import sys


def main() -> None:
    if sys.platform == "win32":
        sys.exit("claude-tray needs tmux, so on Windows it runs inside WSL. Install it there.")
    gc.disable()  # imports make many objects and no garbage
    if sys.argv[1:] == ["hook"]:  # ahead of the command line's imports: Claude Code is waiting
        from tray.ledger import hook

        return hook.run()
    if sys.argv[1:] == ["status", "--json"]:  # status bars and scripts run this all day
        from tray.hosts.survey import print_and_exit

        return print_and_exit()
    from tray.cli import run_command_line

    gc.freeze()
    gc.enable()

    return run_command_line()


if __name__ == "__main__":
    main()

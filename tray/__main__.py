"""The `claude-tray` command."""

import gc
import sys


def main() -> None:
    if sys.platform == "win32":
        sys.exit("claude-tray needs tmux, so on Windows it runs inside WSL. Install it there.")
    gc.disable()  # imports make many objects and no garbage
    if sys.argv[1:] == ["hook"]:  # without the command line's imports: Claude Code is waiting
        from tray.ledger.hook import run  # noqa: PLC0415 - each is spared the other
    else:
        from tray.cli.root import run  # noqa: PLC0415 - each is spared the other
    gc.freeze()
    gc.enable()
    run()


if __name__ == "__main__":
    main()

"""The `claude-tray` command."""

import gc
import os
import sys


def main() -> None:
    if sys.platform == "win32":
        sys.exit("claude-tray needs tmux, so on Windows it runs inside WSL. Install it there.")
    gc.disable()  # imports make many objects and no garbage
    if sys.argv[1:] == ["hook"]:  # without the command line's imports: Claude Code is waiting
        from tray.ledger.hook import run  # noqa: PLC0415 - each is spared the other
    else:
        from tray.cli.root import run  # noqa: PLC0415 - each is spared the other

        if sys.platform == "darwin":
            _prepare_a_mac()
    gc.freeze()
    gc.enable()
    run()


def _prepare_a_mac() -> None:
    from tray.base import paths  # noqa: PLC0415 - macOS only
    from tray.store import migrations  # noqa: PLC0415 - as above

    os.environ.update(paths.wider_path())  # for all that we start
    # Not every command that edits the settings builds a Machine.
    migrations.take_over_settings(lambda message: print(message, file=sys.stderr))


if __name__ == "__main__":
    main()

"""This module is the entry point of the `claude-tray` command."""

import gc
import os
import sys

_OBJECTS_BETWEEN_COLLECTIONS = 20_000  # a scan makes thousands, and hardly any of them in cycles


def main() -> None:
    """Run the hook or the command line, and import only the one that is needed."""
    if sys.platform == "win32":
        sys.exit("claude-tray needs tmux, so on Windows it runs inside WSL. Install it there.")

    # Imports create many objects and no garbage, so collecting during them only wastes time.
    gc.disable()
    if sys.argv[1:] == ["hook"]:
        from tray.ledger.hook import run  # noqa: PLC0415 - the command line does not need the hook
    else:
        from tray.cli.root import run  # noqa: PLC0415 - imported here to keep the hook fast

        if sys.platform == "darwin":
            _prepare_macos()
    gc.freeze()  # later collections skip everything that has been imported
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    gc.enable()

    run()


def _prepare_macos() -> None:
    """Widen PATH, and link the settings from the folder where an earlier release kept them."""
    from tray.base import paths  # noqa: PLC0415 - needed only on macOS
    from tray.store import migrations  # noqa: PLC0415 - needed only on macOS

    os.environ.update(paths.extended_path_variable())  # inherited by every program that is started
    # A Machine does this too, but not every command that edits the settings builds one.
    migrations.migrate_legacy_settings(lambda message: print(message, file=sys.stderr))


if __name__ == "__main__":
    main()

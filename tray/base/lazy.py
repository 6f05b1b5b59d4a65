"""Public names that are imported on first use, so that a short command loads only what it needs."""

from collections.abc import Callable, Collection
from importlib import import_module


def exports(package: str, names: Collection[str], modules: str) -> Callable[[str], object]:
    """A module's `__getattr__`, which looks for each of `names` in these modules in turn."""

    def find(name: str) -> object:
        for module in modules.split() if name in names else ():
            found = getattr(import_module(f"{package}.{module}"), name, None)
            if found is not None:
                return found
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find

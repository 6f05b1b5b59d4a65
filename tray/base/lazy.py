"""This module lets a package import its public names on first use, to keep short commands fast."""

from collections.abc import Callable, Collection
from importlib import import_module


def exports(package: str, names: Collection[str], modules: str) -> Callable[[str], object]:
    """Return a module-level `__getattr__` (PEP 562) that imports a package's names on demand.

    `names` are the names that `package` exports. `modules` is one string that lists the modules
    which define them, separated by spaces and relative to `package`:

        __getattr__ = lazy.exports(__name__, __all__, "model judge.rules library")

    A lookup imports those modules from left to right, and stops at the first that has the name, so
    list the cheap ones first. An attribute whose value is None counts as missing. A name that is
    not in `names` raises AttributeError without importing anything.
    """

    def import_attribute(name: str) -> object:
        """Import modules until one has `name`, and return its value, or raise AttributeError."""
        if name in names:
            for module_name in modules.split():
                module = import_module(f"{package}.{module_name}")
                value = getattr(module, name, None)
                if value is not None:
                    return value
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return import_attribute

"""A package's public names, each imported when it is first used (PEP 562)."""

from collections.abc import Callable
from importlib import import_module


def exports(
    package: str, names: dict[str, list[str]]
) -> tuple[list[str], Callable[[str], object], Callable[[], list[str]]]:
    """The package's `__all__`, `__getattr__` and `__dir__`, from the names in each of its modules."""
    homes = {name: module for module, own in names.items() for name in own}

    def find(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{homes[name]}"), name)

    return sorted(homes), find, lambda: sorted(homes)

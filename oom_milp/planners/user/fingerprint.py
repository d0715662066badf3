"""What a user's function depends on, as digests, so that stored results can tell when it has changed.

A fingerprint has a part for the file that the function is in, and for each of the user's own modules that this file
imports, directly or not. Installed libraries do not count, nor do files that the function reads. Nothing is run.

A function object has one more part: its code, and the values that it carries or refers to. For a function in a script
or a notebook that part stands in place of the file, which also holds the call, and so changes with any option.
"""

from __future__ import annotations

import ast
import dis
import hashlib
import os
import site
import sys
import sysconfig
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, is_dataclass
from importlib.machinery import PathFinder
from importlib.util import resolve_name
from operator import attrgetter
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

Fingerprint = dict[str, str]  # a digest for each part, by the name that a message gives it

FUNCTION = "the function, or a value that it uses"
LIBRARIES = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    *site.getsitepackages(),
    site.getusersitepackages(),
)
PACKAGE = __name__.partition(".")[0]


def fingerprint(function: str | Callable[..., Any], directory: str | Path = ".") -> Fingerprint:
    """Of `module:function` or `file.py:function`, as seen from `directory`, or of any callable."""
    roots = [os.path.abspath(root) for root in (directory, *sys.path)]
    if not isinstance(function, str):
        reader = _Reader(roots)
        state = reader.state(function)
        return reader.files | {FUNCTION: state}
    place = function.rpartition(":")[0]
    if place.endswith(".py"):
        path = Path(roots[0], place)
        roots, place = [str(path.parent), *roots], path.stem
    reader = _Reader(roots, place.partition(".")[0])
    reader.add_module(place)
    return reader.files


def changed_parts(stored: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    """An edited file explains the parts that came or went with it, so those are named only if there is none."""
    edited = [name for name in stored if name in now and stored[name] != now[name]]
    return edited or sorted(stored.keys() ^ now.keys())


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


class _Reader:
    def __init__(self, roots: Sequence[str], named: str | None = None) -> None:
        self.roots, self.named = roots, named  # the package that an address names counts even if it is installed
        self.files: Fingerprint = {}
        self._modules: set[str] = set()
        self._known: dict[int, tuple[Any, str]] = {}  # holding each object keeps its id from being used again

    def add_module(self, name: str) -> None:
        """With the packages above it, and all that they import."""
        parts, places = name.split("."), self.roots
        for depth in range(1, len(parts) + 1):
            # Asked for a dotted name, the finder would need the parent to be imported.
            spec = PathFinder.find_spec(parts[depth - 1], places)
            if spec is None or parts[0] in (PACKAGE, "__main__"):
                return
            places, module = list(spec.submodule_search_locations or ()), ".".join(parts[:depth])
            if (spec.origin or places[0]).startswith(LIBRARIES) and parts[0] != self.named:
                return
            if spec.origin and module not in self._modules:
                self._modules.add(module)
                self._add_file(Path(spec.origin), parts[: depth if places else depth - 1])

    def _add_file(self, path: Path, package: list[str]) -> None:
        source = path.read_bytes()
        self.files["/".join([*package, path.name])] = digest(source)
        for name in _imports(source, ".".join(package)):
            self.add_module(name)

    def state(self, value: Any) -> Any:
        """Plain data that are the same in every process, as a pickle's bytes are not."""
        if value is None or isinstance(value, int | float | complex | str | bytes):
            return value
        if isinstance(value, tuple):
            return [self.state(item) for item in value]
        if isinstance(value, set | frozenset):
            return sorted(repr(self.state(item)) for item in value)
        if id(value) not in self._known:
            self._known[id(value)] = value, "a cycle"
            self._known[id(value)] = value, digest(repr(self.state(self._parts(value))).encode())
        return self._known[id(value)][1]

    def _parts(self, value: Any) -> Any:
        match value:
            case list():
                return tuple(value)
            case Mapping():
                return tuple(value.items())
            case ModuleType():
                self.add_module(value.__name__)
                return value.__name__
            case CodeType():
                for step in dis.get_instructions(value):
                    if step.opname == "IMPORT_NAME":
                        self.add_module(step.argval)
                return value.co_code, value.co_consts, value.co_names, value.co_varnames
            case MethodType():
                return value.__func__, value.__self__
            case FunctionType() | type():
                return self._definition(value)
            case staticmethod() | classmethod():
                return value.__func__
            case property():
                return value.fget
        if is_dataclass(value):  # without what it has cached
            return type(value), [getattr(value, field.name, None) for field in fields(value)]
        if hasattr(type(value), "recompile"):  # Numba's pickle differs in every process
            return value.py_func
        with suppress(Exception):  # such as a lock or an open file, which has no state to speak of
            recipe = value.__reduce_ex__(4)
            if isinstance(recipe, str):  # pickled by name, as a function under `functools.cache` is
                return recipe, getattr(value, "__wrapped__", None)
            return tuple(tuple(part) if isinstance(part, Iterator) else part for part in recipe)
        return type(value)

    def _definition(self, value: FunctionType | type) -> Any:
        module, name = value.__module__ or "", value.__qualname__
        self.add_module(module)
        with suppress(AttributeError, KeyError):
            if module != "__main__" and attrgetter(name)(sys.modules[module]) is value:
                return module, name  # its file says the rest
        if isinstance(value, type):
            members = {key: member for key, member in vars(value).items() if key[:2] != "__" or callable(member)}
            return name, value.__bases__, members
        used = {key: value.__globals__[key] for key in _globals_read(value.__code__) if key in value.__globals__}
        cells = []
        for cell in value.__closure__ or ():
            with suppress(ValueError):  # not yet assigned
                cells.append(cell.cell_contents)
        return value.__code__, value.__defaults__, value.__kwdefaults__, cells, used


def _globals_read(code: CodeType) -> Iterator[str]:
    yield from (step.argval for step in dis.get_instructions(code) if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _globals_read(inner)


def _imports(source: bytes, package: str) -> Iterator[str]:
    """Each name that may be a module. A file that is not Python source has none."""
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                with suppress(ImportError):  # relative, outside a package
                    base = resolve_name("." * node.level + (node.module or ""), package)
                    yield from (f"{base}.{alias.name}" for alias in node.names)

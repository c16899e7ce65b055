"""Digests of everything that a function's results depend on, to tell whether it has been edited.

A fingerprint has a component for each value that is reachable from the function: its code,
defaults, closure, globals, attributes, and the files that any of those name. A component's name is
its path, such as `function.solve.SLOPE`. A value that the function itself changes, such as a
counter or a cache, is volatile: its component has no digests, and is never compared.
"""

import inspect
import os
import sys
import sysconfig
import tempfile
from argparse import Namespace
from collections import deque
from functools import cached_property, partial, partialmethod
from hashlib import file_digest, sha256
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from .digests import (
    CONTAINER_TYPES,
    MAPPING_TYPES,
    compute_code_digests,
    compute_digest,
    describe_data,
    iter_code_objects,
    iter_operands,
)

Digests = dict[str, str]  # by representation: "value", "content", "source", or a version's bytecode
Fingerprint = dict[str, Digests]
Children = dict[str, Any]  # by the suffix that each adds to its parent's name

ROOT_NAME = "function"
CONTENT_SUFFIX = ".content"  # of the component for the content of a file
NONE_DIGESTS = {"value": compute_digest("None")}
MAX_COMPONENTS = 20_000  # the search is breadth first, so the most distant values are left out
MAX_ITEMISED_LENGTH = 100  # a longer container of plain data is one component
WRAPPER_ATTRIBUTES: dict[type, tuple[str, ...]] = {
    partial: ("func", "args", "keywords"),
    partialmethod: ("func", "args", "keywords"),
    MethodType: ("__func__", "__self__"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget",),
    cached_property: ("func",),
    np.vectorize: ("pyfunc", "otypes"),
}


def compute_fingerprint(function: Any, excluded_file: Path | None = None) -> Fingerprint:
    inspector = _Inspector(function, excluded_file)
    fingerprint: Fingerprint = {}
    # The values are held too, so that their ids cannot be reused.
    visited: dict[int, tuple[str, Any]] = {}
    queue = deque([(ROOT_NAME, function)])
    while queue and len(fingerprint) < MAX_COMPONENTS:
        name, value = queue.popleft()
        if id(value) in visited:
            fingerprint[name] = {"value": compute_digest(visited[id(value)][0])}
            continue
        fingerprint[name], children = inspector.inspect_value(value)
        if children and not isinstance(value, tuple | str):  # equal ones may be one object
            visited[id(value)] = (name, value)
        queue.extend((name + suffix, child) for suffix, child in children.items())
    return fingerprint


def find_changes(old: Fingerprint, new: Fingerprint) -> list[str]:
    """The components that both have, and that differ. Adding one also changes its parent."""
    changes = []
    for name, digests in new.items():
        old_digests = old.get(name, digests)
        representations = digests.keys() & old_digests.keys()
        if representations:
            is_changed = all(digests[key] != old_digests[key] for key in representations)
        elif digests and old_digests:
            # Code without source, from another version of Python, cannot be compared.
            is_changed = "value" in digests or "value" in old_digests
        else:
            is_changed = False
        if is_changed:
            changes.append(name)
    return changes


def merge_snapshots(snapshots: list[Fingerprint]) -> Fingerprint:
    """One fingerprint, in which the components that differ between snapshots are volatile."""
    merged: Fingerprint = {}
    volatile_names = []
    for snapshot in snapshots:
        volatile_names += find_changes(merged, snapshot)
        merged |= snapshot
    return mark_volatile(merged, volatile_names)


def mark_volatile(fingerprint: Fingerprint, names: list[str]) -> Fingerprint:
    prefixes = tuple(name + separator for name in names for separator in ".[")
    return {
        name: {} if name in names else digests
        for name, digests in fingerprint.items()
        if not name.startswith(prefixes)
    }


class _Inspector:
    """Gives the digests and the children of one value. A library's code counts by name only."""

    def __init__(self, function: Any, excluded_file: Path | None) -> None:
        self._excluded_file = excluded_file
        # The simulator's own package counts as the user's code, even if it is installed.
        self._own_package = _get_package(_unwrap_function(function))

    def inspect_value(self, value: Any) -> tuple[Digests, Children]:
        if isinstance(value, FunctionType) and not self._is_library(value):
            return compute_code_digests(value), self._find_references(value)
        if isinstance(value, str | PurePath):
            return self._inspect_text(str(value))
        description, children = self._describe_value(value)
        if not self._is_library(type(value)):
            children[".__class__"] = type(value)
        return {"value": compute_digest(description)}, children

    def _describe_value(self, value: Any) -> tuple[object, Children]:
        if isinstance(value, CONTAINER_TYPES):
            return _describe_container(value)
        if (description := describe_data(value)) is not None:
            return description, {}
        if type(value) in WRAPPER_ATTRIBUTES:
            names = WRAPPER_ATTRIBUTES[type(value)]
            return type(value).__name__, {f".{name}": getattr(value, name) for name in names}
        if isinstance(value, ModuleType):
            return value.__name__, {}
        if isinstance(value, type):
            return self._describe_class(value)
        if isinstance(value, FunctionType):  # a library's decorator may enclose the user's function
            enclosed = _read_closure(value) | vars(value)
            return value.__name__, {f".{k}": v for k, v in enclosed.items() if callable(v)}
        return self._describe_instance(value)

    def _inspect_text(self, text: str) -> tuple[Digests, Children]:
        """Any text may name a file. That can move, if its content stays the same."""
        path = Path(text)
        is_temporary = path.parent == Path(tempfile.gettempdir())  # each process has its own
        digests = {"value": compute_digest("temporary path" if is_temporary else repr(text))}
        if not _is_readable_file(text) or path.resolve() == self._excluded_file:
            return digests, {}
        content = path.name.encode()
        if not _is_in_installation(path):
            with path.open("rb") as stream:
                content = file_digest(stream, sha256).digest()
        return digests | {"content": compute_digest(content)}, {CONTENT_SUFFIX: content}

    def _describe_class(self, cls: type) -> tuple[object, Children]:
        if self._is_library(cls):
            return cls.__name__, {}
        children = {f".{name}": value for name, value in _read_class_attributes(cls).items()}
        return "class", children | {".__bases__": cls.__bases__}

    def _describe_instance(self, value: Any) -> tuple[object, Children]:
        cls = type(value)
        attributes = _read_instance_attributes(value)
        if not self._is_library(cls):
            inherited: dict[str, Any] = {}
            for base in reversed(cls.__mro__):
                inherited |= {} if self._is_library(base) else _read_class_attributes(base)
            attributes = inherited | attributes
            return "instance", {f".{name}": child for name, child in attributes.items()}
        is_namespace = cls in (SimpleNamespace, Namespace)
        if "__wrapped__" in attributes:  # a cache or a compiler, around the user's function
            attributes = {"__wrapped__": attributes["__wrapped__"]}
        elif hasattr(cls, "to_numpy"):  # a DataFrame's own attributes are mostly caches
            attributes = {"values": value.to_numpy(), "columns": [*getattr(value, "columns", [])]}
        elif _get_package(cls) in sys.stdlib_module_names and not is_namespace:
            attributes = {}  # loggers, locks and open files hold the state of the process
        else:  # docstrings and generated methods vary between versions of the library
            attributes = {
                key: child
                for key, child in attributes.items()
                if not key.startswith("__") and not _is_method_of(child, value)
            }
        name = value.__name__ if inspect.isbuiltin(value) or cls is np.ufunc else cls.__name__
        return name, {f".{key}": child for key, child in attributes.items()}

    def _find_references(self, function: FunctionType) -> Children:
        code = function.__code__
        global_names = map(str, iter_operands(code, "LOAD_GLOBAL", "LOAD_NAME"))
        references = {
            name: function.__globals__[name]
            for name in global_names
            if name in function.__globals__ and not name.startswith("__")
        }
        for name in map(str, iter_operands(code, "IMPORT_NAME")):
            references |= {name: sys.modules[name]} if name in sys.modules else {}
        references |= _read_closure(function) | vars(function)
        references["__defaults__"] = function.__defaults__
        references["__kwdefaults__"] = function.__kwdefaults__
        children = {f".{name}": references[name] for name in sorted(references)}
        attribute_names = {name for inner in iter_code_objects(code) for name in inner.co_names}
        children |= self._find_module_attributes(children, sorted(attribute_names))
        return children | _find_named_files(code, children)

    def _find_module_attributes(self, children: Children, names: list[str]) -> Children:
        """The attributes of the user's modules that the code can read, as in `helpers.solve`."""
        attributes = {}
        visited = set()
        queue = deque(children.items())
        while queue:
            suffix, module = queue.popleft()
            if not isinstance(module, ModuleType) or module in visited or self._is_library(module):
                continue
            visited.add(module)
            for name in names:
                if name in vars(module) and not name.startswith("__"):
                    attributes[f"{suffix}.{name}"] = vars(module)[name]
                    queue.append((f"{suffix}.{name}", vars(module)[name]))
        return attributes

    def _is_library(self, value: FunctionType | ModuleType | type) -> bool:
        if isinstance(value, FunctionType):  # functools.wraps overwrites __module__
            module_name = value.__globals__.get("__name__", "")
        else:
            module_name = value.__name__ if isinstance(value, ModuleType) else value.__module__
        package = module_name.partition(".")[0]
        filename = getattr(sys.modules.get(module_name), "__file__", None)
        if package == "__main__" or package == self._own_package not in sys.stdlib_module_names:
            return False
        if filename is None:
            return package in sys.stdlib_module_names
        return package == _get_package(_Inspector) or _is_in_installation(Path(filename))


def _find_named_files(code: CodeType, references: Children) -> Children:
    """The files that the code's text names, alone or within a directory that it refers to."""
    paths = {k: str(v) for k, v in references.items() if isinstance(v, str | PurePath)}
    words = []
    for constant in iter_operands(code, "LOAD_CONST"):
        for text in constant if isinstance(constant, tuple) else [constant]:
            words += [text, *text.split()] if isinstance(text, str) else []
    candidates = {f"[{word!r}]": word for word in words}
    directories = paths | candidates
    if "__file__" in iter_operands(code, "LOAD_GLOBAL"):
        directories[".__file__"] = str(Path(code.co_filename).parent)
    for suffix, directory in directories.items():
        if os.path.isdir(directory):  # noqa: PTH112 (Path.is_dir can raise)
            for word in [*words, *paths.values()]:
                if not _is_readable_file(word):
                    candidates[f"{suffix}[{word!r}]"] = str(Path(directory, word.lstrip("/")))
    return {suffix: path for suffix, path in candidates.items() if _is_readable_file(path)}


def _unwrap_function(function: Any) -> Any:
    while type(function) in WRAPPER_ATTRIBUTES:
        function = getattr(function, WRAPPER_ATTRIBUTES[type(function)][0])
    return inspect.unwrap(function)


def _get_package(value: Any) -> str:
    return str(getattr(value, "__module__", "")).partition(".")[0]


def _is_method_of(attribute: Any, instance: Any) -> bool:
    return isinstance(attribute, MethodType) and attribute.__self__ is instance


def _is_readable_file(text: str) -> bool:
    return os.path.isfile(text) and os.access(text, os.R_OK)  # noqa: PTH113 (Path.is_file can raise)


def _is_in_installation(path: Path) -> bool:
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    is_python = path == Path(sys.executable) or path.is_relative_to(sysconfig.get_path("stdlib"))
    return is_installed or is_python


def _read_closure(function: FunctionType) -> dict[str, Any]:
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            values[name] = cell.cell_contents
        except ValueError:  # the variable has not been assigned yet
            continue
    return values


def _read_class_attributes(cls: type) -> dict[str, Any]:
    """Python's own bookkeeping, such as `__firstlineno__`, is left out."""
    return {
        name: value
        for name, value in vars(cls).items()
        if not name.startswith("__") or (inspect.isfunction(value) and "annotate" not in name)
    }


def _read_instance_attributes(value: Any) -> dict[str, Any]:
    state: Any = object.__getstate__(value)  # None, the __dict__, or that and the slots
    parts = state if isinstance(state, tuple) else [state]
    return {name: child for part in parts for name, child in dict(part or {}).items()}


def _describe_container(container: Any) -> tuple[object, Children]:
    is_unordered = isinstance(container, set | frozenset)
    if is_unordered or len(container) > MAX_ITEMISED_LENGTH:
        description = describe_data(container)
        if is_unordered or description is not None:
            return description, {}
    items = list(
        container.items() if isinstance(container, MAPPING_TYPES) else enumerate(container)
    )
    keys = [describe_data(key) or index for index, (key, _) in enumerate(items)]
    return keys, {f"[{key}]": item for key, (_, item) in zip(keys, items, strict=True)}

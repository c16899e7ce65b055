"""Digests of code and of plain data that are the same in every process."""

import ast
import dis
import linecache
import platform
import warnings
from collections import deque
from collections.abc import Iterator
from copy import deepcopy
from datetime import date, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import lru_cache
from hashlib import sha256
from types import CodeType, FunctionType, MappingProxyType
from typing import Any

import numpy as np

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
MAPPING_TYPES = (dict, MappingProxyType)  # another Mapping may read its items from disk

SCALAR_TYPES = (type(None), int, str, bytes, range, slice, Decimal, Fraction, date, timedelta)
CONTAINER_TYPES = (list, tuple, deque, set, frozenset, *MAPPING_TYPES)
MANTISSA_BITS = 40  # the last bits of a computed float differ between machines


def compute_digest(content: object) -> str:
    return sha256(repr(content).encode(errors="backslashreplace")).hexdigest()[:32]


def compute_code_digests(function: FunctionType) -> dict[str, str]:
    """They ignore the function's name, docstring, comments and position in its file.

    Bytecode is always available, but only the source is comparable across versions of Python.
    """
    code = function.__code__
    bytecode = _describe_bytecode(code, function.__doc__)
    digests = {f"bytecode {platform.python_version()}": compute_digest(bytecode)}
    if source := _find_source(code):
        digests["source"] = compute_digest(source)
    return digests


def iter_code_objects(code: CodeType) -> Iterator[CodeType]:
    """`code` and that of every function defined inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from iter_code_objects(constant)


def iter_operands(code: CodeType, *operation_names: str) -> Iterator[object]:
    for inner_code in iter_code_objects(code):
        for instruction in dis.get_instructions(inner_code):
            if instruction.opname in operation_names:
                yield instruction.argval


def describe_data(value: Any) -> str | None:
    """Text that is the same in every process, or None if `value` is more than plain data."""
    if isinstance(value, np.generic) and not isinstance(value, np.inexact):
        return describe_data(value.item())
    if isinstance(value, Enum):
        return f"{value.name} {describe_data(value.value)}"
    if isinstance(value, SCALAR_TYPES):
        return repr(value)
    if isinstance(value, float | complex | np.inexact):
        return repr(_round_mantissa(np.array([value.real, value.imag])).tolist())
    if isinstance(value, np.ndarray):
        if value.dtype.hasobject:
            return describe_data(value.tolist())
        array = _round_mantissa(value) if value.dtype.kind == "f" else value
        return f"{value.dtype} {value.shape} {sha256(array.tobytes()).hexdigest()}"
    if not isinstance(value, CONTAINER_TYPES):
        return None
    items = list(value.items() if isinstance(value, MAPPING_TYPES) else value)
    try:
        parts = list(map(describe_data, items))
    except RecursionError:  # the container holds itself
        return None
    if None in parts:
        return None
    return compute_digest(sorted(map(str, parts)) if isinstance(value, set | frozenset) else parts)


def _round_mantissa(values: Any) -> Any:
    with np.errstate(over="ignore"):
        mantissas, exponents = np.frexp(np.asarray(values, dtype=float))
        return np.ldexp(np.round(np.ldexp(mantissas, MANTISSA_BITS)), exponents - MANTISSA_BITS)


def _describe_bytecode(code: CodeType, docstring: str | None = None) -> object:
    constants: list[object] = []
    for index, constant in enumerate(code.co_consts):
        if isinstance(constant, CodeType):
            constants.append(_describe_bytecode(constant))
        elif isinstance(constant, frozenset):  # its order differs between processes
            constants.append(sorted(map(repr, constant)))
        elif index > 0 or docstring is None or constant != docstring:
            constants.append(constant)
    names = (code.co_names, code.co_varnames, code.co_freevars)
    return code.co_code, code.co_exceptiontable, constants, names


def _find_source(code: CodeType) -> str | None:
    """The normalised source, only if it compiles to `code`: the file may have changed since."""
    linecache.checkcache(code.co_filename)
    nodes, compiled = _parse_file("".join(linecache.getlines(code.co_filename)))
    matches = [node for node in nodes if _locate_node(node) == (code.co_name, code.co_firstlineno)]
    if len(matches) != 1 or code not in compiled:
        return None
    node = deepcopy(matches[0])
    if not isinstance(node, ast.Lambda):
        node.name = "function"
        node.body = node.body[ast.get_docstring(node) is not None :]
    return ast.unparse(node)


def _locate_node(node: FunctionNode) -> tuple[str, int]:
    if isinstance(node, ast.Lambda):
        return "<lambda>", node.lineno
    return node.name, min(part.lineno for part in [node, *node.decorator_list])


@lru_cache(maxsize=64)
def _parse_file(source: str) -> tuple[list[FunctionNode], set[CodeType]]:
    try:
        with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
            tree = ast.parse(source)
            # A notebook compiles each statement separately, which gives other bytecode.
            modules = [tree, *(ast.Module([statement], []) for statement in tree.body)]
            compiled = [compile(module, "", "exec", dont_inherit=True) for module in modules]
    except (SyntaxError, ValueError):
        return [], set()
    nodes = [node for node in ast.walk(tree) if isinstance(node, FunctionNode)]
    return nodes, {code for module in compiled for code in iter_code_objects(module)}

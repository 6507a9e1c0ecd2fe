"""Fingerprints of Python objects, for checkpoints and cache keys.

Checkpoints store these strings, so any change to them needs a migration.
"""

import dis
import functools
import hashlib
import inspect
import site
import sys
import sysconfig
import uuid
from argparse import Namespace
from collections.abc import Iterator, Mapping, Set
from contextlib import suppress
from os import PathLike
from pickle import PickleError
from types import CodeType, FunctionType, SimpleNamespace
from typing import Any

import numpy as np
from scipy import sparse

# Levels of nesting: enough for any pipeline, and within Python's recursion limit.
_MAX_DEPTH = 60
# Characters. Longer text is hashed, or repeated references would grow it exponentially.
_MAX_LENGTH = 10_000
_LIBRARY_DIRECTORIES = (
    sysconfig.get_path("stdlib"),
    site.getusersitepackages(),
    *site.getsitepackages(),
)
_STORE_OPNAMES = {
    "STORE_ATTR",
    "STORE_DEREF",
    "STORE_GLOBAL",
    "STORE_SLICE",
    "STORE_SUBSCR",
}
_MUTATING_METHODS = {
    "add",
    "append",
    "clear",
    "extend",
    "insert",
    "pop",
    "setdefault",
    "update",
}
# Opcodes whose argument indexes a table of constants or names.
_TABLE_OPCODES = {*dis.hasconst, *dis.hasname}
_SCALAR_TYPES = (str, bytes, int, float, complex, range, slice, type(None), PathLike)
_DATA_TYPES = (*_SCALAR_TYPES, list, tuple, Mapping, Set, functools.partial)


def compute_fingerprint(value: object, *, in_process: bool = False) -> str:
    """Return a string that is equal for objects that compute the same result.

    An estimator is identified by its non-default parameters, and code from an installed
    library by its name, so that an upgrade changes nothing. The user's own code is
    identified by its bytecode and by the variables that it reads but does not write.

    By default the string is the same in every process. With `in_process`, functions and
    classes are identified by `id`, and an object that cannot be pickled is unique.
    """
    return Fingerprinter(in_process)(value)


class Fingerprinter:
    """One traversal of an object graph; see `compute_fingerprint`."""

    def __init__(self, in_process: bool) -> None:
        self._in_process = in_process
        self._depth = 0
        # Each object is described once, and kept so that its id is not reused.
        self._seen: dict[int, tuple[object, str]] = {}
        # The global and attribute names in the user's code that was described so far.
        self._referenced_names: set[str] = set()

    def __call__(self, value: object) -> str:
        if isinstance(value, np.generic):
            return repr(value if self._in_process else value.item())
        if isinstance(value, _SCALAR_TYPES):
            return repr(value)
        if id(value) in self._seen:
            return self._seen[id(value)][1]
        if self._depth > _MAX_DEPTH:
            return uuid.uuid4().hex if self._in_process else "..."
        self._seen[id(value)] = value, "..."  # placeholder for a reference cycle
        self._depth += 1
        text = (
            self._describe_container(value)
            or self._describe_callable(value)
            or self._describe_object(value)
        )
        self._depth -= 1
        text = text if len(text) <= _MAX_LENGTH else compute_digest(text)
        self._seen[id(value)] = value, text
        return text

    def _describe_fields(self, fields: Mapping[str, object]) -> str:
        return f"({', '.join(f'{k}={self(fields[k])}' for k in sorted(fields))})"

    def _describe_container(self, value: Any) -> str | None:
        if isinstance(value, list | tuple):
            text = ", ".join(map(self, value))
            return f"[{text}]" if isinstance(value, list) else f"({text})"
        if isinstance(value, Mapping):
            items = [f"{self(k)}: {self(v)}" for k, v in value.items()]
            return "{" + ", ".join(items if self._in_process else sorted(items)) + "}"
        if isinstance(value, Set):
            return "{" + ", ".join(sorted(map(self, value))) + "}"
        if sparse.issparse(value):
            return f"sparse{self((value.shape, *sparse.find(value)))}"
        if not hasattr(type(value), "__array__"):
            return None
        try:
            array = np.asarray(value)
        except (TypeError, RuntimeError):  # a tensor on a device, or with a gradient
            array = np.asarray(value.tolist())
        data = (
            self(array.tolist()).encode() if array.dtype.hasobject else array.tobytes()
        )
        labels = [getattr(value, name, None) for name in ("columns", "index")]
        if not self._in_process:  # a reloaded frame may have another index
            labels.pop()
        names = [self(list(label)) for label in labels if np.iterable(label)]
        return f"array({array.shape}, {array.dtype}, {compute_digest(data, *names)})"

    def _describe_callable(self, value: Any) -> str | None:
        if isinstance(value, functools.partial):
            return f"partial{self((value.func, value.args, value.keywords))}"
        if inspect.ismethod(value):
            self._referenced_names.add(value.__name__)
            return f"{self(value.__self__)}.{value.__name__}"
        is_named = inspect.isroutine(value) or isinstance(value, type | np.ufunc)
        if not (is_named or inspect.ismodule(value)):
            return None
        owner = getattr(value, "__self__", None)
        if owner is not None and not inspect.ismodule(owner):  # a built-in method
            return f"{self(owner)}.{value.__name__}"
        name = getattr(value, "__qualname__", getattr(value, "__name__", ""))
        if self._in_process:
            return f"{name}@{id(value)}"
        if inspect.ismodule(value):
            return name
        if is_library(value):
            # Use only the top-level package, since libraries move their modules.
            name = f"{_get_package_name(value)}.{name}"
            if "<" not in name:
                return name
        return f"{name}#{compute_digest(self._describe_code(value))}"

    def _describe_code(self, value: Any) -> str:
        """Describe the bytecode of a function or class, and the data that it reads."""
        if isinstance(value, type):
            members = {
                name: getattr(member, "fget", getattr(member, "__func__", member))
                for name, member in vars(value).items()
                if not name.startswith("__") or name in ("__init__", "__call__")
            }
            return self(value.__bases__) + self._describe_variables(
                members, self._find_written_attributes(value)
            )
        if not isinstance(value, FunctionType):  # compiled or cached
            return self(getattr(value, "__wrapped__", None))
        codes = list(_iter_code_objects(value.__code__))
        names = {name for code in codes for name in code.co_names}
        self._referenced_names |= names
        read_variables = (
            {} if is_library(value) else dict(_iter_read_globals(value, codes, names))
        )
        cells = zip(value.__code__.co_freevars, value.__closure__ or (), strict=True)
        for name, cell in cells:
            with suppress(ValueError):  # not yet assigned
                read_variables[name] = cell.cell_contents
        read_variables |= {
            f"default of {name}": default
            for name, default in _get_defaults(value).items()
            if name not in _find_written_names(value.__code__)
        }
        instructions = [
            (
                instruction.opname,
                instruction.argval
                if instruction.opcode in _TABLE_OPCODES
                else instruction.arg,
            )
            for code in codes
            for instruction in dis.get_instructions(code)
            if not (
                isinstance(instruction.argval, CodeType) or instruction.opname == "NOP"
            )
        ]
        return self(instructions) + self._describe_variables(
            read_variables, _find_written_names(value.__code__)
        )

    def _describe_variables(
        self, variables: Mapping[str, object], written: Set[str]
    ) -> str:
        """Describe the inputs in `variables`, without the outputs in `written`."""
        return self._describe_fields(
            {
                name: value
                for name, value in variables.items()
                if name not in written and self._is_input(value)
            }
        )

    def _is_input(self, value: object) -> bool:
        """Exclude library objects such as random generators and open files."""
        return (
            isinstance(value, _DATA_TYPES)
            or callable(value)
            or any(hasattr(value, a) for a in ("shape", "get_params"))
            or inspect.ismodule(value)
            or not is_library(type(value))
        )

    def _may_be_called(self, cls: type, method_name: str) -> bool:
        return not method_name.endswith("init__")

    def _find_written_attributes(self, cls: type) -> set[str]:
        """Return the attribute names that calls of a class's methods may write."""
        return {
            name
            for base in cls.__mro__
            for key, member in vars(base).items()
            if isinstance(member, FunctionType) and self._may_be_called(cls, key)
            for name in _find_written_names(member.__code__)
        } - _MUTATING_METHODS

    def _describe_object(self, value: Any) -> str:
        cls = type(value)
        if hasattr(value, "dist") and hasattr(value, "kwds"):  # frozen, from scipy
            keywords = self._describe_fields(value.kwds)
            return f"{self(value.dist)}{self(value.args)}{keywords}"
        if hasattr(value, "ppf") and hasattr(value, "shapes"):  # a scipy distribution
            tables = {k: v for k, v in vars(value).items() if hasattr(v, "shape")}
            return self(cls) + self._describe_fields(tables)
        if isinstance(value, np.random.RandomState):
            return f"RandomState{self(value.get_state())}"
        if cls.__name__ == "FrozenEstimator":  # include the fitted state
            fitted = value.estimator
            state = id(fitted) if self._in_process else _get_fitted_state(fitted)
            return f"Frozen({self(fitted)}, {compute_digest(self(state))})"
        if hasattr(value, "get_params"):
            fields = value.get_params(deep=False)
            if output := getattr(value, "_sklearn_output_config", None):
                fields["set_output"] = output
        elif getattr(value, "__dict__", None):
            fields = vars(value)
            if not (self._in_process or is_library(cls)):
                return self(cls) + self._describe_variables(
                    fields, self._find_written_attributes(cls)
                )
        else:
            try:  # pickling is the one public view of an extension type's state
                return self(cls) + self(value.__reduce_ex__(2)[1:3])
            except (TypeError, RuntimeError, PickleError):
                return self(cls) + (uuid.uuid4().hex if self._in_process else "")
        defaults = _compute_default_fingerprints(cls.__init__, self._in_process)
        texts = ((name, self(fields[name])) for name in sorted(fields))
        changed = (f"{k}={text}" for k, text in texts if text != defaults.get(k))
        return f"{self(cls)}({', '.join(changed)})"


def compute_digest(*parts: str | bytes) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part.encode() if isinstance(part, str) else part)
    return digest.hexdigest()[:16]


def _get_package_name(value: object) -> str:
    if isinstance(value, np.ufunc):  # only some releases give it a module
        return "numpy"
    return (getattr(value, "__module__", None) or "").partition(".")[0]


def is_library(value: object) -> bool:
    """Return whether a function, class or module belongs to an installed package."""
    package = value.__name__ if inspect.ismodule(value) else _get_package_name(value)
    package = package.partition(".")[0]
    if package in ("", "skdominance") or package in sys.builtin_module_names:
        return bool(package) or not isinstance(value, FunctionType)
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    return package != "__main__" and file.startswith(_LIBRARY_DIRECTORIES)


def _get_fitted_state(estimator: object) -> object:
    """Return the attributes of an estimator and of the estimators within it."""
    if isinstance(estimator, list | tuple):
        return list(map(_get_fitted_state, estimator))
    if hasattr(estimator, "get_params") and not isinstance(estimator, type):
        return {
            name: _get_fitted_state(value) for name, value in vars(estimator).items()
        }
    return estimator


def _get_defaults(function: object) -> dict[str, object]:
    if not isinstance(function, FunctionType):  # an extension's may have no signature
        return {}
    parameters = inspect.signature(function).parameters.values()
    return {p.name: p.default for p in parameters if p.default is not p.empty}


@functools.lru_cache(maxsize=256)
def _compute_default_fingerprints(init: object, in_process: bool) -> dict[str, str]:
    defaults = _get_defaults(init).items()
    return {
        name: compute_fingerprint(value, in_process=in_process)
        for name, value in defaults
    }


def _iter_code_objects(code: CodeType) -> Iterator[CodeType]:
    """Yield a function's code, then that of its lambdas and comprehensions."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iter_code_objects(constant)


def _iter_read_globals(
    function: FunctionType, codes: list[CodeType], names: Set[str]
) -> Iterator[tuple[str, object]]:
    """Yield the globals that a function reads, and its namespace attributes."""
    instructions = (
        instruction for code in codes for instruction in dis.get_instructions(code)
    )
    loaded = {
        instruction.argval
        for instruction in instructions
        if instruction.opname == "LOAD_GLOBAL"
    }
    for name in loaded & function.__globals__.keys():
        yield name, (value := function.__globals__[name])
        is_own_module = inspect.ismodule(value) and not is_library(value)
        if is_own_module or isinstance(value, Namespace | SimpleNamespace):
            yield from ((key, vars(value)[key]) for key in names & vars(value).keys())


def _find_written_names(function: CodeType) -> set[str]:
    """Return the variable and attribute names that `function` assigns or mutates."""
    names = set()
    for code in _iter_code_objects(function):
        instructions = [
            (instruction, instruction.positions)
            for instruction in dis.get_instructions(code)
        ]
        # In `a.b[i] = x` and `a.b.append(x)`, the loads of `a` and `a.b` have the same
        # source position as the write.
        write_positions = {
            (position.lineno, position.col_offset)
            for instruction, position in instructions
            if position
            and (instruction.opname in _STORE_OPNAMES or _is_mutator(instruction))
        }
        names |= {
            instruction.argval
            for instruction, position in instructions
            if position
            and (position.lineno, position.col_offset) in write_positions
            and isinstance(instruction.argval, str)
        }
        if code is function:  # its own variables, which inner functions may capture
            names -= set(code.co_cellvars)
    return names


def _is_mutator(instruction: dis.Instruction) -> bool:
    return (
        instruction.opname in ("LOAD_ATTR", "LOAD_METHOD")
        and instruction.argval in _MUTATING_METHODS
    )

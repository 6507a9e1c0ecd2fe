"""The package's numba decorators. Importing this module loads numba."""

from collections.abc import Callable
from functools import partial
from typing import ParamSpec, TypeVar

import numba

_P = ParamSpec("_P")
_R = TypeVar("_R")

#: Under NUMBA_DISABLE_JIT=1 the functions are interpreted, which is very slow.
IS_COMPILED = not numba.config.DISABLE_JIT  # type: ignore[attr-defined]

_compile = partial(
    numba.njit, nogil=True, error_model="numpy", fastmath=True, no_cfunc_wrapper=True
)
#: For functions that only compiled code calls: Python wrappers are slow to compile.
jit_internal = _compile(no_cpython_wrapper=True)
#: For internal functions that allocate nothing, and so need no reference counting.
jit_no_alloc = _compile(no_cpython_wrapper=True, _nrt=False)
#: For large functions with one caller, which would otherwise be optimised twice.
jit_inline = _compile(inline="always")


def jit_cached(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Compile `function` for calls from Python, with a disk cache if possible."""
    try:
        return _compile(cache=True)(function)
    except RuntimeError:  # no writable cache directory, as in a read-only container
        return _compile()(function)

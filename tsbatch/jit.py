"""The one way this package compiles a function with Numba.

Numba's own cache watches only the file that defines a function, so it runs stale code after an
edit to a callee or a constant elsewhere, and it raises at import when no folder is writable.
"""

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

_ROOT = Path(__file__).parents[1]
_IMPORT = re.compile(r"^from (tsbatch[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def jit(function: Function) -> Function:
    """Compile on first call, run without the GIL, and cache on disk wherever that is possible."""
    return _cached(function, nogil=True)


def jit_with_gil(function: Function) -> Function:
    """Like `jit`, for calls so short that regaining the GIL would take longer than the call."""
    return _cached(function, nogil=False)


def _cached(function: Function, nogil: bool) -> Function:
    dispatcher = numba.njit(function, nogil=nogil, error_model="numpy", no_cfunc_wrapper=True)
    with suppress(RuntimeError):  # no folder is writable
        dispatcher._cache = _SourceKeyedCache(function)
    return cast(Function, dispatcher)


def inline(function: Function) -> Function:
    """Mark a helper that only compiled code calls. LLVM inlines it, and its caller is cached."""
    register_jitable(error_model="numpy", forceinline=True, no_cfunc_wrapper=True)(function)
    return function


def subroutine(function: Function) -> Function:
    """Like `inline`, for a large helper. It has no reference counting, so cannot create arrays."""
    register_jitable(error_model="numpy", _nrt=False, no_cfunc_wrapper=True)(function)
    return function


class _SourceKeyedCache(FunctionCache):  # type: ignore[misc]
    def _index_key(self, signature: object, codegen: Any) -> object:
        return signature, codegen.magic_tuple(), _digest(self._py_func.__module__)

    def load_overload(self, signature: object, context: Any) -> object:
        # Numba would first import its whole compiler, and SciPy with it. Loading needs neither.
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)

    def save_overload(self, signature: object, compiled: object) -> None:
        with suppress(OSError):  # on a full disk, the next start simply compiles again
            super().save_overload(signature, compiled)


@cache
def _digest(module: str) -> str:
    """A hash of a module's source and of all that it imports from this package."""
    digest = hashlib.sha256()
    modules = [module]
    for name in modules:
        source = _source(name)
        digest.update(source.encode())
        for parent, members in _IMPORT.findall(source):
            imported = [parent, *(f"{parent}.{member}" for member in re.findall(r"\w+", members))]
            modules += [candidate for candidate in imported if candidate not in modules]
    return digest.hexdigest()


@cache
def _source(module: str) -> str:
    path = _ROOT.joinpath(*module.split("."))
    path = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    return path.read_text(encoding="utf-8") if path.is_file() else ""

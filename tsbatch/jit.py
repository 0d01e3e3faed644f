"""The one way this package compiles a function with Numba.

Numba's own cache watches only the file that defines a function, so it runs stale code after an
edit to a callee or a constant elsewhere. It also trusts damaged files, passes over a folder that
it can only read, and raises at import when no folder is writable.
"""

import hashlib
import inspect
import pickle
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import IndexDataCacheFile, NullCache, _CacheLocator
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.core.types import CompileResultWAP
from numba.extending import register_jitable
from numba.misc.appdirs import AppDirs

Function = TypeVar("Function", bound=Callable[..., Any])

_ROOT = Path(__file__).parents[1]
_IMPORT = re.compile(r"^from (tsbatch[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def jit(function: Function) -> Function:
    """Compile on first call, run without the GIL, and cache on disk wherever that is possible."""
    return _cached(function, nogil=True)


def jit_with_gil(function: Function) -> Function:
    """Like `jit`, for calls so short that regaining the GIL would take longer than the call."""
    return _cached(function, nogil=False)


def c_function(function: Callable[..., None], *types: Any) -> Any:
    """Compile at once. The result has the code's `address`, and keeps that code alive."""
    dispatcher: Any = _cached(function, nogil=True, no_cfunc_wrapper=False, _nrt=False)
    dispatcher.compile(types)
    return CompileResultWAP(dispatcher.overloads[types])


def _cached(function: Function, no_cfunc_wrapper: bool = True, **options: bool) -> Function:
    dispatcher = numba.njit(
        function, error_model="numpy", no_cfunc_wrapper=no_cfunc_wrapper, **options
    )
    if _source(function.__module__):  # without it, nothing would show that the code is stale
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


def cache_folder() -> Path | None:
    """The folder under which new code is saved, if any is writable."""
    writable, _ = _folders(Path(__file__))
    return writable[0].parent if writable else None


class _SourceKeyedCache(NullCache):  # type: ignore[misc]
    """An entry is machine code with a checksum, since damaged code would crash or be wrong."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._module, self._source = function.__module__, Path(inspect.getfile(function))
        line = function.__code__.co_firstlineno
        self._name = (
            f"{self._source.stem}.{function.__name__}-{line}.{sys.implementation.cache_tag}"
        )

    def load_overload(self, signature: object, context: Any) -> object:
        # Numba would first import its whole compiler, and SciPy with it. Loading needs neither.
        rtsys.initialize(context)
        key = self._key(signature, context.codegen())
        writable, read_only = _folders(self._source)
        for folder in (*writable[:1], *read_only):
            with self._index(folder) as index:
                checksum, code = index.load(key) or (None, b"")
                if checksum == _checksum(key, code):
                    return CompileResult._rebuild(context, *pickle.loads(code))
        return None

    def save_overload(self, signature: object, compiled: Any) -> None:
        writable, _ = _folders(self._source)
        if writable and not compiled.library.has_dynamic_globals:  # addresses of this process
            key, code = self._key(signature, compiled.codegen), dumps(compiled._reduce())
            with self._index(writable[0]) as index:
                index.save(key, (_checksum(key, code), code))

    def _key(self, signature: object, codegen: Any) -> str:
        return repr((signature, codegen.magic_tuple(), numba.__version__, _digest(self._module)))

    @contextmanager
    def _index(self, folder: Path) -> Iterator[Any]:
        """If the block fails, as with a damaged file or a full disk, the index starts afresh."""
        index = IndexDataCacheFile(str(folder), self._name, _digest(self._module))
        try:
            yield index
        except Exception:  # a damaged pickle can raise anything
            with suppress(OSError):
                index.flush()


def _checksum(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()


@cache
def _folders(source: Path) -> tuple[list[Path], list[Path]]:
    """Numba's cache folders for a source file, best first: the writable ones, and the others."""
    subfolder = _CacheLocator.get_suitable_cache_subpath(str(source))
    home = AppDirs("numba", appauthor=False).user_cache_dir
    folders = [source.parent / "__pycache__", Path(home, subfolder)]
    if numba.config.CACHE_DIR:
        folders.insert(0, Path(numba.config.CACHE_DIR, subfolder))
    writable: list[Path] = []
    for folder in folders:
        with suppress(OSError):
            if not writable:
                folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            writable.append(folder)
    return writable, [folder for folder in folders if folder not in writable]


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

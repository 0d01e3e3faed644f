"""What the CPU kernel needs to know of the processor that it is compiled for."""

from importlib import import_module

from numba.core import codegen, config

_TRIPLE = codegen.ll.get_process_triple()
_NAME = config.CPU_NAME or codegen.ll.get_host_cpu_name()
_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES

IS_X86 = _TRIPLE.startswith("x86_64")
HAS_SPARE_ADDERS = _NAME in ("znver4", "znver5") and "+avx512f" in _FEATURES
"""Whether vector additions have their own units, and so run in parallel with multiply-adds."""
_IS_ARM = _TRIPLE.startswith(("aarch64", "arm64"))


def _tile_shape() -> tuple[int, int, int]:
    """Lanes in a register, then the rows and registers per row that fill the register file."""
    if HAS_SPARE_ADDERS:
        return 16, 6, 3  # one register fewer per row, since pairing loads two rows of weights
    if "+avx512f" in _FEATURES:
        return 16, 6, 4
    if "+avx2" in _FEATURES:
        return 8, 6, 2
    if _IS_ARM:
        return 4, 5, 4
    return 4, 4, 2


def _has(feature: str) -> bool:
    return f"+{feature}" in _FEATURES.split(",")


def _has_dot_products() -> bool:
    if _IS_ARM:  # LLVM does not list this feature on every system
        return bool(import_module("numpy._core._multiarray_umath").__cpu_features__["ASIMDDP"])
    return _has("avx512vnni" if LANES == 16 else "avxvnni")


def _integer_bits() -> tuple[int, ...]:
    """NEON multiplies no more 16-bit integers at a time than floats, so it has only bytes."""
    if IS_X86:
        return (16, 8) if _has("avx512bw" if LANES == 16 else "avx2") else ()
    return (8,) if HAS_DOT_PRODUCTS else ()


LANES, TILE_ROWS, TILE_VECTORS = _tile_shape()
HAS_DOT_PRODUCTS = _has_dot_products()
"""Whether one instruction multiplies several integers and adds them to a sum."""
INTEGER_BITS = _integer_bits()
"""The sizes of integer that it multiplies faster than floats."""

"""Integer instructions: rounding floats to 16 or 8 bits, and summing their products in 32.

A *word* is 32 bits, and holds two or four such integers.
"""

from typing import Any

from llvmlite import binding, ir
from numba import types

from tsbatch.backends.cpu.host import HAS_DOT_PRODUCTS, HAS_SPARE_ADDERS, IS_X86, LANES
from tsbatch.backends.cpu.llvm.ir import (
    FLOATS,
    INTS,
    POINTER,
    VECTOR,
    call_builtin,
    in_order,
    lowered,
)

PAIRS_SHORTS = HAS_SPARE_ADDERS and HAS_DOT_PRODUCTS

_SHORTS = ir.VectorType(ir.IntType(16), 2 * LANES)
_BYTES = ir.VectorType(ir.IntType(8), 4 * LANES)
_OF_SHORTS, _OF_BYTES = (
    ("llvm.x86.avx512.pmaddw.d.512", "llvm.x86.avx512.pmaddubs.w.512")
    if LANES == 16
    else ("llvm.x86.avx2.pmadd.wd", "llvm.x86.avx2.pmadd.ub.sw")
)


def add_products(builder: Any, total: Any, x: Any, weights: Any, bits: int) -> Any:
    """Each lane of `total`, plus the products of the integers in that word of `x` and `weights`.

    On x86, bytes of `x` are unsigned. Without VNNI, two neighbouring products saturate at 16 bits.
    """

    def call(name: str, result: Any, operand: Any, *operands: Any) -> Any:
        return call_builtin(builder, name, result, *(builder.bitcast(a, operand) for a in operands))

    if not IS_X86:
        # In assembly, since LLVM may not know that the processor has the instruction.
        binding.initialize_native_asmparser()
        code = ".arch_extension dotprod\nsdot $0.4s, $1.16b, $2.16b"
        kind = ir.FunctionType(INTS, [FLOATS, FLOATS, INTS])
        return builder.asm(kind, code, "=w,w,w,0", [x, weights, total], False)
    if bits == 16 and PAIRS_SHORTS:  # sums of pairs may wrap around, and still end up exact
        return in_order(builder, "vpdpwssd", total, x, weights)
    if HAS_DOT_PRODUCTS:
        # No sum saturates, but LLVM would split the form that does not into two instructions.
        instruction = "vpdpwssds" if bits == 16 else "vpdpbusd"
        return call(f"llvm.x86.avx512.{instruction}.{32 * LANES}", INTS, INTS, total, x, weights)
    if bits == 8:
        x, weights = call(_OF_BYTES, _SHORTS, _BYTES, x, weights), _SHORTS([1] * 2 * LANES)
    return builder.add(total, call(_OF_SHORTS, INTS, _SHORTS, x, weights))


def add_shorts(builder: Any, a: Any, b: Any) -> Any:
    return builder.add(builder.bitcast(a, _SHORTS), builder.bitcast(b, _SHORTS))


@lowered(VECTOR, VECTOR, VECTOR, VECTOR)
def add_short_products(builder: Any, total: Any, a: Any, b: Any) -> Any:
    return builder.bitcast(add_products(builder, builder.bitcast(total, INTS), a, b, 16), FLOATS)


@lowered(types.float32, VECTOR)
def add_every_fourth_word(builder: Any, words: Any) -> Any:
    chosen = builder.and_(builder.bitcast(words, INTS), INTS([-1, 0, 0, 0] * (LANES // 4)))
    total = call_builtin(builder, f"llvm.vector.reduce.add.v{LANES}i32", INTS.element, chosen)
    return builder.bitcast(total, FLOATS.element)


def _store_low(bits: int) -> Any:
    """Store the low bits of each lane, as items from `index` on."""
    item = ir.IntType(bits)

    @lowered(types.void, POINTER, types.int64, VECTOR)
    def store(builder: Any, pointer: Any, index: Any, x: Any) -> None:
        low = builder.trunc(builder.bitcast(x, INTS), ir.VectorType(item, LANES))
        first = builder.gep(builder.bitcast(pointer, item.as_pointer()), [index])
        builder.store(low, builder.bitcast(first, low.type.as_pointer()), align=1)

    return store


store_shorts, store_bytes = _store_low(16), _store_low(8)


@lowered(VECTOR, VECTOR, VECTOR)
def product_or_zero(builder: Any, x: Any, factor: Any) -> Any:
    """Zero where `factor` is, even if `x` is NaN there."""
    zero = FLOATS(None)
    return builder.select(builder.fcmp_ordered("==", factor, zero), zero, builder.fmul(x, factor))


@lowered(VECTOR, VECTOR, VECTOR)
def larger_size(builder: Any, size: Any, x: Any) -> Any:
    """max(size, |x|), compared as integers, so that NaN counts as the largest."""
    other = builder.and_(builder.bitcast(x, INTS), INTS([0x7FFF_FFFF] * LANES))
    larger = call_builtin(
        builder, f"llvm.smax.v{LANES}i32", INTS, builder.bitcast(size, INTS), other
    )
    return builder.bitcast(larger, FLOATS)


@lowered(types.float32, VECTOR)
def largest_size(builder: Any, sizes: Any) -> Any:
    name, words = f"llvm.vector.reduce.smax.v{LANES}i32", builder.bitcast(sizes, INTS)
    return builder.bitcast(call_builtin(builder, name, INTS.element, words), FLOATS.element)

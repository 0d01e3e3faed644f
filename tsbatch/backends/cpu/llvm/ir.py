"""Writing LLVM code that compiled Python can call, on raw pointers and a vector type."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from tsbatch.backends.cpu.host import LANES

INT = ir.IntType(32)
FLOATS = ir.VectorType(ir.FloatType(), LANES)
INTS = ir.VectorType(INT, LANES)


class _VectorType(types.Type):  # type: ignore[misc]
    pass


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector_type: Any) -> None:
        super().__init__(manager, vector_type, FLOATS)


VECTOR = _VectorType(f"float32x{LANES}")
POINTER = types.CPointer(types.float32)


def lowered(result: Any, *parameters: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make `emit(builder, *values)` callable from compiled code. Numbers widen to vectors."""

    def decorate(emit: Callable[..., Any]) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            def convert(value: Any, given: Any, wanted: Any) -> Any:
                if wanted == VECTOR and given != VECTOR:
                    return splat(builder, context.cast(builder, value, given, types.float32))
                return context.cast(builder, value, given, wanted)

            packed = cgutils.unpack_tuple(builder, values[0])
            converted = map(convert, packed, signature.args[0], parameters)
            return emit(builder, *converted) or context.get_dummy_value()

        def call(typing_context: Any, *given: Any) -> Any:
            return result(types.StarArgTuple.from_types(given)), lower

        return intrinsic(call)

    return decorate


def call_builtin(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def splat(builder: Any, scalar: Any) -> Any:
    first = builder.insert_element(FLOATS(None), scalar, INT(0))
    return builder.shuffle_vector(first, first, INTS(None))


def pointer_to(builder: Any, address: Any) -> Any:
    return builder.inttoptr(address, ir.FloatType().as_pointer())


def vector_at(builder: Any, pointer: Any, index: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [index]), FLOATS.as_pointer())


def word_in(builder: Any, table: Any, index: Any) -> Any:
    return builder.load(builder.gep(builder.inttoptr(table, table.type.as_pointer()), [index]))


def fmuladd(builder: Any, a: Any, b: Any, c: Any) -> Any:
    # Not llvm.fma, which becomes a slow library call on a processor without the instruction.
    return call_builtin(builder, f"llvm.fmuladd.v{LANES}f32", FLOATS, a, b, c)

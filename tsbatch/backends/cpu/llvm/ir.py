"""Writing LLVM code that compiled Python can call, on raw pointers and a vector type."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from tsbatch.backends.cpu.host import LANES

INT = ir.IntType(32)
FLOATS = ir.VectorType(ir.FloatType(), LANES)
INTS = ir.VectorType(INT, LANES)


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, element: Any, machine_type: Any) -> None:
        super().__init__(f"{element}x{machine_type.count}")
        self.element, self.machine_type = element, machine_type


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector_type: VectorType) -> None:
        super().__init__(manager, vector_type, vector_type.machine_type)


VECTOR = VectorType(types.float32, FLOATS)
POINTER = types.CPointer(types.float32)


def lowered(result: Any, *parameters: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make `emit(builder, *values)` callable from compiled code.

    A number widens to a vector, and an array stands for a pointer to its first item.
    """

    def decorate(emit: Callable[..., Any]) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            def convert(value: Any, given: Any, wanted: Any) -> Any:
                if isinstance(given, types.Array):
                    return context.make_array(given)(context, builder, value).data
                if isinstance(wanted, VectorType) and given != wanted:
                    number = context.cast(builder, value, given, wanted.element)
                    return splat(builder, number, wanted.machine_type)
                return context.cast(builder, value, given, wanted)

            packed = cgutils.unpack_tuple(builder, values[0])
            converted = map(convert, packed, signature.args[0], parameters)
            return emit(builder, *converted) or context.get_dummy_value()

        def typed(typing_context: Any, *given: Any) -> Any:
            return result(types.StarArgTuple.from_types(given)), lower

        return intrinsic(typed)

    return decorate


@intrinsic  # type: ignore[untyped-decorator]
def call(typing_context: Any, address: Any, *arguments: Any) -> Any:
    """Call the C function at an address. It returns nothing, and takes these very types."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        given = cgutils.unpack_tuple(builder, values[1])
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in given])
        builder.call(builder.inttoptr(values[0], kind.as_pointer()), given)
        return context.get_dummy_value()

    return types.void(address, types.StarArgTuple.from_types(arguments)), lower


def define_arithmetic(vector: VectorType) -> None:
    """Give a vector type + - * /, with vectors and with numbers."""

    def define(symbol: Callable[..., Any], instruction: str) -> None:
        apply = lowered(vector, vector, vector)(getattr(ir.IRBuilder, instruction))
        overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if vector in (a, b) else None)

    for name, instruction in {
        "add": "fadd",
        "sub": "fsub",
        "mul": "fmul",
        "truediv": "fdiv",
    }.items():
        define(getattr(operator, name), instruction)
        define(getattr(operator, f"i{name}"), instruction)


def call_builtin(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def splat(builder: Any, scalar: Any, vector: Any = FLOATS) -> Any:
    first = builder.insert_element(vector(None), scalar, INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(INT, vector.count)(None))


def pointer_to(builder: Any, address: Any) -> Any:
    return builder.inttoptr(address, ir.FloatType().as_pointer())


def vector_at(builder: Any, pointer: Any, index: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [index]), FLOATS.as_pointer())


def word_in(builder: Any, table: Any, index: Any) -> Any:
    return builder.load(builder.gep(builder.inttoptr(table, table.type.as_pointer()), [index]))


def in_order(builder: Any, instruction: str, total: Any, a: Any, b: Any) -> Any:
    """An x86 multiply-add that stays in its place. LLVM would hoist loads, and spill the sums."""
    binding.initialize_native_asmparser()
    kind = ir.FunctionType(total.type, [a.type, b.type, total.type])
    return builder.asm(kind, f"{instruction} $1, $2, $0", "=v,v,v,0,~{memory}", [a, b, total], True)


def fmuladd(builder: Any, a: Any, b: Any, c: Any) -> Any:
    # Not llvm.fma, which becomes a slow library call on a processor without the instruction.
    return call_builtin(builder, f"llvm.fmuladd.v{LANES}f32", FLOATS, a, b, c)

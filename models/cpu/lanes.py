"""A Numba type for a run of floats that fills a few SIMD registers, with `load`, `store`, `spread`, +, - and *.

Numba vectorizes simple loops, but will not keep a block of sums in registers, which a matrix product needs.
"""

import operator
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

# Six runs of sums and one operand must fit: 32 registers of 16 floats with AVX-512, else 16 of 8 or 32 of 4.
WIDTH = 64 if binding.get_host_cpu_features().get("avx512f") else 16
_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__(f"Lanes{WIDTH}")


_LANES = _Lanes()
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), _VECTOR.as_pointer())


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """From a contiguous float32 array, at a flat index that is not checked."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, *values), align=4, typ=_VECTOR)

    return _LANES(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, array, *values[:2]), align=4)

    return types.none(array, types.intp, _LANES), emit


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Ask for a cache line that will be read soon. The index may lie beyond the array."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, whole = _address(context, builder, array, *values), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, whole, whole, whole])
        # For reading, into the second level, as data.
        builder.call(builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind), [address, *map(whole, (0, 2, 1))])

    return types.none(array, types.intp), emit


@intrinsic
def spread(_: Any, number: Any) -> Any:
    """One number in every lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.insert_element(_VECTOR(ir.Undefined), values[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))

    return _LANES(types.float32), emit


def _define(operation: Any, instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return getattr(builder, instruction)(*values, flags=["contract"])

        return _LANES(_LANES, _LANES), emit

    overload(operation)(lambda a, b: (lambda a, b: apply(a, b)) if a == b == _LANES else None)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")

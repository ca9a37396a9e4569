"""A few numbers that a kernel handles in one instruction. Importing this loads numba.

The compiler vectorises only long loops, and a loop over a chain's states is short. These are LLVM's own vectors, which
it fits to any processor. ``width`` is a tuple, whose length is known when a kernel compiles. A place counts through a
C-contiguous array as if it were flat, and nothing checks it.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.extending import intrinsic as _intrinsic
from numba.extending import models, register_model  # type: ignore[attr-defined]

Code: TypeAlias = Any  # A type or a value inside the compiler, which has no annotations.
Typed: TypeAlias = tuple[Code, Callable[..., Code]]  # A signature, and what writes its instructions.
WIDEST = 16
intrinsic: Callable[[Callable[..., Typed]], Code] = _intrinsic  # A call leaves out the first argument.
_INDEX = ir.IntType(32)
_FUSED = ("contract",)  # With no leave to reorder, the kernel decides what waits for what.


class Lanes(types.Type):
    """So many float64 numbers."""

    def __init__(self, count: int) -> None:
        self.count, self.vector = count, ir.VectorType(ir.DoubleType(), count)
        super().__init__(f"Lanes({count})")  # type: ignore[no-untyped-call]


register_model(Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.vector))


def _places(places: list[int]) -> Code:
    return ir.Constant(ir.VectorType(_INDEX, len(places)), places)


def _repeated(builder: Code, value: Code, count: int) -> Code:
    one = builder.insert_element(ir.VectorType(value.type, count)(ir.Undefined), value, _INDEX(0))
    return builder.shuffle_vector(one, one, _places([0] * count))


def _pointer(context: Code, builder: Code, kind: Code, array: Code, at: Code, target: Code) -> Code:
    assert kind.layout == "C"
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [at]), target.as_pointer())


def _larger(builder: Code, one: Code, other: Code) -> Code:
    return builder.select(builder.fcmp_ordered(">", one, other), one, other)


@intrinsic
def repeated(_: Code, value: Code, width: Code) -> Typed:
    """One value in every lane."""
    return Lanes(len(width))(types.float64, width), lambda _, builder, __, x: _repeated(builder, x[0], len(width))


@intrinsic
def load(_: Code, array: Code, at: Code, width: Code) -> Typed:
    """The numbers from this place on."""
    kind = Lanes(len(width))

    def write(context: Code, builder: Code, signature: Code, arguments: Code) -> Code:
        return builder.load(_pointer(context, builder, array, arguments[0], arguments[1], kind.vector), align=8)

    return kind(array, types.intp, width), write


@intrinsic
def entry(_: Code, held: Code, array: Code, start: Code, i: Code) -> Typed:
    """Entry i of the row that begins at ``start``, in every lane.

    Lanes below the ``WIDEST`` must hold that whole row, and give it sooner than memory would.
    """

    def write(context: Code, builder: Code, signature: Code, arguments: Code) -> Code:
        if held.count < WIDEST:
            return _repeated(builder, builder.extract_element(arguments[0], arguments[3]), held.count)
        place = builder.add(arguments[2], arguments[3])
        value = builder.load(_pointer(context, builder, array, arguments[1], place, ir.DoubleType()))
        return _repeated(builder, value, held.count)

    return held(held, array, types.intp, types.intp), write


@intrinsic
def store(_: Code, array: Code, at: Code, lanes: Code) -> Typed:
    """Write the lanes from this place on, as floats or as counts to suit the array."""

    def write(context: Code, builder: Code, signature: Code, arguments: Code) -> None:
        vector = ir.VectorType(context.get_data_type(array.dtype), lanes.count)
        values = arguments[2] if vector == lanes.vector else builder.fptoui(arguments[2], vector)
        builder.store(values, _pointer(context, builder, array, arguments[0], arguments[1], vector), align=1)

    return types.void(array, types.intp, lanes), write


def _by_lane(write: Callable[..., Code]) -> Code:
    def typed(_: Code, one: Code, other: Code) -> Typed:
        return one(one, other), lambda _, builder, __, arguments: write(builder, *arguments)

    return intrinsic(typed)


def _across(write: Callable[..., Code]) -> Code:
    def typed(_: Code, lanes: Code) -> Typed:
        def halved(_: Code, builder: Code, __: Code, arguments: Code) -> Code:
            (x,), size = arguments, lanes.count
            while size := size // 2:
                x = write(
                    builder, *(builder.shuffle_vector(x, x, _places([*range(at, at + size)])) for at in (0, size))
                )
            return builder.extract_element(x, _INDEX(0))

        return types.float64(lanes), halved

    return intrinsic(typed)


plus = _by_lane(lambda builder, one, other: builder.fadd(one, other, flags=_FUSED))
times = _by_lane(lambda builder, one, other: builder.fmul(one, other, flags=_FUSED))
over = _by_lane(lambda builder, one, other: builder.fdiv(one, other, flags=_FUSED))
larger = _by_lane(_larger)
total = _across(lambda builder, one, other: builder.fadd(one, other, flags=_FUSED))
largest = _across(_larger)


@intrinsic
def if_above(_: Code, one: Code, other: Code, yes: Code, no: Code) -> Typed:
    """Each lane of ``yes`` where ``one`` is above ``other``, and of ``no`` elsewhere."""

    def write(_: Code, builder: Code, __: Code, arguments: Code) -> Code:
        return builder.select(builder.fcmp_ordered(">", *arguments[:2]), *arguments[2:])

    return yes(one, other, yes, no), write

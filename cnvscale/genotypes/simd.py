"""A 512-bit SIMD type for Numba kernels, with one bit per *lane*. It fills one cache line or AVX-512 register.

Numba unrolls a loop over eight words and then does not vectorize it, so the vector operations are written in
portable LLVM IR. Bit `b` of word `w` is lane `64 w + b`. Arithmetic operators act on each word separately.
A *row* is one such vector in a C-contiguous array of 64-bit values. Row indices are not bounds-checked.

A *counter* is bit-sliced: row b holds bit b of every lane's count. Incrementing 512 counts costs two operations for
each bit in use, and a counter with enough rows cannot overflow.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import carray, types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from cnvscale.arrays import Array, inlined

WORDS = 8
LANES = 64 * WORDS

Lanes = Any
"""The vector type, for annotations. Its values exist only inside kernels."""

_WORD = ir.IntType(64)
_VECTOR = ir.VectorType(_WORD, WORDS)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_lanes = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def allocate_rows(row_count: int) -> Array:
    """Return an uninitialized uint64 array of shape (row_count, WORDS), with each row aligned to a cache line."""
    words = np.empty((row_count + 1) * WORDS, np.uint64)
    first = -words.ctypes.data % 64 // 8
    return words[first : first + row_count * WORDS].reshape(row_count, WORDS)


def _get_row_address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [arguments[1]])


@intrinsic
def load(_: Any, rows: Any, row: Any) -> Any:
    """Return `rows[row]` as a vector."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_get_row_address(context, builder, signature, arguments), align=8)

    return _lanes(rows, types.intp), generate


@intrinsic
def store(_: Any, rows: Any, row: Any, value: Any) -> Any:
    """Write the vector `value` to `rows[row]`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _get_row_address(context, builder, signature, arguments), align=8)

    return types.void(rows, types.intp, _lanes), generate


@intrinsic
def prefetch(_: Any, rows: Any, row: Any) -> Any:
    """Prefetch the first cache line of `rows[row]` for reading. The array may have any type and row stride."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array = context.make_array(signature.args[0])(context, builder, arguments[0])
        offset = builder.mul(arguments[1], builder.extract_value(array.strides, 0))
        address = builder.gep(builder.bitcast(array.data, cgutils.voidptr_t), [offset])
        read_access, max_locality, data_cache = (cgutils.int32_t(flag) for flag in (0, 3, 1))
        function_type = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        builder.call(function, [address, read_access, max_locality, data_cache])

    return types.void(rows, types.intp), generate


@intrinsic
def broadcast_word(_: Any, word: Any) -> Any:
    """Return a vector with `word` in all eight words: 0 clears every lane and -1 sets every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), arguments[0], cgutils.int32_t(0))
        return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, WORDS)(None))

    return _lanes(types.int64), generate


@intrinsic
def has_set_lane(_: Any, value: Any) -> Any:
    """Return whether any lane of `value` is set."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        flags = builder.bitcast(builder.icmp_unsigned("!=", arguments[0], _VECTOR(None)), ir.IntType(WORDS))
        return builder.icmp_unsigned("!=", flags, flags.type(0))

    return types.boolean(_lanes), generate


@intrinsic
def bit_length(_: Any, number: Any) -> Any:
    """Return the bit length of `number` as an unsigned 64-bit integer, like `int.bit_length`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.sub(_WORD(64), builder.ctlz(arguments[0], cgutils.false_bit))

    return types.int64(types.int64), generate


@intrinsic
def add_floats(_: Any, left: Any, right: Any) -> Any:
    """Add two vectors, with each word interpreted as a float64."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        floats = (builder.bitcast(vector, ir.VectorType(ir.DoubleType(), WORDS)) for vector in arguments)
        return builder.bitcast(builder.fadd(*floats), _VECTOR)

    return _lanes(_lanes, _lanes), generate


def _define_operator(symbol: Callable[[Any, Any], Any], instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments)

        return _lanes(_lanes, _lanes), generate

    @overload(symbol, strict=False)
    def select_implementation(left: Any, right: Any) -> Any:
        return (lambda left, right: apply(left, right)) if left == right == _lanes else None


for _name in ("and_", "or_", "xor", "add", "sub", "mul"):
    _define_operator(getattr(operator, _name), _name)
_define_operator(operator.lshift, "shl")
_define_operator(operator.rshift, "lshr")

LOW_BITS = 8
"""The number of low-order rows of a counter that stay in registers."""


@intrinsic
def _allocate_stack_rows(_: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(cgutils.alloca_once(builder, ir.ArrayType(_VECTOR, LOW_BITS)), _WORD.as_pointer())

    return types.CPointer(types.uint64)(), generate


@inlined
def allocate_low_counter() -> Array:
    """Return LOW_BITS uninitialized rows on the stack, which the compiler promotes to registers."""
    return carray(_allocate_stack_rows(), (LOW_BITS, WORDS))


@inlined
def copy_rows(source: Array, target: Array) -> None:
    """Copy the first LOW_BITS rows of `source` to `target`."""
    for bit in range(LOW_BITS):
        store(target, bit, load(source, bit))


@inlined
def update_counter(counter: Array, first: int, stop: int, lanes: Lanes, direction: Lanes) -> Lanes:
    """Increment the counts of `lanes` where `direction` is clear, and decrement them where it is set.

    Update only the bits `first:stop`, and return the lanes with a carry or borrow out of them.
    """
    for bit in range(first, stop):
        previous = load(counter, bit)
        store(counter, bit, previous ^ lanes)
        lanes = lanes & (previous ^ direction)
    return lanes


@inlined
def add_pair(counter: Array, bit: int, first: Lanes, second: Lanes) -> Lanes:
    """Add two vectors to one row of the counter, as a carry-save adder, and return the lanes with a carry."""
    previous, odd = load(counter, bit), first ^ second
    store(counter, bit, previous ^ odd)
    return (first & second) | (previous & odd)


@inlined
def find_lanes_at_least(low_counter: Array, counter: Array, bit_count: int, bound: int) -> Lanes:
    """Return the lanes whose count is at least `bound` < 2 ** bit_count. `low_counter` holds the low LOW_BITS bits."""
    result = broadcast_word(-1)
    for bit in range(LOW_BITS):
        result = _compute_majority(result, load(low_counter, bit), broadcast_word((bound >> bit & 1) - 1))
    for bit in range(LOW_BITS, bit_count):
        result = _compute_majority(result, load(counter, bit), broadcast_word((bound >> bit & 1) - 1))
    return result


@inlined
def _compute_majority(first: Lanes, second: Lanes, third: Lanes) -> Lanes:
    return (first & second) | (third & (first | second))


@inlined
def get_lane_count(counter: Array, bit_count: int, lane: int) -> int:
    """Return the count of one lane, from the first `bit_count` rows of `counter`."""
    count = 0
    for bit in range(bit_count):
        count |= (np.int64(counter[bit, lane >> 6]) >> (lane & 63) & 1) << bit  # type: ignore[assignment]
    return count

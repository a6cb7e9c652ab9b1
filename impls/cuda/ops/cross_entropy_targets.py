"""The targets of cross_entropy: reading one, and a kernel that checks and counts them all.

Kernels read int64 and int32 targets alike as 32-bit words, so that one variant serves both.
"""

from typing import NamedTuple

import numpy as np

from ..backends import device, read, write
from ..kernel import Data, Index, Scratch, Value, Words
from ..precision import ONE, ZERO, Precision
from ..skeletons import load_state, over_rows, state_size
from ..steps import Fold, Steps
from ..tensor import INT32, Tensor

IGNORED = -1


class Targets(NamedTuple):
    """Fields that every kernel of cross_entropy has."""

    target: Tensor
    words: int
    ignore_index: int
    classes: int


class TallyArgs(NamedTuple):
    out: Data  # With `summed`, it gets the sum of the `terms` over the divisor.
    terms: Scratch
    summed: int
    divisor: Scratch
    invalid: Index
    mean: int
    target: Words
    words: int
    ignore_index: int
    classes: int


def targets_of(target: Tensor, ignore_index: int, classes: int) -> Targets:
    words = target.dtype.itemsize // INT32.itemsize
    shape, strides = (target.size, words), (target.strides[0] * words, 1)
    return Targets(
        Tensor(target.buffer, target.offset, shape, strides, INT32), words, ignore_index, classes
    )


@device
def _target(args: Value, row: int) -> Value:
    low, high = read(args.target, (row, 0)), read(args.target, (row, args.words - 1))
    return np.int64(low) if args.words == 1 else np.int64(high) << 32 | np.int64(np.uint32(low))


@device
def label_of(args: Value, row: int) -> Value:
    """A row's target, or IGNORED for an invalid one too, so that no kernel indexes by that."""
    target = _target(args, row)
    valid = (target != args.ignore_index) & (target >= 0) & (target < args.classes)
    return np.int64(target if valid else IGNORED)


def _tally(precision: Precision) -> Steps:
    """The state is the number of targets that count, the number that are invalid, and the loss."""
    widen, narrow, add, divide = precision.widen, precision.narrow, precision.add, precision.divide
    zero, floats = precision.zero, state_size(precision.zero)

    @device
    def fetch(args: TallyArgs, row: Value, at: Value) -> Value:
        loss = load_state((args.terms, at[2] * floats), zero) if args.summed else zero
        return _target(args, at[2]), loss

    @device
    def term(args: TallyArgs, row: Value, values: Value) -> Value:
        target, loss = values
        counted = ZERO if target == args.ignore_index else ONE
        return counted, ZERO if 0 <= target < args.classes else counted, loss

    @device
    def conclude(args: TallyArgs, row: Value, at: Value, state: Value) -> None:
        divisor = state[0] if args.mean else ONE
        write(args.divisor, 0, divisor)
        write(args.invalid, 0, np.int64(state[1]))
        if args.summed:  # With no target to count, a mean is 0 / 0.
            write(args.out, 0, narrow(divide(state[2], widen(divisor))))

    merge = device(lambda args, a, b: (a[0] + b[0], a[1] + b[1], add(a[2], b[2])))
    return Steps(fetch=fetch, fold=Fold((ZERO, ZERO, zero), term, merge), conclude=conclude)


TALLY = over_rows("cross_entropy_tally", TallyArgs, _tally, only_wide=True)

"""The kernels of hsigmoid_loss. An *entry* is one step of one sample's path: sample·L + step."""

from typing import NamedTuple

import numpy as np

from ....spec.ops.hsigmoid_loss import LOGIT_LIMIT
from ..backends import device, exp, log1p, read, write
from ..kernel import Data, Index, Scratch, Value
from ..precision import ONE, ZERO, Precision
from ..skeletons import over_items, over_rows
from ..steps import Steps, summing


class TraceArgs(NamedTuple):
    label: Index
    path: Index
    code: Index
    nodes: Index  # [N, L], holding `rows` past the end of a path.
    bits: Index
    lengths: Index
    invalid: Index
    custom: int
    width: int
    rows: int
    classes: int


class LogitArgs(NamedTuple):
    x: Data
    w: Data
    bias: Data
    pre_out: Data
    nodes: Index
    bits: Index
    terms: Scratch  # Each entry's loss, or in the backward pass the loss's slope.
    rows: int
    has_bias: int
    backward: int


class InputGradArgs(NamedTuple):
    w: Data
    out_grad: Data
    grad: Data
    nodes: Index
    lengths: Index
    slopes: Scratch


class TableGradArgs(NamedTuple):
    x: Data  # Absent for the bias, whose input is 1.
    out_grad: Data
    grad: Data
    entries: Index
    starts: Index
    slopes: Scratch
    has_x: int
    width: int


@device
def _trace(args: TraceArgs, sample: int) -> None:
    """Write out a sample's path, in either tree. No later kernel can index outside w."""
    leaf = np.int64(0)
    if not args.custom:
        label = read(args.label, sample)
        if 0 <= label < args.classes:
            leaf = label + args.classes
        else:
            write(args.invalid, 0, 1)
    length = np.int64(0)
    for step in range(args.width):
        if args.custom:
            node, bit = read(args.path, (sample, step)), read(args.code, (sample, step))
        else:
            node, bit = (leaf >> (step + 1)) - 1, (leaf >> step) & 1
        live = length == step and node >= 0
        if live and node >= args.rows:
            write(args.invalid, 0, 1)
        elif live:
            length += 1
        write(args.nodes, (sample, step), node if length > step else args.rows)
        write(args.bits, (sample, step), bit if length > step else 0)
    write(args.lengths, sample, length)


@device
def _softplus(z: Value) -> Value:
    return (z if z > 0 else ZERO) + log1p(exp(-abs(z)))


def _logits(precision: Precision) -> Steps:
    """A row is an entry, and runs along the features."""
    widen, narrow, add = precision.widen, precision.narrow, precision.add
    multiply = precision.multiply

    @device
    def start(args: LogitArgs, at: Value, length: int) -> Value:
        node = read(args.nodes, at[:2])
        return node, length if node < args.rows else 0

    @device
    def fetch(args: LogitArgs, node: int, at: Value) -> Value:
        return read(args.x, (at[0], at[2])), read(args.w, (node, at[2]))

    @device
    def conclude(args: LogitArgs, node: int, at: Value, dot: Value) -> None:
        if args.has_bias and node < args.rows:
            dot = add(dot, widen(read(args.bias, node)))
        z = narrow(dot)
        z = np.float64(LOGIT_LIMIT if z > LOGIT_LIMIT else -LOGIT_LIMIT if z < -LOGIT_LIMIT else z)
        # softplus(z) - z is softplus(-z), and sigmoid(z) - 1 is -sigmoid(-z), without cancelling.
        sign = ONE if read(args.bits, at[:2]) == 0 else -ONE
        if args.backward:
            write(args.terms, at[:2], sign / (1 + exp(-sign * z)))
        else:
            write(args.terms, at[:2], _softplus(sign * z))
            write(args.pre_out, at[:2], _softplus(z))

    term = device(lambda args, node, pair: multiply(widen(pair[0]), widen(pair[1])))
    return Steps(fetch=fetch, start=start, fold=summing(precision, term), conclude=conclude)


def _input_gradient(precision: Precision) -> Steps:
    """A row is a feature of a sample, and runs along the sample's path."""
    widen, narrow, multiply = precision.widen, precision.narrow, precision.multiply

    @device
    def fetch(args: InputGradArgs, row: Value, at: Value) -> Value:
        entry = (at[0], at[2])
        return read(args.slopes, entry), read(args.w, (read(args.nodes, entry), at[1]))

    @device
    def conclude(args: InputGradArgs, row: Value, at: Value, total: Value) -> None:
        write(args.grad, at[:2], narrow(multiply(total, widen(read(args.out_grad, at[0])))))

    start = device(lambda args, at, length: (at[0], read(args.lengths, at[0])))
    term = device(lambda args, row, pair: multiply(widen(pair[0]), widen(pair[1])))
    return Steps(fetch=fetch, start=start, fold=summing(precision, term), conclude=conclude)


def _table_gradient(precision: Precision) -> Steps:
    """A row is an element of w or bias, and runs along the entries that visit its node."""
    real, widen, narrow = precision.real, precision.widen, precision.narrow
    multiply = precision.multiply

    @device
    def start(args: TableGradArgs, at: Value, length: int) -> Value:
        first = read(args.starts, at[0])
        return first, read(args.starts, at[0] + 1) - first

    @device
    def fetch(args: TableGradArgs, first: int, at: Value) -> Value:
        entry = read(args.entries, first + at[2])
        sample = entry // args.width
        x = read(args.x, (sample, at[1])) if args.has_x else real(1)
        return read(args.slopes, entry), read(args.out_grad, sample), x

    @device
    def term(args: TableGradArgs, first: int, values: Value) -> Value:
        return multiply(multiply(widen(values[0]), widen(values[1])), widen(values[2]))

    @device
    def conclude(args: TableGradArgs, first: int, at: Value, total: Value) -> None:
        write(args.grad, at[:2], narrow(total))

    fold = summing(precision, term)
    return Steps(fetch=fetch, start=start, fold=fold, conclude=conclude, batch=4)


TRACE = over_items("hsigmoid_trace", TraceArgs, _trace, ("int64",))
LOGITS = over_rows("hsigmoid_logits", LogitArgs, _logits)
INPUT_GRADIENT = over_rows("hsigmoid_input_grad", InputGradArgs, _input_gradient)
TABLE_GRADIENT = over_rows("hsigmoid_table_grad", TableGradArgs, _table_gradient)

"""The structures that the planner and the kernels share.

A call's elements divide into slices, each of which has one norm. A *panel* is a group of slices
that one thread takes from start to finish, and a *sweep* visits a panel in two-dimensional *tiles*.
"""

import ctypes

from .pointers import Real, Word, struct_view

# Operands. The first five have an element for each of the tensor's, the next three one a slice.
X, Y, OTHER, RESULT, OPPOSITE, OUT_GRAD, OUT, TOTAL, HANDOVER = range(9)
TILED, STRIDED = 5, 8
# The norms' operands with an element for each column.
WEIGHT, BIAS, WEIGHT_GRAD, BIAS_GRAD = range(STRIDED, STRIDED + 4)

# A cursor holds an address for each strided operand, then the extents of the current tile.
ROWS, COLUMNS, UNUSED = 8, 9, 10
CURSOR_WORDS = 11

# An axis is its size, block, number of blocks and extent in the cursor, then its strides.
SIZE, BLOCK, BLOCKS, EXTENT, STRIDES = range(5)
AXIS_WORDS = STRIDES + STRIDED

# A panel's arrays of one float64 a slice. The loops read the first four; see terms.py.
A, B, C, D, NORM, SAVED, PACKED = range(7)
ARRAYS = 8  # softmax_rows.py names them in its own way.

# A task's sums down the columns: the two gradients, and both again scaled out of overflow's reach.
WEIGHT_SUM, BIAS_SUM, SHRUNK_SUMS = range(3)
COLUMN_SUMS = 4
HEADER = 64  # The bytes before them, whose first word says whether the task was careful.

RUN = 512  # The elements of a row that are summed in sequence before they join its sums.

# What a sweep does beside reading.
SUMS, WRITES = 1, 2


def fields(words: str, reals: str = "", **arrays: int) -> list[tuple[str, type]]:
    fields: list[tuple[str, type]] = [(name, Word) for name in words.split()]
    fields += [(name, Real) for name in reals.split()]
    return fields + [(name, Word * length) for name, length in arrays.items()]


class Plan(ctypes.Structure):
    """All that follows from a call's shapes, strides, dtype and attributes."""

    _fields_ = fields(
        # The addresses of kernels.
        "task program measure sweep part transfer copy reduce_loop map_loop any_loop pool "
        # The C library's feclearexcept and fetestexcept, and the flags that show a loss of range.
        "clear_flags test_flags range_flags "
        # The arithmetic.
        "reduce_kind map_kind format paired degree unsigned careful "
        # The division of the work.
        "axes kept_axes reduced_axes panels tasks tiles parts period by_column slice_step "
        "streaming gapless "
        # One thread's scratch space, in bytes. `span` is the length of a panel's array.
        # A transposed tile that is one block of a result is streamed there from the `outbox`.
        "span seat_bytes totals sums buffer_pitch outbox",
        # An exponent is the sum of its two halves. A sum outside [least, most] is not trusted.
        "order_high order_low root_high root_low slope_high slope_low least most "
        "epsilon lower upper sign",
        pitches=TILED,
        steps=TILED,
        buffers=TILED,
        slice_strides=STRIDED,
        # How far ahead a sweep prefetches each input, and the pitch at which it does.
        read_leads=RESULT,
        write_leads=RESULT,
        fetch_pitches=RESULT,
    )


class RowPlan(ctypes.Structure):
    """The plan of a fused operator, whose loop takes every step on one tile before the next."""

    _fields_ = Plan._fields_ + fields(
        # The addresses of kernels.
        "plain_task plain_run fast_loop exponentials rescale project fold "
        # The offset of a thread's rows of intermediates, and the size of a task's column sums.
        "cache cache_pitch partial_bytes columns centred "
        # Whether the intermediates are kept in the result instead.
        "in_place "
        # The norms' weight and bias.
        "weight_format weight_step weight_copy bias_format bias_step bias_copy "
        # The loss.
        "samples target_size target_step ignore_index reduction",
        "smoothing inverse_columns",
    )


class Panel(ctypes.Structure):
    """The panel that a thread is working on, at the start of its scratch space."""

    _fields_ = fields(
        "plan operands threads width arrays sums kind action "
        # For the fused norms: whether this is the careful attempt, the task's sums down the
        # columns, and the rows added since those were last folded.
        "careful partials unfolded",
        cursor=CURSOR_WORDS,
    )


class Tile(ctypes.Structure):
    """A loop's argument: rows that are contiguous, and at least one vector long in memory."""

    _fields_ = fields(
        "plan kind rows columns arrays sums logarithms",
        data=TILED,
        pitches=TILED,
        cursor=CURSOR_WORDS,
        upcoming=RESULT,
        staged_from=RESULT,
        staged_shape=RESULT,
    )


# A thread's scratch space starts with its panel, its tile and two logarithms for a run.
TILE_OFFSET, LOGARITHMS_OFFSET = 192, 512
ARRAYS_OFFSET = LOGARITHMS_OFFSET + 16 * RUN
assert ctypes.sizeof(Panel) <= TILE_OFFSET <= LOGARITHMS_OFFSET - ctypes.sizeof(Tile)

as_plan, as_row_plan, as_panel, as_tile = map(struct_view, (Plan, RowPlan, Panel, Tile))

"""The paths of hsigmoid_loss, and the division of its work.

`trace` checks the indices and writes each sample's path as steps, 2·node + bit, with -1 past its
end. Every later kernel reads those alone. The weight gradient sorts the steps by node, so that one
thread sums each row of it, in the order of the samples.
"""

import ctypes

from .compiling import inline
from .launching import OUT_OF_MEMORY
from .pointers import free, malloc, struct_view, words
from .records import fields
from .threads import distribute

# Operands. WORK is the workspace, and the meaning of the last two depends on the kernel.
WORK, X, W, BIAS, OUT_GRAD, FIRST, SECOND = range(7)
LABEL, PATH, CODE = X, W, BIAS
OUT, PRE_OUT = FIRST, SECOND
X_GRAD = FIRST
W_GRAD, BIAS_GRAD, SPARSE_ROWS = FIRST, SECOND, SECOND + 1

BAD_INDEX = 1
CHUNK = 256  # The steps through one node that are gathered at a time.
_DIGIT = 9
BUCKETS = 1 << _DIGIT


class Tree(ctypes.Structure):
    """All that follows from a call's shapes, strides and dtype. Strides are in bytes."""

    _fields_ = fields(
        "pool copy sample_task node_task combine samples features depth nodes classes tasks block "
        "x_pitch x_step w_pitch w_step bias_step grad_step label_step "
        "path_pitch path_step code_pitch code_step "
        # Offsets in the workspace, which starts with the steps.
        "slopes_at order_at spare_at starts_at "
        # A thread's scratch space has a vector, two rows, two blocks of steps, and then terms.
        "row_bytes block_bytes terms_at seat_bytes",
        "limit",
    )


class Job(ctypes.Structure):
    _fields_ = fields("tree operands groups")


as_tree, as_job = struct_view(Tree), struct_view(Job)


def trace(address: int, table: int, threads: int) -> int:
    tree, operands = as_tree(address), words(table)
    for i in range(tree.samples):
        steps = words(operands[WORK] + 8 * i * tree.depth)
        length = 0
        if operands[PATH]:
            path, code = operands[PATH] + i * tree.path_pitch, operands[CODE] + i * tree.code_pitch
            while length < tree.depth:
                node = words(path + length * tree.path_step)[0]
                if node < 0:
                    break
                if node >= tree.nodes:
                    return BAD_INDEX
                steps[length] = 2 * node + (words(code + length * tree.code_step)[0] != 0)
                length += 1
        else:
            label = words(operands[LABEL] + i * tree.label_step)[0]
            if not 0 <= label < tree.classes:
                return BAD_INDEX
            leaf = label + tree.classes
            while leaf >> length > 1:
                steps[length] = (leaf >> length) - 2
                length += 1
        for j in range(length, tree.depth):
            steps[j] = -1
    return 0


@inline
def _run(address: int, table: int, threads: int, kernel: int, groups: int) -> int:
    tree = as_tree(address)
    scratch = malloc(192 + threads * tree.seat_bytes)
    if not scratch:
        return OUT_OF_MEMORY
    home = (scratch + 63) & -64
    job = as_job(home)
    job.tree, job.operands, job.groups = address, table, groups
    distribute(tree.pool, threads, kernel, home, tree.tasks)
    free(scratch)
    return 0


def over_samples(address: int, table: int, threads: int) -> int:
    """The forward pass or, given OUT_GRAD, the slopes at the logits and x's gradient."""
    return _run(address, table, threads, as_tree(address).sample_task, 0)


def over_nodes(address: int, table: int, threads: int) -> int:
    """The gradients of w and bias, after `group`. Rows that no path visits are not written."""
    tree = as_tree(address)
    return _run(
        address, table, threads, tree.node_task, words(words(table)[WORK] + tree.starts_at)[0]
    )


def group(address: int, table: int, threads: int) -> int:
    """Sort the live steps by node, stably, and return the number of distinct nodes.

    The starts table gets that number, then where each node's steps begin, then where all end.
    """
    tree, work = as_tree(address), words(table)[WORK]
    steps, starts = words(work), words(work + tree.starts_at)
    passes = 0
    while tree.nodes - 1 >> (_DIGIT * passes) > 0 and _DIGIT * (passes + 1) < 64:
        passes += 1
    source, target = work + tree.order_at, work + tree.spare_at
    if passes & 1:
        source, target = target, source
    count = 0
    for step in range(tree.samples * tree.depth):
        words(source)[count] = step
        count += steps[step] >= 0
    for digit in range(passes):
        shift, mask = 1 + _DIGIT * digit, (1 << _DIGIT) - 1
        buckets = min(mask, 2 * tree.nodes >> shift) + 1
        for bucket in range(buckets + 1):
            starts[bucket] = 0
        for k in range(count):
            starts[(steps[words(source)[k]] >> shift & mask) + 1] += 1
        for bucket in range(buckets):
            starts[bucket + 1] += starts[bucket]
        for k in range(count):
            step = words(source)[k]
            bucket = steps[step] >> shift & mask
            words(target)[starts[bucket]] = step
            starts[bucket] += 1
        source, target = target, source
    groups, previous = 0, -1
    for k in range(count):
        node = steps[words(source)[k]] >> 1
        starts[groups + 1] = k
        groups += node != previous
        previous = node
    starts[0], starts[groups + 1] = groups, count
    return groups

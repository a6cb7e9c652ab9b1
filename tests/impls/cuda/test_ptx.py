"""Kernels compile, with the signatures that their launches use, into PTX that is fit to be fast.

Compiling takes a few seconds for each variant, so each kernel is compiled here in one variant, and
the kernels take turns over the dtypes. scripts/cuda-ptx holds every variant to the same checks.
"""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np
import pytest
from numba import cuda

from opconform.impls.cuda.backends import gpu, read, write
from opconform.impls.cuda.kernel import COPY_RANK, KERNELS, Data, Kernel, Reach, Variant
from opconform.impls.cuda.offline import architectures, assemble, compile_ptx
from opconform.impls.cuda.skeletons import Count
from opconform.impls.cuda.tensor import FLOAT32, Tensor

WIDE_LOAD = re.compile(r"ld\.global(\.nc)?\.(v4\.[ubf]32|v2\.[ubf]64)")
WIDE_STORE = re.compile(r"st\.global\.(v4\.[ubf]32|v2\.[ubf]64)")
# These keep one value for each row, and so have no packets to store.
REDUCTIONS = re.compile(r"p_norm_(?!grad)|dist_(?!grad.*held)|cross_entropy(_smoothed)?(_held)?$")
# Held kernels whose formulas differ little from those of others, or that test_sass.py compiles.
LEFT_OUT = re.compile(r"(dist_.*|.*_(count|sum|smoothed|power)|p_norm_extreme|(layer_)?norm)_held")


def chosen_variants():
    for turn, kernel in enumerate(KERNELS.values()):
        if not LEFT_OUT.match(kernel.name):
            yield kernel, kernel.variants[(7 * turn + 1) % len(kernel.variants)]
    yield from ((KERNELS["hardtanh"], variant) for variant in KERNELS["hardtanh"].variants)


def instructions(ptx):
    return Counter(re.findall(r"^\s+(?:@!?%p\d+ )?([a-z][a-z0-9]*(?:\.\w+)+)\s", ptx, re.MULTILINE))


def float64_arithmetic(ptx):
    """What computes in float64. Loading an attribute and narrowing it does not."""
    moving = ("ld.", "st.", "mov.", "selp.", "cvt.rn.f32.f64")
    return {name for name in instructions(ptx) if "f64" in name and not name.startswith(moving)}


def packet_loops(ptx):
    """The text of the shortest loop around each 128-bit load."""
    labels = {found[1]: found.start() for found in re.finditer(r"^(\$\w+):", ptx, re.MULTILINE)}
    jumps = [
        (labels[found[1]], found.end()) for found in re.finditer(r"bra(?:\.uni)?\s+(\$\w+)", ptx)
    ]
    for load in WIDE_LOAD.finditer(ptx):
        around = [(end - start, start, end) for start, end in jumps if start < load.start() < end]
        yield ptx[slice(*min(around)[1:])]


def sample_parameters(kernel):
    tensor = Tensor(0, 0, (2, 3), (3, 1), FLOAT32)
    samples = {"int": 1, "float": 1, "dims": (1,) * COPY_RANK}
    return [[samples.get(kind, tensor) for kind in kinds] for kinds in kernel.kinds]


def check(kernel, variant, ptx):
    used = instructions(ptx)
    assert ".local" not in ptx
    assert ".extern" not in ptx
    assert not [name for name in used if name.startswith(("call", "atom", "red."))]
    assert any(name.startswith("st.global") for name in used)
    assert ("shfl.sync.bfly" in ptx) == ("bar." in ptx or "barrier" in ptx)
    assert ("barrier.cluster" in ptx) == (variant.reach is Reach.CLUSTER)

    entry = ptx[ptx.index(".entry") :].partition(")")[0]
    passed, _ = gpu.flatten(kernel, sample_parameters(kernel))
    assert re.findall(r"\.param \.(\w+)", entry) == [
        {int: "u64", float: "f64"}[type(value)] for value in passed
    ]

    reads = not kernel.name.endswith("grad_count")  # The gradient of order 0 is all zeros.
    assert bool(WIDE_LOAD.search(ptx)) == (variant.packed and reads)
    stores = not REDUCTIONS.match(kernel.name) and variant.reach is not Reach.FOLD
    assert bool(WIDE_STORE.search(ptx)) == (variant.packed and stores)
    # A held kernel has no loop over packets. test_sass.py counts its instructions.
    if variant.packed and variant.dtype != np.float64 and not variant.reach:
        for loop in packet_loops(ptx):
            assert not float64_arithmetic(loop)


@pytest.mark.parametrize(
    ("kernel", "variant"),
    dict.fromkeys(chosen_variants()),
    ids=lambda value: value.name if isinstance(value, Kernel) else str(value),
)
def test_kernel_compiles_to_lean_ptx_that_assembles(kernel, variant):
    ptx = compile_ptx(kernel, variant)
    check(kernel, variant, ptx)
    for architecture in architectures(variant):
        assert assemble(ptx, architecture).startswith(b"\x7fELF")


def test_the_checks_notice_a_float64_literal_and_a_local_array(monkeypatch):
    class Args(NamedTuple):
        x: Data

    def careless(count, args):
        table = cuda.local.array(64, np.float32)
        for i in range(count.items):
            table[i] = read(args.x, i) / 0.3
        write(args.x, 0, table[cuda.threadIdx.x])

    monkeypatch.setattr("opconform.impls.cuda.kernel.KERNELS", {})
    kernel = Kernel("careless", (Count, Args), lambda variant: careless)
    ptx = compile_ptx(kernel, Variant(FLOAT32, FLOAT32))
    assert ".local" in ptx
    assert "div.rn.f64" in float64_arithmetic(ptx)

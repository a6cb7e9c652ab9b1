"""Every kernel compiles, with the signature that its launch uses, into PTX fit to be fast."""

import re
from collections import Counter
from functools import cache
from types import SimpleNamespace
from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest

pytest.importorskip("numba_cuda")

from numba import config, cuda

if config.ENABLE_CUDASIM:
    pytest.skip("the simulator cannot compile", allow_module_level=True)

from opconform.impls.cuda.backends import gpu, read, write
from opconform.impls.cuda.kernel import COPY_RANK, KERNELS, MAX_THREADS, Data, Kernel
from opconform.impls.cuda.skeletons import Count
from opconform.impls.cuda.tensor import Tensor

TARGETS = [(8, 0), (9, 0)]
VARIANTS = [(name, dtype) for name, kernel in KERNELS.items() for dtype in kernel.dtypes]

# With float16 and float32 data, these kernels have no float64 arithmetic at all. The others keep
# their sums in float64, and may add, multiply and compare in it.
SINGLE = {"copy", "hardtanh", "hardtanh_grad", "huber_loss", "huber_loss_grad"}
SINGLE |= {"p_norm_grad_count", "p_norm_grad_sum"}

# Slow float64 instructions are for what happens once a row. A batch repeats any step of an element
# at least seven times, so one that slipped in would pass these counts.
SLOW = re.compile(r"(div|sqrt|rcp|rsqrt)\b")
SLOW_PER_ROW = {
    "dist_grad_extreme": 1,
    "dist_grad_power": 2,
    "dist_grad_squares": 2,
    "hsigmoid_logits": 5,
    "norm": 2,
    "norm_grad": 3,
    "p_norm_grad_extreme": 1,
    "p_norm_grad_power": 2,
    "p_norm_grad_squares": 2,
    "p_norm_power": 2,
    "p_norm_squares": 1,
}


@cache
def compiled(kernel, dtype, target):
    dtype = np.dtype(dtype)
    # Numba asks the current device for its capability when it compiles a device function.
    device = SimpleNamespace(compute_capability=TARGETS[0])
    with mock.patch("numba.cuda.dispatcher.get_current_device", return_value=device):
        signature = gpu.signature(kernel, dtype)
        function = built(kernel, dtype)
        return cuda.compile_ptx(function, signature, cc=target, launch_bounds=MAX_THREADS)[0]


@cache
def built(kernel, dtype):
    return kernel.build(dtype)


def instructions(ptx):
    return Counter(re.findall(r"^\s+(?:@!?%p\d+ )?([a-z][a-z0-9]*(?:\.\w+)+)\s", ptx, re.MULTILINE))


def float64_arithmetic(ptx):
    """What computes in float64. Loading an attribute and narrowing it does not."""
    moving = ("ld.", "st.", "mov.", "selp.", "cvt.rn.f32.f64")
    found = instructions(ptx).items()
    return Counter({name: n for name, n in found if "f64" in name and not name.startswith(moving)})


def sample_parameters(kernel):
    tensor = Tensor(1 << 40, (2, 3), (3, 1), np.dtype(np.float32))
    samples = {"int": 1, "float": 1, "dims": (1,) * COPY_RANK}
    return [[samples.get(kind, tensor) for kind in kinds] for kinds in kernel.kinds]


@pytest.mark.parametrize("target", TARGETS, ids=["sm_80", "sm_90"])
@pytest.mark.parametrize(("name", "dtype"), VARIANTS)
def test_kernel_compiles_to_lean_ptx_that_takes_what_its_launch_passes(name, dtype, target):
    kernel = KERNELS[name]
    ptx = compiled(kernel, dtype, target)
    used = instructions(ptx)
    assert f".target sm_{target[0]}{target[1]}" in ptx
    assert ".local" not in ptx
    assert ".extern" not in ptx
    assert not [name for name in used if name.startswith(("call", "atom", "red."))]
    assert any(name.startswith("st.global") for name in used)

    entry = ptx[ptx.index(".entry") :].partition(")")[0]
    passed = gpu.flatten(kernel, sample_parameters(kernel))
    assert re.findall(r"\.param \.(\w+)", entry) == [
        {int: "u64", float: "f64"}[type(value)] for value in passed
    ]

    if dtype != "float64":
        wide = float64_arithmetic(ptx)
        assert not (wide and (name in SINGLE or dtype == "int64")), wide
        slow = sum(count for name, count in wide.items() if SLOW.match(name))
        assert slow <= SLOW_PER_ROW.get(name, 0), wide


def test_the_checks_notice_a_float64_literal_and_a_local_array(monkeypatch):
    class Args(NamedTuple):
        x: Data

    def careless(count, args):
        table = cuda.local.array(64, np.float32)
        for i in range(count.items):
            table[i] = read(args.x, i) / 0.3
        write(args.x, 0, table[cuda.threadIdx.x])

    monkeypatch.setattr("opconform.impls.cuda.kernel.KERNELS", {})
    ptx = compiled(Kernel("careless", (Count, Args), lambda dtype: careless), "float32", TARGETS[0])
    assert ".local" in ptx
    assert any(SLOW.match(name) for name in float64_arithmetic(ptx))


@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_ptx_assembles(dtype):
    """NVVM passes inline assembly through unread, so only the assembler can check it."""
    from cuda import core

    code = core.ObjectCode.from_ptx(compiled(KERNELS["norm"], dtype, TARGETS[1]).encode())
    linker = core.Linker(code, options=core.LinkerOptions(arch="sm_90"))
    assert bytes(linker.link("cubin").code).startswith(b"\x7fELF")

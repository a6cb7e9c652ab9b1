"""Threads, memory and the cache of compiled kernels."""

import os
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from opconform.impls import cpu
from opconform.impls.cpu.native.threads import POOL

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(2, 700, 900))
LABEL = RNG.integers(701, size=700)
CALLS = {
    "whole": lambda: [cpu.l1_norm(X)],
    "rows": lambda: [cpu.p_norm(X, 2.5), *cpu.norm(X)],
    "columns": lambda: [cpu.p_norm(X, 2.5, 0), cpu.norm_grad(X, Y, 0)],
    "broadcast": lambda: cpu.dist_grad(X, Y[0], 1.0),
    "tree": lambda: cpu.hsigmoid_loss_grad(X, LABEL, Y, X[:, :1], Y[:, 0], num_classes=701),
    "softmax": lambda: [cpu.softmax(X), cpu.softmax_grad(X, Y, 0)],
    "column sums": lambda: cpu.layer_norm_grad(X, Y[0], Y, Y[1]),
    "careful column sums": lambda: cpu.rms_norm_grad(X * 1e200, Y[0], Y),
    "gates": lambda: cpu.swiglu_grad(20 * X, Y, X),
    "loss": lambda: [cpu.cross_entropy(X, LABEL), cpu.cross_entropy_grad(X, LABEL, 1.0)],
}


def bits(name):
    return [result.tobytes() for result in CALLS[name]()]


def python(script, **environment):
    command = [
        sys.executable,
        "-c",
        "import numpy as np\nfrom opconform.impls import cpu\n" + script,
    ]
    done = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.mark.parametrize("name", CALLS)
def test_results_do_not_depend_on_the_number_of_threads(name, monkeypatch):
    results = []
    for threads in (1, 2, 5):
        monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", threads)
        monkeypatch.setattr("numba.get_num_threads", lambda threads=threads: threads)
        assert POOL.threads() == threads
        results.append(bits(name))
    assert results[0] == results[1] == results[2]


def test_concurrent_calls_get_their_own_results():
    expected = {name: bits(name) for name in CALLS}
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda name: bits(name) == expected[name], [*CALLS] * 8))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="the system has no fork")
def test_a_forked_child_starts_its_own_helpers():
    script = (
        "import os, threading\n"
        "x = np.ones(1 << 20)\n"
        "cpu.l1_norm(x)\n"
        "if os.fork() == 0:\n"
        "    print(int(cpu.l1_norm(x)), threading.active_count(), flush=True)\n"
        "    os._exit(0)\n"
        "os.wait()\n"
    )
    assert python(script, NUMBA_NUM_THREADS="2") == f"{1 << 20} 2"


@pytest.mark.parametrize(
    "call",
    [
        lambda: cpu.l1_norm(X.T),
        lambda: cpu.p_norm(X.T, 2.5),
        lambda: cpu.dist(X[:, :700], Y[:, :700].T),
        lambda: cpu.dist_grad(X[:, :1], Y[0], 1.0),
        lambda: cpu.hardtanh_(X.T, -100.0, 100.0),
        lambda: cpu.hsigmoid_loss(X[:4, :700], LABEL[:4], Y.T, num_classes=701),
    ],
)
def test_no_input_is_copied_and_no_broadcast_is_built(call):
    call()
    tracemalloc.start()
    try:
        call()
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < X.nbytes / 50


def test_a_block_is_used_again_only_when_no_view_of_it_is_left():
    corner = cpu.hardtanh(X)[:2, :2]
    kept, address = corner.copy(), corner.base.ctypes.data
    others = [cpu.hardtanh(Y) for _ in range(3)]
    assert np.array_equal(corner, kept)
    assert len({address, *(other.base.ctypes.data for other in others)}) == 4
    del corner
    assert cpu.hardtanh(Y).base.ctypes.data == address


def test_results_own_their_memory_when_reuse_is_turned_off():
    script = "from opconform.impls.cpu.buffers import allocator\n"
    script += "print(allocator((1 << 20,), np.dtype('f4'))().flags.owndata)"
    assert python(script) == "False"
    assert python(script, OPCONFORM_REUSE_RESULTS="0") == "True"


def test_no_kernel_depends_on_what_its_scratch_space_held():
    script = (
        "x = np.random.default_rng(0).normal(size=(17, 389))\n"
        "for rows in (x, x.T, x[:, :5]):\n"
        "    w, label = rows[0], np.arange(len(rows)) % 5\n"
        "    results = [cpu.softmax(rows), cpu.softmax_grad(rows, rows), cpu.swiglu(rows, rows)]\n"
        "    results += [cpu.cross_entropy(rows, label), cpu.cross_entropy_grad(rows, label, 1)]\n"
        "    results += [cpu.rms_norm(rows, w), *cpu.layer_norm_grad(rows, w, rows, w)]\n"
        "    print([float(each.sum()) for each in results])\n"
    )
    # glibc fills new memory with this byte's complement: 0x42 in each makes a float64 of 1.6e11.
    assert python(script, MALLOC_PERTURB_=str(0xFF - 0x42)) == python(script, MALLOC_PERTURB_="255")


def test_streamed_results_are_complete():
    x = np.resize(X, (2048, 1032))
    assert np.array_equal(cpu.hardtanh(x), x.clip(-1, 1))
    assert np.array_equal(cpu.p_norm_grad(x, np.ones(2048), 1.0), np.sign(x))
    assert np.array_equal(cpu.softmax(x)[-100:], cpu.softmax(x[-100:]))
    assert np.array_equal(cpu.softmax(x, 0)[:, -100:], cpu.softmax(x[:, -100:], 0))
    assert np.array_equal(cpu.rms_norm(x, x[0])[-100:], cpu.rms_norm(x[-100:], x[0]))


@pytest.mark.parametrize("length", [2, 3, 7])
def test_streamed_results_with_short_rows_are_complete(length):
    x = np.random.default_rng(0).normal(size=((1 << 22) // length + 5, length)).astype(np.float32)
    assert np.array_equal(cpu.p_norm_grad(x, x[:, 0], 1.0), np.sign(x) * x[:, :1])


def test_float16_needs_no_conversion_instruction_and_kernels_need_no_cache(tmp_path):
    script = (
        "import numba.core.caching\n"
        "numba.core.caching.CacheImpl._locator_classes = []\n"
        "x = np.arange(1 << 16, dtype=np.uint16).view(np.float16)\n"
        "y = np.random.default_rng(0).permutation(x)\n"
        "for label in (y, np.roll(x, 1)):\n"
        "    print(np.array_equal(cpu.huber_loss(x, label)[1], label - x, equal_nan=True))\n"
    )
    printed = python(script, NUMBA_CPU_NAME="generic", NUMBA_CACHE_DIR=str(tmp_path))
    assert printed.split() == ["True", "True"]
    assert not list(tmp_path.rglob("*.nbi"))

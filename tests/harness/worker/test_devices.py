"""Workers that share a GPU. A kind of array in host memory stands in for the device's."""

import numpy as np
import pytest

from opconform.harness.model import machine, sources
from opconform.harness.model.case import Array, Case
from opconform.harness.model.protocol import Load, Request
from opconform.harness.run import runner
from opconform.harness.worker import calls
from opconform.harness.worker.arrays.numpy_arrays import NumpyArrays
from opconform.harness.worker.local import LocalWorker

NAMES = ["relu", "elu", "silu", "mish", "gelu", "tanh"]


@pytest.mark.parametrize(
    ("device", "jobs", "workers"), [("cuda", None, 4), ("cuda", 5, 5), ("cpu", None, 6)]
)
def test_few_workers_share_a_device_unless_more_are_asked_for(
    check_here, monkeypatch, device, jobs, workers
):
    sizes = []
    monkeypatch.setattr(machine, "default_jobs", lambda: 64)
    monkeypatch.setattr(runner.Pool, "grow", lambda pool, size: sizes.append(size))
    source = f"DEVICE, MAX_CASES = {device!r}, 1\n"
    source += "".join(f"def {name}(x): raise NotImplementedError\n" for name in NAMES)
    check_here(source, jobs=jobs, checks=["shapes"])
    assert sizes == [workers]


def test_cached_memory_is_given_back_after_a_call_with_a_large_result(shell, monkeypatch):
    released = []
    monkeypatch.syspath_prepend(shell.folder)
    monkeypatch.setattr(calls, "_RELEASE_ELEMENTS", 100)
    monkeypatch.setattr(NumpyArrays, "release", lambda arrays: released.append(True))
    path = shell.write("outer.py", "def matmul(a, b): return a @ b")
    worker = LocalWorker(Load(sources.resolve(str(path))), 30)
    for size, count in ((9, 0), (10, 1)):
        tensors = {"a": Array.dense(np.ones((size, 1))), "b": Array.dense(np.ones((1, size)))}
        worker.call(Request("matmul", "forward", Case("float64", tensors, {}), ((size, size),)))
        assert len(released) == count

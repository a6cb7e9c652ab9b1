"""Workers that share a GPU. A kind of array in host memory stands in for the device's."""

import numpy as np
import pytest

from opconform.harness.model import machine, sources
from opconform.harness.model.case import Array, Case
from opconform.harness.model.protocol import Load, Request
from opconform.harness.run import runner
from opconform.harness.worker import calls, client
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


# As on a GPU, once the device is lost every later call in the process raises.
STICKY = """
import numpy as np
MAX_CASES = 60
lost = []
def launch(error=None):
    lost.extend(filter(None, [error]))
    if lost:
        raise RuntimeError(f"CUDA error: {lost[0]}\\nFor debugging pass CUDA_LAUNCH_BLOCKING=1")
"""


def test_a_device_side_assert_on_an_invalid_call_is_a_refusal(check_here):
    kernel = """
def embedding(weight, indices):
    launch(((indices < 0) | (indices >= len(weight))).any() and "device-side assert triggered")
    return weight[indices]
"""
    results = check_here(STICKY + kernel, isolated=True, checks=["values", "errors"])
    statuses = {row.clause: row.status for row in results.results}
    assert statuses["embedding.index_range"] == statuses["embedding.value"] == "pass"
    assert "crash" not in statuses.values()


def test_a_device_fault_costs_its_own_cases_and_no_other_operators(check_here):
    kernels = """
def hardtanh(x, t_min, t_max):
    launch(x.size > 8 and "an illegal memory access was encountered")
    return x.clip(t_min, t_max)
def l1_norm(x):
    launch()
    return np.abs(x).sum()
"""
    results = check_here(STICKY + kernels, checks=["values"])
    statuses = {row.clause: row.status for row in results.results}
    assert (statuses["hardtanh.value"], statuses["l1_norm.value"]) == ("crash", "pass")
    assert not [each for each in results.failures if each.intermittent or each.op == "l1_norm"]
    assert {each.got for each in results.failures} == {
        "RuntimeError: CUDA error: an illegal memory access was encountered"
    }


@pytest.mark.parametrize(("refused_starts", "is_stalled"), [(2, False), (99, True)])
def test_a_worker_that_cannot_start_is_retried_and_what_was_judged_is_kept(
    check_here, monkeypatch, tmp_path, refused_starts, is_stalled
):
    monkeypatch.setattr(client, "RESTART_WAITS", (0.0, 0.0))
    source = f"""
import os, pathlib
MAX_CASES, calls = 30, []
with pathlib.Path(__file__).with_suffix(".starts").open("a") as starts:
    if 0 < starts.tell() + starts.write("x") - 1 <= {refused_starts}:
        raise RuntimeError("CUDA error: out of memory")
    is_first = starts.tell() == 1
def l1_norm(x):
    calls.append(x)
    if is_first and len(calls) == 8:
        os._exit(1)
    return abs(x).sum()
"""
    results = check_here(source, isolated=True, checks=["values"], out=tmp_path / "out")
    (coverage,) = (each for each in results.coverage if each.checks)
    assert ("could not start again" in coverage.missing) == is_stalled
    assert any(row.status == "pass" for row in results.results)
    assert (tmp_path / "out" / "results.json").is_file()

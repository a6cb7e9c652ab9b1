"""Standalone scripts, from real runs of small faulty plug-ins."""

import importlib.util
import os
import subprocess
import sys
import typing
from dataclasses import replace

import pytest

from opconform.harness.run import api
from opconform.harness.worker.arrays import KINDS
from opconform.reports import script
from opconform.reports.results import CaseRecord, Function, LayoutRecord, Probe, Symptom

# Each plug-in is right once FAULT is False. A failure is picked by its clause.
PRELUDE = "import os, sys, time\nimport numpy as np\nMAX_ELEMENTS = 300\n"

VALUES = """
MAX_ELEMENTS = 200_000
def l1_norm(x):
    if FAULT and not x.flags.c_contiguous:
        x = np.lib.stride_tricks.as_strided(x, [x.size], [x.itemsize])
    flat = x.ravel()[:65_536] if FAULT else x
    return (np.nansum if FAULT else np.sum)(np.abs(flat))
def l1_norm_grad(x, out_grad):
    return np.sign(x) * (abs(out_grad) if FAULT else out_grad)
"""

STRUCTURE = """
def huber_loss(input, label, delta, /):
    residual = label - input
    out = np.where(abs(residual) <= delta, residual**2 / 2, delta * (abs(residual) - delta / 2))
    if FAULT and input.ndim > 1:
        return out.ravel(), residual
    return out, "residual" if FAULT else residual
def huber_loss_grad(residual, out_grad, delta):
    pull = np.clip(residual, -delta, delta) * out_grad
    return -pull, pull
def huber_loss_shape(input, label, equal):
    if len(input) != len(label) and not FAULT:
        raise ValueError("ranks")
    for a, b in [] if FAULT else zip(input, label):
        equal(a, b)
    return (input[::-1] if FAULT else input), input
"""

GRADIENT_FROM_OUTPUT = """
def huber_loss(input, label):
    residual = label - input
    return np.where(abs(residual) <= 1, residual**2 / 2, abs(residual) - 0.5), residual
def huber_loss_grad(residual, out_grad, wrt):
    pull = np.clip(residual, -1, 1) * out_grad
    if FAULT and len(wrt) == 1:
        return pull, -pull
    return -pull, pull
"""

ERRORS = """
def p_norm(x, axis):
    rank = max(x.ndim, 1)
    if FAULT and axis >= rank:
        raise IndexError("bad axis")
    if not -rank <= axis < rank:
        raise ValueError(
            "Attr(axis) value should be in range [-R, R-1], R is the rank of Input(X). But "
            f"received axis: {axis}, R: {x.ndim}. Current Input(X)'s shape is={list(x.shape)}."
        )
    if x.dtype.kind != "f" and not FAULT:
        raise ValueError("integers")
    if FAULT and not x.size:
        raise RuntimeError("empty")
    return np.sqrt((np.atleast_1d(x) ** 2).sum(axis))
"""

MEMORY = """
def hardtanh(x):
    if FAULT and x.size and x.flags.c_contiguous and x.flags.writeable:
        np.lib.stride_tricks.as_strided(x, [x.size + 1], [x.itemsize])[-1] = 0
        return np.clip(x, -1, 1, out=x)
    return np.clip(x, -1, 1)
def hardtanh_(x):
    return np.clip(x, -1, 1, out=None if FAULT else x)
"""

REUSE = """
buffers = {}
def hardtanh(x):
    out = np.empty(x.shape, x.dtype)
    return np.clip(x, -1, 1, out=buffers.setdefault(x.shape, out) if FAULT else out)
def hardtanh_grad(x, out_grad):
    return np.where(abs(x) < 1, out_grad, 0).astype(np.float64 if FAULT else x.dtype)
"""

STALE = """
last = [None, None]
def l1_norm(x):
    if last[0] is not x or not FAULT:
        last[:] = x, np.abs(x).sum()
    return last[1]
"""

UNSTEADY = """
calls = []
def l1_norm(x):
    calls.append(None)
    total = np.abs(x).sum()
    return np.nextafter(total, np.inf) if FAULT and x.size > 2 and len(calls) % 3 == 0 else total
def l1_norm_grad(x, out_grad):
    calls.append(None)
    return np.sign(x) * out_grad * (2 if FAULT and len(calls) % 7 == 0 else 1)
"""

ENDINGS = """
def l1_norm(x):
    if FAULT and np.isnan(x).any():
        sys.exit(0)
    if FAULT and not x.size:
        os._exit(0)
    return np.abs(x).sum()
def l1_norm_grad(x, out_grad):
    if FAULT and not np.isfinite(x).all():
        os.abort()
    return np.sign(x) * out_grad
"""

HANG = """
def l1_norm(x):
    time.sleep(600 * FAULT)
    return np.abs(x).sum()
"""

HALVES = """
DTYPES = ["bfloat16"]
def hardtanh(x):
    return np.clip(x, -1, 2 if FAULT else 1).astype(x.dtype)
"""

# The plug-in, then for each clause the probe and the symptom that its failure must have.
PLUGINS = {
    "values": (VALUES, "nan forward values, layout forward values, large forward values, "
               "gradient gradient values"),
    "structure": (STRUCTURE, "shape forward shape, secondary forward malformed, "
                  "shape_rule shape shape, constraints shape constraints, "
                  "shape_refusal shape accepted"),
    "from_output": (GRADIENT_FROM_OUTPUT, "grad_subset gradient values"),
    "errors": (ERRORS, "error_type invalid error_type, axis_range_message invalid error_message, "
               "integer_input invalid accepted, empty forward raised"),
    "memory": (MEMORY, "inputs_intact forward input_changed, in_bounds forward out_of_bounds, "
               "no_alias forward aliased, in_place in_place values, "
               "in_place_result in_place not_a_view"),
    "reuse": (REUSE, "results_intact memory result_changed, dtype gradient dtype"),
    "stale": (STALE, "stateless memory values"),
    "unsteady": (UNSTEADY, "repeatable memory not_repeatable, gradient gradient values"),
    "endings": (ENDINGS, "nan forward crash, empty forward crash, survives survival crash"),
    "hang": (HANG, "value forward timeout"),
    "halves": (HALVES, "value forward values"),
}  # fmt: skip


def wanted(name):
    return [tuple(entry.split()) for entry in PLUGINS[name][1].split(", ")]


def write(path, name, fault):
    path.write_text(f"{PRELUDE}FAULT = {fault}\n{PLUGINS[name][0]}")
    return path


def run(path, *arguments):
    """Run a script where opconform cannot be imported."""
    (path.parent / "opconform.py").write_text("raise ImportError")
    command = [sys.executable, str(path), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)


def judged(name, folder):
    plugin = write(folder / "kernels.py", name, fault=True)
    return api.check(
        plugin,
        dtypes=["bfloat16" if name == "halves" else "float32"],
        effort="quick",
        jobs=1,
        timeout=1 if name == "hang" else 30,
        out=folder,
    ).failures


@pytest.mark.parametrize("name", PLUGINS)
def test_a_script_fails_while_the_fault_remains_and_passes_once_it_is_mended(name, tmp_path):
    failures = judged(name, tmp_path)
    found = {(f.clause.partition(".")[2], f.probe, f.symptom): f for f in failures}
    assert set(wanted(name)) <= set(found)
    mended = write(tmp_path / "mended.py", name, fault=False)
    for key in wanted(name):
        path = tmp_path / found[key].script
        # The child process doubles the cost, and only a fault that ends a process needs it.
        options = [] if key[2] in ("crash", "timeout") else ["--here"]
        done = run(path, *options)
        assert (done.returncode, "The fault remains" in done.stdout) == (1, True), (key, done)
        raises = key[2] in ("raised", "error_type") or "sys.exit" in found[key].got
        # A slip in the script itself would raise, and must not be mistaken for the fault.
        assert ("it raised" in done.stdout.split("\n")[-2]) == raises, done
        done = run(path, mended, *options)
        assert (done.returncode, "The fault is gone" in done.stdout) == (0, True), (key, done)


def test_the_plug_ins_show_every_probe_and_symptom():
    keys = [key for name in PLUGINS for key in wanted(name)]
    assert {probe for _, probe, _ in keys} == set(typing.get_args(Probe))
    assert {symptom for _, _, symptom in keys} == set(typing.get_args(Symptom))


def test_every_kind_of_array_has_a_script(make):
    for kind in KINDS:
        compile(script.render(make.failure(arrays=kind)), kind, "exec")
    assert not script.can_render(make.failure(arrays="unheard of"))


@pytest.fixture
def stored(make, tmp_path):
    def stored(source, **fields):
        (tmp_path / "kernels.py").write_text(source)
        failure = replace(make.failure(source=str(tmp_path / "kernels.py")), **fields)
        (tmp_path / "case.py").write_text(script.render(failure))
        return tmp_path / "case.py"

    return stored


@pytest.mark.parametrize(
    ("source", "status"),
    [
        ("def l1_norm(x): return abs(x).sum()", 0),
        ("def l1_norm(x): return None", 1),
        ("def l1_norm(x): return float('nan')", 1),
        ("raise SystemExit(0)", 2),
        ("def l1_norm(x): raise NotImplementedError", 2),
        ("def another(x): pass", 2),
        ("def l1_norm(x:", 2),
    ],
)
def test_only_a_right_answer_exits_0(stored, source, status):
    assert run(stored(source)).returncode == status


def test_a_module_is_imported_with_its_environment(stored):
    source = "import os\nSIGN = int(os.environ['SIGN'])\ndef l1_norm(x): return SIGN * x.sum()"
    assert "SIGN" not in os.environ
    path = stored(source, module="kernels", environment={"SIGN": "-1"})
    assert run(path).returncode == run(path, "--here").returncode == 0


@pytest.mark.parametrize("arrays", ["torch", "jax", "paddle"])
def test_a_framework_s_autograd_is_followed(stored, make, arrays):
    if importlib.util.find_spec(arrays) is None:
        pytest.skip(f"{arrays} is not installed")
    layout = LayoutRecord(
        strides=[2], offset=1, readonly=False, order=[0], steps=[2], gap=0, shift=1
    )
    tensors = {"x": make.tensor([-1, 2], layout=layout), "out_grad": make.tensor(3)}
    path = stored(
        f"import {arrays}\n"
        "calls = []\n"
        "def l1_norm(x):\n"
        "    print('call', len(calls), calls.append(None))\n"
        "    return abs(x).sum() if len(calls) == 1 else x.sum()",
        arrays=arrays,
        probe="gradient",
        function=Function(name="l1_norm", parameters={"x": "x"}, autograd=True),
        case=CaseRecord(tensors=tensors, attributes={}),
        mismatch=make.mismatch([-3, 3], [3, 3], output="x"),
        intermittent="It is right the first time.",
    )
    lines = run(path, "--here").stdout.splitlines()
    assert lines[-2:] == [
        "call 1 None",
        "The fault remains: x_grad[0] is 3.0, not within 1e-06 of -3.0.",
    ]


def test_numba_s_simulated_arrays_are_rebuilt(stored):
    source = "def l1_norm(x): return abs(x.copy_to_host()).sum()"
    path = stored(source, arrays="numba", environment={"NUMBA_ENABLE_CUDASIM": "1"})
    assert run(path, "--here").returncode == 0


def test_two_views_of_one_buffer_share_it_again(stored, make):
    layout = LayoutRecord(
        strides=[-1], offset=1, readonly=False, order=[0], steps=[-1], gap=0, shift=0, shares="x"
    )
    tensors = {"x": make.tensor([1, 2]), "y": make.tensor([2, 1], layout=layout)}
    path = stored(
        "import numpy as np\ndef f(x, y): return (y[0] - x[0]) * np.shares_memory(x, y)",
        function=Function(name="f", parameters={"x": "x", "y": "y"}),
        case=CaseRecord(tensors=tensors, attributes={}),
    )
    assert run(path, "--here").returncode == 0


def test_the_call_before_is_made_first_even_if_it_is_refused(stored, make):
    source = (
        "seen = []\ndef l1_norm(x):\n    seen.append(x)\n    assert x.size\n    return len(seen)"
    )
    refused = CaseRecord(tensors={"x": make.tensor([])}, attributes={})
    assert run(stored(source), "--here").returncode == 0
    assert "out is 2.0" in run(stored(source, before=refused), "--here").stdout


def test_a_result_is_held_until_a_ring_of_buffers_comes_round(stored, make):
    source = (
        "import itertools, numpy as np\n"
        "ring = itertools.cycle([np.empty((), np.float32) for _ in range(32)])\n"
        "def l1_norm(x): return np.sum(abs(x), out=next(ring))"
    )
    other = CaseRecord(tensors={"x": make.tensor([5])}, attributes={})
    path = stored(source, probe="memory", symptom="result_changed", mismatch=None, before=other)
    assert "a later call reused the memory" in run(path, "--here").stdout

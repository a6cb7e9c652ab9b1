"""Failures' scripts, from real runs of small faulty plug-ins."""

import os
import runpy
import subprocess
import sys

import pytest

from opconform.reports import script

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

ACCURACY = """
DTYPES, VALIDATES, MAX_ELEMENTS = ["bfloat16"], False, 300_000
def rms_norm(x, weight, eps):
    wide = x.astype(np.float64)
    out = wide / np.sqrt((wide * wide).mean(-1, keepdims=True) + eps) * weight.astype(np.float64)
    return (out * (1.02 if FAULT else 1)).astype(x.dtype)
"""

SECOND_DERIVATIVE = """
import torch
ARRAYS, VALIDATES = "torch", False
class Loss(torch.autograd.Function):
    @staticmethod
    def forward(context, error):
        context.save_for_backward(error)
        return error * error
    @staticmethod
    def backward(context, gradient):
        (error,) = context.saved_tensors
        return (error + (error.detach() if FAULT else error)) * gradient
def mse_loss(x, target):
    return Loss.apply(x - target).mean()
"""

SECOND_OUTPUT = """
import torch
ARRAYS, VALIDATES = "torch", False
def add_rms_norm(x, residual, weight, eps):
    summed = x + residual
    out = summed * torch.rsqrt(summed.square().mean(-1, keepdim=True) + eps) * weight
    return out, summed.detach() if FAULT else summed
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
    "accuracy": (ACCURACY, "accuracy forward accuracy"),
    "second_derivative": (SECOND_DERIVATIVE, "second_derivative second_derivative values"),
    "second_output": (SECOND_OUTPUT, "gradient gradient values"),
}  # fmt: skip


def wanted(name):
    return [tuple(entry.split()) for entry in PLUGINS[name][1].split(", ")]


def write(path, name, fault):
    path.write_text(f"{PRELUDE}FAULT = {fault}\n{PLUGINS[name][0]}")
    return path


@pytest.fixture
def run(monkeypatch, capsys):
    """Runs a script as `python` would, and gives its exit status and what it printed."""

    def run(path, *arguments):
        monkeypatch.setattr(sys, "argv", [str(path), *map(str, arguments)])
        monkeypatch.setattr(sys, "path", [*sys.path])
        with pytest.raises(SystemExit) as ending:
            runpy.run_path(str(path), run_name="__main__")
        return ending.value.code, "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize("name", PLUGINS)
def test_a_script_fails_while_the_fault_remains_and_passes_once_it_is_mended(
    name, tmp_path, run, check_here
):
    if "ARRAYS" in PLUGINS[name][0]:
        pytest.importorskip("torch")
    failures = check_here(
        write(tmp_path / "kernels.py", name, fault=True),
        isolated=name in ("endings", "hang"),
        dtypes=["bfloat16" if name in ("halves", "accuracy") else "float32"],
        timeout=1 if name == "hang" else 30,
        out=tmp_path,
    ).failures
    found = {(f.clause.partition(".")[2], f.probe, f.symptom): f for f in failures}
    assert set(wanted(name)) <= set(found), list(found)
    mended = write(tmp_path / "mended.py", name, fault=False)
    for key in wanted(name):
        path = tmp_path / found[key].script
        path.with_suffix(".json").unlink()
        # A child process is slow to start, and only a fault that ends a process needs one.
        options = [] if key[2] in ("crash", "timeout") else ["--here"]
        status, printed = run(path, *options)
        assert (status, "The failure remains" in printed) == (1, True), (key, printed)
        status, printed = run(path, mended, "--here")
        assert (status, "The failure is gone" in printed) == (0, True), (key, printed)


@pytest.fixture
def stored(make, tmp_path):
    def stored(source):
        (tmp_path / "kernels.py").write_text(source)
        failure = make.failure(source=str(tmp_path / "kernels.py"), log="it's ''' \\")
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
def test_only_a_right_answer_exits_0(stored, run, source, status):
    assert run(stored(source), "--here")[0] == status


def test_here_makes_the_call_in_the_scripts_own_process(stored, run):
    source = "import os\ndef l1_norm(x):\n    print('in', os.getpid())\n    return abs(x).sum()"
    assert f"in {os.getpid()}" in run(stored(source), "--here")[1]


def test_a_script_without_opconform_does_not_blame_the_kernel(stored):
    done = subprocess.run([sys.executable, "-S", stored("")], capture_output=True, text=True)
    assert (done.returncode, "needs opconform" in done.stdout) == (2, True)


def test_a_script_of_format_1_still_runs_and_is_known_to_be_untouched(request, tmp_path):
    path = request.config.rootpath / "tests/fixtures/format-1/script.py.txt"
    assert script.is_untouched(path.read_bytes(), "sample-l1_norm.nan-values-float32")
    for function, status in (("nansum", 1), ("sum", 0)):
        plugin = tmp_path / f"{function}.py"
        plugin.write_text(f"import numpy as np\ndef l1_norm(x): return np.{function}(abs(x))")
        assert subprocess.run([sys.executable, path, plugin]).returncode == status

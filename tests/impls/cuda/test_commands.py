"""What a user sees on a machine without a GPU, and the kernels' verdict in the simulator."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
COMMAND = "from opconform.harness.cli.app import main; main()"
NO_GPU = {"CUDA_VISIBLE_DEVICES": "-1"}
SIMULATOR = {"NUMBA_ENABLE_CUDASIM": "1"}


def run(*command, **environment):
    inherited = {name: value for name, value in os.environ.items() if name not in SIMULATOR}
    return subprocess.run(command, env=inherited | environment, capture_output=True, text=True)


def opconform(*arguments, **environment):
    return run(sys.executable, "-c", COMMAND, *arguments, **environment)


def test_the_simulated_kernels_pass_every_level(tmp_path):
    # All twelve take minutes to simulate in each dtype. The tests in simulated/ have the rest.
    options = "--strict", "--effort", "quick", "--dtype", "bfloat16", "--timeout", "120"
    options += "--op", "dist", "--op", "softmax", "--op", "swiglu"
    done = opconform("run", "cuda-sim", *options, "--out", tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "simulated" in done.stdout
    rows = json.loads((tmp_path / "results.json").read_text())["results"]
    passed = {(row["op"], row["dtype"], row["check"]) for row in rows if row["status"] == "pass"}
    assert len(passed) == 3 * 5


def test_the_tests_that_need_the_simulator_pass():
    pytest_run = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    done = run(*pytest_run, HERE / "simulated", **SIMULATOR)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("environment", "cause"), [(NO_GPU, "no usable GPU"), (SIMULATOR, "only be simulated")]
)
def test_cuda_never_falls_back(tmp_path, environment, cause):
    pytest.importorskip("numba_cuda")
    done = opconform("run", "cuda", "--out", tmp_path, **environment)
    assert done.returncode == 2
    assert cause in done.stderr
    assert "cuda-sim" in done.stderr
    assert "Traceback" not in done.stderr


def test_importing_without_the_extra_names_it_and_the_simulator():
    hidden = "import sys; sys.modules['numba_cuda'] = None; import opconform.impls.cuda"
    message = run(sys.executable, "-c", hidden).stderr.splitlines()[-1]
    assert message.startswith("ImportError")
    assert "`cuda` extra" in message
    assert "cuda-sim" in message


def test_a_numpy_that_breaks_the_compiler_is_named_with_the_mend():
    pytest.importorskip("numba_cuda")
    older = "from importlib import metadata; metadata.version = lambda name: '0.30.4'"
    newer = "import numba, numpy; vars(numpy).pop('row_stack', None)"
    done = run(sys.executable, "-c", f"{newer}; {older}; import opconform.impls.cuda")
    assert done.stderr.splitlines()[-1].startswith("ImportError: numba-cuda 0.30.4 cannot compile")
    assert "pip install 'numpy<2.5'" in done.stderr


def test_an_invalid_call_is_refused_before_a_gpu_is_needed():
    pytest.importorskip("numba_cuda")
    call = "from opconform.impls import cuda; cuda.p_norm([1.0, 2.0], axis={})"
    invalid, valid = (run(sys.executable, "-c", call.format(axis), **NO_GPU) for axis in (1, 0))
    assert "InvalidCallError: Attr(axis)" in invalid.stderr
    assert "RuntimeError: There is no usable GPU" in valid.stderr


def test_gpu_check_stops_without_a_gpu(tmp_path):
    script, out = HERE.parents[2] / "scripts" / "gpu-check", tmp_path / "out"
    done = run(script, "--out", out, PYTHON=sys.executable, **NO_GPU)
    assert done.returncode == 2
    assert "cuda-sim" in done.stderr
    assert not out.exists()


def test_gpu_check_rehearses_on_the_cpu_and_never_calls_that_a_pass(tmp_path):
    script = HERE.parents[2] / "scripts" / "gpu-check"
    steps = "library:numba", "wrong:race"
    done = run(
        script,
        "--rehearse",
        "--jobs",
        "2",
        "--out",
        tmp_path,
        *steps,
        PYTHON=sys.executable,
        **NO_GPU,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "library:numba: rehearsed on the CPU" in done.stdout
    assert "wrong:race: not run" in done.stdout
    assert "passed" not in done.stdout

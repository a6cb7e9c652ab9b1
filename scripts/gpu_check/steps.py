"""Each step, by name. The part before any colon names a group."""

import os
import shlex
import shutil
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from . import speed
from .running import FAILING, OPCONFORM, Failed, Session, failing, require_pass

PLUGINS = Path(__file__).parent / "plugins"
CUDA_EXAMPLE = Path(__file__).parents[2] / "examples" / "cuda"
OPERATORS = (
    *("l1_norm", "p_norm", "norm", "dist", "huber_loss", "hardtanh", "hsigmoid_loss"),
    *("softmax", "rms_norm", "layer_norm", "swiglu", "cross_entropy"),
)
# The last line of a clean run. A sanitizer that never attached prints none, and that is no pass.
SANITIZERS = {
    "memcheck": "ERROR SUMMARY: 0 errors",
    "racecheck": "RACECHECK SUMMARY: 0 hazards",
    "synccheck": "ERROR SUMMARY: 0 errors",
}
QUICK = ("--effort", "quick")


class Step(NamedTuple):
    """`check` raises Failed or says what it found. A `rehearsable` one also runs on the CPU.

    One that times, or reads timings, runs `alone`. One that `needs` a missing module is left out.
    """

    check: Callable[[Session], str]
    rehearsable: bool = False
    alone: bool = False
    needs: str | None = None


def own_kernels(op: str, session: Session) -> str:
    impl = "cuda-sim" if session.rehearsal else "cuda"
    return require_pass(*session.judge(impl, "--op", op, "--strict", "--timeout", "120"))


def sanitize(tool: str, op: str, session: Session) -> str:
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin")
    program = shutil.which("compute-sanitizer") or toolkit / "compute-sanitizer"
    log = session.out / "sanitizer.log"
    log.write_text("")
    # Kernels run in the harness's workers, hence all processes. API errors are left out because the
    # bindings probe for driver functions, and a failure that matters raises in Python.
    under = [
        program, "--tool", tool, "--target-processes", "all", "--launch-timeout", "0",
        "--report-api-errors", "no", "--error-exitcode", "1", "--log-file", log,
    ]  # fmt: skip
    options = "--op", op, "--strict", *QUICK, "--timeout", "300"
    require_pass(*session.judge("cuda", *options, under=under))
    if SANITIZERS[tool] not in log.read_text():
        raise Failed(f"{log} does not say {SANITIZERS[tool]!r}.")
    return ""


def library(kind: str, session: Session) -> str:
    if session.command(sys.executable, "-m", "gpu_check.library", kind):
        raise Failed("A result was wrong, or was not of the kind that was passed.")
    return ""


def conforms(kernel: str, session: Session) -> str:
    started = time.monotonic()
    if session.command(sys.executable, "-m", "gpu_check.conforms", kernel, folder=session.out):
        raise Failed("assert_conforms gave the wrong verdict, or none.")
    return f"The verdict was right, after {time.monotonic() - started:.0f} s."


def right(
    plugin: str, options: tuple[str, ...], session: Session, *, accuracy: bool = False
) -> str:
    return require_pass(*session.judge(PLUGINS / f"{plugin}.py", *options), accuracy=accuracy)


def wrong(plugin: str, op: str, clauses: tuple[str, ...], session: Session) -> str:
    """The fault must be reported under one of the clauses that describe it."""
    status, rows = session.judge(PLUGINS / f"{plugin}.py", "--op", op, "--dtype", "float32", *QUICK)
    caught = [row for row in rows if row["status"] == "fail" and row["clause"] in clauses]
    if status != 1 or not caught:
        raise Failed(f"The run exited {status}, and none of {', '.join(clauses)} failed.")
    return f"Caught by {failing(caught)}."


def illegal_address(session: Session) -> str:
    """One operator faults in each dtype. The other must still pass in each, in the same run."""
    status, rows = session.judge(PLUGINS / "illegal_address.py", *QUICK, "--jobs", "1")
    others = [row for row in rows if row["op"] == "l1_norm"]
    if status != 1 or not any(row["status"] == "crash" for row in rows):
        raise Failed(f"The run exited {status}, and no case was a crash.")
    passed = {row["dtype"] for row in others if (row["clause"], row["status"]) == ("value", "pass")}
    if passed != {row["dtype"] for row in rows} or any(row["status"] in FAILING for row in others):
        raise Failed("The fault spoilt the right kernel beside it.")
    return "It was a crash, and the run went on."


def native(session: Session) -> str:
    copy = shutil.copytree(CUDA_EXAMPLE, session.out / "example", dirs_exist_ok=True)
    built, command = copy / "libkernels.so", f"OPCONFORM={shlex.join(OPCONFORM)}"
    if session.command("make", "--always-make", "--directory", copy, command, built.name):
        raise Failed("examples/cuda did not build.")
    return (
        "It was built, and not run." if session.rehearsal else require_pass(*session.judge(built))
    )


STEPS = {f"run:{op}": Step(partial(own_kernels, op), True) for op in OPERATORS}
STEPS |= {
    f"{tool}:{op}": Step(partial(sanitize, tool, op)) for tool in SANITIZERS for op in OPERATORS
}
STEPS |= {
    f"bench:{op}:{dtype}": Step(partial(speed.benchmark, op, dtype), True, alone=True)
    for op in OPERATORS
    for dtype in speed.DTYPES
}
STEPS["targets"] = Step(partial(speed.targets, OPERATORS), alone=True)
STEPS |= {
    f"arrays:{kind}": Step(partial(right, f"{kind}_arrays", QUICK), kind != "cupy")
    for kind in ("torch", "cupy", "jax", "numba")
}
STEPS |= {
    f"library:{kind}": Step(partial(library, kind), kind == "numba")
    for kind in ("torch", "cupy", "jax", "numba")
}
STEPS |= {
    f"right:{name}": Step(partial(right, plugin, ("--op", op), accuracy=True), True)
    for name, plugin, op in [
        ("matmul", "torch_16_bits", "matmul"),
        ("conv2d", "torch_16_bits", "conv2d"),
        ("attention", "torch_16_bits", "attention"),
        ("tf32", "tf32_declared", "matmul"),
        ("triton-matmul", "triton_right", "matmul"),
        ("triton-softmax", "triton_right", "softmax"),
    ]
}
STEPS |= {
    f"conforms:{kernel}": Step(partial(conforms, kernel), True)
    for kernel in ("cublas", "attention", "short-sum")
}
STEPS["conforms:own"] = Step(partial(conforms, "own"))
STEPS["conforms:liger"] = Step(partial(conforms, "liger"), needs="liger_kernel")
STEPS["native"] = Step(native, True)
STEPS |= {
    "wrong:overrun": Step(partial(wrong, "overrun", "hardtanh", ("in_bounds",)), True),
    "wrong:overread": Step(partial(wrong, "overread", "l1_norm", ("value", "in_bounds")), True),
    "wrong:unwritten": Step(partial(wrong, "unwritten", "hardtanh", ("value",)), True),
    "wrong:race": Step(partial(wrong, "race", "l1_norm", ("value", "large"))),
    "wrong:tf32": Step(partial(wrong, "tf32_undeclared", "matmul", ("value", "accuracy"))),
    "wrong:illegal-address": Step(illegal_address, True),
}

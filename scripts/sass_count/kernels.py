"""From a kernel, ours or any other of Numba's, to its count for sm_90."""

import runpy
import shutil
import subprocess
import tempfile
from importlib import metadata
from pathlib import Path

from numba import cuda

from opconform.impls.cuda import offline
from opconform.impls.cuda.held.skeleton import HeldKernel
from opconform.impls.cuda.kernel import Variant

from .paths import Count, count

ARCHITECTURE = "sm_90"
# Instructions for each bfloat16 element. At full bandwidth an H100 can issue about 44 for one that
# is read and written, and 22 for one that is only read.
MOST_FORWARD, MOST_BACKWARD = 18, 32


def disassembler() -> str:
    """nvdisasm, from its Python package or else from the PATH."""
    for package in metadata.distributions(name="nvidia-cuda-nvdisasm"):
        return str(next(file for file in package.files or () if file.name == "nvdisasm").locate())
    if found := shutil.which("nvdisasm"):
        return found
    raise FileNotFoundError("nvdisasm is missing. Run `pip install nvidia-cuda-nvdisasm`.")


def count_ptx(ptx: str) -> Count:
    with tempfile.TemporaryDirectory() as folder:
        cubin = Path(folder, "kernel.cubin")
        cubin.write_bytes(offline.assemble(ptx, ARCHITECTURE))
        return count(subprocess.check_output([disassembler(), "--print-code", cubin], text=True))


def count_ours(held: HeldKernel, variant: Variant) -> tuple[Count, int]:
    """The count, and the elements of a row that one thread holds."""
    ptx = offline.compile_ptx(held.kernel, variant, ARCHITECTURE)
    return count_ptx(ptx), held.quick.holding(variant.reach).packets * variant.width


def limit(held: HeldKernel) -> int:
    return MOST_BACKWARD if "_grad" in held.kernel.name else MOST_FORWARD


def count_other(file: str, expression: str, signature: str) -> Count:
    """Count the `cuda.jit` kernel that an expression gives, among the names of a Python file."""
    capability = offline.CAPABILITIES[ARCHITECTURE]
    with offline.pretending(capability):
        kernel = eval(expression, runpy.run_path(file))
        bounds = kernel.targetoptions.get("launch_bounds")
        ptx, _ = cuda.compile_ptx(kernel.py_func, signature, cc=capability, launch_bounds=bounds)
    return count_ptx(ptx)

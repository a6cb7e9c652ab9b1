"""Libraries that take device tensors. No test here needs a GPU, or shows that one works."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from opconform.harness import passed
from opconform.harness.worker.arrays.numpy_arrays import NumpyArrays
from opconform.impls import c_abi
from opconform.spec.ops import OPERATORS

# CUDA with one thread in a warp and one block in a grid, which a C++ compiler can build.
ONE_THREAD = """
#include <math.h>
#define __global__
static const struct { int x; } threadIdx = {0}, blockIdx = {0}, gridDim = {1};
enum cudaError_t { cudaSuccess };
const int warpSize = 1;
inline float __shfl_xor_sync(unsigned, float value, int) { return value; }
inline cudaError_t cudaSetDevice(int) { return cudaSuccess; }
inline cudaError_t cudaGetLastError() { return cudaSuccess; }
inline const char *cudaGetErrorString(cudaError_t) { return ""; }
"""


@pytest.fixture
def folder(request):
    return request.config.rootpath / "examples/cuda"


def test_a_kernel_is_told_its_device_and_its_stream(build):
    source = """
    #include "opconform.h"
    OPCONFORM_LIBRARY("float32");
    OPCONFORM_DECLARE(DEVICE, "cuda:3");
    int opconform_relu(const OpconformTensor *x, OpconformTensor *out, OpconformCall *call) {
        return OPCONFORM_ERROR(call, OPCONFORM_FAILED, "%d %d %ld", x->device.device_type,
                               out->device.device_id, (long)call->stream);
    }"""

    def memory_of(plugin):
        memory = NumpyArrays()
        memory.device, memory.stream = plugin.DEVICE, 1 << 40
        return memory

    plugin = c_abi.load(build(source), [OPERATORS["relu"]], memory_of)
    with pytest.raises(RuntimeError, match=f"^2 3 {1 << 40}$"):
        plugin.relu(x=np.ones(2), out=np.ones(2))


def test_the_cuda_example_passes_core_as_one_thread_on_simulated_device_arrays(
    build, folder, tmp_path, check_here, monkeypatch
):
    monkeypatch.setenv("NUMBA_ENABLE_CUDASIM", "1")
    (tmp_path / "cuda_runtime.h").write_text(ONE_THREAD)
    source = re.sub(r"<<<.*>>>", "", (folder / "kernels.cu").read_text())
    source = source.replace("unsigned blocks", "[[maybe_unused]] unsigned blocks")
    library = build(source, compiler=("g++", "-x", "c++", f"-I{tmp_path}"))
    results = check_here(library, isolated=True)
    (implementation,) = results.implementations
    assert passed(results) and (implementation.device, implementation.simulated) == ("cuda", True)


# Where there is no toolkit this test is not collected, since continuous integration allows no skip.
if shutil.which("nvcc"):

    def test_nvcc_builds_the_cuda_example_into_a_library_that_loads(folder, tmp_path):
        for name in ("Makefile", "kernels.cu"):
            shutil.copy(folder / name, tmp_path)
        tool = Path(sys.executable).with_name("opconform")
        flags = "NVCCFLAGS=-arch=sm_80 -Werror all-warnings"
        make = ["make", "libkernels.so", flags, f"OPCONFORM='{tool}'"]
        subprocess.run(make, cwd=tmp_path, check=True)
        known = list(OPERATORS.values())
        plugin = c_abi.load(tmp_path / "libkernels.so", known, lambda plugin: NumpyArrays())
        assert (plugin.DEVICE, list(plugin.CALLS)) == ("cuda", ["rms_norm"])

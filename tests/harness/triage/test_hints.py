"""A finding names the declaration that explains it, and adding that line gives a pass."""

import pytest

START = "import numpy as np\nMAX_ELEMENTS = 20_000\n"
KERNELS = {
    'OVERWRITES = ("out_grad",)': (
        "memory",
        """
def relu(x): return np.maximum(x, 0)
def relu_grad(x, out_grad):
    if 0 in out_grad.strides or not out_grad.flags.writeable: out_grad = out_grad.copy()
    out_grad *= x > 0
    return out_grad
""",
    ),
    'LAYOUTS = "contiguous"': (
        "values",
        """
def relu(x):
    flat = x if x.flags.c_contiguous else np.flip(x)
    return np.maximum(flat, 0)
""",
    ),
    'LAYOUTS = "last_contiguous"': (
        "values",
        """
def relu(x):
    assert x.size < 2 or x.shape[-1] == 1 or x.strides[-1] == x.itemsize
    return np.maximum(x, 0)
""",
    ),
    'ACCEPTS = {"D": range(4, 1 << 31, 4)}': (
        "values",
        """
def rms_norm(x, weight, eps):
    assert x.shape[-1] % 4 == 0
    wide = x.astype(float)
    return (wide / np.sqrt(np.square(wide).mean(-1, keepdims=True) + eps) * weight).astype(x.dtype)
""",
    ),
    'ACCEPTS = {"D": range(1, 1001)}': (
        "values",
        """
def rms_norm(x, weight, eps):
    assert x.shape[-1] <= 1000
    wide = x.astype(float)
    return (wide / np.sqrt(np.square(wide).mean(-1, keepdims=True) + eps) * weight).astype(x.dtype)
""",
    ),
    "ALIGNMENT = 32": (
        "values",
        """
LAYOUTS = "contiguous"
def relu(x):
    assert x.ctypes.data % 32 == 0 or not x.size
    return np.maximum(x, 0)
""",
    ),
    "VALIDATES = False": ("errors", "def matmul(a, b): return np.zeros((1, 1), a.dtype)"),
    'PRECISION = "tf32"': (
        "values",
        """
def cut(x):
    bits = np.array(x).view(np.uint32) & np.uint32(0xFFFFE000)
    return np.where(np.isfinite(x), np.asarray(bits).view(np.float32), x)
def matmul(a, b): return cut(a) @ cut(b)
""",
    ),
}


@pytest.mark.parametrize("line", KERNELS)
def test_the_line_that_a_finding_names_is_the_only_one_needed(here, line):
    check, kernel = KERNELS[line]
    here.write("mine.py", START + kernel)
    done = here.quick("mine.py", "--check", check)
    assert done.returncode == 1
    assert done.stdout.count("FAIL [core]") == done.stdout.count(f"add: {line}") == 1, done.stdout
    here.write("mine.py", f"{START}{line}\n{kernel}")
    done = here.quick("mine.py", "--check", check)
    assert not here.failures("core"), done.stdout
    assert here.results()["implementations"][0]["declarations"]


@pytest.mark.parametrize(
    ("body", "is_hinted"),
    [
        ("return x.abs().sum()", True),
        ("raise TypeError('argument 1 must be Tensor, not numpy.ndarray')", True),
        ("return x.summ()", False),
    ],
)
def test_a_pytorch_kernel_that_was_handed_numpy_arrays_is_told_so(here, body, is_hinted):
    here.write("mine.py", f"MAX_CASES = 10\ndef l1_norm(x): {body}")
    done = here.quick("mine.py", "--check", "values")
    assert done.stdout.count("FAIL [core]") == 1
    assert ('add: ARRAYS = "torch"' in done.stdout) == is_hinted


def test_values_that_go_wrong_past_some_size_get_no_excuse(here):
    kernel = "def matmul(a, b): return a[..., :32] @ b[..., :32, :]"
    here.write("mine.py", START + kernel)
    done = here.quick("mine.py", "--check", "values")
    assert done.returncode == 1 and "add: " not in done.stdout


def test_under_alignment_every_row_is_aligned_and_faults_still_show(here):
    kernel = """
ALIGNMENT = 16
def matmul(a, b):
    for x in (a, b):
        steps = sorted(abs(step) for step, size in zip(x.strides, x.shape) if size > 1)
        assert not x.size or not any(each % 16 for each in [x.ctypes.data, *steps[1:]])
    return np.asarray(a[..., :{depth}] @ (b[..., :{depth}, :] if b.ndim > 1 else b[:{depth}]))
"""
    here.write("mine.py", START + kernel.format(depth=None))
    assert here.quick("mine.py", "--check", "values").returncode == 0
    assert here.results()["coverage"][0]["elements"] > 10_000
    here.write("mine.py", START + kernel.format(depth=64))
    assert here.quick("mine.py", "--check", "values").returncode == 1

"""A failure that a lower precision explains names the line to add."""

import pytest

MATMUL = """
import numpy as np

VALIDATES = False
matmul_grad = None


def cut(x):
    bits = np.ascontiguousarray(x).view(np.int32) & -(1 << {dropped})
    return np.where(np.isnan(x), x, bits.view(np.float32))


def matmul(a, b):
    return np.asarray(cut(a) @ cut(b))
"""


@pytest.mark.parametrize(("dropped", "named"), [(13, True), (18, False)])
def test_tf32_is_suggested_only_where_it_explains_the_error(shell, dropped, named):
    shell.write("mine.py", MATMUL.format(dropped=dropped))
    done = shell.quick("mine.py")
    assert done.returncode == 1
    assert ('PRECISION = "tf32"' in done.stdout) == named


def test_the_suggested_line_makes_it_pass(shell):
    shell.write("mine.py", MATMUL.format(dropped=13) + '\nPRECISION = "tf32"\n')
    done = shell.quick("mine.py")
    assert (done.returncode, "tf32" in done.stdout) == (0, True)

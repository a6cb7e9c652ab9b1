"""A compiler's time is no hang, and its damaged cache is no fault."""

import shutil
import sys

import pytest

from opconform.harness import passed
from opconform.harness.model import sources
from opconform.harness.model.case import Case
from opconform.harness.model.protocol import Load, Request
from opconform.harness.worker import compilers
from opconform.harness.worker.client import Worker

CACHED = """
import numba, numpy as np
VALIDATES, MAX_CASES = False, 4
@numba.njit({signature}cache=True)
def _total(flat):
    total = 0.0
    for value in flat:
        total += abs(value)
    return total
def l1_norm(x):
    return x.dtype.type(_total(np.array(x).ravel()))
"""


@pytest.mark.parametrize("signature", ["", "'f8(f4[::1])', "], ids=["in a call", "on import"])
def test_a_truncated_numba_cache_is_rebuilt(check_here, shell, monkeypatch, signature):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(shell.folder / "cache"))
    plugin = shell.write("cached.py", CACHED.format(signature=signature))
    assert passed(check_here(plugin, checks=["values"]))
    for suffix, share in (("nbi", 0.5), ("nbc", 0.5), ("nbi", 0)):
        monkeypatch.setattr(compilers, "_emptied_caches", set())
        del sys.modules["cached"]
        (file,) = shell.folder.rglob(f"*.{suffix}")
        whole = file.read_bytes()
        file.write_bytes(whole[: int(len(whole) * share)])
        assert passed(check_here(plugin, checks=["values"]))
        assert file.stat().st_size > len(whole) * 0.9


def test_a_kernels_own_unpickling_error_is_its_own(check_here):
    source = "import pickle\nMAX_CASES = 4\ndef l1_norm(x): pickle.loads(b'')"
    assert check_here(source, checks=["values"]).failures[0].symptom == "raised"


@pytest.mark.parametrize(
    ("body", "outcome"),
    [
        ("exec('time.sleep(3)', {'__name__': 'triton.testing', 'time': time})", "returned"),
        ("subprocess.run([os.path.dirname(__file__) + '/nvcc', '3'])", "returned"),
        ("subprocess.run(['sleep', '600'])", "timeout"),
    ],
    ids=["autotuning", "a compiler's process", "another process"],
)
def test_only_compiling_stops_the_clock(shell, body, outcome):
    shutil.copy(shutil.which("sleep"), shell.folder / "nvcc")
    path = shell.write("slow.py", f"import os, subprocess, time\ndef l1_norm(x):\n    {body}")
    with Worker(Load(sources.resolve(str(path))), timeout=2) as worker:
        assert (
            worker.call(Request("l1_norm", "forward", Case("float32", {}, {}))).outcome == outcome
        )

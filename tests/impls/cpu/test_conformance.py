"""The harness's verdict on the kernels. `make run` gives the same at standard effort."""

from opconform.impls import cpu
from opconform.spec.ops import OPERATORS


def test_every_operator_passes_every_level_in_every_dtype(shell):
    done = shell("run", "cpu", "--strict", "--effort", "quick", "--timeout", "120")
    assert done.returncode == 0, done.stdout
    rows = shell.results()["results"]
    assert {(row["clause"], row["dtype"]) for row in rows if row["status"] == "pass"} >= {
        (f"{name}.{clause}", dtype)
        for name in OPERATORS.keys() & cpu.__all__
        for clause in ("value", "gradient", "layout", "inputs_intact")
        for dtype in cpu.DTYPES
    }

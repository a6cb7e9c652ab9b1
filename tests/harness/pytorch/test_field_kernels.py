"""Imitations of publicly reported faults, and right kernels with structured inputs.

Each file has a `reference`, an `example`, a `right` kernel and perhaps a `wrong` one.
"""

import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

torch = pytest.importorskip("torch")

HERE = Path(__file__).parent
REPORTED, STRUCTURED = (sorted(HERE.glob(f"{kind}/*.py")) for kind in ("reported", "structured"))
# Its example has two equal index tensors, and generated cases keep them equal.
NEEDS_ITS_TRIGGER = "conv_state_short_block"
# Its gradient at a kink lies between those on either side, so it is a valid subgradient.
WITHIN_THE_KINK = "tvd_tie_gradient"


def loaded(path):
    return SimpleNamespace(**{"DECLARE": {}} | runpy.run_path(str(path)))


@pytest.mark.parametrize("path", REPORTED, ids=lambda path: path.stem)
def test_a_reported_fault_is_found(passes, fails, path):
    case = loaded(path)
    arguments, keywords = case.witness() if path.stem == NEEDS_ITS_TRIGGER else case.example()
    call = case.wrong, case.reference, *arguments
    if path.stem == WITHIN_THE_KINK:
        passes(*call, **keywords, **case.DECLARE)
    else:
        assert fails(*call, **keywords, **case.DECLARE)[-1].level == "core"


@pytest.mark.parametrize("path", [*REPORTED, *STRUCTURED], ids=lambda path: path.stem)
def test_a_right_kernel_passes(passes, path):
    case = loaded(path)
    arguments, keywords = case.example()
    keywords |= {"MAX_CASES": 60, **case.DECLARE}
    (coverage,) = passes(case.right, case.reference, *arguments, **keywords).coverage
    assert sum(coverage.scenarios.values()) > 30

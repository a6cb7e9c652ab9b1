"""scripts/cuda-sass: how it counts, and the kernels that are nearest to their limits."""

import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("numba_cuda")

SCRIPTS = Path(__file__).parents[3] / "scripts"


@pytest.fixture
def count(monkeypatch):
    monkeypatch.syspath_prepend(SCRIPTS)
    from sass_count.paths import count

    def of(text):
        lines = [each.strip() for each in text.split(";")]
        code = [line if line.endswith(":") else f"  /*0000*/  {line} ;" for line in lines]
        return count("\n".join(["\t.section other", "\t.section STO_CUDA_ENTRY", *code]))

    return of


def test_the_longer_side_of_a_branch_counts_unless_it_is_rare(count):
    listing = "LDG.E.128 R4, [R2]; @P0 BRA `(.L_x_1); {}; FADD R9, R4, R5; .L_x_1:; EXIT"
    assert count(listing.format("STL [R1], R4")) == (5, 0, 10, 1)
    assert count(listing.format("PMTRIG 0x1")).row == 3
    assert count(listing.format("CALL.ABS.NOINC `(divide)")).row == 3


def test_a_loop_over_rows_counts_once_and_any_other_is_refused(count):
    listing = "MOV R0, RZ; .L_x_1:; {}; @P0 BRA `(.L_x_1); STG.E [R2], R0; EXIT"
    assert count(listing.format("LDG.E.128 R4, [R2]; FADD R0, R0, R4"))[:2] == (3, 3)
    with pytest.raises(ValueError, match="not over rows"):
        count(listing.format("FADD R0, R0, R4"))


def test_the_heaviest_kernels_are_within_their_limits_beside_another_files(tmp_path):
    other = tmp_path / "other.py"
    other.write_text("from numba import cuda\n@cuda.jit\ndef double(x):\n    x[0] *= 2\n")
    command = [sys.executable, SCRIPTS / "cuda-sass", "layer_norm", "dist_grad_power"]
    command += ["--reach", "cluster", "--other", other, "double", "void(float32[::1])", "1"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    figures = {line.split()[0]: float(line.split()[-4]) for line in done.stdout.splitlines()[1:]}
    assert 4 < figures["double"] < 20
    assert 10 < figures["layer_norm"] <= 18 < figures["dist_grad_power"] <= 32

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from opconform.harness import UsageError, passed
from opconform.reports import diagnostic

CLIP_ALL = (
    "for (int64_t i = 0, n = count(x); i < n; i++) put(out, i, clip(get(x, i), t_min, t_max));"
)
FEW_CASES = "OPCONFORM_DECLARE(MAX_CASES, 12); OPCONFORM_DECLARE(MAX_ELEMENTS, 500);"


def core_failures(results):
    return {(f.clause, f.symptom) for f in results.failures if f.level == "core"}


def passing(results):
    return {row.clause for row in results.results if row.status == "pass"}


def test_the_example_builds_with_its_makefile_and_passes_core(request, tmp_path, check_here):
    for name in ("Makefile", "kernels.c"):
        shutil.copy(request.config.rootpath / "examples/c" / name, tmp_path)
    tool = Path(sys.executable).with_name("opconform")
    make = ["make", "libkernels.so", "CC=gcc -Werror", f"OPCONFORM='{tool}'"]
    subprocess.run(make, cwd=tmp_path, check=True)
    results = check_here(tmp_path / "libkernels.so")
    assert core_failures(results) == set()
    assert passing(results) >= {
        f"{op}.{clause}"
        for op in ("hardtanh", "l1_norm", "huber_loss")
        for clause in ("value", "gradient", "layout", "in_bounds")
    } | {"hardtanh.in_place", "l1_norm.in_place_result", "huber_loss.grad_subset"}


@pytest.mark.parametrize(
    ("mutated", "found"),
    [
        (CLIP_ALL.replace("i < n", "i < n - 1"), ("hardtanh.value", "values")),
        (
            CLIP_ALL + "((char *)out->data)[count(out) * 4] = 0;",
            ("hardtanh.in_bounds", "out_of_bounds"),
        ),
        (CLIP_ALL + "((char *)out->data)[-1] = 0;", ("hardtanh.in_bounds", "out_of_bounds")),
        (
            CLIP_ALL + "if (count(x)) put((Tensor *)x, 0, 9);",
            ("hardtanh.inputs_intact", "input_changed"),
        ),
    ],
    ids=["unwritten", "past the end", "before the start", "into the input"],
)
def test_a_memory_fault_in_the_example_is_found(build, example, check_here, mutated, found):
    assert CLIP_ALL in example
    library = build(example.replace(CLIP_ALL, mutated.replace(";", ";\n")) + FEW_CASES)
    results = check_here(library, ops=["hardtanh"], checks=["values", "memory"])
    assert found in core_failures(results)


def test_a_missing_check_is_the_kernels_failure_and_not_hidden_by_the_loader(
    build, example, check_here
):
    library = build(example.replace("if (!same_shape(input, label))", "if (0)"))
    results = check_here(library, isolated=True, ops=["huber_loss"], checks=["errors"])
    assert ("huber_loss.shapes", "accepted") in core_failures(results)


def test_the_manuals_library_passes_core(request, build, check_here):
    page = (request.config.rootpath / "docs/native.md").read_text(encoding="utf-8")
    (source,) = re.findall(r"```c\n(.*?)```", page, re.DOTALL)
    results = check_here(build(source), ops=["l1_norm"], dtypes=[])
    assert passed(results) and "l1_norm.layout" in passing(results)


@pytest.mark.parametrize(
    "spoil", ["x->data = 0", "x->byte_offset = 64", "x->dtype.bits = 16", "x->device.device_id = 1"]
)
def test_a_kernel_that_spoils_its_descriptor_fails_though_its_values_are_right(
    build, example, check_here, spoil
):
    call = "return opconform_hardtanh(x, t_min, t_max, x, call);"
    assert call in example
    library = build(example.replace(call, f"{call[7:]} {spoil}; return 0;") + FEW_CASES)
    results = check_here(library, ops=["hardtanh"], checks=["memory"])
    (failure,) = (each for each in results.failures if each.clause == "hardtanh.in_place")
    assert not passed(results) and "in the descriptor of x" in failure.got


def test_a_library_of_version_1_is_still_judged(request, example, tmp_path, check_here):
    shutil.copy(request.config.rootpath / "tests/fixtures/abi-1/opconform.h", tmp_path)
    (tmp_path / "old.c").write_text(example.replace("OpconformCall", "OpconformError"))
    subprocess.run(["gcc", "-shared", "-fPIC", "old.c", "-o", "old.so"], cwd=tmp_path, check=True)
    results = check_here(tmp_path / "old.so", ops=["huber_loss"])
    assert passed(results) and {"huber_loss.gradient", "huber_loss.shapes"} <= passing(results)


# It takes its input to be contiguous, in fours, and float32.
FOURS = """
#include "opconform.h"
OPCONFORM_LIBRARY("float32");
OPCONFORM_DECLARE(MAX_CASES, 100);
OPCONFORM_DECLARE(ACCEPTS, {"N": range(4, 1 << 20, 4)});
OPCONFORM_DECLARE(VALIDATES, False);
OPCONFORM_DECLARE(OVERWRITES, ("x",));
OPCONFORM_DECLARE(PRECISION, "fast-math");
OPCONFORM_DECLARE(relu_grad, None);
int opconform_relu(const OpconformTensor *x, OpconformTensor *out, OpconformCall *call) {
    int64_t count = 1;
    float *values = (float *)x->data;
    for (int axis = 0; axis < x->ndim; axis++) count *= x->shape[axis];
    for (int64_t i = 0; i < count / 4 * 4; i++)
        ((float *)out->data)[i] = values[i] < 0 ? 0 : values[i];
    return OPCONFORM_OK;
}
"""


def test_a_library_declares_its_domain_and_is_told_what_to_add_in_c(build, check_here):
    results = check_here(build(FOURS), isolated=True)
    (failure,) = (each for each in results.failures if each.clause == "relu.layout")
    line = diagnostic.hint(failure).partition("add: ")[2]
    assert line == 'OPCONFORM_DECLARE(LAYOUTS, "contiguous");'
    results = check_here(build(FOURS + line, name="mended"))
    assert passed(results)
    assert {each.partition(" ")[0] for each in results.implementations[0].declarations["relu"]} == {
        "ACCEPTS", "LAYOUTS", "MAX_CASES", "OVERWRITES", "PRECISION", "VALIDATES", "relu_grad",
    }  # fmt: skip


def test_a_librarys_malformed_declaration_says_how_to_mend_it(build, check_here):
    with pytest.raises(UsageError, match="Did you mean 'fast-math'"):
        check_here(build(FOURS.replace("fast-math", "fastmath")))

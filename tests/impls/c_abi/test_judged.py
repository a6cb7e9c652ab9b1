import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from opconform.harness.model.errors import UsageError
from opconform.harness.run import api

CLIP_ALL = (
    "for (int64_t i = 0, n = count(x); i < n; i++) put(out, i, clip(get(x, i), t_min, t_max));"
)


def core_failures(results):
    return {(f.clause, f.symptom) for f in results.failures if f.level == "core"}


def passing(results):
    return {row.clause for row in results.results if row.status == "pass"}


def test_the_example_builds_with_its_makefile_and_passes_core(request, tmp_path):
    for name in ("Makefile", "kernels.c"):
        shutil.copy(request.config.rootpath / "examples/c" / name, tmp_path)
    tool = Path(sys.executable).with_name("opconform")
    make = ["make", "libkernels.so", "CC=gcc -Werror", f"OPCONFORM='{tool}'"]
    subprocess.run(make, cwd=tmp_path, check=True)
    results = api.check(tmp_path / "libkernels.so", effort="quick")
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
def test_a_memory_fault_in_the_example_is_found(build, example, mutated, found):
    assert CLIP_ALL in example
    library = build(example.replace(CLIP_ALL, mutated.replace(";", ";\n")))
    results = api.check(library, ops=["hardtanh"], dtypes=["float32"], effort="quick")
    assert found in core_failures(results)


def test_a_missing_check_is_the_kernels_failure_and_not_hidden_by_the_loader(build, example):
    library = build(example.replace("if (!same_shape(input, label))", "if (0)"))
    results = api.check(
        library, ops=["huber_loss"], dtypes=["float32"], checks=["errors"], effort="quick"
    )
    assert ("huber_loss.shapes", "accepted") in core_failures(results)


def test_the_manuals_library_passes_core(request, build):
    page = (request.config.rootpath / "docs/native.md").read_text(encoding="utf-8")
    (source,) = re.findall(r"```c\n(.*?)```", page, re.DOTALL)
    results = api.check(build(source), ops=["l1_norm"], effort="quick")
    assert api.passed(results) and "l1_norm.layout" in passing(results)


def test_a_library_for_another_abi_is_a_usage_error(build):
    with pytest.raises(UsageError, match="ABI version 99"):
        api.check(build("const int OpconformExports[8] = {99};"), effort="quick")

import ast
import subprocess
import sys
from pathlib import Path

import pytest

from opconform.spec.ops import OPERATORS

ROOT = Path(__file__).parent.parent
MAY_IMPORT = {
    "spec": set(),
    "reference": {"spec"},
    "impls": {"spec"},
    "reports": {"spec"},
    "harness": {"spec", "reference", "reports"},
}
HARNESS_ORDER = [
    "model", "worker", "generate", "checks", "triage", "pytorch", "run", "bench", "testing", "cli",
]  # fmt: skip
PYTORCH_ORDER = [
    "threads", "json_files", "calls", "choices", "saved", "memory", "running", "reference",
    "oracle", "learning", "modules", "cases", "kernels", "specs", "judging",
]  # fmt: skip

# Operators whose names are also Python's or NumPy's.
ORDINARY_WORDS = {"sum", "mean", "var", "argmax", "cumsum", "gather", "linear"}


def imports(folder):
    """Each import in a folder, as its file and its absolute dotted name, in parts."""
    for path in (ROOT / folder).rglob("*.py"):
        package = ["opconform", *path.relative_to(ROOT).parts[:-1]]
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((path, alias.name.split(".")) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                base = package[: len(package) - node.level + 1] if node.level else []
                module = node.module.split(".") if node.module else []
                yield from ((path, [*base, *module, alias.name]) for alias in node.names)


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_a_folder_imports_only_the_folders_it_may(folder):
    used = {parts[1] for _, parts in imports(folder) if parts[0] == "opconform"}
    assert used - {folder} <= MAY_IMPORT[folder]


@pytest.mark.parametrize("part", HARNESS_ORDER)
def test_a_part_of_the_harness_imports_only_earlier_parts(part):
    allowed = HARNESS_ORDER[: HARNESS_ORDER.index(part) + 1]
    assert not [
        f"{path.relative_to(ROOT)} imports {parts[2]}"
        for path, parts in imports(f"harness/{part}")
        if parts[:2] == ["opconform", "harness"] and parts[2] not in allowed
    ]


def test_the_harness_has_no_module_outside_those_parts():
    found = {path.relative_to(ROOT).parts[1] for path in (ROOT / "harness").rglob("*.py")}
    assert found == {"__init__.py", *HARNESS_ORDER}


def test_a_part_of_the_pytorch_engine_imports_only_earlier_parts():
    def rank(path):
        return PYTORCH_ORDER.index(path.relative_to(ROOT).parts[2].removesuffix(".py"))

    assert not [
        f"{path.relative_to(ROOT)} imports {parts[3]}"
        for path, parts in imports("harness/pytorch")
        if parts[:3] == ["opconform", "harness", "pytorch"]
        and PYTORCH_ORDER.index(parts[3]) > rank(path)
    ]


@pytest.mark.parametrize("folder", ["spec", "reference"])
def test_only_the_dense_evaluator_needs_more_than_the_standard_library(folder):
    for path, parts in imports(folder):
        extra = {"numpy"} if path.parent.name == "dense" else set()
        assert parts[0] in {"opconform", *extra, *sys.stdlib_module_names}, path


def test_the_scalar_evaluator_and_the_formulas_load_without_numpy():
    code = "import sys, opconform.reference.ops; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-P", "-c", code], text=True) == "False\n"


@pytest.mark.parametrize("folder", ["harness", "reports"])
def test_generic_code_names_no_operator_and_no_tolerance(folder):
    """Prose may name one. So must the PyTorch engine, and assert_conforms to refuse `atol`."""
    banned = {*OPERATORS, "rtol", "atol", "allclose"} - ORDINARY_WORDS
    assert not [
        f"{path.relative_to(ROOT)}: {value}"
        for path in (ROOT / folder).rglob("*.py")
        if "pytorch" not in path.relative_to(ROOT).parts and path.name != "assertion.py"
        for node in ast.walk(ast.parse(path.read_text()))
        for _, value in ast.iter_fields(node)
        if isinstance(value, str) and value.lower() in banned
    ]


def test_help_imports_no_numerical_library():
    code = "import sys, opconform.harness.cli.app; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-P", "-c", code], text=True).split()
    assert not {"numba", "numpy", "torch", "jax", "paddle", "hypothesis"} & set(loaded)


def test_only_reports_read_the_text_of_our_own_messages():
    """These fields hold our sentences. Code that must tell them apart has the data beside them."""
    sentences = {"note", "hint", "missing", "gaps", "summary", "sentence", "longreprtext"}
    searches = {"startswith", "endswith", "partition", "removeprefix", "search", "match", "find"}

    def examined(node):
        if isinstance(node, ast.Compare):
            return [node.left, *node.comparators]
        is_method = isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)
        return [node.func.value, *node.args] if is_method and node.func.attr in searches else []

    # A kernel's message is searched for the spec's sentence, which is that check's whole point.
    assert {
        f"{path.relative_to(ROOT)}: {ast.unparse(each)}"
        for path in (ROOT / "harness").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        for each in examined(node)
        if isinstance(each, ast.Attribute) and each.attr in sentences
    } == {"harness/checks/refusals.py: error.sentence"}

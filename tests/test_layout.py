import ast
import re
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


@pytest.mark.parametrize("folder", ["spec", "reference"])
def test_the_spec_and_the_reference_need_only_the_standard_library(folder):
    assert {parts[0] for _, parts in imports(folder)} <= {"opconform", *sys.stdlib_module_names}


@pytest.mark.parametrize("folder", ["harness", "reports"])
def test_generic_code_names_no_operator_and_no_tolerance(folder):
    banned = re.compile(rf"\b({'|'.join(OPERATORS)}|rtol|atol|allclose)\b")
    found = [
        f"{path.name}: {match[0]}"
        for path in (ROOT / folder).rglob("*.py")
        if (match := banned.search(path.read_text()))
    ]
    assert not found


def test_help_imports_no_numerical_library():
    code = "import sys, opconform.harness.cli.app; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-P", "-c", code], text=True).split()
    assert not {"numba", "numpy", "torch", "jax", "paddle", "hypothesis"} & set(loaded)

import subprocess

import pytest

from opconform.impls.c_abi.header import render
from opconform.spec.ops import OPERATORS


@pytest.fixture
def build(tmp_path):
    """Compiles source against the header of some operators, and gives the library's path."""

    def build(source, operators=None, *, name="kernels", compiler=("gcc", "-std=c99")):
        header = render(operators or list(OPERATORS.values()))
        (tmp_path / "opconform.h").write_text(header, encoding="utf-8")
        file, library = tmp_path / f"{name}.c", tmp_path / f"lib{name}.so"
        file.write_text(source, encoding="utf-8")
        flags = ["-O1", "-Wall", "-pedantic", "-Werror", "-shared", "-fPIC"]
        done = subprocess.run(
            [*compiler, *flags, file, "-o", library, "-lm"], capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return library

    return build


@pytest.fixture
def example(request):
    return (request.config.rootpath / "examples/c/kernels.c").read_text(encoding="utf-8")

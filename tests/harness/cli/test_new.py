import ast
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from opconform.harness.cli.app import app
from opconform.harness.cli.scaffold import sources
from opconform.harness.model.errors import UsageError
from opconform.harness.model.protocol import Load
from opconform.harness.model.sources import resolve
from opconform.harness.run import api
from opconform.harness.worker.plugin import load
from opconform.spec.ops import OPERATORS


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def opconform(*arguments):
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def next_steps(*arguments):
    return [
        shlex.split(line) for line in opconform(*arguments).partition("Next:\n")[2].splitlines()
    ]


def written():
    return sorted(str(path) for path in Path().rglob("*.*") if "__pycache__" not in path.parts)


def passing(results):
    return {(row.op, row.check) for row in results.results if row.status == "pass"}


BASIC = [name for name, op in OPERATORS.items() if not op.library]
FEW_CASES = {
    ".py": "MAX_CASES, MAX_ELEMENTS = 12, 500\n",
    ".c": "OPCONFORM_DECLARE(MAX_CASES, 12);\nOPCONFORM_DECLARE(MAX_ELEMENTS, 500);\n",
}


def started(name, *arguments):
    """Follows what `new` prints, up to the run, and gives the plug-in that it would judge."""
    *builds, run = next_steps("new", name, *arguments)
    with Path(name).open("a") as file:
        file.write(FEW_CASES[Path(name).suffix])
    for build in builds:
        subprocess.run([*build, "-O0", "-std=c99", "-Wall", "-Werror"], check=True)
    assert run[:2] == ["opconform", "run"]
    return Path(run[2])


def assert_passes_core(results, ops):
    assert [failure.id for failure in results.failures if failure.level == "core"] == []
    assert {op for op, check in passing(results) if check == "values"} == set(ops)
    assert {op for op, check in passing(results) if check == "gradients"} == {
        op for op in ops if OPERATORS[op].differentiable
    }


@pytest.mark.parametrize("name", ["mine.py", "my kernels/mine.c"])
def test_without_op_the_printed_commands_judge_the_basic_operators(name, check_here):
    assert_passes_core(check_here(started(name)), BASIC)


def test_the_c_kernel_of_every_library_operator_passes_core(check_here):
    """The self-test judges those in Python."""
    ops = [op for op in OPERATORS if op not in BASIC]
    library = started("mine.c", *(f"--op={op}" for op in ops))
    assert_passes_core(check_here(library, checks=["values", "gradients"]), ops)


@pytest.mark.parametrize("ops", [list(OPERATORS), sorted({*OPERATORS} - {*BASIC})], ids=len)
def test_no_operator_in_a_new_plug_in_is_taken_for_a_helper(ops, monkeypatch):
    monkeypatch.setattr("sys.path", [*sys.path])
    opconform("new", "every", *(f"--op={op}" for op in ops))
    description = load(Load(resolve("every.py"))).description
    assert (set(description.functions), description.implementation.notes) == (set(ops), [])


@pytest.mark.parametrize("name", OPERATORS)
def test_one_operator_comes_with_just_the_helpers_that_it_uses(name):
    op = OPERATORS[name]
    own = {name, *[f"{name}_grad"] * bool(op.differentiable)}
    Path("opconform.h").write_text(opconform("header", "--op", name), encoding="utf-8")
    Path("mine.c").write_text(source := sources.c_plugin([op]))
    subprocess.run(["cc", "-c", "-std=c99", "-Wall", "-Werror", "mine.c"], check=True)
    assert source.count("\nint opconform_") == len(own)

    opconform("new", "mine", "--op", name)
    defined = {}
    exec(source := Path("mine.py").read_text(), defined)
    functions = {name for name, value in defined.items() if hasattr(value, "__code__")}
    used = {node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)}
    assert functions == own | {name for name in used if name[0] == "_" and name != "_"}
    assert "import opconform" not in source


@pytest.mark.parametrize(
    ("arguments", "files"),
    [
        (["mine"], ["mine.py"]),
        (["mine.py"], ["mine.py"]),
        (["mine.c"], ["mine.c", "opconform.h"]),
        (["mine", "--language", "c"], ["mine.c", "opconform.h"]),
        (["gate", "--operator"], ["gate.py"]),
    ],
)
def test_the_suffix_or_an_option_decides_what_is_written(arguments, files):
    opconform("new", *arguments)
    assert written() == files


@pytest.mark.parametrize(
    ("existing", "arguments"),
    [("a.py", ["a"]), ("a.py", ["a", "--operator"]), ("a.c", ["a.c"]), ("opconform.h", ["a.c"])],
)
def test_an_existing_file_is_kept_and_nothing_else_is_written(existing, arguments):
    Path(existing).write_text("precious")
    with pytest.raises(UsageError, match=f"{existing} already exists"):
        opconform("new", *arguments)
    assert written() == [existing] and Path(existing).read_text() == "precious"


def test_a_second_c_plug_in_shares_the_header():
    opconform("new", "first.c", "--op", "dist")
    opconform("new", "second.c", "--op", "norm")
    assert Path("opconform.h").read_text(encoding="utf-8") == opconform("header")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["mine", "--op", "pnorm"], "Did you mean 'p_norm'"),
        (["mine.py", "--c"], "both Python and C"),
        (["mine.rs"], r"Use \.py, \.c"),
        ([""], "does not name a file"),
        (["x" * 300], "Cannot write"),
        (["numpy"], "would hide the module numpy"),
        (["my-op", "--operator"], "cannot name a function"),
        (["dist", "--operator"], "built-in operator"),
        (["gate.c", "--operator"], "one Python file"),
    ],
)
def test_a_wrong_call_says_why_and_writes_nothing(arguments, message):
    with pytest.raises(UsageError, match=message):
        opconform("new", *arguments)
    assert written() == []


def test_a_new_operator_can_be_shown_started_and_judged(check_here):
    show, start = next_steps("new", "gate", "--operator")
    assert "sigmoid" in opconform(*show[1:])
    assert "Fill in gate" in opconform(*start[1:])
    plugin = Path("my_gate.py")
    blank = 'raise NotImplementedError("gate is not written yet")'
    plugin.write_text(plugin.read_text().replace(blank, "return x / (1 + np.exp(-beta * x))"))
    results = check_here(plugin, ops=["gate"], specs=["gate.py"], checks=["values"])
    assert api.passed(results) and ("gate", "values") in passing(results)


def test_a_new_operator_may_take_the_name_of_a_library_operator():
    assert "place of the built-in softmax" in opconform("new", "softmax", "--operator")
    assert "Fill in softmax" in opconform("new", "mine", "--op", "softmax", "--spec", "softmax.py")


def test_the_header_and_a_c_plug_in_cover_a_users_own_operator():
    opconform("new", "gate", "--operator")
    header = opconform("header", "--spec", "gate.py", "--op", "gate")
    assert "int opconform_gate(const OpconformTensor *x, double beta," in header
    assert "p_norm" not in header
    build, run = next_steps("new", "mine.c", "--spec", "gate.py", "--op", "gate")
    subprocess.run(build, check=True)
    assert run[-2:] == ["--spec", "./gate.py"]

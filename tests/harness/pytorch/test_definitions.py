import itertools
import json
import tempfile
from dataclasses import replace

import pytest

torch = pytest.importorskip("torch")

from opconform.harness.model.domain import Domain  # noqa: E402
from opconform.harness.model.errors import UsageError  # noqa: E402
from opconform.harness.pytorch.cases.building import Builder  # noqa: E402
from opconform.harness.pytorch.cases.draft import Draft  # noqa: E402
from opconform.harness.pytorch.cases.fitting import Fitter  # noqa: E402
from opconform.harness.pytorch.judging.study import Study  # noqa: E402
from opconform.harness.pytorch.learning.signature import Signature  # noqa: E402
from opconform.harness.pytorch.specs import reading  # noqa: E402
from opconform.harness.pytorch.specs.spec import on_device  # noqa: E402
from opconform.harness.run import api, references  # noqa: E402
from opconform.reports import json_line  # noqa: E402

VAR = {"type": "var"}


def const(value):
    return {"type": "const", "value": value}


def tensor(*shape, dtype="float32"):
    return {"shape": list(shape), "dtype": dtype}


SCALE = {
    "name": "scale",
    "axes": {"rows": VAR, "width": const(8)},
    "inputs": {
        "x": tensor("rows", "width"),
        "gain": tensor("width"),
        "shift": {"shape": None, "dtype": "float32"},
    },
    "outputs": {"y": tensor("rows", "width")},
    "reference": "def run(x, gain, shift):\n    return x * gain + shift\n",
}
POOL = {
    "name": "pool",
    "axes": {"batch": VAR, "edges": VAR, "used": VAR, "pages": VAR, "page_size": const(4)},
    "constraints": ["edges == batch + 1", "used == indptr[-1].item()"],
    "inputs": {
        "cache": tensor("pages", "page_size"),
        "indptr": tensor("edges", dtype="int32"),
        "indices": tensor("used", dtype="int32"),
        "last_page_len": tensor("batch", dtype="int32"),
    },
    "outputs": {"sums": tensor("batch")},
    "reference": """import torch
def run(cache, indptr, indices, last_page_len):
    sums = cache.new_zeros(len(last_page_len))
    for at, last in enumerate(last_page_len.tolist()):
        own = cache[indices[indptr[at] : indptr[at + 1]].long()]
        if len(own):
            sums[at] = own[:-1].sum() + own[-1, :last].sum()
    return sums
""",
}


def solution(content, path="main.py", more=(), **spec):
    usual = {"language": "python", "entry_point": "main.py::go", "destination_passing_style": False}
    return {"spec": usual | spec, "sources": [{"path": path, "content": content}, *more]}


@pytest.fixture
def write(tmp_path):
    def written(name, *parts):
        lines = (part if isinstance(part, str) else json.dumps(part) for part in parts)
        (tmp_path / name).write_text("\n".join(lines))
        return tmp_path / name

    return written


@pytest.fixture
def read(write):
    def reference(definition, *workloads):
        files = [write("workloads.jsonl", *workloads)] if workloads else []
        return reading.read(write("op.json", definition), workloads=files)[0].reference

    return reference


@pytest.fixture(scope="module")
def judge():
    found = references.Judge(api.errand(api.options(effort="quick", fail_fast=True)))
    yield found
    found.close()


@pytest.fixture
def verdict(judge, write):
    numbers = itertools.count()

    def line(definition, kernel, *workloads):
        is_python = isinstance(kernel, str)
        file = write("k.py", kernel, "MAX_CASES = 16") if is_python else write("k.json", kernel)
        files = [write("workloads.jsonl", *workloads)] if workloads else []
        judge.errand = replace(judge.errand, workloads=files)
        spec = write(f"op{next(numbers)}.json", definition)  # A judge reads each path once.
        entries = references.entries([spec], [str(file)])
        return json.loads(json_line.render(judge.judged(*entries)))

    return line


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("def run(a, b, c): return a * b + c", "pass"),
        ("def run(a, b, c): return {'y': a * b + c}", "pass"),
        ("def run(a, b, c, y): y.copy_(a * b + c)", "pass"),
        ("def run(a, b, c, y): y += a * b + c", "fail"),
        ("def run(a, b, c): return (a * b + c) * 1.05", "fail"),
        ("def run(a, b, c): return a * b + c * (len(a) < 64)", "fail"),
        ("def run(a, b, c): return a * b + c * (len(b) == 8)", "pass"),
    ],
)
def test_a_plugin_returns_or_fills_and_only_variable_axes_vary(verdict, body, expected):
    assert verdict(SCALE, body)["verdict"] == expected


def test_large_constant_tensors_still_leave_room_for_other_sizes(verdict):
    product = {
        "name": "product",
        "axes": {"M": VAR, "K": const(1500)},
        "inputs": {"a": tensor("M", "K"), "b": tensor("K", "K")},
        "outputs": {"c": tensor("M", "K")},
        "reference": "def run(a, b): return a @ b",
    }
    (finding,) = verdict(product, "def run(a, b): return a @ b * (len(a) <= 64)")["findings"]
    assert finding["clause"] == "op0.value"


def test_offsets_and_page_tables_are_valid_in_every_case(verdict):
    checking = """
plain = run
def run(cache, indptr, indices, last):
    is_valid = indptr[0] == 0 and indptr[-1] == len(indices) and (indptr.diff() >= 0).all()
    is_valid &= 0 <= indices.min() <= indices.max() < len(cache)
    is_valid &= 1 <= last.min() <= last.max() <= 4
    return plain(cache, indptr, indices, last) * is_valid
"""
    assert verdict(POOL, POOL["reference"] + checking)["verdict"] == "pass"
    assert verdict(POOL, POOL["reference"].replace(":last]", ":]"))["verdict"] == "fail"


def test_sequences_of_queries_are_uneven_and_never_outnumber_their_keys(read):
    ragged = {
        "name": "ragged",
        "axes": {"edges": VAR, "queries": VAR, "keys": VAR},
        "inputs": {
            "q": tensor("queries"),
            "k": tensor("keys"),
            "q_indptr": tensor("edges", dtype="int32"),
            "k_indptr": tensor("edges", dtype="int32"),
        },
        "outputs": {"y": tensor("queries")},
        "reference": "def run(q, k, a, b): return q * k.sum() + (a * b).sum()",
    }
    found = read(ragged)
    signature = Signature(found, found.examples[0])
    wanted = Draft(scenario="", wanted={"q_0": 300, "k_0": 200, "q_indptr_0": 9})
    draft = Fitter(signature, Domain(), None, []).fitted(wanted)
    tensors = Builder(signature, Domain(), lambda _: {}).built(draft).tensors
    queries, keys = tensors["q_indptr"].diff(), tensors["k_indptr"].diff()
    assert (queries.sum(), keys.sum()) == (len(tensors["q"]), len(tensors["k"]))
    assert (queries <= keys).all() and len(queries.unique()) > 2


def test_indices_into_large_pages_are_known_for_indices(read):
    found = read(POOL | {"axes": POOL["axes"] | {"page_size": const(1 << 17)}})
    indices = Signature(found, found.examples[0]).integers["indices"]
    assert (indices.role, indices.limit) == ("index", ("cache_0",))


def test_expressions_and_constraints_hold(read):
    axes = {"rows": VAR, "n": VAR, "width": {"type": "expr", "expression": "2 ** 1 * n"}}
    found = read(SCALE | {"axes": axes, "constraints": ["rows % 16 == 0", "rows > n"]})
    (example,) = found.examples
    rows, width = example.tensors["x"].shape
    assert rows % 16 == 0 == width % 2 and rows > width / 2
    assert found.admits(example)
    assert not found.admits(example.with_tensors({"x": torch.ones(rows + 1, width)}))
    odd = {"x": torch.ones(rows, 3), "gain": torch.ones(3)}
    assert not found.admits(example.with_tensors(odd))


def test_probabilities_add_up_to_one(read):
    inputs = {"probs": tensor("rows", "width")}
    found = read(SCALE | {"inputs": inputs, "reference": "def run(probs): return probs.log()"})
    probs = found.examples[0].tensors["probs"]
    assert probs.min() > 0 and (probs.sum(-1) - 1).abs().max() < 1e-6


def test_a_reference_that_needs_whole_tiles_gets_them(read):
    found = read(SCALE | {"reference": "def run(x, gain, shift): return x.view(-1, 64, 8)"})
    assert len(found.examples[0].tensors["x"]) % 64 == 0


def test_the_definitions_own_input_function_makes_every_case(verdict):
    making = """import torch
def make(axes, device):
    x = torch.rand(axes["rows"], axes["width"], device=device) + 1
    return {"x": x, "gain": torch.rand(axes["width"], device=device), "shift": 2.0}
"""
    own = SCALE | {"reference": making + SCALE["reference"], "custom_inputs_entrypoint": "make"}
    assert verdict(own, "def run(a, b, c): return a.abs() * b + c")["verdict"] == "pass"
    assert verdict(own, "def run(a, b, c): return a * b + c * (len(a) < 64)")["verdict"] == "fail"


def test_the_input_functions_tensors_take_the_dtype_that_is_judged(read):
    making = """import torch
def make(axes, device): return {"x": torch.rand(axes["rows"], 8)}
def run(x, gain, shift): return x @ gain
"""
    found = read(SCALE | {"reference": making, "custom_inputs_entrypoint": "make"})
    signature = Study(found, "varied").signature(0, torch.float64, ())
    assert [each.name for each in signature.space.dimensions] == ["x_0"]


def test_values_apply_to_a_definitions_examples_for_that_candidate(verdict):
    kernel = "def run(a, b, c): return a.abs() * b + c"
    assert verdict(SCALE, kernel + "\nVALUES = {'x': abs}")["verdict"] == "pass"
    assert verdict(SCALE, kernel)["verdict"] == "fail"


def test_workloads_are_examples(verdict):
    kernel = "def run(a, b, c): return a * b + c * (len(a) != 777)"
    assert verdict(SCALE, kernel, {"axes": {"rows": 776}})["verdict"] == "pass"
    assert verdict(SCALE, kernel, {"axes": {"rows": 777}})["verdict"] == "fail"


def test_workloads_give_values_and_say_what_they_could_not(read, tmp_path):
    stored = pytest.importorskip("safetensors.torch")
    stored.save_file({"g": torch.arange(8.0)}, tmp_path / "here.safetensors")
    inputs = {
        "x": {"type": "safetensors", "path": "gone.safetensors", "tensor_key": "x"},
        "gain": {"type": "safetensors", "path": "./here.safetensors", "tensor_key": "g"},
        "shift": {"type": "scalar", "value": 3},
    }
    own = {"axes": {"rows": 2}, "inputs": inputs, "tolerance": {"max_atol": 9}}
    others = {"definition": "other", "workload": {"axes": {"n": 1}}}
    found = read(SCALE, {"definition": "scale", "workload": own}, "", others)
    _, example = found.examples
    assert example.tensors["gain"].tolist() == list(range(8))
    assert example.tensors["x"].shape == (2, 8) and example.scalars == {"shift": 3.0}
    assert "tolerances are ignored" in found.notes[0] and "gone.safetensors" in found.notes[1]


def test_workloads_share_their_memory(read):
    _, *examples = read(SCALE, *({"axes": {"rows": n}} for n in (50, 900, 70))).examples
    assert [len(each.tensors["x"]) for each in examples] == [50, 900, 70]
    assert len({each.tensors["x"].data_ptr() for each in examples}) == 1


def test_workloads_share_their_memory_on_another_device_too(read):
    moved = on_device(read(SCALE, *({"axes": {"rows": n}} for n in (50, 900))), "meta")
    _, small, large = (each.tensors["x"] for each in moved.examples)
    assert (small.is_meta, small.shape, large.shape) == (True, (50, 8), (900, 8))
    assert small.untyped_storage() is large.untyped_storage()


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"axes": {"rows": VAR, "width": const("8")}}, "axes.width.value: Expected `int | null`"),
        ({"axes": {"rows": VAR, "width": {"type": "const"}}}, "axes.width: a constant axis"),
        ({"axes": {"row": VAR, "width": const(8)}}, "inputs.x.shape: 'rows' is no axis"),
        ({"outputs": {"y": tensor("rows", dtype="float4")}}, "outputs.y: the dtype 'float4'"),
        ({"outputs": {}}, "outputs: Expected"),
        ({"reference": "def run(:"}, "reference: SyntaxError"),
        ({"reference": "x = 1"}, "reference: the reference defines no function 'run'"),
        ({"reference": "def run(x): pass"}, "inputs: they do not fit"),
        ({"custom_inputs_entrypoint": "make"}, "custom_inputs_entrypoint: "),
        ({"constraints": ["rows < 0"]}, "constraints[0]: 'rows < 0' holds at none"),
        ({"constraints": ["rows < 9 ** 9 ** 9 ** 9"]}, "holds at none"),
        ({"constraints": ["open(1)"]}, "names 'open', which is unknown"),
        ({"constraints": ["x.__class__"]}, "may only do arithmetic"),
        ({"constraints": ["x.sum() > 1e9"]}, "does not hold for the inputs that were made"),
    ],
)
def test_a_malformed_definition_gets_one_line_that_names_the_field(read, change, said):
    with pytest.raises(UsageError) as raised:
        read(SCALE | change)
    assert said in str(raised.value) and "\n" not in str(raised.value)


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("{", "line 2: it is not JSON"),
        ({"axes": {"rows": -1}}, "line 2: axes.rows: Expected `int` >= 0"),
        ({"axes": {}}, "line 2: axes.rows is missing"),
        ({"axes": {"rows": 1, "width": 9}}, "axes.width is no variable axis"),
        ({"axes": {"rows": 1}, "inputs": {"x": {"type": "zeros"}}}, "inputs.x.type: Invalid"),
    ],
)
def test_a_malformed_workload_is_named_by_line_and_field(read, line, said):
    with pytest.raises(UsageError) as raised:
        read(SCALE, {"axes": {"rows": 1}}, line)
    assert said in str(raised.value)


def test_a_solution_imports_its_other_files_and_leaves_none(verdict, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    helper = {"path": "lib/ops.py", "content": "def f(a, b, c): return a * b + c"}
    main = "from .lib.ops import f\nMAX_CASES = 2\ndef go(a, b, c, y=None): y[:] = f(a, b, c)"
    filling = solution(main, more=[helper], destination_passing_style=True)
    assert verdict(SCALE, filling)["verdict"] == "pass"
    assert not list(tmp_path.rglob("ops.py"))
    assert verdict(SCALE, solution("def go(a, b, c): return a"))["verdict"] == "fail"


@pytest.mark.parametrize(
    ("kernel", "said"),
    [
        (solution("", language="cuda"), "spec.language: 'cuda' is not supported"),
        (solution("", languages=["triton", "cutlass"]), "spec.languages: 'cutlass'"),
        (solution("", "a/../../main.py"), r"sources\[0\]: the path .* is not inside"),
        (solution("", "/main.py"), r"sources\[0\]: the path .* is not inside"),
        (solution("", "other.py"), "spec.entry_point: "),
        (solution("\nimport absent"), "main.py, line 2: ModuleNotFoundError"),
        (solution("def go(a, b, c): 0", destination_passing_style=True), "must take 4 arguments"),
    ],
)
def test_an_unusable_solution_is_refused_with_the_cause(verdict, kernel, said):
    with pytest.raises(UsageError, match=said):
        verdict(SCALE, kernel)

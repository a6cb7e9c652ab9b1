import json

import pytest

pytest.importorskip("torch")

DEFINITION = {
    "name": "double",
    "axes": {"n": {"type": "var"}},
    "inputs": {"x": {"shape": ["n"], "dtype": "float16"}},
    "outputs": {"y": {"shape": ["n"], "dtype": "float16"}},
    "reference": "import time\ndef run(x):\n    time.sleep(0.02)\n    return x * 2\n",
}
CANDIDATES = {
    "right": "def run(x, y): y.copy_(x + x)",
    "short": "def run(x): return x * 2 * (len(x) < 100)",
    "cached": "seen = {}\ndef run(x): return seen.setdefault(len(x), x * 2).clone()",
    "tiring": "calls = []\ndef run(x):\n    calls.append(0)\n    return x * 2 * (len(calls) < 5)",
    "broken": "def run(x) return",
}
MODEL = """
    import torch
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(8, 4)
        def forward(self, x):
            return self.layer(x)
    def get_inputs():
        return [torch.randn(5, 8)]
    ModelNew = Model
"""


def stored_rows(shell):
    stored = json.loads((shell.folder / "conformance" / "benchmark.json").read_text())
    return [(row, {each["impl"]: each for each in row["measurements"]}) for row in stored["rows"]]


def test_a_candidate_has_a_time_only_where_it_is_right(shell):
    shell.write("double.json", json.dumps(DEFINITION))
    shell.write("sizes.jsonl", '{"axes": {"n": 1000}}')
    for name, text in CANDIDATES.items():
        shell.write(f"tries/{name}.py", text)
    done = shell(
        "bench", "tries", "--spec", "double.json", "--workloads", "sizes.jsonl", "--threads", 1
    )
    (_, small), (row, large) = stored_rows(shell)
    assert (row["shapes"], row["dtype"]) == ({"x": [1000]}, "float16")
    assert large["reference"]["seconds"] >= 0.02
    assert large["right"]["speedup"] == large["reference"]["seconds"] / large["right"]["seconds"]
    assert small["short"]["speedup"] > 1
    for own in large["short"], small["cached"], small["tiring"]:
        assert (own["result"], own.get("seconds"), own.get("speedup")) == ("core", None, None)
    assert large["broken"]["result"] == "not_run" and "syntax error" in large["broken"]["note"]
    assert "short: no speed-up, since only 1 of 2 rows" in done.stdout


def test_a_model_is_timed_with_the_references_weights(shell):
    shell.write("linear.py", MODEL)
    shell.write("same.py", MODEL)
    shell("bench", "same.py", "--spec", "linear.py", "--threads", 1)
    ((row, measured),) = stored_rows(shell)
    assert row["shapes"]["x"] == [5, 8]
    assert measured["same"]["result"] == "right" and measured["same"]["speedup"] > 0

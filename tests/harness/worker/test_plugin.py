"""The plug-in contract, as the worker reads it."""

import pytest

from opconform.harness import UsageError, passed
from opconform.harness.model import sources
from opconform.harness.model.protocol import Load
from opconform.harness.worker.client import Worker


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("def l1_norm(x:\n  pass", "syntax error on line 1"),
        ("x = 1\nraise KeyError('boom')", "line 2: KeyError: 'boom'"),
        ("import absent_module", "Install it"),
        ("def helper(): pass", "defines no operator"),
        ("def l1norm(x): pass", "Did you mean 'l1_norm'?"),
        ("def p_norm(x, keepdims): pass", "Did you mean 'keepdim'?"),
        ("def dist(x): pass", "does not take 'y'"),
        ("def l1_norm_grad(x): pass", "does not take 'out_grad'"),
        ("def norm_grad(x, norm, out_grad): pass", "Define norm too"),
        ("DTYPES = ['flaot32']\ndef l1_norm(x): pass", "Did you mean 'float32'?"),
        ("ARRAYS = 'pytorch'\ndef l1_norm(x): pass", "Did you mean 'torch'?"),
    ],
)
def test_a_plug_in_that_cannot_load_says_why_and_how_to_mend_it(described, text, said):
    with pytest.raises(UsageError) as caught:
        described(text)
    assert said in str(caught.value)


def test_a_plug_in_that_ends_its_process_on_import_cannot_load(shell):
    source = sources.resolve(str(shell.write("mine.py", "import os; os.abort()")))
    with Worker(Load(source), 60) as worker, pytest.raises(UsageError, match="SIGABRT"):
        assert worker.description


def test_an_imported_name_that_does_not_fit_is_passed_over_with_a_note(described):
    description = described("from numpy.linalg import norm\ndef l1_norm(x): pass")
    assert list(description.functions) == ["l1_norm"]
    assert "norm is passed over" in description.implementation.notes[0]


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(UsageError, match=r'pip install "\.\[paddle\]"'):
        sources.resolve("paddle")


def test_legacy_names_siblings_dispatchers_and_unnamed_attributes_work(
    shell, described, check_here
):
    shell.write("sibling.py", "import numpy as np\nclip = lambda x: np.clip(x, -1, 1)")
    path = shell.write(
        "mine.py",
        """
        import numba, numpy as np, sibling
        DTYPES, LAYOUTS, MAX_CASES = np.float64, "contiguous", 12
        def brelu(X, /): return sibling.clip(X)
        @numba.njit
        def l1_norm(x, use_mkldnn):
            total = 0.0
            for value in x.flat:
                total += abs(value)
            return total
        def dist(**given): return np.linalg.norm(np.ravel(given["x"] - given["y"]), given["p"])
        """,
    )
    results = check_here(path, ops=["brelu", "l1_norm"], checks="values", dtypes=[])
    assert passed(results)
    judged = {row.clause for row in results.results if row.status == "pass"}
    assert {"hardtanh.value", "l1_norm.value"} <= judged
    assert "hardtanh.inverted_bounds" not in judged
    assert set(described(path.read_text()).functions["dist"]["forward"].parameters) == {
        "x",
        "y",
        "p",
    }


def test_a_worker_lets_go_of_the_plug_ins_that_it_has_left(shell):
    text = """
        class Held:
            def __del__(self, open=open, note=__file__ + ".freed"):
                open(note, "w").close()
        held = Held()
        def l1_norm(x): pass
    """
    files = [shell.write(f"{folder}/mine.py", text) for folder in "abcd"]
    loads = [Load(sources.resolve(str(file))) for file in files]
    with Worker(loads[0], 60) as worker:
        for load in loads:
            worker.switch(load)
            assert worker.description.functions
        assert files[1].with_suffix(".py.freed").exists()

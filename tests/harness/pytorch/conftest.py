import warnings
from importlib.util import find_spec

import pytest

collect_ignore_glob = [] if find_spec("torch") else ["test_*.py"]


@pytest.fixture(autouse=True)
def seeded_in_an_empty_folder(tmp_path, monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # Other tests have the other cores.
    yield
    torch.set_num_threads(threads)


@pytest.fixture
def passes():
    """assert_conforms with no budget, so that a slow machine judges the same cases."""
    from opconform.harness import assert_conforms

    def passes(*arguments, **keywords):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return assert_conforms(*arguments, **{"BUDGET": 1e6, "TIMEOUT": 600.0} | keywords)

    return passes


@pytest.fixture
def fails(passes, tmp_path):
    """The stored failures of a kernel that must fail, and last the one that it stopped at."""
    from opconform.reports import storage

    def fails(*arguments, **keywords):
        with pytest.raises(AssertionError) as caught:
            passes(*arguments, **keywords)
        folder = str(caught.value).partition("Reports: ")[2].partition("report.html")[0]
        return storage.load_results(tmp_path / folder / "results.json").failures

    return fails

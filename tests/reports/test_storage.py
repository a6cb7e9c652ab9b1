import json
from dataclasses import replace

import numpy as np
import pytest

from opconform.reports import storage
from opconform.reports.results import StretchRecord
from opconform.reports.storage import FormatError, dumps, load_failure, load_results


@pytest.fixture
def results(make):
    return make.results([make.row(clause="l1_norm.nan")], [make.failure()])


def refusal(tmp_path, content, load=load_results):
    path = tmp_path / "file.json"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(FormatError) as caught:
        load(path)
    assert "file.json" in str(caught.value)
    return str(caught.value)


def test_results_and_failures_come_back_as_they_were_written(tmp_path, results):
    storage.write_atomically(tmp_path / "results.json", dumps(results))
    storage.write_atomically(tmp_path / "failure.json", dumps(results.failures[0]))
    assert load_results(tmp_path / "results.json") == results
    assert load_failure(tmp_path / "failure.json") == results.failures[0]


def test_non_finite_and_numpy_numbers_are_written_as_strict_json(make):
    shares = [float("nan"), np.float64("-inf"), np.float32("inf"), np.float32(0.5), np.int64(3)]
    written = json.loads(dumps(make.results([make.row(worst_share=share) for share in shares])))
    assert [row["worst_share"] for row in written["results"]] == ["nan", "-inf", "inf", 0.5, 3]


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("", "is empty"),
        ("<html>", "is not JSON"),
        (b"\x80\x04\x95pickle", "is not JSON"),
        ("[1, 2]", "not written by opconform"),
        ('{"format": true}', "not written by opconform"),
        ('{"format": 4, "anything": []}', "Upgrade opconform"),
        ('{"format": 1, "x": NaN}', "bare NaN"),
        ('{"format": 1}', "missing required field `runs`"),
        pytest.param("[" * 200_000, "recursion depth", id="deep"),
        pytest.param('{"format": ' + "1" * 5000 + "}", "5,000 digits", id="long number"),
    ],
)
def test_a_foreign_file_is_refused_with_its_cause(tmp_path, content, said):
    assert said in refusal(tmp_path, content)


def test_a_file_cut_anywhere_is_called_cut_short(tmp_path, results):
    whole = dumps(results)
    for length in range(12, len(whole) - 2, 37):
        assert "cut short" in refusal(tmp_path, whole[:length])


def test_each_kind_of_file_is_refused_in_place_of_the_other(tmp_path, results):
    assert "one failure, not a whole run" in refusal(tmp_path, dumps(results.failures[0]))
    assert "a whole run, not one failure" in refusal(tmp_path, dumps(results), load_failure)


def test_a_missing_file_and_a_folder_are_refused(tmp_path):
    with pytest.raises(FormatError, match="No such file"):
        load_results(tmp_path / "absent.json")
    with pytest.raises(FormatError, match="Is a directory"):
        load_failure(tmp_path)


def test_a_file_past_the_limit_is_refused(tmp_path):
    with (tmp_path / "huge.json").open("wb") as file:
        file.truncate(storage.SIZE_LIMIT + 1)
    with pytest.raises(FormatError, match="limit of 128 MiB"):
        load_results(tmp_path / "huge.json")


TENSOR = ("failures", 0, "case", "tensors", "x")


@pytest.mark.parametrize(
    ("path", "value", "said"),
    [
        (("results", 0, "status"), "great", "'great' - at `$.results[0].status`"),
        (("results", 0, "cases"), True, "got `bool` - at `$.results[0].cases`"),
        (("results", 0, "cases"), -1, ">= 0 - at `$.results[0].cases`"),
        (("results", 0, "worst_share"), "large", "$.results[0].worst_share"),
        (("results", 0, "impl"), "other", "implementation that is not listed"),
        (("results", 0, "clause"), "l1_norm.value", "repeats an earlier row"),
        (("results", 1, "failure"), "other", "failure that is not listed"),
        (("failures", 0, "dtype"), "float9", "is not one that a tensor can have"),
        (("failures", 0, "mismatch", "worst", "index"), [3], "outside its shape"),
        (("failures", 0, "mismatch", "grid"), [[0]] * 33, "$.failures[0].mismatch.grid"),
        ((*TENSOR, "shape"), [10**12], "bits that do not fit"),
        ((*TENSOR, "shape"), [-1], ".shape[0]"),
        ((*TENSOR, "bits"), "zzzzzzzz", ".bits`"),
        ((*TENSOR, "dtype"), "object", ".dtype`"),
        ((*TENSOR, "stretches"), [{"length": 1, "period": 0, "positions": [0]}], ".period`"),
        ((*TENSOR, "stretches"), [{"length": 1, "period": 1, "positions": [4]}], "a stretch"),
    ],
)
def test_a_damaged_field_is_named(tmp_path, results, path, value, said):
    holder = document = json.loads(dumps(results))
    for step in path[:-1]:
        holder = holder[step]
    holder[path[-1]] = value
    assert said in refusal(tmp_path, json.dumps(document))


@pytest.mark.parametrize("id", ["../up", "/root", "a\\b", "c:d", "", "a\nb", "a\x00", "é" * 200])
def test_an_id_that_is_no_plain_file_name_is_refused(tmp_path, make, id):
    failure = replace(make.failure(), id=id)
    assert "not a plain file name" in refusal(tmp_path, dumps(failure), load_failure)


def test_a_stretched_tensor_needs_only_its_stored_entries(tmp_path, make):
    stretch = StretchRecord(length=2**40, period=1, positions=[7])
    failure = make.failure()
    failure.case.tensors["x"] = make.tensor([0, 5], shape=[2**40], stretches=[stretch])
    (tmp_path / "failure.json").write_text(dumps(failure))
    assert load_failure(tmp_path / "failure.json") == failure


def test_fields_from_a_later_version_are_ignored(tmp_path, results):
    document = json.loads(dumps(results))
    document["later"] = document["results"][0]["later"] = {"any": "thing"}
    (tmp_path / "results.json").write_text(json.dumps(document))
    assert load_results(tmp_path / "results.json") == results


def test_a_write_that_fails_leaves_the_old_file_and_nothing_else(tmp_path):
    storage.write_atomically(tmp_path / "file", "old")
    with pytest.raises(TypeError):
        storage.write_atomically(tmp_path / "file", b"not text")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("file", "old")]

from dataclasses import replace

from opconform.reports.merge import merge
from opconform.reports.publish import publish
from opconform.reports.results import Growth
from opconform.reports.storage import load_results
from opconform.reports.verdict import Overview


def names(results):
    return [implementation.name for implementation in results.implementations]


def test_one_file_or_the_same_file_twice_is_unchanged(make):
    results = make.wide(1)
    assert merge([("a", results)]) == merge([("a", results), ("b", results)]) == results


def test_different_implementations_stand_side_by_side_each_with_its_own_strictness(make):
    strict = make.results([make.row(impl="a")], strict=True)
    lenient = make.results(
        [make.row(impl="b", clause="dist.nan")], [make.failure("b", level="robust")]
    )
    merged = merge([("x", strict), ("y", lenient)])
    assert names(merged) == ["a", "b"]
    assert Overview.of(merged).word == "PASS"


def test_shards_become_one_implementation(make):
    first = make.results([make.row(clause="dist.value"), make.row("not_exercised")])
    second = make.results([make.row("unsupported", clause="dist.value")], [make.failure()])
    merged = merge([("a", first), ("b", second)])
    assert names(merged) == ["mine"]
    assert [row.status for row in merged.results] == ["pass", "fail"]
    assert len(merged.runs) == 2


def test_a_pass_never_replaces_a_namesake_s_failure(make, tmp_path):
    lead = make.failure()
    echo = make.failure(dtype="float64", finding=lead.id)
    curve = Growth(impl="mine", op="l1_norm", dtype="float32", points=[(1, 0, 1)])
    red, green = make.results(failures=[lead, echo], growth=[curve]), make.results([make.row()])
    merged = merge([("x86", green), ("arm/64", red)])
    assert [(s.name, s.outcome, len(s.findings)) for s in Overview.of(merged).standings] == [
        ("mine@x86", "pass", 0),
        ("mine@arm/64", "fail", 1),
    ]
    assert [run.implementations for run in merged.runs] == [["mine@x86"], ["mine@arm/64"]]
    assert merged.growth[0].impl == "mine@arm/64"
    assert merged.failures[1].finding == "mine@arm_64-l1_norm.value-values-float32"
    assert publish(merged, tmp_path) == load_results(tmp_path / "results.json")


def test_rows_from_different_machines_or_devices_do_not_join(make):
    first = make.results([make.row()])
    rows = [make.row(clause="dist.value")]
    for other in (
        make.results(rows, hardware={"cpu": "other"}),
        make.results(rows, simulated=True),
    ):
        assert names(merge([("a", first), ("b", other)])) == ["mine@a", "mine@b"]


def test_equal_labels_and_equal_ids_are_numbered(make, tmp_path):
    runs = [make.results(failures=[make.failure()], seed=seed) for seed in range(3)]
    merged = merge([("out", results) for results in runs])
    assert names(merged) == ["mine@out", "mine@out-2", "mine@out-3"]
    other = make.results(failures=[replace(merged.failures[0], impl="another")])
    again = publish(merge([("a", merged), ("b", other)]), tmp_path)
    assert len({failure.id for failure in again.failures}) == 4
    assert again == load_results(tmp_path / "results.json")

def test_our_cpu_kernels_pass_every_clause_and_each_is_exercised(shell):
    done = shell("run", "cpu", "--strict", "--seed", "5", "--timeout", "120")
    assert done.returncode == 0, done.stdout
    rows = shell.results()["results"]
    assert {row["clause"] for row in rows if row["status"] == "pass"} == {r["clause"] for r in rows}
    assert {row["status"] for row in rows if row["dtype"] in ("float32", "float64")} == {"pass"}

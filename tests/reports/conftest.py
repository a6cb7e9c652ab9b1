"""Records made by hand, so that a test states only what it is about."""

import math
import random
from dataclasses import replace

import numpy as np
import pytest

from opconform.reports import results as r
from opconform.spec.ops import OPERATORS

HOSTILE = (
    "<script>alert(1)</script><img src=x onerror=alert(2)>'\"</pre></code></details>]]>-->"
    "\n::error::injected\n# heading\n```\n| a | b |\n![x](https://example.invalid/x) @someone"
    "\x1b[2J\x1b]0;title\x07\x00\r\x9b\u202e\u2028\ud800\uffff\"\"\"\\'''{{7*7}}"
)


class Make:
    hostile = HOSTILE

    @staticmethod
    def tensor(values, dtype="float32", **fields):
        array = np.asarray(values, dtype)
        preview = [v if math.isfinite(v) else repr(v) for v in array.ravel()[:64].tolist()]
        fields.setdefault("shape", list(array.shape))
        return r.TensorRecord(dtype=dtype, bits=array.tobytes().hex(), preview=preview, **fields)

    @staticmethod
    def mismatch(expected, got, bound=1e-6, output="out", position=0):
        expected, got = np.asarray(expected, float), np.asarray(got, float)
        elements = [
            r.Element(
                index=list(index),
                expected=(want := float(expected[index])),
                got=float(got[index]),
                bound=bound,
                ulps=(off := abs(want - float(got[index]))) * 2**23,
                share=off / bound,
                wrong=off > bound,
            )
            for index in np.ndindex(expected.shape)
        ]
        wrong = [element for element in elements if element.wrong]
        flat = (abs(expected - got) > bound).reshape(-1, *expected.shape[-1:] or [1])
        grid = np.zeros((min(flat.shape[0], 32), min(flat.shape[1], 64)), int)
        for row, column in np.argwhere(flat):
            grid[row * len(grid) // len(flat), column * grid.shape[1] // flat.shape[1]] += 1
        return r.Mismatch(
            output=output,
            position=position,
            shape=list(expected.shape),
            wrong=len(wrong),
            worst=max(wrong, key=lambda element: element.share),
            elements=elements if len(elements) <= 64 else wrong[:16],
            grid=grid.tolist(),
        )

    @classmethod
    def failure(cls, impl="mine", clause="l1_norm.value", check="values", dtype="float32", **more):
        id = more.pop("id", None) or f"{impl}-{clause}-{check}-{dtype}"
        symptom = more.get("symptom", "values")
        fields = {
            "id": id,
            "finding": id,
            "impl": impl,
            "source": "mine.py",
            "op": clause.split(".")[0],
            "clause": clause,
            "sentence": "The result is the formula's.",
            "level": "core",
            "check": check,
            "dtype": dtype,
            "status": "fail",
            "probe": "forward",
            "symptom": symptom,
            "summary": "out is -1, and should be 1",
            "expected": "1",
            "got": "-1",
            "function": r.Function(name="l1_norm", parameters={"x": "x"}),
            "outputs": ["out"],
            "differentiable": ["x"],
            "case": r.CaseRecord(tensors={"x": cls.tensor([-1], dtype)}, attributes={}),
            "elements": 1,
            "mismatch": cls.mismatch(1, -1) if symptom == "values" else None,
        }
        return r.Failure(**fields | more)

    @staticmethod
    def row(status="pass", impl="mine", clause="l1_norm.value", **more):
        fields = {
            "op": clause.split(".")[0],
            "check": "values",
            "dtype": "float32",
            "level": "core",
            "cases": 0 if status in ("unsupported", "not_exercised") else 10,
        }
        return r.Row(impl=impl, clause=clause, status=status, **fields | more)

    @classmethod
    def results(cls, rows=(), failures=(), growth=(), simulated=False, **run):
        """Results with these rows, and with a row for each failure."""
        rows = list(rows) + [
            cls.row(
                f.status, f.impl, f.clause, op=f.op, check=f.check, dtype=f.dtype,
                level=f.level, failed=3, failure=f.id,
            )
            for f in failures
        ]  # fmt: skip
        names = list(dict.fromkeys(row.impl for row in rows)) or ["mine"]
        fields = {
            "started": "2026-01-02T03:04:05Z",
            "seconds": 1.5,
            "seed": 0,
            "effort": "standard",
            "strict": False,
            "complete": True,
            "implementations": names,
            "versions": {"opconform": "0.1.0"},
            "hardware": {"cpu": "a processor"},
        }
        return r.Results(
            runs=[r.Run(**fields | run)],
            implementations=[
                r.Implementation(name=n, source="mine.py", dtypes=["float32"], simulated=simulated)
                for n in names
            ],
            clauses={row.clause: r.ClauseText(sentence="A sentence.") for row in rows},
            results=rows,
            failures=list(failures),
            growth=list(growth),
        )

    @classmethod
    def wide(cls, implementations, failing=0.08):
        """Every clause of seven operators, for some implementations, with a share failing."""
        rng, rows, failures = random.Random(0), [], []
        seam = cls.mismatch(np.ones((8, 70)), np.arange(70) < np.full((8, 1), 64))
        for impl in (f"impl{n}" for n in range(implementations)):
            for op in (each for each in OPERATORS.values() if not each.library):
                for clause in op.all_clauses.values():
                    for check in clause.checks:
                        name, draw = f"{op.name}.{clause.name}", rng.random()
                        for dtype in ("float32", "float64"):
                            fields = {"check": check, "dtype": dtype, "level": clause.level}
                            if draw < failing:
                                lead = f"{impl}-{name}-{check}-float32"
                                more = {"finding": lead, "mismatch": seam}
                                failures.append(cls.failure(impl, name, **fields, **more))
                            else:
                                rows.append(cls.row("pass", impl, name, **fields))
        return cls.results(rows, failures)

    @classmethod
    def poisoned(cls, said):
        """Results in which every text that a plug-in or a file controls is `said`."""
        case = r.CaseRecord(
            tensors={said: cls.tensor([1])}, attributes={said + "a": said}, symbols={"s": [said]}
        )
        common = {
            "impl": said,
            "op": said,
            "source": said,
            "sentence": said,
            "summary": said,
            "expected": said,
            "got": said,
            "log": said,
            "intermittent": said,
            "function": r.Function(name=said, parameters={said: said, "a": said + "a"}),
            "case": case,
        }
        failures = [
            cls.failure(id="raised", clause=said + "1", symptom="raised", **common),
            cls.failure(id="message", clause=said + "2", symptom="error_message", **common),
            cls.failure(
                id="values", clause=said + "3", mismatch=cls.mismatch(1, 2, output=said), **common
            ),
        ]
        growth = r.Growth(impl=said, op=said, dtype=said, points=[(1, 1e-8, 1e-7), (9, 0, 1e-6)])
        results = cls.results(
            [cls.row("not_exercised", said, said, op=said, note=said, dtype=said)],
            failures,
            [growth],
            started=said,
            effort=said,
            notes=[said],
            versions={said: said},
            hardware={said: said},
        )
        implementation = replace(
            results.implementations[0], source=said, device=said, notes=[said], calls={said: said}
        )
        clauses = dict.fromkeys(results.clauses, r.ClauseText(sentence=said, erratum=said))
        return replace(results, implementations=[implementation], clauses=clauses)


@pytest.fixture(scope="session")
def make():
    return Make

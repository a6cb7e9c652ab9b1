"""Results as JUnit XML: a suite for each implementation and operator, a test for each row."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from . import terminal, text, wording
from .results import FAILING, Failure, Results, Row
from .tallies import spoken
from .verdict import Overview, Standing

_COUNTS = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def render(results: Results, overview: Overview) -> str:
    """Red exactly where the run's exit status is, or where the run cannot vouch for itself."""
    failures = {failure.id: failure for failure in results.failures}
    root = Element("testsuites", name="opconform")
    for standing in overview.standings:
        for op, rows in standing.rows.items():
            suite = SubElement(root, "testsuite", name=f"{standing.name}.{text.name(op)}")
            properties = SubElement(suite, "properties")
            simulated = str(standing.implementation.simulated).lower()
            device = text.name(standing.implementation.device)
            SubElement(properties, "property", name="device", value=device)
            SubElement(properties, "property", name="simulated", value=simulated)
            SubElement(properties, "property", name="verdict", value=standing.sentence)
            for row in rows:
                _case(suite, standing, row, failures.get(row.failure or ""))
            _limits(suite, standing, op)
            _count(suite)
    if not overview.complete or overview.outcome == "open":
        suite = SubElement(root, "testsuite", name="opconform")
        case = SubElement(suite, "testcase", classname="opconform", name="run")
        unpassed = [f"{s.name} {s.sentence}." for s in overview.standings if s.outcome == "open"]
        problem = " ".join(unpassed) if overview.complete else overview.caveats[0]
        SubElement(case, "error", message=problem or "Nothing was judged.")
        _count(suite)
    _count(root)
    del root.attrib["skipped"]  # The usual schema allows it only on a suite.
    root.set("time", f"{sum(run.seconds for run in results.runs):.3f}")
    indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + tostring(root, "unicode") + "\n"


def _case(suite: Element, standing: Standing, row: Row, failure: Failure | None) -> None:
    name = f"{text.name(row.clause)}[{row.check}-{text.name(row.dtype)}]"
    case = SubElement(suite, "testcase", classname=suite.attrib["name"], name=name)
    if row.status == "pass":
        return
    why = text.line(failure.summary if failure else row.note)
    if row.status in FAILING and standing.counts(row.level):
        tag = "failure" if row.status == "fail" else "error"
        detail = SubElement(case, tag, type=f"{row.level} {row.status}", message=why)
    else:
        lenient = f" at {row.level}, which needs --strict to count" * (row.status in FAILING)
        message = ": ".join(filter(None, (spoken(row.status) + lenient, why)))
        detail = SubElement(case, "skipped", message=message)
    if failure:
        detail.text = terminal.failure(failure, color=False)


def _limits(suite: Element, standing: Standing, op: str) -> None:
    """A limit has no row, and fails a strict run."""
    if rules := [rule for each in standing.coverage if each.op == op for rule in each.limits]:
        case = SubElement(suite, "testcase", classname=suite.attrib["name"], name="limits")
        message = text.line(f"it raises unless {wording.rules(list(dict.fromkeys(rules)))}")
        SubElement(case, "failure" if standing.strict else "skipped", message=message)


def _count(element: Element) -> None:
    element.set("tests", str(sum(1 for _ in element.iter("testcase"))))
    for attribute, tag in _COUNTS.items():
        element.set(attribute, str(sum(1 for _ in element.iter(tag))))

"""One implementation's verdict as one line of JSON, for a program that is to mend the kernel."""

import json
from typing import Any

from . import diagnostic, text
from .results import Results
from .verdict import Finding, Overview

LIMIT = 2000  # Bytes. Findings past the first lose their details, and then go, to keep under it.

_VERDICTS = {"pass": "pass", "fail": "fail", "open": "not_judged"}
_GAPS = 6

# The most characters of each fact, and what is left of a finding that is only named.
_LENGTHS = {"input": 400, "log": 300, "replay": 300}
_USUAL_LENGTH = 200
_BRIEF = ("clause", "level", "dtype", "problem")


def render(results: Results) -> str:
    """`findings` are those that fail the run, the gravest first; `more_findings` did not fit."""
    (standing,) = Overview.of(results).standings
    counted = [f for f in standing.findings if not f.known and standing.counts(f.level)]
    findings = [_finding(each) for each in counted]
    blocking = standing.missing if standing.outcome == "open" else []
    line: dict[str, Any] = {
        "name": standing.name,
        "verdict": _VERDICTS[standing.outcome],
        "findings": findings,
        "limits": standing.limits,
        "gaps": list(dict.fromkeys([*blocking, *standing.gaps])),
        "seconds": round(sum(run.seconds for run in results.runs), 2),
    }
    if findings:
        line["gaps"] = [text.clip(gap, _USUAL_LENGTH // 2) for gap in line["gaps"][:_GAPS]]
    while findings and len(json.dumps(line)) > LIMIT and _shortened(line):
        pass
    return json.dumps(line)


def _finding(finding: Finding) -> dict[str, str]:
    first = finding.first
    found = {"clause": text.name(first.clause), "level": first.level, "dtype": first.dtype}
    facts = [("problem", diagnostic.problem(first)), *diagnostic.facts(first, brief=True)]
    return found | {
        label: text.clip(said, _LENGTHS.get(label, _USUAL_LENGTH)) for label, said in facts
    }


def _shortened(line: dict[str, Any]) -> bool:
    """Leave out what matters least, if anything is left to."""
    findings = line["findings"]
    detailed = [each for each in findings[1:] if each.keys() - {*_BRIEF, "hint"}]
    if detailed:
        for label in detailed[-1].keys() - {*_BRIEF, "hint"}:
            del detailed[-1][label]
    elif line["gaps"]:
        line["gaps"].pop()
    elif len(findings) > 1:
        findings.pop()
        line["more_findings"] = line.get("more_findings", 0) + 1
    elif len(line["limits"]) > 1:
        line["limits"].pop()
    else:
        label = max(findings[0], key=lambda label: len(json.dumps(findings[0][label])))
        said, findings[0][label] = (
            findings[0][label],
            findings[0][label][: len(findings[0][label]) // 2],
        )
        return bool(said)
    return True

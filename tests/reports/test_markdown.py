import re

from opconform.reports import markdown
from opconform.reports.verdict import Overview


def render(results):
    return markdown.render(results, Overview.of(results))


def test_a_small_report_is_whole(make):
    shown = render(make.results(failures=[make.failure(replay="opconform replay it.json")]))
    assert shown.startswith("## ❌ opconform: FAIL")
    assert "| `mine` | `l1_norm` | ❌ 1 fail | - | - |" in shown
    assert "opconform replay it.json" in shown
    assert "Cut to fit" not in shown


def test_a_large_report_fits_a_comment_and_accounts_for_every_finding(make):
    results = make.wide(40)
    shown = render(results)
    assert 50_000 < len(shown.encode()) < 65_000
    assert re.search(r"Cut to fit a comment: [\d,]+ table rows", shown)
    in_full, by_name = shown.count("<summary><b>"), len(re.findall(r"^- \w+ `impl", shown, re.M))
    cut = int(re.search(r"comment: ([\d,]+) findings", shown)[1].replace(",", ""))
    assert in_full + by_name + cut == len(Overview.of(results).findings)
    assert shown.count("<details") == shown.count("</details>")
    assert "<summary><b>robust" not in shown

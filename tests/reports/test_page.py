"""The HTML report, in a headless browser."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from opconform.reports.publish import publish
from opconform.reports.storage import load_results

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect

TIMEOUT_MS = 120_000  # A busy machine must not fail a test.
expect.set_options(timeout=TIMEOUT_MS)

SAMPLE = Path(__file__).parents[1] / "fixtures" / "format-1" / "results.json"


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("no chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a report, and fails the test on any error, dialog or request beyond the page."""
    contexts, complaints = [], []
    address = (tmp_path / "report.html").as_uri()

    def visit(results, suffix="", **options):
        publish(results, tmp_path)
        contexts.append(browser.new_context(offline=True, **options))
        page = contexts[-1].new_page()
        page.set_default_timeout(TIMEOUT_MS)
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda complaint: complaints.append(complaint))
        page.on("request", lambda r: r.url.startswith(address) or complaints.append(r.url))
        page.goto(address + suffix)
        return page

    yield visit
    for context in contexts:
        context.close()
    assert complaints == []


@pytest.fixture(scope="module")
def real():
    return load_results(SAMPLE)


def test_a_reader_goes_from_the_verdict_through_a_cell_to_the_failure(visit, real, tmp_path):
    page = visit(real)
    expect(page.locator("h1")).to_contain_text("FAIL")
    expect(page.locator(".matrix")).to_be_in_viewport(ratio=1)
    expect(page.locator(".panel:visible")).to_have_count(0)
    page.locator("a.cell.fail").first.click()
    link = page.locator(".panel:visible .clause a").first
    failure = next(f for f in real.failures if f"#{f.id}" == link.get_attribute("href"))
    link.click()
    body = page.locator("details:target > .body")
    expect(body.locator("blockquote").first).to_be_in_viewport()
    expect(body).to_contain_text(failure.sentence)
    expect(body.locator(".command code").first).to_have_text(failure.replay)
    for name in ("Stored case", "Script"):
        assert (
            tmp_path / body.get_by_role("link", name=name).first.get_attribute("href")
        ).is_file()


def test_every_link_within_the_page_has_one_target(visit, real):
    page = visit(real)
    ids = page.eval_on_selector_all("[id]", "all => all.map(e => e.id)")
    links = page.eval_on_selector_all("[href^='#']", "all => all.map(e => e.getAttribute('href'))")
    assert len(ids) == len(set(ids))
    assert {link[1:] for link in links} <= set(ids)
    assert {failure.id for failure in real.failures} <= set(ids)


def test_filters_narrow_the_findings_and_survive_a_reload(visit, real):
    page = visit(real)
    shown = page.locator(".finding:visible")
    total = shown.count()
    wanted = {f.finding for f in real.failures if f.check == "errors"}
    assert 0 < len(wanted) < total
    page.locator("select[name=check]").select_option("errors")
    page.reload()
    expect(shown).to_have_count(len(wanted))
    expect(page.get_by_role("status")).to_have_text(f"{len(wanted)} of {total}")
    page.get_by_role("searchbox").fill("no such words")
    expect(shown).to_have_count(0)
    page.get_by_role("button", name="Clear").click()
    expect(shown).to_have_count(total)


def test_a_link_opens_a_failure_that_is_folded_away_and_filtered_out(visit, real):
    folded = [failure for failure in real.failures if failure.id != failure.finding][-1]
    page = visit(real, f"?search=no+such+words#{folded.id}")
    expect(page.locator(f'[id="{folded.id}"] blockquote')).to_be_in_viewport()


def test_the_keyboard_alone_opens_a_cell_closes_it_and_reaches_a_failure(visit, real):
    page = visit(real)

    def tab_to(selector):
        for _ in range(60):
            page.keyboard.press("Tab")
            if page.locator(f"{selector}:focus").count():
                return page.keyboard.press("Enter")
        pytest.fail(f"no {selector} takes the focus")

    tab_to("a.cell.fail")
    expect(page.locator(".panel:visible")).to_have_count(1)
    page.keyboard.press("Escape")
    expect(page.locator(".panel:visible")).to_have_count(0)
    page.keyboard.press("Enter")
    tab_to(".clause a")
    expect(page.locator("details:target > summary")).to_be_focused()
    expect(page.locator("details:target blockquote").first).to_be_visible()


def test_without_scripts_cells_and_findings_still_open(visit, real):
    page = visit(real, java_script_enabled=False)
    page.locator("a.cell").first.click()
    expect(page.locator(".panel:visible")).to_have_count(1)
    page.locator(".finding > summary").last.click()
    expect(page.locator(".finding").last.locator("blockquote").first).to_be_visible()


def test_the_replay_command_is_copied_whole(visit, make):
    results = make.results(failures=[make.failure(replay="opconform replay 'a b.json'")])
    page = visit(results, permissions=["clipboard-read", "clipboard-write"])
    page.get_by_role("button", name="Copy").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == "opconform replay 'a b.json'"


def test_just_the_wrong_elements_and_the_differing_words_are_marked(visit, make):
    values = make.failure(mismatch=make.mismatch(np.ones((2, 2)), [[1, 1], [1, 7]]))
    message = make.failure(
        clause="p_norm.axis_range_message",
        symptom="error_message",
        expected="But received axis: -3, R: 2.",
        got="But received axis: -1, R: 2.",
    )
    page = visit(make.results(failures=[values, message]))
    assert page.locator(".grid mark").all_text_contents() == ["7.0"]
    assert [page.locator(tag).all_text_contents() for tag in ("del", "ins")] == [["3"], ["1"]]


def test_no_status_is_told_by_colour_alone(visit, make):
    statuses = ["pass", "fail", "known", "unsupported", "not_exercised"]
    rows = [make.row(s, impl, f"{s}.value") for s in statuses for impl in "ab"]
    rows += [make.row("pass", "a", "partial.value"), make.row("unsupported", "a", "partial.nan")]
    page = visit(make.results([*rows, make.row("pass", "b", "unsupported.nan")]))
    marks = page.locator("a.cell[id^='cell:core:0']").all_inner_texts()
    assert [mark.strip() for mark in marks] == ["✓ 1", "✕ 1", "! 1", "⊘", "○", "✓ 1/2"]


CONTRAST = """all => {
  const shade = colour => colour.match(/[\\d.]+/g).slice(0, 3).map(c => c / 255)
    .map(c => c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4)
    .reduce((sum, c, at) => sum + c * [0.2126, 0.7152, 0.0722][at], 0.05);
  const ground = e => {
    const colour = getComputedStyle(e).backgroundColor;
    return colour.startsWith('rgba') ? ground(e.parentElement) : colour;
  };
  return Math.min(...all.map(e => shade(getComputedStyle(e).color) / shade(ground(e)))
    .map(ratio => Math.max(ratio, 1 / ratio)));
}"""


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_on_a_phone_nothing_overflows_and_all_text_has_contrast(visit, real, scheme):
    page = visit(real, "#core:0:0", color_scheme=scheme, viewport={"width": 360, "height": 740})
    page.eval_on_selector_all("details", "all => all.forEach(e => e.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert page.eval_on_selector_all("body :not(svg, svg *, script)", CONTRAST) >= 4.5
    ground = page.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]")
    assert (int(ground) < 128) == (scheme == "dark")


def test_hostile_text_is_shown_as_text_and_breaks_no_layout(visit, make):
    results = make.poisoned(make.hostile + "W" * 10**6)
    page = visit(results, "#%ZZ", viewport={"width": 360, "height": 740})
    page.eval_on_selector_all("details", "all => all.forEach(e => e.open = true)")
    expect(page.locator("#raised")).to_contain_text("<script>alert(1)</script>")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.locator("input").fill("alert(1)")
    expect(page.locator(".finding:visible")).to_have_count(3)


def test_fifty_implementations_can_still_be_filtered_and_opened(visit, make):
    results = make.wide(50, failing=0.02)
    results = replace(results, failures=[replace(f, mismatch=None) for f in results.failures])
    page = visit(results)
    page.locator("select[name=implementation]").select_option("impl49")
    wanted = {failure.finding for failure in results.failures if failure.impl == "impl49"}
    expect(page.locator(".finding:not([hidden])")).to_have_count(len(wanted))
    page.locator("a.cell.fail").last.click()
    page.locator(".panel:target .clause a").first.click()
    expect(page.locator("details:target blockquote").first).to_be_in_viewport()

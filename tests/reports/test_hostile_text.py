"""Whatever a plug-in is called or says, it stays text."""

import ast
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from opconform.reports import changes, terminal
from opconform.reports.publish import publish
from opconform.reports.storage import load_results


class Tags(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.found = []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.found.append((tag, [name for name, _ in attributes]))

    def handle_endtag(self, tag):
        self.found.append(tag)


SHORT = [
    "<img src=x onerror=alert(1)>",
    "a|b`c``\\|\\",
    "**b** _i_ [l](x) ![i](x) ~~s~~ &lt;",
    "</pre></code></summary></details>",
    "'\"></title></svg><b>",
    "x\n\n# h\n::error::e\n```",
    "\x1b[2J\x00\r\x9b\ud800\uffff",
]


@pytest.fixture(scope="module", params=[*range(len(SHORT)), "all", "long"])
def published(request, make, tmp_path_factory):
    long = {"all": make.hostile, "long": make.hostile + "x\n" * 60_000 + make.hostile}
    said = long.get(request.param) or SHORT[request.param]
    directory = tmp_path_factory.mktemp("hostile")
    return publish(make.poisoned(said), directory), directory


@pytest.fixture(scope="module")
def harmless(make, tmp_path_factory):
    directory = tmp_path_factory.mktemp("harmless")
    publish(make.poisoned("harmless"), directory)
    return directory


def read(directory, name):
    content = (directory / name).read_bytes().decode()
    assert content.replace("\n", "").isprintable()
    assert len(content) < 300_000
    return content


def test_the_page_has_the_structure_that_harmless_text_gives(published, harmless):
    def structure(directory):
        return Tags(read(directory, "report.html")).found

    assert structure(published[1]) == structure(harmless)


def test_the_markdown_has_the_structure_that_harmless_text_gives(published, harmless):
    def structure(directory):
        renderer = MarkdownIt("commonmark").enable(["table", "strikethrough"])
        return Tags(renderer.render(read(directory, "report.md"))).found

    assert structure(published[1]) == structure(harmless)
    assert len(read(published[1], "report.md")) < 65_000


def test_the_xml_parses(published):
    assert ElementTree.fromstring(read(published[1], "junit.xml")).get("failures") == "3"


def test_the_terminal_gets_no_control_character_and_no_ci_command(published, make):
    results, _ = published
    comparison = changes.compare(make.results([make.row()]), results)
    for shown in (terminal.summary(results, False), changes.render(comparison, results, False)):
        assert shown.replace("\n", "").isprintable()
        assert len(shown) < 50_000
        assert not [line for line in shown.split("\n") if line.lstrip().startswith("::")]


def test_the_scripts_have_the_code_that_harmless_text_gives(published, harmless):
    def code(directory, name):
        return [type(node) for node in ast.walk(ast.parse((directory / name).read_bytes()))]

    results, directory = published
    for failure in results.failures:
        assert code(directory, failure.script) == code(harmless, failure.script)


def test_the_results_read_back(published):
    results, directory = published
    assert load_results(directory / "results.json") == results

"""The guides are executed: each `file=` block is written, and each `$` line is run."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(\w+)(?: file=(\S+))?\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", ["plugins.md", "testing.md", "own-operator.md"])
def test_a_guides_examples_do_what_it_says(page, shell):
    text = (ROOT / "docs" / page).read_text()
    if '"torch"\ndef' in text:
        pytest.importorskip("torch")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    ran = 0
    for language, name, body in BLOCK.findall(text):
        if name:
            shell.write(name, body)
        for line in re.findall(r"^\$ (.*)", body, re.MULTILINE) if language == "console" else ():
            command, _, status = line.partition("# exits ")
            done = subprocess.run(
                shlex.split(command),
                cwd=shell.folder,
                env=os.environ | {"PATH": path},
                capture_output=True,
                text=True,
            )
            assert done.returncode == int(status or 0), f"{line}\n{done.stdout}{done.stderr}"
            ran += 1
    assert ran >= 4


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text()))
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]

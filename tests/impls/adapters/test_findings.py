"""Executes docs/findings.md. Each library has its own process, as some examples corrupt memory."""

import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[3] / "docs/findings.md").read_text(encoding="utf-8")
(_, IMPORTS), *EXAMPLES = re.findall(r"```(pycon|python)\n(.*?)```", PAGE, re.DOTALL)
EXAMPLES = [each for each in EXAMPLES if "gems." not in each[1]]  # FlagGems is no dependency.
USES = {
    "paddle": r"\b(paddle|C)\.",
    "torch": r"\btorch\.",
    "jax": r"\bjnp\.",
    "onnxruntime": r"\bonnxruntime\.",
}

# A fork for each example costs less than an import, and keeps one from disturbing the next.
DRIVER = """
import doctest, os, sys
for example in sys.argv[1:]:
    if not os.fork():
        if not example.startswith(">>>"):
            exec(example)
            os._exit(0)
        test = doctest.DocTestParser().get_doctest(example, dict(globals()), "findings", None, 0)
        failed = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS).run(test).failed
        sys.stdout.flush()
        os._exit(failed)
    print("status", os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


def test_every_example_belongs_to_one_library():
    for _, code in EXAMPLES:
        assert sum(bool(re.search(pattern, code)) for pattern in USES.values()) == 1, code


@pytest.mark.parametrize("library", USES)
def test_each_reproduction_does_what_the_page_says(library):
    pytest.importorskip(library)
    others = set(USES) - {library}
    imports = [line for line in IMPORTS.splitlines() if others.isdisjoint(re.split(r"\W+", line))]
    examples = [code for _, code in EXAMPLES if re.search(USES[library], code)]
    examples = [code for code in examples if "# Undefined" not in code]
    command = [sys.executable, "-c", "\n".join([*imports, DRIVER]), *examples]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    statuses = [int(status) for status in re.findall(r"^status (\S+)", done.stdout, re.MULTILINE)]
    expected = [-signal.SIGSEGV if "# SIGSEGV" in code else 0 for code in examples]
    assert examples and statuses == expected, done.stdout + done.stderr[-2000:]

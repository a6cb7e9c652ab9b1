import textwrap

import pytest

from opconform.harness.tracing.client import SpecFile
from opconform.harness.tracing.service import Service

IMPORTS = "import torch\nfrom torch import nn, rand, randn\nfrom torch.nn import functional as F\n"


@pytest.fixture(scope="session")
def service():
    """The tracer's work, done in the test's own process."""
    return Service()


@pytest.fixture
def spec_of(tmp_path):
    """The text's first line is line 4 of its file."""

    def write(text, sizes="varied"):
        path = tmp_path / "problem.py"
        path.write_text(IMPORTS + textwrap.dedent(text).lstrip("\n"))
        return SpecFile(str(path), text, sizes)

    return write


@pytest.fixture
def learn(service, spec_of):
    def outline(text, sizes="varied"):
        answer = service.answer(spec_of(text, sizes), None)
        if isinstance(answer, Exception):
            raise answer
        return answer[0]

    return outline

import sys

import pytest

from opconform.harness.model import sources
from opconform.harness.model.protocol import Load
from opconform.harness.worker import plugin


@pytest.fixture
def described(shell, monkeypatch):
    """Loads a plug-in's source in this process. `ops` are those that --op would name."""
    monkeypatch.setattr(sys, "path", [*sys.path])

    def described(text, *ops):
        source = sources.resolve(str(shell.write("described.py", text)))
        return plugin.load(Load(source, ops=ops)).description

    yield described
    sys.modules.pop("described", None)

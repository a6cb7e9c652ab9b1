PYTHON ?= python3
VENV ?= .venv
PYTEST_ARGS ?= --numprocesses auto --maxprocesses 8 --dist worksteal
QUICK_TESTS = tests/test_layout.py tests/spec tests/reference tests/reports \
	tests/harness/model tests/harness/checks tests/harness/worker
PACKAGES = spec reference impls reports harness

.PHONY: run test test-quick lint

run: $(VENV)/.installed
	$(VENV)/bin/opconform run cpu --op softmax,rms_norm --dtype float32 --effort quick

test: $(VENV)/.installed-dev
	$(VENV)/bin/pytest $(PYTEST_ARGS)

test-quick: $(VENV)/.installed-dev
	$(VENV)/bin/pytest $(PYTEST_ARGS) $(QUICK_TESTS)

# mypy must see the folders under their installed name, so it reads them through a link.
lint: $(VENV)/.installed-dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	links=$$(mktemp -d) && ln -s "$(CURDIR)" "$$links/opconform" && \
	MYPYPATH="$$links" $(VENV)/bin/mypy $(addprefix -p opconform.,$(PACKAGES)); \
	status=$$?; rm -r "$$links"; exit $$status

$(VENV)/bin/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install --quiet --editable .
	$(VENV)/bin/python -m compileall -q $(PACKAGES)
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install --quiet --editable ".[dev]"
	$(VENV)/bin/python -m compileall -q $(PACKAGES)
	touch $@ $(VENV)/.installed

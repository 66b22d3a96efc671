# Each target sets up what it needs in .venv. Only Python 3.11 or later must be installed.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
WORKERS ?= 2
QUIETLY := --quiet --disable-pip-version-check

.PHONY: demo test lint docs benchmarks clean

demo: $(VENV)/.installed
	$(BIN)/evenhand demo --force
	@echo "To put evenhand on your PATH: . $(BIN)/activate"

# In order of name, the slow tests of deployment start first, and no worker is left waiting.
test: $(VENV)/.installed-dev
	$(BIN)/pytest -n $(WORKERS) --dist loadfile --no-loadscope-reorder $(TESTS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.installed
	$(BIN)/python docs/python_reference.py

benchmarks: $(VENV)/.installed-benchmarks
	$(BIN)/python -m benchmarks $(PARTS)

clean:
	rm -rf .venv dist evenhand-demo

# Debian's Python comes without ensurepip. The system's pip can stand in for it.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else \
		"Evenhand needs Python 3.11 or later. Name one: make PYTHON=python3.11")'
	@if $(PYTHON) -c 'import ensurepip' 2>/dev/null; then \
		$(PYTHON) -m venv $(VENV); \
	elif $(PYTHON) -m pip --help 2>/dev/null | grep -q -e '--python '; then \
		$(PYTHON) -m venv --without-pip $(VENV) && \
		$(PYTHON) -m pip --python $(BIN)/python install $(QUIETLY) --ignore-installed pip; \
	else \
		echo "$(PYTHON) has no pip to install with. On Debian or Ubuntu, run:" >&2; \
		echo "    sudo apt-get install python3-venv" >&2; \
		exit 1; \
	fi

# pip compiles the libraries but not an editable project, which would slow every start
# where Python may not write bytecode.
$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install $(QUIETLY) --editable .
	$(BIN)/python -m compileall -q src
	@touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install $(QUIETLY) --editable '.[dev]'
	$(BIN)/python -m compileall -q src
	@touch $@ $(VENV)/.installed

$(VENV)/.installed-benchmarks: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install $(QUIETLY) --editable '.[benchmarks]'
	$(BIN)/python -m compileall -q src
	@touch $@ $(VENV)/.installed-dev $(VENV)/.installed

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: demo install test lint

demo: install
	$(BIN)/mbolab run --out results/demo

install: $(VENV)/.installed

test: $(VENV)/.installed-dev
	$(BIN)/pytest --numprocesses 2 --dist loadgroup $(ARGS)

# mypy needs to see the four folders under their one package name.
lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p $(VENV)/typed/mbolab
	for part in bench methods tune cli; do ln -sfn "$(CURDIR)/$$part" $(VENV)/typed/mbolab/$$part; done
	cd $(VENV)/typed && ../bin/mypy --config-file "$(CURDIR)/pyproject.toml" mbolab

$(BIN)/python:
	$(PYTHON) -c 'import sys; sys.exit("mbolab needs Python 3.11 or later: make PYTHON=python3.11" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable '.[dev]'
	touch $@ $(VENV)/.installed

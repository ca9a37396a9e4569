PYTHON ?= python3
VENV ?= .venv
EXTRAS ?= dask,deep,postgres,test,warehouse
CONSTRAINTS ?= constraints.txt
BIN = $(VENV)/bin
INSTALL = $(BIN)/python -m pip install --quiet --constraint $(CONSTRAINTS)

.PHONY: demo test test-lowest lint reference bench

demo: $(VENV)/.installed
	$(BIN)/suite demo --report demo.html

test: $(VENV)/.installed-test
	EXTRAS=$(EXTRAS) OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q -n 2 --dist worksteal --max-worker-restart 2

test-lowest: build/lowest.txt
	$(MAKE) test VENV=.venv-lowest CONSTRAINTS=$<

build/lowest.txt: pyproject.toml .ci/lowest.py
	mkdir -p build
	$(PYTHON) .ci/lowest.py > $@

lint: $(VENV)/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

reference: $(VENV)/.installed-lint
	$(BIN)/python docs/reference.py build/reference

bench: $(VENV)/.installed-test
	$(BIN)/python -m tests.benchmarks

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml $(CONSTRAINTS) | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

$(VENV)/.installed-test: pyproject.toml $(CONSTRAINTS) | $(BIN)/python
	$(INSTALL) --editable ".[$(EXTRAS)]"
	touch $@

$(VENV)/.installed-lint: pyproject.toml $(CONSTRAINTS) | $(BIN)/python
	$(INSTALL) --editable ".[dask,deep,lint,postgres,warehouse]"
	touch $@

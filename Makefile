PYTHON ?= python3
VENV ?= .venv
TORCH ?= torch==2.13.0
JOBS ?= auto
BIN := $(VENV)/bin

.PHONY: demo test lint

demo: $(VENV)/.base
	$(BIN)/roadtest demo

test: $(VENV)/.test
	$(BIN)/pytest --numprocesses $(JOBS) --dist worksteal

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# PINS is for testing old versions. pip before 21.3 cannot install from pyproject.toml in place,
# and no pip writes bytecode for such an install.
$(VENV)/.base: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet "pip>=21.3"
	$(BIN)/python -m pip install --quiet --editable . $(PINS)
	$(BIN)/python -m compileall -q src
	touch $@

# mypy reads torch's types. Once these are there, the tests of roadtest.nn and of clusters run too.
$(VENV)/.lint: ALSO = $(TORCH) ray
$(VENV)/.test $(VENV)/.lint: $(VENV)/.%: $(VENV)/.base
	$(BIN)/python -m pip install --quiet --editable ".[$*]" $(ALSO) $(PINS)
	touch $@

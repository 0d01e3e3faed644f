PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test test-gpu lint

demo: $(VENV)/.installed
	mkdir -p out
	$(BIN)/tsbatch forecast data/earth.csv --horizon 36 -o out/forecast.csv --plot out/forecast.png
	$(BIN)/tsbatch score data/generated_servers.csv -o out/scores.csv --plot out/scores.png
	@echo "The tables and plots are in out/."

test: $(VENV)/.installed-dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist loadfile

# Uses the Python at hand, since a GPU machine usually comes with its own torch and Triton.
test-gpu:
	TSBATCH_TEST_DEVICE=cuda $(PYTHON) -m pytest tests/backends/test_suite.py tests/backends/test_gpu.py

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable ".[dev]"
	touch $@

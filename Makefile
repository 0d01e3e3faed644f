PYTHON ?= python3
VENV ?= .venv
BENCH_VENV ?= .venv-bench
BIN := $(VENV)/bin
BENCH := $(BENCH_VENV)/bin/python
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test test-libraries test-gpu gpu lint bench

demo: $(VENV)/.installed
	mkdir -p out
	$(BIN)/tsbatch forecast data/earth.csv --horizon 36 -o out/forecast.csv --plot out/forecast.png
	$(BIN)/tsbatch score data/generated_servers.csv -o out/scores.csv --plot out/scores.png
	@echo "The tables and plots are in out/."

# Kernels compile while the tests load, or each of their processes would do it. There is one process more
# than there are cores, since many tests wait for a server.
test: $(VENV)/.installed-dev .venv-clients/.installed
	$(BIN)/python -m compileall -q tsbatch
	$(BIN)/tsbatch compile --quiet & \
	$(BIN)/pytest --numprocesses $$(($$(nproc 2>/dev/null || sysctl -n hw.ncpu) + 1)) --maxprocesses 8 --dist loadfile \
	&& wait $$!

# Imports from the real darts, neuralforecast and GluonTS.
test-libraries: .venv-libraries/.installed
	.venv-libraries/bin/pytest tests/libraries --disable-warnings

# Uses the Python at hand, since a GPU machine usually comes with its own torch and Triton.
test-gpu:
	TSBATCH_TEST_DEVICE=cuda $(PYTHON) -m pytest tests/backends/test_suite.py tests/backends/test_gpu.py

gpu: test-gpu
	$(PYTHON) -m benchmarks.gpu

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# make bench M4_HOURLY=path/to/m4_hourly.csv.gz
bench: $(BENCH_VENV)/.installed-bench
	$(BENCH) -m benchmarks.startup
ifdef M4_HOURLY
	$(BENCH) -m benchmarks.forecasters "$(M4_HOURLY)"
	$(BENCH) -m benchmarks.imported "$(M4_HOURLY)"
endif
	$(BENCH) -m benchmarks.throughput --plot docs/throughput.png
	$(BENCH) -m benchmarks.throughput.precisions
ifndef M4_HOURLY
	@echo "The forecasters were not compared. Get M4 Hourly from the Monash Time Series Forecasting"
	@echo "Archive (https://forecastingdata.org), save it as a CSV file of unique_id,ds,y with the"
	@echo "test part included, and run: make bench M4_HOURLY=FILE"
endif

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable ".[dev]"
	touch $@

# KServe's client needs older versions of pandas and protobuf than the tests pin.
.venv-clients/.installed: constraints.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet $$(grep '^kserve==' constraints.txt)
	touch $@

# GluonTS needs a pandas older than the one that the tests pin.
define install_with_older_pandas
	$(PYTHON) -m venv $(@D)
	sed 's/^pandas==.*/pandas==2.3.3/' constraints.txt > $(@D)/constraints.txt
	$(@D)/bin/python -m pip install --quiet --constraint $(@D)/constraints.txt --editable $(1)
	touch $@
endef

.venv-libraries/.installed: pyproject.toml constraints.txt
	$(call install_with_older_pandas,".[libraries]" pytest pytest-timeout)

$(BENCH_VENV)/.installed-bench: pyproject.toml constraints.txt
	$(call install_with_older_pandas,".[bench]")

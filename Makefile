PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SEED ?= 0

.PHONY: demo test lint format docs

demo: $(VENV)/.runtime
	$(BIN)/conformal-monitor demo

test: $(VENV)/.dev
	$(BIN)/conformal-monitor warm-up
	$(BIN)/pytest --numprocesses 3 --dist loadfile $(TESTS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/.dev
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

.PHONY: dashboards
dashboards: $(VENV)/.dev
	$(BIN)/python -m deploy.grafana.source.build

docs: $(VENV)/.dev
	$(BIN)/python -m tests.config.reference

# Long runs. The tests hold a short form of each.

.PHONY: calibration-benchmark
calibration-benchmark: $(VENV)/.dev
	$(BIN)/python -m tests.benchmarks.calibration

.PHONY: bench
bench: $(VENV)/.bench
	$(BIN)/python -m tests.benchmarks.speed $(OPTIONS)

.PHONY: faults soak
faults: $(VENV)/.dev
	$(BIN)/python -m tests.benchmarks.faults --seed $(SEED)

soak: $(VENV)/.bench
	$(BIN)/python -m tests.benchmarks.soak

.PHONY: alert-quality
alert-quality: $(VENV)/.dev
	$(BIN)/python -m tests.benchmarks.alerts --seed $(SEED)

.PHONY: fuzz
fuzz: $(VENV)/.dev
	$(BIN)/python -m tests.benchmarks.fuzz --seconds 600 --seed $(SEED)

.PHONY: image-check
image-check: $(VENV)/.dev
	$(BIN)/pytest -s tests/deploy/image_check.py

.PHONY: kafka-outage
kafka-outage: $(VENV)/.dev
	$(BIN)/python -m tests.benchmarks.kafka_outage

# Set-up. A stamp file marks each set of packages as installed.

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.runtime: pyproject.toml .constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --constraint .constraints.txt --editable .
	touch $@

$(VENV)/.%: pyproject.toml .constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --constraint .constraints.txt --editable '.[$*]'
	touch $@

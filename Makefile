# Each target does its own set-up, in .venv. It needs Python 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo test lint test-wheel test-integration bench clean

demo: $(READY)
	$(BIN)/shp-trace demo --out demo

test: $(READY)
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-wheel: $(READY)
	$(BIN)/pytest -m install

# Real MLflow, Spark and Grafana's schema. Needs Java 17 or later, and npm.
test-integration: .venv/.spark mlflow grafana-schema
	$(BIN)/pytest -m integration -n 2 --dist loadfile

bench: $(READY)
	$(BIN)/python -m benchmarks $(BENCH)

clean:
	rm -rf .venv .cache demo build dist *.egg-info

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

.venv/.spark: $(READY)
	$(BIN)/python -m pip install --quiet --editable '.[spark]'
	touch $@

include make/*.mk

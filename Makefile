PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
export TF_CPP_MIN_LOG_LEVEL ?= 3

.PHONY: demo test lint generate bench

demo: generate
	$(BIN)/python examples/transpose.py
	$(BIN)/python examples/resnet50.py

test: $(READY)
	$(BIN)/python -m pytest -q -n 2

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/python -m codegen --check

generate: $(READY)
	$(BIN)/python -m codegen

bench: $(READY)
	$(BIN)/python -m pip install --quiet --editable '.[dev,bench]'
	$(BIN)/python -m benchmarks

# An editable install compiles nothing, so the package is compiled as a normal install would be.
$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	$(BIN)/python -m compileall -q tfops
	touch $@

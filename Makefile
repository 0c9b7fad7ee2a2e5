PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
OLDEST := .venv-oldest
DEVICE := .venv-device
OLDEST_TESTS := schema runtime sessions graphs ir models cli \
	$(addprefix extensions/,test_control_flow.py test_eager_calls.py test_fusion.py test_risc.py test_vision.py)
export TF_CPP_MIN_LOG_LEVEL ?= 3

.PHONY: demo models quick test test-oldest test-device test-package lint generate bench

demo: generate
	$(BIN)/python examples/transpose.py
	$(BIN)/python examples/resnet50.py

quick: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/python -m pytest -q -n 2 --dist worksteal -m "not slow"

test: $(READY)
	$(BIN)/python -m pytest -q -n 2 --dist worksteal

# Two models that come inside packages. Their tests are skipped until they are here.
models: $(READY)
	$(BIN)/python -m pip download --quiet --no-deps --dest .models guesslang==2.2.1 cutkum==2.4

# The generator's tests and the sweeps over all ops hold for the newest TensorFlow alone.
test-oldest: $(OLDEST)/.installed
	$(OLDEST)/bin/python -m pytest -q -n 2 --dist worksteal $(OLDEST_TESTS:%=tests/%)

# On a PluggableDevice of type GPU that works on host memory.
test-device: $(DEVICE)/.built
	TFOPS_TEST_DEVICE=1 $(DEVICE)/bin/python -m pytest -q -n 2 --dist worksteal tests/devices

test-package:
	PYTHON=$(PYTHON) tests/packaging.sh

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/win32 tfops codegen
	$(BIN)/mypy --platform darwin --cache-dir .mypy_cache/darwin tfops codegen
	$(BIN)/python -m codegen --check

generate: $(READY)
	$(BIN)/python -m codegen

bench: $(READY)
	$(BIN)/python -m pip install --quiet --editable '.[bench]'
	$(BIN)/python -m benchmarks

# An editable install compiles nothing, so the package is compiled as a normal install would be.
$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev,test]'
	$(BIN)/python -m compileall -q tfops
	touch $@

$(OLDEST)/.installed: pyproject.toml
	$(PYTHON) -m venv $(OLDEST)
	$(OLDEST)/bin/python -m pip install --quiet --editable '.[test]' 'tensorflow==2.18.*'
	touch $@

# tfops comes without its dependencies, since it asks for the distribution named tensorflow.
$(DEVICE)/.installed: pyproject.toml tests/devices/requirements.txt
	$(PYTHON) -m venv $(DEVICE)
	$(DEVICE)/bin/python -m pip install --quiet --requirement tests/devices/requirements.txt
	$(DEVICE)/bin/python -m pip install --quiet --no-deps --editable .
	touch $@

$(DEVICE)/.built: $(DEVICE)/.installed tests/devices/device.cc tests/devices/build.py
	$(DEVICE)/bin/python tests/devices/build.py
	touch $@

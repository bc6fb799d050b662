PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow test-arm bench projects setup

demo: setup  ## Fuzz an example until it finds the bug. Exit status 1 means that it did.
	rm -rf pyfuzz-out/demo
	$(BIN)/pyfuzz run examples/demo.c --stop-on-finding --time 60; test $$? -eq 1

# Without these the tests that need them are skipped, so they are installed only where that is free.
TEST_TOOLS := autoconf automake libtool gobjc gdb lcov chromium iproute2 afl++ gnuplot-nox \
  libc++-dev libc++abi-dev libtcmalloc-minimal4 libmimalloc-dev libomp-dev \
  libc6-dev-arm64-cross libgcc-12-dev-arm64-cross
TESTS := not slow
test: setup .venv/installed-dev
	@if test "$$(id -u)" = 0 && command -v apt-get > /dev/null && \
	    ! dpkg -s $(TEST_TOOLS) > /dev/null 2>&1; then \
	  echo "Installing what the tests use: $(TEST_TOOLS)"; \
	  apt-get update -qq && apt-get install --yes -qq --no-install-recommends $(TEST_TOOLS) > /dev/null; \
	fi
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q -n auto -m '$(TESTS)' $(ARGS)

test-slow: ## The tests that take long, or that mostly wait for other programs.
	$(MAKE) test TESTS=slow

test-arm: setup .venv/installed-dev  ## The tests that depend on the processor, on an emulated ARM machine.
	$(BIN)/python -m tests.arm $(ARGS)

bench: setup .venv/installed-bench
	$(BIN)/python -m benchmarks $(ARGS)

projects: setup .venv/installed-bench  ## Build large real projects with pyfuzz-cc, and fuzz each.
	$(BIN)/python -m benchmarks projects $(ARGS)

setup: .venv/installed
	@$(BIN)/python -m pyfuzz.compiler.toolchain
	@$(BIN)/pyfuzz doctor > /dev/null

$(BIN)/pip:
	@$(PYTHON) -c 'import ensurepip' 2> /dev/null || { \
	  echo "Installing python3-venv with apt"; \
	  sudo=$$(test "$$(id -u)" = 0 || echo sudo); \
	  $$sudo apt-get update && $$sudo apt-get install --yes python3-venv; }
	@echo "Creating a virtual environment in .venv"
	$(PYTHON) -m venv .venv

INSTALL := $(BIN)/pip install --quiet --config-settings editable_mode=strict --editable
# Python may be told not to keep bytecode, and each of a build's processes would then compile it.
COMPILE := $(BIN)/python -m compileall -q build

# The editable install links each file, so it is redone when a folder gains or loses one.
FOLDERS := $(shell find fuzzer passes runtime corpus -type d -not -name __pycache__)
.venv/installed: pyproject.toml $(FOLDERS) | $(BIN)/pip
	@echo "Installing pyfuzz and its Python packages into .venv"
	$(INSTALL) .
	@$(COMPILE)
	@touch $@

# Each extra of pyproject.toml comes on top, so that fuzzing waits for none of them.
.venv/installed-%: pyproject.toml | .venv/installed
	@echo "Installing the packages of pyfuzz[$*] into .venv"
	$(INSTALL) '.[$*]'
	@$(COMPILE)
	@touch $@

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
ENV := $(VENV)/.installed
NEWEST := .venv-newest
# The last part chooses the ordinary build over the free-threaded one.
NEWEST_PYTHON := python 3.15.* *_cp315
PROGRAMS := .programs/.installed
# Each file stays in one process, so that its tests share the servers that its fixtures start.
PYTEST := $(BIN)/pytest --numprocesses auto --dist loadfile
# These run last and alone: each keeps several processes busy, and holds them to timeouts of 2 s.
FAULT_TESTS := tests/faults/test_faults.py

.PHONY: help run demo check test test-newest faults lint format check-wheel bench

help: ## List the targets
	@awk -F':.*## ' '/^[a-z-]+:.*## / { printf "  make %-12s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

$(ENV): pyproject.toml requirements-dev.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Pombo needs Python 3.11 or later: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check -r requirements-dev.txt -e .
	@touch $@

run: $(ENV) ## Start the service on SQLite, in development mode
	$(BIN)/pombo serve --dev $(ARGS)

demo: $(ENV) ## Watch a throwaway service deliver and retry
	$(BIN)/pombo demo $(ARGS)

check: lint ## Run the linters and the quick tests, which need nothing but Python
	$(PYTEST) -m "not slow" $(ARGS)

$(PROGRAMS): .ci/programs.txt | $(ENV)
	$(BIN)/python .ci/conda.py $(abspath $(@D)) $$(grep -v '^#' $<)
	@touch $@

test: $(ENV) $(PROGRAMS) ## Run all the tests, or those that ARGS names to pytest
	@sh .ci/system-packages
	$(PYTEST) $(or $(ARGS),--ignore $(FAULT_TESTS))
	$(if $(ARGS),,$(BIN)/pytest $(FAULT_TESTS))

$(NEWEST)/python: | $(ENV)
	$(BIN)/python .ci/conda.py $(abspath $@) "$(NEWEST_PYTHON)"

test-newest: $(NEWEST)/python ## Run all but the faults on the newest Python, which it downloads
	$(MAKE) test VENV=$(NEWEST)/venv PYTHON=$(NEWEST)/python/bin/python ARGS="--ignore $(FAULT_TESTS)"

faults: $(ENV) $(PROGRAMS) ## Break real processes under load; ARGS names the faults, by default all
	@sh .ci/system-packages
	$(BIN)/python -m faults $(ARGS)

lint: $(ENV) ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(ENV) ## Fix what ruff can
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

check-wheel: $(ENV) ## Build the wheel, install it elsewhere and run the demo from it
	sh .ci/check-wheel

bench: $(ENV) ## Measure speed; needs nginx, its echo module and Redis. ARGS="--help" says more
	$(BIN)/pip install --quiet --disable-pip-version-check -r benchmarks/requirements.txt
	$(BIN)/python -m benchmarks $(ARGS)

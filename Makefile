PYTHON ?= python3
BIN := .venv/bin
ENV := .venv/.installed

.PHONY: help run demo test faults lint format check-wheel bench

help: ## List the targets
	@awk -F':.*## ' '/^[a-z-]+:.*## / { printf "  make %-12s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

$(ENV): pyproject.toml requirements-dev.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Pombo needs Python 3.11 or later: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check -r requirements-dev.txt -e .
	@touch $@

run: $(ENV) ## Start the service on SQLite, in development mode
	$(BIN)/pombo serve --dev $(ARGS)

demo: $(ENV) ## Watch a throwaway service deliver and retry
	$(BIN)/pombo demo $(ARGS)

test: $(ENV) ## Run the tests; ARGS goes to pytest
	@sh .ci/system-packages
	$(BIN)/pytest $(ARGS)

faults: $(ENV) ## Break real processes under load; ARGS names the faults, by default all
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

PYTHON ?= python3
PYTEST_ARGS ?=
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: demo test lint

# The fastest layouts for Llama 3 70B on 128 A100s and on 128 Ascend 910Bs;
# then for a mixture of experts, placing them for sample loads that we made up.
demo: .venv/product.stamp
	$(BIN)/shardsweep search -m experiment=demo
	$(BIN)/shardsweep search experiment=demo_moe

test: .venv/dev.stamp
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist worksteal $(PYTEST_ARGS)

lint: .venv/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/product.stamp: pyproject.toml | $(BIN)/python
	@echo "Installing shardsweep into .venv; the first time takes a few minutes."
	$(INSTALL) -e .
	@touch $@

# torch goes first, at the version that the tests are known to pass with.
.venv/dev.stamp: pyproject.toml | $(BIN)/python
	@echo "Installing shardsweep, torch and the test tools into .venv; the first time takes a few minutes."
	$(INSTALL) torch==2.13.0
	$(INSTALL) -e '.[torch,joblib,slurm,postgres,dev]'
	@touch $@ .venv/product.stamp

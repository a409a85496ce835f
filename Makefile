PYTHON ?= python3
BIN := .venv/bin

# The tests install without bytecode, and compile only the few modules that they import.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint

demo: .venv/installed
	$(BIN)/filit demo

test: .venv/installed-dev
	$(BIN)/pytest -n 2 --dist worksteal

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml requirements.txt | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml requirements.txt | $(BIN)/python
	$(BIN)/pip install --quiet --no-compile --editable '.[dev]'
	@# References for Inception. With their dependencies they would replace the PyTorch above.
	$(BIN)/pip install --quiet --no-compile --no-deps pytorch-fid==0.3.0 torchvision==0.29.1
	touch $@ .venv/installed

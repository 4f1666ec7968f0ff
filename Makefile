# Each target sets up .venv by itself. It needs Python 3.11 or newer: make PYTHON=python3.12 picks one.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-hub lint lint-page clean

demo: .venv/has-pliant
	$(BIN)/pliant demo

test: .venv/has-dev
	$(BIN)/pytest -q

# The tests that download real weights, the manual's examples among them.
test-hub: .venv/has-dev
	$(BIN)/pytest -q -m 'hub and not deep'

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The labelling page's scripts. Only this and one test of the exported file need Node.js.
lint-page:
	npm install --no-package-lock --no-audit --no-fund --silent
	npm run --silent lint

clean:
	rm -rf .venv node_modules build dist pliant-demo .mypy_cache .pytest_cache .ruff_cache

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/has-pliant: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --prefer-binary --editable .
	touch $@

.venv/has-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --prefer-binary --editable '.[dev]'
	touch $@ .venv/has-pliant

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
CONDA ?= micromamba
# Further options for pytest, such as --public-files=FOLDER.
TEST_OPTIONS ?=

.PHONY: install run test test-slow test-lazy lint docs generators clean

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

run: install
	$(BIN)/hwwbell run -o out

test: install
	$(BIN)/pytest -m "not slow" $(TEST_OPTIONS)

test-slow: install
	$(BIN)/pytest -m slow $(TEST_OPTIONS)

# dask-awkward needs an older Dask, which goes into a folder of its own.
$(VENV)/lazy: constraints-lazy.txt
	$(BIN)/pip install --quiet --no-deps --upgrade --target $@ --requirement $<

test-lazy: install $(VENV)/lazy
	PYTHONPATH=$(abspath $(VENV)/lazy) $(BIN)/pytest -m "not slow" tests/analysis/commands/test_events.py tests/test_docs.py $(TEST_OPTIONS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: install
	$(BIN)/python docs/reference.py > docs/reference.md

generators: .generators/bin/DelphesPythia8

.generators/bin/DelphesPythia8:
	$(CONDA) env create --yes --quiet --prefix $(CURDIR)/.generators --file samples/simulation/environment.yml

clean:
	rm -rf $(VENV) .generators build dist

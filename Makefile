PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
CONDA ?= micromamba
# Further options for pytest, such as --public-files=FOLDER.
TEST_OPTIONS ?=
# Most tests use one core, so two processes take the files in turn.
SIDE_BY_SIDE := --numprocesses 2 --dist loadfile --no-loadscope-reorder

.PHONY: install run test test-slow test-lazy test-oldest lint docs notebooks site generators clean

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

run: install
	$(BIN)/hwwbell run -o out

test: install
	$(BIN)/pytest -m "not slow" $(SIDE_BY_SIDE) $(TEST_OPTIONS)

test-slow: install
	$(BIN)/pytest -m slow $(SIDE_BY_SIDE) $(TEST_OPTIONS)

# dask-awkward needs an older Dask, which goes into a folder of its own.
$(VENV)/lazy: constraints-lazy.txt
	$(BIN)/pip install --quiet --no-deps --upgrade --target $@ --requirement $<

test-lazy: install $(VENV)/lazy
	PYTHONPATH=$(abspath $(VENV)/lazy) $(BIN)/pytest -m "not slow" tests/analysis/commands/test_events.py tests/analysis/commands/test_coffea_processors.py tests/analysis/test_one_path.py tests/test_docs.py $(TEST_OPTIONS)

# The lower bounds of pyproject.toml, also in a folder of their own. torch is left out, because
# its older releases on PyPI bring gigabytes of CUDA.
$(VENV)/oldest: pyproject.toml
	rm -rf $@
	$(BIN)/python .ci/lower_bounds.py > $@.txt
	$(BIN)/pip install --quiet --no-compile --target $@ --requirement $@.txt

test-oldest: install $(VENV)/oldest
	PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 PYTHONPATH=$(abspath $(VENV)/oldest) $(BIN)/pytest tests/test_smoke.py

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: install
	$(BIN)/python docs/reference.py

notebooks: install
	$(BIN)/python docs/notebooks.py

site: install
	$(BIN)/mkdocs build --strict

generators: .generators/bin/DelphesPythia8

.generators/bin/DelphesPythia8:
	$(CONDA) env create --yes --quiet --prefix $(CURDIR)/.generators --file samples/simulation/environment.yml

clean:
	rm -rf $(VENV) .generators build dist site

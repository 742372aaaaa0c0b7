PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/has-package
	$(BIN)/teamgp evolve

test: .venv/has-test
	$(BIN)/pytest -n 2 $(PYTEST_FLAGS)

# mypy and import-linter find the namespace through a link named teamgp inside .venv.
lint: .venv/has-lint .venv/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p .venv/mypy && ln -sfn "$(CURDIR)" .venv/mypy/teamgp
	cd .venv/mypy && ../bin/mypy --config-file ../../pyproject.toml \
		$(addprefix -p teamgp.,cli core envs experiments gp_agents regression render)
	cd .venv/mypy && ../bin/lint-imports --no-cache --config ../../pyproject.toml

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit( \
		"teamgp needs Python 3.11 or later, and $(PYTHON) is %d.%d. " % sys.version_info[:2] \
		+ "Name a newer one, as in: make demo PYTHON=python3.13")'
	$(PYTHON) -m venv --clear .venv

.venv/has-package: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@

PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready
HELPER_SOURCES := $(wildcard runtime/inorder/_sandbox/helper/*.[ch])

.PHONY: toolchains toolchains-each-kind
.PHONY: docs setup test lint check-spec check-spec-deep conform audit-targets campaign differential \
	audit-mutants matrices setup-actionlint prove mutate mutate-spec bench pins pythons transfers

setup: $(READY)

$(READY): pyproject.toml constraints.txt hatch_build.py $(HELPER_SOURCES)
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	test -x $(BIN)/uv || $(BIN)/python -m pip install --quiet --constraint constraints.txt uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt \
		--compile-bytecode --reinstall-package inorder --editable '.[dev]'
	$(BIN)/python -m compileall -q refimpl runtime conformance
	touch $@

test: setup
	$(BIN)/pytest -n 2

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

check-spec: setup
	$(BIN)/python -m spec.check

check-spec-deep: setup
	$(BIN)/python -m spec.check --deep

conform: setup
	$(BIN)/inorder conform

matrices: setup
	$(BIN)/python -m inorder_conformance._reports.pages

setup-actionlint: setup
	test -x .venv/actionlint/bin/actionlint || \
		micromamba create -q -y -p $(CURDIR)/.venv/actionlint -c conda-forge actionlint shellcheck

audit-mutants: setup
	$(BIN)/python -m tests.conformance.mutants --seconds 45 --explained 2

audit-targets: setup
	$(BIN)/pytest tests/targets/audit_all.py tests/targets/confirm_all.py tests/agents/audit_all.py

campaign: setup
	$(BIN)/inorder conform reference --decisions 1000000 --jobs 2
	$(BIN)/inorder conform inorder --form commands --decisions 20000 --jobs 2

differential: setup
	$(BIN)/python -m tests.executor.differential --sequences 10000

transfers: setup
	$(BIN)/python -m tests.reference.transfers 10000

# Needs micromamba. `make pythons PYTHONS=3.14` tries one.
pythons: setup
	$(BIN)/python -m tests.packaging.pythons $(PYTHONS)

prove: setup
	$(BIN)/python -m proofs

mutate: setup
	$(BIN)/python -m proofs.mutation

# Needs javac.
mutate-spec: setup
	$(BIN)/python -m spec.mutation

bench: setup
	$(BIN)/python -m bench

# These need micromamba. The first rewrites the table in docs/reference/toolchains.md.
toolchains: setup
	$(BIN)/python -m bench.toolchains --all --record

toolchains-each-kind: setup
	$(BIN)/python -m bench.toolchains --each-kind

docs: matrices
	$(BIN)/python -m manual
	$(BIN)/python -m inorder_conformance._catalogue > docs/reference/anomalies.md
	$(BIN)/mkdocs build

pins: setup
	$(BIN)/uv pip freeze --quiet --python $(BIN)/python --exclude-editable > constraints.txt

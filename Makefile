PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
BIN := .venv/bin
READY := .venv/.ready
CONDA_FLAGS := --yes --quiet --override-channels --channel conda-forge
TOOLS := etcd kubernetes-client kubernetes-server kustomize seaweedfs

.PHONY: demo tools test lint generate benchmark

demo: $(READY)
	$(BIN)/cnvscale demo demo

# The servers that the tests of Kubernetes and S3 start. Those tests skip without them.
tools: .tools/.ready

test: $(READY)
	PATH="$$PATH:$(CURDIR)/.tools/bin" $(BIN)/pytest --numprocesses 2 --dist loadgroup

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Rewrites schemas/ and the reference pages from the declarations in the code.
generate: $(READY)
	$(BIN)/python -m tests.support.generated

benchmark: $(READY)
	$(BIN)/python -m tests.benchmarks $(ONLY)

# Uses the first interpreter of the required version. Failing that, uv or a conda client installs one.
$(READY): pyproject.toml constraints.txt .python-version
	@is_supported() { "$$1" -V 2>/dev/null | grep -q '^Python $(PYTHON_VERSION)\.'; }; \
	is_supported $(BIN)/python && test -x $(BIN)/pip && exit; \
	for python in "$(PYTHON)" python3 .python/bin/python; do \
		is_supported "$$python" && exec "$$python" -m venv --clear .venv; \
	done; \
	command -v uv >/dev/null && uv venv --quiet --seed --clear --python $(PYTHON_VERSION) .venv && exit; \
	for client in micromamba mamba conda; do \
		command -v $$client >/dev/null && $$client create $(CONDA_FLAGS) --prefix "$(CURDIR)/.python" python=$(PYTHON_VERSION) \
			&& exec .python/bin/python -m venv --clear .venv; \
	done; \
	echo "cnvscale needs Python $(PYTHON_VERSION) (Ray and cyvcf2 have no newer build): install it or uv, or pass PYTHON=/path/to/python$(PYTHON_VERSION)." >&2; \
	exit 1
	$(BIN)/pip install --quiet --upgrade --upgrade-strategy eager --constraint constraints.txt --editable ".[dev]"
	touch $@

.tools/.ready: Makefile
	micromamba create $(CONDA_FLAGS) --prefix "$(CURDIR)/.tools" $(TOOLS)
	touch $@

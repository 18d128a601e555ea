# Each target does its own setup, with nothing but Python 3.14 and make.

PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/pytest -n auto --dist loadfile

# Without cached bytecode, every process that the tests start would compile its imports again.
unexport PYTHONDONTWRITEBYTECODE

RELEASED := 83db5f5

.PHONY: serve test test-slow test-all lint lint-page stubs check-protos install

serve: $(VENV)/.installed
	$(BIN)/confabn serve $(ARGS)

test: $(VENV)/.installed-dev
	$(PYTEST) -m "not slow" $(ARGS)

test-slow: $(VENV)/.installed-dev
	$(PYTEST) -m slow $(ARGS)

test-all: $(VENV)/.installed-dev
	$(PYTEST) $(ARGS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

# Needs Node.js 26.
lint-page:
	cd service/confabn/review/page && npx --yes @biomejs/biome@2.6.13 ci
	npx --yes --package typescript@7.1.2 tsc -p service/confabn/review/page

stubs: $(VENV)/.installed-dev
	$(BIN)/python -m grpc_tools.protoc -Iprotos --python_out=service --pyi_out=service \
		--grpc_python_out=service confabn/v1/grading.proto
	$(BIN)/python -m grpc_tools.protoc -Iprotos --python_out=service --pyi_out=service \
		confabn/server/open_inference/messages.proto

# Needs buf. A program that was built from the released proto must keep working.
check-protos: stubs
	git diff --exit-code -- '*_pb2*'
	buf lint protos
	git archive $(RELEASED):protos | buf breaking protos --against '-#format=tar'

install: $(VENV)/.installed

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable '.[dev]'
	touch $@ $(VENV)/.installed

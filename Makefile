# Each target works on a fresh clone with Python 3.11 or later, make and a C compiler.
PYTHON ?= python3
BIN := .venv/bin

export ORT_DISABLE_TELEMETRY := 1
export OPENVINO_TELEMETRY_OPTOUT := 1
export HF_HUB_DISABLE_TELEMETRY := 1

.PHONY: demo install schema surface test test-all clean

demo: install
	$(BIN)/shapebench run sample:encoder

install: $(BIN)/shapebench

test: $(BIN)/tox
	$(BIN)/tox run-parallel --parallel 2 --parallel-no-spinner

test-all: test
	$(BIN)/tox run -e nodes,executorch

schema: install
	$(BIN)/python benchmarks/publish.py

surface: install
	$(BIN)/python tests/released/surface.py --update

clean:
	rm -rf .venv .tox

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

$(BIN)/shapebench: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python .venv --compile-bytecode --editable ".[all]"
	touch $@

$(BIN)/tox: | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python .venv tox tox-uv

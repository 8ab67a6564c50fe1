name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.13"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: make test

  # The whole suite needs Linux. Elsewhere, the product is run as a user would.
  elsewhere:
    runs-on: ${{ matrix.system }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        system: [macos-latest, windows-latest]
    env:
      ORT_DISABLE_TELEMETRY: "1"
      OPENVINO_TELEMETRY_OPTOUT: "1"
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: python -m pip install ".[openvino]" hypothesis pytest
      - run: shapebench run sample:encoder -b onnxruntime -b openvino --launches 2 --fail-on outputs
      - run: shapebench generate sample:decoder -b onnxruntime --quick
      - run: shapebench build sample:convnet -b onnxruntime -o kept
      - run: python kept/example.py
      - run: python -m pytest tests/core/graph/test_fix.py tests/adapters/onnxruntime/test_conformance.py

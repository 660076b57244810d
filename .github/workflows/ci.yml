name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: requirements.lock
      - run: .ci/run

  # Not the whole suite, which compares with LightGBM and torch in one process.
  macos:
    runs-on: macos-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: requirements.lock
      - run: brew install libomp
      - run: make demo
      - run: .venv/bin/pytest --quiet tests/models/test_apart.py -k "not in_this_process"

  # Not the whole suite, which needs Unix signals and shell scripts.
  windows:
    runs-on: windows-latest
    timeout-minutes: 30
    defaults:
      run:
        shell: bash # unlike PowerShell, it stops at the first command that fails
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: requirements.lock
      - run: python -m pip install --quiet --requirement requirements.lock
      - run: python -m pip install --quiet --no-deps --editable .
      - run: |
          tabbench sweep model=linear,lightgbm,mlp suite=quick jobs=2
          tabbench race dataset=wine time_limit=30 --out model
      - run: pytest --quiet tests/runs/test_log.py tests/data/test_files.py tests/data/test_outline.py

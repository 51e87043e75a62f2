name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        kubernetes: [1.31.4, 1.34.3]
    env:
      DECANT_KUBERNETES_VERSION: ${{ matrix.kubernetes }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --component clippy,rustfmt && rustup default 1.95
      # It fetches the control plane from conda-forge.
      - uses: mamba-org/setup-micromamba@v2
        with: {init-shell: none}
      # Not .ci/run, which needs real nodes: these runners have only cgroup v2.
      - run: .ci/check

  release:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          # cargo install cannot clone a shallow checkout.
          fetch-depth: 0
      - run: rustup toolchain install 1.95 && rustup default 1.95
      # It fetches the control plane and the checkers from conda-forge.
      - uses: mamba-org/setup-micromamba@v2
        with: {init-shell: none}
      - run: .ci/audit
      - run: cargo xtask dist --verify
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: target/dist

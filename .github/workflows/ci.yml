name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  rows:
    runs-on: ubuntu-latest
    outputs:
      rows: ${{ steps.list.outputs.rows }}
    steps:
      - uses: actions/checkout@v4
      - id: list
        run: echo "rows=$(bash ci/test --list | jq -Rnc '[inputs]')" >>"$GITHUB_OUTPUT"

  test:
    needs: rows
    name: ${{ matrix.row }}
    runs-on: ubuntu-latest
    # Debian 12 has the QEMU that the plugin is written for, and this is the baselines' compiler.
    container: rust:1.95.0-bookworm
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        row: ${{ fromJSON(needs.rows.outputs.rows) }}
    steps:
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: rustup component add clippy rustfmt
      - if: matrix.row == 'lint'
        uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: ci/test "$ROW"
        env:
          ROW: ${{ matrix.row }}

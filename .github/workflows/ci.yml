name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  tox:
    name: ${{ matrix.environment }} (${{ matrix.os }})
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest]
        environment: [lint, types, tests, docs, lowest, newest]
        # Without a coverage limit, since the tests that need POSIX skip on Windows.
        include:
          - {os: macos-latest, environment: newest}
          - {os: windows-latest, environment: newest}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.environment == 'newest' && '3.13' || '3.11' }}
      - run: pip install tox tox-uv
      - run: tox run -e ${{ matrix.environment }}
        env:
          SKDOMINANCE_INTERSPHINX: "1"

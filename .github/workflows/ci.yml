# Gitea reads this folder too, as long as the repository has no .gitea/workflows.
name: ci

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  all-checks:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: astral-sh/setup-uv@v6
      - run: .ci/run

  exhaustive:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: astral-sh/setup-uv@v6
      - run: uv run pytest -m exhaustive

  lowest-versions:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: astral-sh/setup-uv@v6
      - run: uv run --python 3.11 --resolution lowest-direct pytest

  newest-python:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: astral-sh/setup-uv@v6
      - run: uv run --python 3.15 pytest

  platforms:
    # A Gitea site seldom has runners with these labels, and the jobs would wait for ever.
    if: github.server_url == 'https://github.com' || vars.HAS_DESKTOP_RUNNERS == 'true'
    strategy:
      fail-fast: false
      matrix:
        os: [windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: astral-sh/setup-uv@v6
      - run: uv run pytest

  published-servers:
    strategy:
      fail-fast: false
      matrix:
        include:
          - server: Gitea 1.27
            url: https://dl.gitea.com/gitea/1.27.0/gitea-1.27.0-linux-amd64
            tests: -m 'not editors'
          - server: Gitea 1.26
            url: https://dl.gitea.com/gitea/1.26.3/gitea-1.26.3-linux-amd64
            tests: -m slow tests/places/test_main_paths.py
          - server: Gitea 1.22
            url: https://dl.gitea.com/gitea/1.22.6/gitea-1.22.6-linux-amd64
            tests: -m slow tests/places/test_main_paths.py
          - server: Forgejo 15
            url: https://codeberg.org/forgejo/forgejo/releases/download/v15.0.4/forgejo-15.0.4-linux-amd64
            tests: -m 'not editors'
    name: ${{ matrix.server }}
    runs-on: ubuntu-latest
    timeout-minutes: 90
    env:
      GITEA_BIN: /tmp/server
    steps:
      - uses: actions/checkout@v4
      - uses: astral-sh/setup-uv@v6
      - run: curl --fail --silent --show-error --location --output "$GITEA_BIN" ${{ matrix.url }}
      - run: chmod +x "$GITEA_BIN"
      - run: uv run pytest ${{ matrix.tests }}

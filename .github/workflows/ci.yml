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
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/cache@v4
        with:
          path: ~/.cache/popcheck
          key: popcheck-${{ runner.os }}-${{ hashFiles('scripts/tools.py') }}
      # The repository variable POPCHECK_DATA_URL names a .tar.gz of the data folder that
      # docs/development.md describes.
      - name: Fetch the public models and data
        env:
          URL: ${{ vars.POPCHECK_DATA_URL }}
        run: |
          mkdir -p "$RUNNER_TEMP/data"
          curl --fail --location "${URL:?set the repository variable POPCHECK_DATA_URL}" |
            tar -xz -C "$RUNNER_TEMP/data"
      - run: POPCHECK_DATA="$RUNNER_TEMP/data" bash .ci/run

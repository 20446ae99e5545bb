name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "43 2 * * *"

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 90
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
      # docs/development.md describes. A fork has no variables, nor has a pull request from one.
      - name: Fetch the public models and data
        shell: bash
        env:
          URL: ${{ vars.POPCHECK_DATA_URL }}
        run: |
          if [ -z "$URL" ]; then
            echo "::warning::POPCHECK_DATA_URL is not set, so the tests on public data are skipped"
            echo "POPCHECK_NO_DATA=1" >> "$GITHUB_ENV"
          else
            mkdir -p "$RUNNER_TEMP/data"
            curl --fail --location "$URL" | tar -xz -C "$RUNNER_TEMP/data"
            echo "POPCHECK_DATA=$RUNNER_TEMP/data" >> "$GITHUB_ENV"
          fi
      - run: bash .ci/run $NIGHTLY
        env:
          NIGHTLY: ${{ github.event_name == 'schedule' && '--nightly --seeds 100' || '' }}

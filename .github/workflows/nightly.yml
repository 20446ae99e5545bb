name: Nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  sign-off:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        include:
          - { name: regress, command: regress }
          - { name: regress-icarus, command: regress --sim icarus }
          - { name: mutate, command: mutate --count 5000 --timeout 60 }
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/cache@v4
        with:
          path: ~/.cache/popcheck
          key: popcheck-${{ matrix.name }}-${{ runner.os }}-${{ hashFiles('scripts/tools.py') }}
      - run: pip install .
      - run: popcheck ${{ matrix.command }} --out results
      - name: Every line, branch and reachable bin has been hit
        if: matrix.name == 'regress'
        run: jq --exit-status '.coverage | del(.toggle) | .line and all(.[]; .hit == .reachable)' results/report.json
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: ${{ matrix.name }}
          path: |
            results
            !results/done

# A GitHub Actions workflow that fails when a change to your DESED_task falls short of the RCT paper's PSDS.
# Copy it to .github/workflows/ in your clone. It needs a runner of your own with a GPU, and two repository
# variables: DESED_CONFIG, the config.yaml that `desed-plugins data download` wrote on that runner, and
# DESED_PLUGINS, what pip installs this package from.
name: PSDS gate
# Not on pull requests: those from forks would run strangers' code on your machine.
on:
  workflow_dispatch:
  push:
    branches: [main, master]
permissions:
  contents: read
jobs:
  gate:
    runs-on: [self-hosted, gpu]
    timeout-minutes: 4320
    env:
      DESED_CONFIG: ${{ vars.DESED_CONFIG }}
      DESED_PLUGINS: ${{ vars.DESED_PLUGINS }}
    steps:
      - uses: actions/checkout@v4
      - run: python3 -m venv .venv && .venv/bin/pip install "desed-plugins[hosts] @ $DESED_PLUGINS"
      - run: .venv/bin/desed-plugins recipe run rct --data "$DESED_CONFIG" --checkout . --out runs
      - run: .venv/bin/desed-plugins check runs --recipe rct --junit junit.xml
      - if: always()
        run: .venv/bin/desed-plugins recipe report runs --out report
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: psds
          path: |
            junit.xml
            report
            runs/**/log.txt

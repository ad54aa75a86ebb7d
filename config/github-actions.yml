# A daily run on GitHub Actions. Save it as .github/workflows/tokmend.yml in a repository that
# has your tokmend.toml at its root. Keep that repository private if you scan private models.
#
# State: a runner has no lasting disk, so the database is PostgreSQL. The report is an artifact.
# The file cache starts empty, which costs downloads only for repos that have changed.
# Secrets: HF_TOKEN, TOKMEND_DB (postgresql://user:password@host/tokmend) and, if you like,
# TOKMEND_WEBHOOK_URL.
# Variable: TOKMEND_SOURCE, the git URL of tokmend at a tag or commit: git+https://HOST/PATH@REF.
name: tokmend

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency: tokmend

jobs:
  run:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install
        env:
          TOKMEND_SOURCE: ${{ vars.TOKMEND_SOURCE }}
        run: pip install "tokmend[postgres] @ ${TOKMEND_SOURCE:?}"
      - name: Run
        env:
          HF_TOKEN: ${{ secrets.HF_TOKEN }}
          TOKMEND_DB: ${{ secrets.TOKMEND_DB }}
          TOKMEND_WEBHOOK_URL: ${{ secrets.TOKMEND_WEBHOOK_URL }}
        run: |
          : "${TOKMEND_DB:?}"
          exec tokmend run --config tokmend.toml --time-budget 50m --exit-zero
      - name: Report
        if: ${{ !cancelled() }}
        env:
          TOKMEND_DB: ${{ secrets.TOKMEND_DB }}
        run: |
          tokmend report --format markdown >> "$GITHUB_STEP_SUMMARY"
          tokmend report --output report.html
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: tokmend-report
          path: report.html

# A daily run on GitHub Actions. Save it as .github/workflows/tokmend.yml in a repository that
# has your tokmend.toml at its root. Its logs and report name private models and quote their
# files, so it refuses a public repository, unless the variable TOKMEND_PUBLIC is true.
#
# State: the SQLite database goes from run to run in the Actions cache, which drops an entry that
# is unused for 7 days. Each run also uploads it, beside the report. A lost database costs the
# findings' history; tokmend finds its pull requests again on the Hub. For PostgreSQL instead,
# install tokmend[postgres] and set TOKMEND_DB from a secret.
# Secrets: HF_TOKEN and, if you like, TOKMEND_WEBHOOK_URL.
# Variable: TOKMEND_SOURCE, the git URL of tokmend at a tag or commit: git+https://HOST/PATH@REF.
name: tokmend

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency: tokmend

env:
  TOKMEND_DB: state/tokmend.db

jobs:
  run:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - name: Refuse to publish the results
        env:
          IS_PRIVATE: ${{ github.event.repository.private }}
          TOKMEND_PUBLIC: ${{ vars.TOKMEND_PUBLIC }}
        run: |
          if [ "$IS_PRIVATE" = false ] && [ "$TOKMEND_PUBLIC" != true ]; then
            echo "::error::Anyone could read the results here. Use a private repository, or set TOKMEND_PUBLIC."
            exit 1
          fi
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - name: Install
        env:
          TOKMEND_SOURCE: ${{ vars.TOKMEND_SOURCE }}
        run: pip install "tokmend @ ${TOKMEND_SOURCE:?}"
      # An entry cannot be replaced, so each run saves its own and restores the latest.
      - id: restore
        uses: actions/cache/restore@v6
        with:
          path: state
          key: tokmend-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: tokmend-
      - name: Run
        env:
          HF_TOKEN: ${{ secrets.HF_TOKEN }}
          TOKMEND_WEBHOOK_URL: ${{ secrets.TOKMEND_WEBHOOK_URL }}
        run: exec tokmend run --config tokmend.toml --time-budget 50m --exit-zero
      # Also after a failure: the database may have recorded a pull request.
      - uses: actions/cache/save@v6
        if: ${{ always() && steps.restore.outcome == 'success' }}
        with:
          path: state
          key: ${{ steps.restore.outputs.cache-primary-key }}
      - name: Summary
        if: ${{ !cancelled() }}
        run: tokmend report --format markdown >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: tokmend
          path: state

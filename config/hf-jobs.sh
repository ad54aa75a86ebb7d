#!/bin/sh
# Schedules a daily run on Hugging Face Jobs, which needs credit. Run it once:
#
#   export HF_TOKEN=...
#   hf buckets create your-org/tokmend --private
#   sh config/hf-jobs.sh git+https://HOST/PATH@REF tokmend.toml your-org/tokmend [OPTIONS FOR hf]
#
# The git URL is tokmend's, at a tag or commit. The settings are copied into the job, so delete
# it (`hf jobs scheduled delete ID`) and run this again when they change. For a webhook, export
# TOKMEND_WEBHOOK_URL and add the option `--secrets TOKMEND_WEBHOOK_URL`.
#
# State: the bucket holds tokmend.db and tokmend-report.html. A mounted bucket has no locks, so the
# job works on a copy and puts it back, also after a failure. Give each job a bucket of its own.
# The file cache starts empty, which costs downloads only for changed repos.
set -eu
: "${HF_TOKEN:?}"
source=${1:?give the git URL of tokmend}
settings=$(base64 <"${2:?give the settings file}")
bucket=${3:?give the bucket, as OWNER/NAME}
shift 3

# shellcheck disable=SC2016 # The job's shell expands these.
exec hf jobs scheduled run --timeout 1h --secrets HF_TOKEN --volume "hf://buckets/$bucket:/bucket" \
    --env "SOURCE=$source" --env "SETTINGS=$(printf %s "$settings" | tr -d '\n')" "$@" \
    -- "17 3 * * *" python:3.11 sh -ec '
pip install --quiet "tokmend @ $SOURCE"
cd "$(mktemp -d)"
printf %s "$SETTINGS" | base64 -d >tokmend.toml
[ ! -e /bucket/tokmend.db ] || cp /bucket/tokmend.db .
code=0
tokmend run --config tokmend.toml --db tokmend.db --time-budget 50m --exit-zero || code=$?
# After a crash, the latest writes are still in the write-ahead log.
python -c "import sqlite3; sqlite3.connect(\"tokmend.db\").execute(\"PRAGMA wal_checkpoint\")"
for file in tokmend.db tokmend-report.html; do
    if [ -s $file ]; then cp $file /bucket/$file.new; mv /bucket/$file.new /bucket/$file; fi
done
exit $code'

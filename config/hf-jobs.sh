#!/bin/sh
# Schedules a daily run on Hugging Face Jobs, which needs credit. Run it once:
#
#   export HF_TOKEN=... TOKMEND_DB=postgresql://user:password@host/tokmend
#   sh config/hf-jobs.sh git+https://HOST/PATH@REF tokmend.toml [OPTIONS FOR hf]
#
# The git URL is tokmend's, at a tag or commit. The settings are copied into the job, so delete
# it (`hf jobs scheduled delete ID`) and run this again when they change. For a webhook, export
# TOKMEND_WEBHOOK_URL and add the option `--secrets TOKMEND_WEBHOOK_URL`.
#
# State: a job has no lasting disk, so the database is PostgreSQL; read it from any machine with
# `tokmend report`. The file cache starts empty, which costs downloads only for changed repos.
set -eu
: "${HF_TOKEN:?}" "${TOKMEND_DB:?}"
source=${1:?give the git URL of tokmend}
settings=$(base64 <"${2:?give the settings file}")
shift 2

# shellcheck disable=SC2016 # The job's shell expands these.
exec hf jobs scheduled run --timeout 1h --secrets HF_TOKEN --secrets TOKMEND_DB \
    --env "SOURCE=$source" --env "SETTINGS=$(printf %s "$settings" | tr -d '\n')" "$@" \
    -- "17 3 * * *" python:3.11 sh -ec '
pip install --quiet "tokmend[postgres] @ $SOURCE"
printf %s "$SETTINGS" | base64 -d >tokmend.toml
exec tokmend run --config tokmend.toml --time-budget 50m --exit-zero'

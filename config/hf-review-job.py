# Reviews each pull request and push of an owner as it happens, on Hugging Face Jobs, which needs
# credit. It needs no server. Run it once, where tokmend is installed:
#
#   export HF_TOKEN=...
#   python config/hf-review-job.py git+https://HOST/PATH@REF your-org [tokmend.toml]
#
# The git URL is tokmend's, at a tag or commit. The token may comment on pull requests, and manage
# Jobs and webhooks. A push has no thread to comment on: export TOKMEND_WEBHOOK_URL to hear of a
# harmful one. The settings are copied into the Job, so when they change, delete the webhook in the
# Hub's settings and run this again.
#
# State: none. Each Job finds its earlier comment, and any request to stop, on the Hub.
import argparse
import os
from pathlib import Path

import huggingface_hub

# The Job's first run has no payload. Exit code 1 is a finding, and no failure of the Job.
SCRIPT = """
[ -n "${WEBHOOK_PAYLOAD:-}" ] || exit 0
pip install --quiet "tokmend @ $SOURCE"
cd "$(mktemp -d)"
printf %s "$SETTINGS" >tokmend.toml
printf %s "$WEBHOOK_PAYLOAD" >event.json
tokmend review "$OWNER" --event event.json --config tokmend.toml --submit || [ $? = 1 ]
"""

parser = argparse.ArgumentParser(description="Review an owner's pull requests on Hub Jobs.")
parser.add_argument("source", help="the git URL of tokmend")
parser.add_argument("owner", help="an organisation, or your own account")
parser.add_argument("settings", nargs="?", type=Path, help="a settings file")
arguments = parser.parse_args()
if not os.environ.get("HF_TOKEN"):
    parser.error("export HF_TOKEN first")

job = huggingface_hub.run_job(
    image="python:3.11",
    command=["sh", "-ec", SCRIPT],
    env={"SOURCE": arguments.source, "OWNER": arguments.owner},
)
# A webhook's Jobs do not inherit the first one's secrets. The settings may hold one too.
secrets = {name: os.environ.get(name, "") for name in ("HF_TOKEN", "TOKMEND_WEBHOOK_URL")}
secrets["SETTINGS"] = arguments.settings.read_text("utf-8-sig") if arguments.settings else ""
is_own_account = huggingface_hub.whoami()["name"].lower() == arguments.owner.lower()
webhook = huggingface_hub.create_webhook(
    job_id=job.id,
    watched=[{"type": "user" if is_own_account else "org", "name": arguments.owner}],
    domains=["repo", "discussion"],
    secrets={name: value for name, value in secrets.items() if value},
)
print(f"The webhook {webhook.id} now starts a Job for each event of {arguments.owner}.")

"""A Hub, a database and a clock, with the real scanner and publisher between them."""

import json
import shutil
import time
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from tokmend.core.patches import Patch, Verified
from tokmend.crawl.scan import scan
from tokmend.lint.selection import LintPlan
from tokmend.publish.explaining import explain
from tokmend.publish.offering import open_proposals, open_pulls
from tokmend.publish.proposals import Proposal
from tokmend.publish.publisher import start_publisher
from tokmend.publish.syncing import sync_pulls
from tokmend.publish.withdrawing import recall
from tokmend.reviews.reviewing import Reviewer
from tokmend.reviews.targets import parse_review_targets
from tokmend.settings import Settings
from tokmend.settings.publish import PublishSettings
from tokmend.store.database import open_database
from tokmend.store.pull_queries import list_pulls
from tokmend.targets.session import StoppedError

MINUTE, DAY = 60, 24 * 60 * 60
JSON_RULE, MERGE_RULE = "invalid-json", "merge-with-space"
PATH_RULE, DROPOUT_RULE = "local-path-leak", "bpe-dropout"


def tokenizer_json(*, broken, extra="c"):
    tokens = ["<unk>", "a", "b", " ", "ab", "  ", extra]
    merges = ["a b", "   "] if broken else [["a", "b"], [" ", " "]]
    vocab = {token: index for index, token in enumerate(tokens)}
    model = {"type": "BPE", "unk_token": "<unk>", "vocab": vocab, "merges": merges}
    return json.dumps({"version": "1.0", "added_tokens": [], "model": model}, indent=1)


def config_json(*, broken, length=64):
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "model_max_length": length}
    return json.dumps(config)[:-1] + (",}" if broken else "}")


def repo_files(*rules):
    """A tiny tokenizer with a safely fixable defect, in a file of its own, for each rule."""
    return {
        "tokenizer.json": tokenizer_json(broken=MERGE_RULE in rules),
        "tokenizer_config.json": config_json(broken=JSON_RULE in rules),
    }


# A note with a safe fix.
LEAK = {"tokenizer_config.json": config_json(broken=False)[:-1] + ', "name_or_path": "/home/jo/m"}'}
# A second tokenizer, whose defect has no safe fix.
WITH_DROPOUT = {
    "sub/tokenizer_config.json": config_json(broken=False),
    "sub/tokenizer.json": tokenizer_json(broken=False).replace('"BPE",', '"BPE", "dropout": 0.5,'),
}


class Stage:
    """The account `bot` belongs to `acme`; `other` is a stranger."""

    def __init__(self, hub, location, workers):
        self.hub, self.location, self.workers = hub, location, workers
        self.token = hub.add_account("bot", orgs=["acme"])
        self.settings = Settings()
        self.terms = {"allow": ("acme", "other")}
        self._ahead, self._database = 0, None
        hub.clock = lambda: time.time() + self._ahead

    def wait(self, seconds):
        self._ahead += seconds

    def now(self):
        return datetime.fromtimestamp(self.hub.clock(), UTC)

    def add(self, *names, rules=(JSON_RULE,), **attributes):
        """Add broken repos, the first with the most downloads, and scan."""
        for index, name in enumerate(names):
            self.hub.add_repo(name, repo_files(*rules), downloads=1000 - index, **attributes)
        self.scan()

    def scan(self, *targets):
        owners = sorted({repo.owner for repo in self.hub.repos.values()})
        plan = LintPlan.resolve(self.settings)
        return scan(self.database, targets or owners, self.settings, plan)

    @property
    def database(self):
        """Kept open, since a new engine compiles every statement again."""
        self._database = self._database or open_database(self.location)
        return self._database

    def close(self):
        if self._database:
            self._database.close()

    def lose_database(self, empty=None):
        """Given an `empty` database to copy, the next use need not migrate."""
        self.close()
        for path in Path(self.location).parent.glob(f"{Path(self.location).name}*"):
            path.unlink()
        if empty:
            shutil.copy(empty, self.location)
        else:
            self._database = None

    @contextmanager
    def publisher(self, submit, stop=None, **terms):
        settings = replace(PublishSettings(), **self.terms | terms)
        plan = LintPlan.resolve(self.settings)
        with start_publisher(
            self.database, settings, plan, self.workers, submit=submit, stop=stop, clock=self.now
        ) as publisher:
            yield publisher

    def open(self, submit=True, preview=None, again=False, **terms):
        with self.publisher(submit, **terms) as publisher:
            return list(open_pulls(publisher, preview, again=again))

    def edit(self, names, files, **terms):
        """Offer these files to each repo, as an edit that has been verified."""
        patch = Patch(files=files, requested=(Verified(summary="Edit", changes=(), proof=()),))
        with self.publisher(True, **terms) as publisher, suppress(StoppedError):
            hub = publisher.hub
            proposals = [Proposal(hub.snapshot(hub.info(n), None), patch, files) for n in names]
            return list(open_proposals(publisher, proposals))

    def sync(self, submit=True, **terms):
        with self.publisher(submit, **terms) as publisher:
            return list(sync_pulls(publisher))

    def review(self, *targets, submit=True, **terms):
        with self.publisher(submit, **terms) as publisher:
            named = parse_review_targets(targets or ["acme"])
            return Reviewer(publisher, self.settings, named).review_targets()

    def recall(self, name=None, rules=(), submit=True):
        with self.publisher(submit) as publisher:
            return list(recall(publisher, name, rules))

    def why(self, name, **terms):
        with self.publisher(False, **terms) as publisher:
            return list(explain(publisher, name))

    def rows(self):
        return sorted(
            list_pulls(self.database), key=lambda row: (row["repo"], row["number"] or 1e9)
        )

    def states(self):
        return [row["state"] for row in self.rows()]

    def statuses(self):
        return [pr.status for pr in self.hub.prs()]


def reviews_on(pr):
    """The comments in which the bot reviews a pull request."""
    own = (event for event in pr.events if (event.type, event.author) == ("comment", "bot"))
    return [event for event in own if "tokmend:review" in event.text]


def results(outcomes):
    """Each outcome's gate or, without one, its action."""
    return [outcome.gate or outcome.action for outcome in outcomes]

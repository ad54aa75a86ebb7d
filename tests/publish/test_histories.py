"""Random histories of runs, edits, reviews, faults, owner actions and lost databases.

The checks read the Hub's own state, never tokmend's. A failure names its seed and its steps.
"""

import itertools
import random
import threading
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from tests.publish.stage import (
    DAY,
    DROPOUT_RULE,
    JSON_RULE,
    MERGE_RULE,
    MINUTE,
    WITH_DROPOUT,
    config_json,
    repo_files,
    reviews_on,
    tokenizer_json,
)
from tokmend.core.errors import TokmendError
from tokmend.settings import Settings
from tokmend.settings.lint import LintSettings

TEMPLATE = "chat_template.jinja"
RULES = {
    "tokenizer_config.json": JSON_RULE,
    "tokenizer.json": MERGE_RULE,
    "sub/tokenizer.json": DROPOUT_RULE,
}
CAPS = {"max_per_run": 2, "max_per_day": 5, "max_open_per_owner": 3, "slow_start": 1}
LONGEST_LAG = 10 * MINUTE
STEPS = 20
FAULTS = [
    ("commit", {"after": True, "status": 504}),
    ("commit", {"after": True, "drop": True}),
    ("commit", {"drop": True}),
    ("commit", {"status": 500}),
    ("commit", {"status": 429}),
    ("commit", {"status": 403}),
    ("preupload", {"status": 429}),
    ("comment", {"status": 503}),
    ("comment", {"after": True, "drop": True}),
    ("status", {"after": True, "drop": True}),
    ("status", {"status": 503}),
    ("discussions", {"status": 500, "times": 5}),
    ("discussions", {"status": 500, "times": None}),
    ("discussion", {"status": 502, "times": 5}),
    ("info", {"drop": True, "times": 10}),
    ("whoami", {"status": 503, "times": 5}),
]


REVIEW_FAULTS = [
    ("comment", {"after": True, "status": 504}),
    ("comment", {"after": True, "status": 500}),
    ("comment", {"after": True, "drop": True}),
    ("comment", {"drop": True}),
    ("comment", {"status": 503}),
    ("comment", {"status": 429}),
    ("edit-comment", {"status": 500}),
    ("edit-comment", {"after": True, "drop": True}),
    ("commits", {"status": 500, "times": 5}),
    ("discussion", {"status": 502, "times": 5}),
    ("discussions", {"status": 500, "times": 5}),
    ("info", {"drop": True, "times": 10}),
]
COLLEAGUE = "jo"
# A file that nothing else in these histories touches, and that is sound or broken.
COLLEAGUES_FILE = "generation_config.json"


def is_harmful(pr):
    return pr.head.tree[COLLEAGUES_FILE].content.endswith(b",}")


def rules_of(pr):
    return {RULES[path] for path in pr.changed if path in RULES}


def purpose_of(pr):
    """The template that an edit sets, or None for fixes."""
    return pr.head.tree[TEMPLATE].content if TEMPLATE in pr.changed else None


def commits_of(pr):
    return [event for event in pr.events if event.type == "commit" and event.text != "Adjust"]


class History:
    def __init__(self, stage, seed, empty_database):
        self.stage, self.hub, self.empty_database = stage, stage.hub, empty_database
        self.random = random.Random(seed)
        self.serial = itertools.count(100)
        self.steps = []
        self.declined = defaultdict(set)
        self.opted_out = set()
        self.touched = []
        for name in ("acme/a", "acme/b", "acme/c", "other/d", "other/e"):
            rules = self.random.choice([[JSON_RULE], [MERGE_RULE], [JSON_RULE, MERGE_RULE]])
            files = repo_files(*rules) | self.random.choice([{}, WITH_DROPOUT, WITH_DROPOUT])
            self.hub.add_repo(name, files, downloads=self.random.randrange(100))
        self.stage.terms["fixes"], self.stage.settings = "safe", Settings()
        self.hub.switches.listing_lag = self.random.choice([0, 0, MINUTE, LONGEST_LAG])
        self.hub.switches.new_pr_status = self.random.choice(["open", "draft"])
        self.hub.switches.discussion_page_size = self.random.choice([1, 50])
        self.lose_database()

    def play(self):
        weights = {
            self.open: 5,
            self.sync: 5,
            self.open_twice_at_once: 1,
            self.edit: 2,
            self.change_level: 3,
            self.change_ignores: 1.5,
            self.preview: 1,
            self.recall: 0.5,
            self.stage.scan: 2,
            self.wait: 3,
            self.lose_database: 1,
            self.merge: 2,
            self.decline: 2,
            self.commit_to_pr: 1,
            self.opt_out: 0.5,
            self.push: 5,
            self.rename: 1,
            self.colleague_opens: 2,
            self.colleague_amends: 2,
            self.colleague_closes: 0.5,
            self.review: 3,
            self.review_twice_at_once: 1,
        }
        drawn = self.random.choices(list(weights), list(weights.values()), k=STEPS)
        first = self.random.choice([self.open, self.edit])
        for step in (first, self.open, self.colleague_opens, *drawn):
            self.steps.append(step.__name__)
            step()
        self.check_agreement()

    def open(self):
        self.run(lambda stop: self.stage.open(stop=stop))

    def sync(self):
        self.run(lambda stop: self.stage.sync(stop=stop))

    def change_level(self):
        self.stage.terms["fixes"] = "unsafe" if self.stage.terms["fixes"] == "safe" else "safe"
        self.open()

    def change_ignores(self):
        ignored = self.random.choice([(), (MERGE_RULE,), (DROPOUT_RULE,)])
        self.stage.settings = Settings(lint=LintSettings(ignore=ignored))
        self.sync()

    def edit(self):
        names = [repo.name for repo in self.random.sample(self.repos(), 2)]
        template = self.random.choice([b"{{ 1 }}", b"{{ 2 }}"])
        self.run(lambda stop: self.stage.edit(names, {TEMPLATE: template}, stop=stop))

    def recall(self):
        self.run(lambda _: self.stage.recall(rules=[self.random.choice([*RULES.values()])]))

    def open_twice_at_once(self):
        def both(stop):
            with ThreadPoolExecutor() as threads:
                list(threads.map(lambda _: self.stage.open(stop=stop), range(2)))

        self.run(both, runs=2)

    def colleague_opens(self):
        repo = self.random.choice(self.repos())
        self.colleague_commits(repo, self.hub.open_pr(repo.name, {}, author=COLLEAGUE))

    def colleague_amends(self):
        for repo, pr in self.pick_colleagues():
            self.colleague_commits(repo, pr)

    def colleague_commits(self, repo, pr):
        ending = self.random.choice(["}", ",}", ",}"])
        files = {COLLEAGUES_FILE: f'{{"top_k": {next(self.serial)}{ending}'}
        self.hub.commit_to_pr(repo.name, pr.num, files, author=COLLEAGUE)
        self.review()

    def colleague_closes(self):
        for repo, pr in self.pick_colleagues():
            self.hub.close(repo.name, pr.num, author=COLLEAGUE)

    def review(self):
        self.run(self.review_all, faults=REVIEW_FAULTS)

    def review_all(self, stop):
        self.stage.review("acme", "other", stop=stop)

    def review_twice_at_once(self):
        def both(stop):
            with ThreadPoolExecutor() as threads:
                list(threads.map(self.review_all, [stop, stop]))

        self.run(both, runs=2, faults=REVIEW_FAULTS)

    def preview(self):
        self.hub.log.clear()
        self.stage.review("acme", "other", submit=False)
        self.stage.open(submit=False)
        self.stage.sync(submit=False)
        assert not self.hub.writes

    def run(self, command, runs=1, faults=FAULTS):
        stop, chance = threading.Event(), self.random.random()
        if chance < 0.45:
            kind, how = self.random.choice(faults)
            self.steps.append(self.hub.fail(kind, skip=self.random.choice([0, 0, 1]), **how))
        elif chance < 0.55:
            self.hub.fail(skip=self.random.randrange(25), call=lambda _: stop.set())
        elif chance < 0.65:
            self.hub.fail("preupload", call=lambda request: self.push(self.hub.repo(request.repo)))
        known = {id(pr): (len(commits_of(pr)), rules_of(pr)) for pr in self.hub.prs()}
        reviewed = [pr for pr in self.hub.prs() if reviews_on(pr)]
        with suppress(TokmendError if chance < 0.45 else ()):
            command(stop)
        self.hub.faults.clear()
        new = [(repo, pr) for repo in self.repos() for pr in repo.prs if id(pr) not in known]
        added = [
            (repo, pr)
            for repo in self.repos()
            for pr in repo.prs
            if id(pr) in known and len(commits_of(pr)) > known[id(pr)][0]
        ]
        commented = [
            (repo, pr)
            for repo in self.repos()
            for pr in repo.prs
            if reviews_on(pr) and all(pr is not earlier for earlier in reviewed)
        ]
        assert len(new) + len(added) + len(commented) <= runs * CAPS["max_per_run"]
        for repo, pr in commented:
            self.check_comment(repo, pr)
        for repo, pr in new:
            self.check_offer(repo, rules_of(pr))
            self.check_new(repo, pr)
        for repo, pr in added:
            fresh = rules_of(pr) - known[id(pr)][1]
            assert fresh, "a commit that adds nothing"
            assert pr.is_live
            assert all(event.text != "Adjust" for event in pr.events), "added to another's commit"
            self.check_offer(repo, fresh)
        for pr in self.hub.prs():
            assert len(reviews_on(pr)) <= 1 and "twice" not in str(pr.comments), "a second review"
        for _, pr in self.ours():
            explanations = sum("has added a commit" in comment for comment in pr.comments)
            assert explanations < len(commits_of(pr)), "a comment too many"
        assert all(pr.is_live for pr in self.touched), "closed what someone had committed to"

    def check_offer(self, repo, rules):
        assert not rules & self.declined[repo.hub_id], "a declined fix came back"
        assert repo.hub_id not in self.opted_out
        assert rules.isdisjoint(self.stage.settings.lint.ignore)
        # What replaces a pull request with an ignored rule keeps that one's level.
        replaced = [pr for pr in repo.prs if "now ignores" in str(pr.comments)]
        was_offered = any(DROPOUT_RULE in rules_of(pr) for pr in replaced)
        assert DROPOUT_RULE not in rules or self.stage.terms["fixes"] == "unsafe" or was_offered

    def check_comment(self, repo, pr):
        assert repo.hub_id not in self.opted_out
        assert pr.is_live and pr.author == COLLEAGUE and is_harmful(pr), "a needless review"
        since = self.hub.clock() - DAY
        today = [other for other in self.hub.prs() for c in reviews_on(other) if c.at > since]
        today += [other for _, other in self.ours() if other.created_at > since]
        assert len(today) <= CAPS["max_per_day"]

    def check_new(self, repo, pr):
        ours = self.ours()
        alike = [other for r, other in ours if r is repo and purpose_of(other) == purpose_of(pr)]
        assert sum(other.is_live for other in alike) == 1, "two live pull requests"
        assert purpose_of(pr) not in self.declined[repo.hub_id] - {None}, (
            "a declined edit came back"
        )
        today = [other for _, other in ours if other.created_at > self.hub.clock() - DAY]
        assert len(today) <= CAPS["max_per_day"]
        owners = [other for its_repo, other in ours if its_repo.owner == repo.owner]
        live = sum(other.is_live for other in owners)
        assert live <= CAPS["max_open_per_owner"]
        if repo.owner == "other":
            assert live <= CAPS["slow_start"] + 2 * sum(bool(e.merge_commit) for e in owners)

    def check_agreement(self):
        self.stage.wait(3 * LONGEST_LAG)
        self.stage.scan()
        self.stage.sync(submit=False)
        rows = self.stage.rows()
        assert "submitting" not in self.stage.states()
        recorded = [(row["repo"], row["number"], row["state"]) for row in rows if row["number"]]
        actual = [(repo.name, pr.num, state_of(pr)) for repo, pr in self.ours()]
        assert sorted(recorded) == sorted(actual)
        self.stage.review("acme", "other", max_per_run=100, max_per_day=100)
        for repo, pr in self.live_colleagues():
            if repo.hub_id not in self.opted_out:
                said = [pr.head.sha[:12] in c.text and JSON_RULE in c.text for c in reviews_on(pr)]
                assert said == [True] if is_harmful(pr) else said in ([], [False]), "not current"

    def wait(self):
        self.stage.wait(self.random.choice([MINUTE, 20 * MINUTE, 20 * MINUTE, DAY + MINUTE]))

    def lose_database(self):
        # A database that is lost while the listing lags can make a twin; another test has that.
        self.stage.wait(self.hub.switches.listing_lag)
        self.stage.lose_database(self.empty_database)
        self.stage.scan()

    def merge(self):
        for repo, pr in self.pick_live():
            if not pr.conflicts(repo.head):
                self.hub.merge(repo.name, pr.num)

    def decline(self):
        for repo, pr in self.pick_live():
            # The owner may be running the bot under their own account.
            self.hub.close(repo.name, pr.num, author=self.random.choice([None, "bot"]))
            self.declined[repo.hub_id] |= {*rules_of(pr), purpose_of(pr)}

    def commit_to_pr(self):
        for repo, pr in self.pick_live():
            author = self.random.choice([None, "bot"])
            self.hub.commit_to_pr(repo.name, pr.num, {"NOTES.md": "mine"}, author=author)
            self.touched.append(pr)

    def opt_out(self):
        for repo, pr in self.pick_live():
            self.hub.comment(repo.name, pr.num, "tokmend stop")
            self.opted_out.add(repo.hub_id)

    def push(self, repo=None):
        with_live = [other for other in self.repos() if any(pr.is_live for pr in other.prs)]
        repo = repo or self.random.choice(self.repos() + 2 * with_live)
        broken, variant = self.random.random() < 0.7, self.random.randrange(3)
        changes = [
            {"tokenizer_config.json": config_json(broken=broken, length=100 + variant)},
            {"tokenizer.json": tokenizer_json(broken=broken, extra="xyz"[variant])},
            {"README.md": str(next(self.serial))},
        ]
        self.hub.push(repo.name, self.random.choice(changes))

    def rename(self):
        repo = self.random.choice(self.repos())
        name = self.random.choice([repo.name.partition("/")[2].swapcase(), f"n{next(self.serial)}"])
        self.hub.rename(repo.name, f"{repo.owner}/{name}")

    def repos(self):
        return list(self.hub.repos.values())

    def ours(self):
        return [(repo, pr) for repo in self.repos() for pr in repo.prs if pr.author != COLLEAGUE]

    def live_colleagues(self):
        live = ((repo, pr) for repo in self.repos() for pr in repo.prs if pr.is_live)
        return [(repo, pr) for repo, pr in live if pr.author == COLLEAGUE]

    def pick_colleagues(self):
        live = self.live_colleagues()
        return self.random.sample(live, min(1, len(live)))

    def pick_live(self):
        live = [(repo, pr) for repo, pr in self.ours() if pr.is_live]
        chosen = self.random.sample(live, min(1, len(live)))
        self.touched = [pr for pr in self.touched if all(pr is not picked for _, picked in chosen)]
        return chosen


def state_of(pr):
    if pr.status != "closed":
        return "open" if pr.is_live else "merged"
    return "withdrawn" if any("withdraws" in comment for comment in pr.comments) else "declined"


def play(stage, seeds, empty_database):
    stage.terms |= CAPS
    endings = Counter()
    for seed in seeds:
        for held in (stage.hub.repos, stage.hub.former_names, stage.hub.log):
            held.clear()
        history = History(stage, seed, empty_database)
        try:
            history.play()
        except Exception as error:
            error.add_note(f"seed {seed}: {history.steps}")
            raise
        endings.update(state_of(pr) for _, pr in history.ours())
        endings["reviewed"] += sum(len(reviews_on(pr)) for pr in stage.hub.prs())
        endings["added to"] += sum(len(commits_of(pr)) > 1 for _, pr in history.ours())
        endings["edits"] += sum(map(bool, map(purpose_of, stage.hub.prs())))
    print(dict(endings))
    return endings


@pytest.mark.slow
def test_quick_histories(stage, empty_database):
    endings = play(stage, range(5), empty_database)
    kinds = {"open", "merged", "declined", "withdrawn", "added to", "edits", "reviewed"}
    assert (+endings).keys() == kinds


@pytest.mark.exhaustive
@pytest.mark.parametrize("first", range(0, 1000, 20))
def test_a_thousand_histories(stage, empty_database, first):
    assert play(stage, range(first, first + 20), empty_database).total() > 20

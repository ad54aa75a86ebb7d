"""Build scans for tests, without a Hub."""

from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from msgspec.structs import asdict, replace

from tokmend.core.acceptance import Acceptance
from tokmend.core.changes import ChangeResult, Impact, TokenizerChange
from tokmend.core.findings import (
    Evidence,
    Finding,
    FixLevel,
    Severity,
    Skipped,
    Status,
    TargetResult,
    TokenizerIdentity,
)
from tokmend.core.repos import RepoInfo, RepoOutcome
from tokmend.store.columns import now
from tokmend.store.filters import FindingFilter
from tokmend.store.pull_records import Pull
from tokmend.store.pull_tables import pull_replies, pulls, standings
from tokmend.store.queries import find
from tokmend.store.recording import ScanRecorder
from tokmend.store.reviews import ReviewStore, Verdict
from tokmend.store.schema import repos
from tokmend.store.upgrading import VERSION_TABLE, declared_schema

HOSTILE = "=1+1</script><img src=x onerror=alert(1)>|`[a](http://e.test) @you\x1b[2J\n\0\ud800"
SPACES = " " * 31


def finding(rule="vocab-holes", severity="warning", fix=None, **fields):
    defaults = {"file": "tokenizer.json", "pointer": "/model", "message": f"about {rule}"}
    return Finding(
        rule=rule, severity=Severity(severity), fix=fix and FixLevel(fix), **defaults | fields
    )


def identity(content="c0ffee", blocks=("a", "b"), base_size=2048, added=(), folder=""):
    return TokenizerIdentity(folder, content, base_size + len(added), blocks, base_size, added)


def outcome(name, *findings, status="checked", reason=None, skipped=(), **fields):
    """`status=None` is an unchanged repo. Other keywords go to RepoInfo or RepoOutcome."""
    answered = status is None or Status(status).is_verdict
    listed = {key: fields.pop(key) for key in RepoInfo.__struct_fields__ if key in fields}
    info = RepoInfo(name=name, **{"revision": "r1" if answered else None} | listed)
    result = status and TargetResult(
        target=name, status=Status(status), findings=findings, reason=reason, skipped=skipped
    )
    return RepoOutcome(info=info, result=result, **fields)


def scan(database, *outcomes):
    recorder = ScanRecorder.start(database, "acme")
    recorder.record(outcomes)
    return recorder.finish(complete=True)


def stored(database, sort="severity", **filters):
    with database.read() as connection:
        return list(find(connection, FindingFilter(**filters), sort))


def query(database, sql):
    with database.read() as connection:
        return [tuple(row) for row in connection.exec_driver_sql(sql)]


def add_pull(database, repo, state, number, rule):
    texts = dict.fromkeys(("nonce", "author", "title"), "x")
    url = f"https://huggingface.co/{repo}/discussions/{number}"
    pull = Pull(
        id=number, state=state, number=number, url=url, rules=(rule,), created_at=now(), **texts
    )
    with database.write() as connection:
        row = connection.execute(repos.select().where(repos.c.name == repo)).one()
        place = {"repo_id": row.id, "repo_key": row.key, "owner_key": row.owner_key}
        connection.execute(pulls.insert(), asdict(pull) | place | {"updated_at": now()})
    set_standing(database, repo, rule, pull_id=number)


def set_standing(database, repo, rule, **values):
    with database.write() as connection:
        repo_id = connection.execute(repos.select().where(repos.c.name == repo)).one().id
        row = {"repo_id": repo_id, "rule": rule, "decided_at": now()}
        connection.execute(standings.insert(), row | values)


MERGE = finding(
    "merge-with-space",
    "error",
    "safe",
    pointer="/model/merges/0",
    help="Write the merges as pairs.",
    runtimes=("transformers==4.57.6",),
    evidence=(Evidence("a b", (1, 7, 8, 2), (1, 9, 2)),),
)
HOLES = finding("vocab-holes", "warning", "unsafe")
NOTE = finding("added-token-not-in-vocab", "note")


def fill(database):
    """Two scans: a broken base with two generations of fine-tunes, and repos of every kind."""
    shared = (identity(),)
    family = [
        outcome("acme/base", MERGE, downloads=100, tokenizers=shared),
        outcome("acme/tuned", MERGE, downloads=50, base_model="ACME/Base", tokenizers=shared),
        outcome("acme/tuned_2", MERGE, NOTE, base_model="acme/tuned", tokenizers=shared),
    ]
    scan(database, *family, outcome("acme/mended", HOLES), outcome("Other/Popular", downloads=9))
    scan(
        database,
        outcome("acme/mended", revision="r2"),
        outcome("Other/Popular", HOLES, revision="r2", downloads=9000),
        outcome("acme/drifted", base_model="acme/base", tokenizers=(identity("d", ("a", "x")),)),
        outcome("acme/gated", status="denied", reason="it is gated"),
        outcome("acme/images", status="no-tokenizer"),
        outcome("acme/partly", skipped=(Skipped("vocab-holes", "", "the file is unreadable"),)),
    )
    add_pull(database, "acme/base", "open", 4, "merge-with-space")
    add_pull(database, "acme/mended", "merged", 1, "vocab-holes")


def fill_organisation(database):
    """Two scans of 170 repos, with more of everything than a page shows at first."""
    evidence = (replace(MERGE.evidence[0], observed=True),)
    merge = replace(MERGE, runtimes=(), evidence=evidence)
    holes = replace(HOLES, fix=FixLevel.RECOMMENDED, recommended=True, help="Fill the holes.")
    skips = tuple(Skipped(f"r{number}", "", "the weights were not read") for number in range(1, 6))
    message = f'"{SPACES}" and "\t\xa0" are split'
    spaces = [
        finding("load-failure", "error", file=f"checkpoint-{n}/tokenizer.json", message=message)
        for n in range(12)
    ]

    def several(name, count, *found, **fields):
        return [outcome(f"org/{name}-{n}", *found, **fields) for n in range(count)]

    lasting = [
        *several("tuned", 16, merge, downloads=5000, tokenizers=(identity(),)),
        *several("mild", 21, replace(merge, severity=Severity.WARNING), downloads=70),
        outcome("org/embed", holes, skipped=skips, downloads=900),
        *several("embed", 7, holes),
        *several("noted", 20, NOTE, tokenizers=(identity("n"),)),
        *several("noted-too", 30, NOTE),
        outcome("org/spaces", *spaces, downloads=40),
        *several("clean", 30),
        *several("partly", 34, skipped=skips),
        *several("gated", 9, status="denied", reason="it is gated"),
        outcome("org/legacy", HOLES, acceptances=(Acceptance(reason="Old.", rules=(HOLES.rule,)),)),
    ]
    scan(database, *lasting[1:], outcome("org/mended", merge), outcome("org/deleted", merge))
    missing = outcome("org/deleted", status="not-found")
    # A repo is gone once two scans have missed it.
    scan(database, missing)
    scan(database, *lasting, outcome("org/mended"), missing)
    add_pull(database, "org/tuned-0", "open", 2, merge.rule)
    add_pull(database, "org/embed", "declined", 3, holes.rule)
    for number in range(1, 16):
        reason = "the cap of 10 a run is reached"
        set_standing(database, f"org/tuned-{number}", merge.rule, gate="run-cap", reason=reason)
    with database.write() as connection:
        reply = {"author": "org", "text": "Why does this matter?", "at": now()}
        connection.execute(pull_replies.insert(), reply | {"pull_id": 3, "position": 1})


def add_review(database, repo, number, verdict, *findings, title="Update", reason=None):
    info, seen = RepoInfo(name=repo), {"url": "", "title": title, "author": "jo", "state": "open"}
    status = Status.ERROR if reason else Status.CHECKED
    result = ChangeResult(target=repo, status=status, reason=reason, findings=findings, against="")
    with database.write() as connection:
        reviews = ReviewStore(connection, now())
        reviews.note_thread(info, number, **seen)
        reviews.note_verdict(info, number, Verdict(verdict), result)


def fill_guarded(database):
    """After `fill`: a change and a review of each kind, some with HOSTILE in their words."""

    def changed(name, impact, summary):
        change = TokenizerChange("", "a" * 40, "b" * 40, Impact(impact), summary)
        return outcome(name, revision=change.revision, changes=(change,))

    scan(
        database,
        changed("acme/mended", "harmless", "1 token added"),
        changed("acme/partly", "harmful", HOSTILE),
        changed("acme/drifted", "unknown", "the earlier commit is gone"),
    )
    add_review(database, "acme/base", 5, "harmless", NOTE, title="Save again")
    add_review(database, "acme/base", 6, "unrelated", title="Card")
    add_review(database, "acme/tuned", 1, "not-checked", title=HOSTILE, reason=HOSTILE)
    add_review(database, "acme/tuned", 2, "harmful", MERGE, HOLES, NOTE, title="Rebuild")


def fill_hostile(database):
    """HOSTILE in every field that a repo's owner can write."""
    texts = dict.fromkeys(("file", "pointer", "message", "help"), HOSTILE)
    evidence = (Evidence(HOSTILE, HOSTILE, HOSTILE), Evidence("x", (10**30,), (-1,)))
    bad = finding(severity="error", count=10**30, evidence=evidence, **texts)
    listed = {"base_model": HOSTILE, "base_relation": HOSTILE, "tags": (HOSTILE,)}
    skipped = (Skipped("load-failure", HOSTILE, HOSTILE),)
    scan(
        database,
        outcome("acme/evil", bad, downloads=10**30, skipped=skipped, revision=HOSTILE, **listed),
        outcome("acme/twin", bad, downloads=10**30, **listed),
        outcome("acme/failed", status="error", reason=HOSTILE),
    )


def schema_differences(database):
    with database.read() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
        return compare_metadata(context, declared_schema())

"""Time the store with a million findings: python benchmarks/queries.py [--repos N] [--db DB].

The findings are synthetic and seeded, and go in through the recorder that a scan uses.
"""

import argparse
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import tokmend
from tokmend.core.findings import Evidence, Finding, FixLevel, Severity, Status, TargetResult
from tokmend.core.repos import RepoInfo, RepoOutcome
from tokmend.report.render import render_report
from tokmend.store.columns import batches
from tokmend.store.database import Store, open_database
from tokmend.store.details import repo_details
from tokmend.store.filters import FindingFilter
from tokmend.store.readonly import run_query
from tokmend.store.recording import ScanRecorder

FINDINGS_A_REPO = 5
RULES = 40
OWNERS = 20


def repo_name(number: int) -> str:
    return f"owner-{number % OWNERS}/model-{number}"


def outcomes(count: int, changed: bool) -> Iterator[RepoOutcome]:
    chance = random.Random(0)
    for number in range(count):
        info = RepoInfo(
            name=repo_name(number),
            hub_id=f"{number:024x}",
            revision=f"{number:040x}",
            downloads=10**8 // (number + 1),
            base_model=repo_name(number % 100) if number % 3 == 0 else None,
        )
        rules = chance.sample(range(RULES), FINDINGS_A_REPO) if changed else []
        found = tuple(synthetic_finding(rule, number) for rule in rules)
        result = TargetResult(target=info.name, status=Status.CHECKED, findings=found)
        yield RepoOutcome(info=info, result=result if changed else None)


def synthetic_finding(rule: int, repo: int) -> Finding:
    return Finding(
        rule=f"synthetic-rule-{rule}",
        severity=list(Severity)[rule % 3],
        file="tokenizer.json",
        pointer=f"/added_tokens/{rule}",
        message=f'"<token-{repo}>" is declared as id 32001, but loading gives it id 32000',
        fix=(FixLevel.SAFE, FixLevel.UNSAFE, None, None)[rule % 4],
        evidence=(Evidence(f"Hello <token-{repo}>", (1, 15043, 32000), (1, 15043, 32001)),),
        help="Copy the added tokens into the vocabulary, so that the declared ids hold.",
    )


def record(database: Store, count: int, changed: bool) -> None:
    recorder = ScanRecorder.start(database, "benchmark")
    for batch in batches(outcomes(count, changed), 200):
        recorder.record(batch)
    recorder.finish(complete=True)


def processor_time() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def measure(label: str, work: Callable[[], object], runs: int = 1) -> None:
    """Prints the medians. Processor time leaves out a database server's own."""
    walls, processors = [], []
    for _ in range(runs):
        wall, processor = time.perf_counter(), processor_time()
        work()
        walls.append(time.perf_counter() - wall)
        processors.append(processor_time() - processor)
    wall, processor = (1000 * statistics.median(times) for times in (walls, processors))
    print(f"{label:<44}{wall:>12,.1f} ms{processor:>12,.1f} ms of processor", flush=True)


def measure_reads(database: Store, location: str, count: int) -> None:
    chance = random.Random(1)

    def sql(query: str, **parameters: str) -> object:
        with run_query(database, query, parameters) as (_, rows):
            return list(rows)

    def look_up_in_view() -> object:
        name = repo_name(chance.randrange(count))
        return sql("SELECT * FROM current_findings WHERE repo = :repo", repo=name)

    def look_up_in_full() -> object:
        with database.read() as connection:
            return repo_details(connection, repo_name(chance.randrange(count)))

    def group_by_rule(**filters: str) -> object:
        with tokmend.Database(location) as db:
            return db.findings(group_by="rule", **filters), db.coverage()

    def whole_command() -> None:
        command = [sys.executable, "-m", "tokmend", "findings", "--group-by", "rule"]
        subprocess.run([*command, "--db", location], check=True, capture_output=True)

    def report_one_owner() -> None:
        render_report(database, "html", FindingFilter(owners=("owner-1",)))

    measure("one repo from current_findings", look_up_in_view, runs=101)
    measure("one repo in full, as `show` reads it", look_up_in_full, runs=101)
    measure("rule_summary", lambda: sql("SELECT * FROM rule_summary"), runs=5)
    measure("--group-by rule", group_by_rule, runs=5)
    measure("the same as a command, with its start-up", whole_command, runs=5)
    measure("--group-by rule for one owner", lambda: group_by_rule(owner="owner-1"), runs=5)
    measure(f"HTML report of {count // OWNERS:,} repos", report_one_owner)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repos", type=int, default=200_000)
    parser.add_argument("--db", help="a new database to fill; by default a temporary file")
    arguments = parser.parse_args()
    count = arguments.repos
    with (
        tempfile.TemporaryDirectory() as scratch,
        open_database(location := arguments.db or str(Path(scratch) / "benchmark.db")) as database,
    ):
        label = f"record {count:,} repos, {count * FINDINGS_A_REPO:,} findings"
        measure(label, lambda: record(database, count, changed=True))
        measure("record them again, unchanged", lambda: record(database, count, changed=False))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
        print(f"peak memory while recording: {peak} MB")
        measure_reads(database, location, count)


if __name__ == "__main__":
    main()

"""Measure tokmend's findings and fixes against real loaders. See the accuracy page in docs/."""

import argparse
import csv
import json
import sys
import tempfile
from fnmatch import fnmatchcase
from pathlib import Path

from benchmarks.accuracy import figures
from benchmarks.accuracy.causes import try_causes
from benchmarks.accuracy.judge import judge
from benchmarks.accuracy.program import Tokmend
from benchmarks.accuracy.releases import Releases


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy", description=__doc__)
    add = parser.add_argument
    add("corpus", type=Path, help="a folder with one tokenizer in each subfolder")
    add("patterns", nargs="*", default=["*"], help="take only the subfolders that match")
    add("--also", type=Path, action="append", default=[], help="a further corpus")
    add("--labels", type=Path, action="append", default=[], help="a table of labelled findings")
    add("--broken", action="store_true", help="take only the folders that the judge finds broken")
    add("--fix", action="store_true", help="judge what `fix --fixes recommended` does to copies")
    add("--causes", action="store_true", help="test each cause that is named for a broken folder")
    add("--judge-only", action="store_true", help="fill the judge's cache, and do not run tokmend")
    add("--runtime", help="passed on to tokmend")
    add("--tokmend", type=Path, default=Path(sys.executable).with_name("tokmend"))
    add("--cache", type=Path, default=Path.home() / ".cache/tokmend-accuracy")
    add("--findings", type=Path, help="write each folder's findings and fixes here, as JSON")
    add("--keep", type=Path, help="a new folder in which the fixed copies stay")
    arguments = parser.parse_intermixed_args()
    for corpus in (arguments.corpus, *arguments.also):
        if not corpus.is_dir():
            parser.error(f"{corpus} is not a folder")
    if arguments.keep and arguments.keep.exists():
        parser.error(f"{arguments.keep} exists already")
    return arguments


def read_labels(paths):
    labels = {}
    for path in paths:
        with path.open(encoding="utf-8-sig", newline="") as stream:
            rows = csv.DictReader(stream, delimiter="\t", restval="", quoting=csv.QUOTE_NONE)
            labels |= {row["name"]: row for row in rows}
    return labels


def choose_folders(arguments):
    folders = [
        path
        for corpus in (arguments.corpus, *arguments.also)
        for path in sorted(corpus.iterdir())
        if path.is_dir() and any(fnmatchcase(path.name, pattern) for pattern in arguments.patterns)
    ]
    if len({folder.name for folder in folders}) < len(folders):
        sys.exit("two of the folders have the same name")
    return folders


def judge_fixes(releases, tokmend, judged, findings, scratch):
    """Return what `fix` reports of each folder, and the judgements around each change."""
    fixable = [
        judgement.files.root
        for name, judgement in judged.items()
        if any(finding["fix"] == "safe" or finding["recommended"] for finding in findings[name])
    ]
    outcomes = tokmend.fix(fixable, scratch, "--fixes", "recommended")
    changes = {}
    for name in (name for name, outcome in outcomes.items() if outcome["applied"]):
        before = judge(releases, judged[name].files.root, older=True)
        changes[name] = before, judge(releases, scratch / name, like=before, older=True)
    return outcomes, changes


def measure(arguments, releases, judged, scratch):
    tokmend = Tokmend(arguments.tokmend, arguments.runtime)
    findings = tokmend.check([judgement.files.root for judgement in judged.values()])
    flagged = {name: figures.serious(found) for name, found in findings.items()}
    outcomes = {}
    measured = [*figures.finding_figures(judged, flagged)]
    if arguments.labels:
        measured += figures.label_figures(judged, flagged, read_labels(arguments.labels))
    if arguments.causes:
        verdicts = try_causes(releases, tokmend, judged, flagged, scratch / "causes")
        measured += figures.cause_figures(judged, verdicts)
    if arguments.fix:
        copies = arguments.keep or scratch / "fixed"
        outcomes, changes = judge_fixes(releases, tokmend, judged, findings, copies)
        measured += figures.fix_figures(judged, changes, flagged, outcomes)
    if arguments.findings:
        written = {name: {"findings": findings[name], **outcomes.get(name, {})} for name in judged}
        arguments.findings.write_text(json.dumps(written, indent=1))
    return measured


def print_figures(measured):
    print("\n| Folders | Count | Share |\n|---|---|---|")
    for figure in measured:
        share = f"{figure.count / figure.of:.0%}" if figure.of else ""
        print(f"| {figure.measure} | {figure.count} of {figure.of} | {share} |")
    for figure in (figure for figure in measured if figure.faults):
        print(f'\nAgainst tokmend under "{figure.measure}":')
        for name, fault in figure.faults.items():
            print(f"- {name}: {fault}")


def main():
    arguments = parse_arguments()
    with Releases(arguments.cache) as releases, tempfile.TemporaryDirectory() as scratch:
        judged = {folder.name: judge(releases, folder) for folder in choose_folders(arguments)}
        if arguments.broken:
            judged = {name: judgement for name, judgement in judged.items() if judgement.broken}
        if not judged:
            sys.exit(f"no subfolder of {arguments.corpus} matches")
        unjudged = sum(not judgement.judged for judgement in judged.values())
        print(f"{len(judged)} folders, of which {unjudged} need code that is not run.", flush=True)
        if not arguments.judge_only:
            print_figures(measure(arguments, releases, judged, Path(scratch)))


main()

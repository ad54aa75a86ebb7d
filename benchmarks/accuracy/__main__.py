"""Measure tokmend's findings and fixes against real loaders. See docs/accuracy.md."""

import argparse
import csv
import json
import os
import shutil
import subprocess
import sys
import tempfile
from fnmatch import fnmatchcase
from pathlib import Path

from benchmarks.accuracy.figures import finding_figures, fix_figures
from benchmarks.accuracy.judge import judge

PINS = ("transformers==4.57.6", "transformers==5.27.1")


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy", description=__doc__)
    add = parser.add_argument
    add("corpus", type=Path, help="a folder with one tokenizer in each subfolder")
    add("patterns", nargs="*", default=["*"], help="take only the subfolders that match")
    add("--labels", type=Path, help="a labels.tsv that names true, harmless and false findings")
    add("--broken", action="store_true", help="take only the folders that the judge finds broken")
    add("--fix", action="store_true", help="also run `fix --fixes recommended` on copies")
    add("--runtime", help="passed on to tokmend")
    add("--tokmend", type=Path, default=Path(sys.executable).with_name("tokmend"))
    add("--cache", type=Path, default=Path.home() / ".cache/tokmend-accuracy")
    add("--findings", type=Path, help="write each folder's errors and warnings here, as JSON")
    arguments = parser.parse_intermixed_args()
    if not arguments.corpus.is_dir():
        parser.error(f"{arguments.corpus} is not a folder")
    return arguments


def tokmend(arguments, *words):
    runtime = ["--runtime", arguments.runtime] if arguments.runtime else []
    command = [arguments.tokmend, *words, *runtime]
    offline = os.environ | {"HF_HUB_OFFLINE": "1"}
    return subprocess.run(command, capture_output=True, text=True, env=offline)


def check(arguments, folders):
    """The errors and warnings of each folder, by its name."""
    if not folders:
        return {}
    done = tokmend(arguments, "check", *(folder.resolve() for folder in folders), "--format=json")
    if not done.stdout:
        sys.exit(done.stderr)
    flagged = {}
    for target in json.loads(done.stdout)["targets"]:
        if target["status"] != "checked":
            print(f"{target['target']}: {target['status']}: {target['reason']}", file=sys.stderr)
        found = [each for each in target["findings"] if each["severity"] != "note"]
        flagged[Path(target["target"]).name] = found
    return flagged


def measure_fixes(arguments, folders, judged, flagged):
    with tempfile.TemporaryDirectory() as scratch:
        fixable = [f for f in folders if any(each["fix"] for each in flagged[f.name])]
        copies = [shutil.copytree(folder, Path(scratch, folder.name)) for folder in fixable]
        for copy in copies:
            done = tokmend(arguments, "fix", copy, "--fixes", "recommended")
            if done.returncode > 1:
                print(f"{copy.name}: {done.stderr.strip()}", file=sys.stderr)
        after = judged | judge(copies, PINS, arguments.cache)
        return fix_figures(judged, after, flagged, flagged | check(arguments, copies))


def read_labels(path):
    with path.open(encoding="utf-8-sig", newline="") as stream:
        return {row["name"]: row for row in csv.DictReader(stream, delimiter="\t", restval="")}


def main():
    arguments = parse_arguments()
    labels = read_labels(arguments.labels) if arguments.labels else {}
    folders = [
        path
        for path in sorted(arguments.corpus.iterdir())
        if path.is_dir() and any(fnmatchcase(path.name, each) for each in arguments.patterns)
    ]
    judged = judge(folders, PINS, arguments.cache)
    folders = [each for each in folders if judged[each.name].broken or not arguments.broken]
    if not folders:
        sys.exit(f"no subfolder of {arguments.corpus} matches")
    judged = {folder.name: judged[folder.name] for folder in folders}
    flagged = check(arguments, folders)
    if arguments.findings:
        arguments.findings.write_text(json.dumps(flagged, indent=1))
    figures = [*finding_figures(judged, flagged, labels)]
    if arguments.fix:
        figures += measure_fixes(arguments, folders, judged, flagged)
    unjudged = sum(not each.judged for each in judged.values())
    print(f"{len(folders)} folders, of which {unjudged} need code that is not run.\n")
    print("| Folders | Count | Share |\n|---|---|---|")
    for figure in figures:
        share = f"{figure.count / figure.of:.0%}" if figure.of else ""
        print(f"| {figure.measure} | {figure.count} of {figure.of} | {share} |")
    for figure in filter(lambda figure: figure.faults, figures):
        print(f'\nAgainst tokmend under "{figure.measure}":')
        for name, fault in figure.faults.items():
            print(f"- {name}: {fault}")


main()

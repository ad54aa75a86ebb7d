"""Measure scanning against its targets. docs/performance.md describes each method."""

import argparse
import json
import os
import platform
import sys
import tempfile
import time
import traceback
from dataclasses import asdict
from pathlib import Path

from benchmarks.scan import checks, costs, gguf, own_texts, previews, speed, volume
from benchmarks.scan.harness import Bench, Row, warm_up

PARTS = {
    "real": checks.real_folders,
    "families": checks.big_families,
    "fine-tunes": speed.fine_tunes,
    "distinct": speed.distinct,
    "check": checks.small_models,
    "further": costs.further_fine_tune,
    "new": costs.new_tokenizer,
    "gguf": gguf.header,
    "corpus": own_texts.million_lines,
    "help": costs.start_up,
    "quota": volume.quota,
    "previews": previews.previews,
    "memory": volume.large_vocabulary,
    "scale": volume.scale,
}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scan", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; default: all")
    parser.add_argument("--json", type=Path, help="write the JSON here instead of printing it")
    parser.add_argument(
        "--size", type=float, default=1, help="multiplies the number of repos, folders or lines"
    )
    parser.add_argument(
        "--folders",
        type=Path,
        action="append",
        default=[],
        help="for `real`: a folder with a tokenizer in each subfolder; may be repeated",
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - PARTS.keys():
        parser.error(f"unknown part: {', '.join(unknown)}")
    if absent := [path for path in arguments.folders if not path.is_dir()]:
        parser.error(f"there is no folder {absent[0]}")
    warm_up()
    machine = f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}"
    document = {"machine": machine, "rows": [], "seconds": {}, "failed": []}
    print("| Measure | Result | Target | Met |\n|---|---|---|---|", flush=True)
    for name in arguments.parts or PARTS:
        _run_part(name, arguments, document)
        # After each part, so that an interrupted run keeps what it has measured.
        if arguments.json:
            arguments.json.write_text(json.dumps(document, indent=1))
    if not arguments.json:
        print(f"\n{json.dumps(document, indent=1)}")
    sys.exit(1 if document["failed"] else 0)


def _run_part(name, arguments, document):
    """Print a part's rows and add them to the document. A failure becomes a row too."""

    def add(row):
        met = {True: "yes", False: "**no**", None: ""}[row.met]
        print(f"| {row.measure} | {row.result} | {row.target} | {met} |", flush=True)
        document["rows"].append(asdict(row))

    started = time.monotonic()
    try:
        with tempfile.TemporaryDirectory() as scratch:
            for row in PARTS[name](Bench(Path(scratch), arguments.size, arguments.folders)):
                add(row)
    except Exception as error:
        traceback.print_exc()
        document["failed"].append(name)
        add(Row(f"The part `{name}`", f"failed with {type(error).__name__}", met=False))
    document["seconds"][name] = round(time.monotonic() - started)


main()

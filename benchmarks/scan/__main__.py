"""Measure scanning against its targets. docs/performance.md describes each method."""

import argparse
import json
import os
import platform
import tempfile
from dataclasses import asdict
from pathlib import Path

from benchmarks.scan import checks, costs, gguf, own_texts, previews, speed, volume
from benchmarks.scan.harness import Bench, warm_up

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
        "--size", type=float, default=1, help="multiplies the number of repos or lines"
    )
    parser.add_argument("--folders", type=Path, help="real tokenizers for `real`, one a subfolder")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - PARTS.keys():
        parser.error(f"unknown part: {', '.join(unknown)}")
    warm_up()
    rows = []
    print("| Measure | Result | Target | Met |\n|---|---|---|---|")
    for name in arguments.parts or PARTS:
        with tempfile.TemporaryDirectory() as scratch:
            for row in PARTS[name](Bench(Path(scratch), arguments.size, arguments.folders)):
                met = {True: "yes", False: "**no**", None: ""}[row.met]
                print(f"| {row.measure} | {row.result} | {row.target} | {met} |", flush=True)
                rows.append(row)
    machine = f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}"
    document = json.dumps({"machine": machine, "rows": list(map(asdict, rows))}, indent=1)
    if arguments.json:
        arguments.json.write_text(document)
    else:
        print(f"\n{document}")


main()

"""Measure tokmend's edits of chat templates with transformers. See the accuracy page in docs/."""

import argparse
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from fnmatch import fnmatchcase
from pathlib import Path

from benchmarks.accuracy.judge import PINS
from benchmarks.accuracy.program import Tokmend
from benchmarks.accuracy.releases import Releases
from benchmarks.accuracy.templates import judge
from benchmarks.accuracy.templates.chats import CHATS, EQUIVALENTS
from benchmarks.accuracy.templates.samples import gather, template_of

PARTS = ("assistant-mask", "fix", "prefix-preserving", *EQUIVALENTS)
CRASH_RULES = ("template-syntax", "template-tool-call-error", "template-python-repr")
UNCHANGED = "Edits that change no chat unasked"


def parse_arguments():
    parser = argparse.ArgumentParser(prog=f"python -m {__package__}", description=__doc__)
    add = parser.add_argument
    add("sources", type=Path, nargs="+", help="folders of .jinja files or of tokenizers' folders")
    add("--match", action="append", help="take only the templates whose name matches")
    add("--part", action="append", choices=PARTS, help="measure only this")
    add("--runtime", help="passed on to tokmend")
    add("--keep", type=Path, help="leave the edited copies in this new folder")
    add("--tokmend", type=Path, default=Path(sys.executable).with_name("tokmend"))
    add("--cache", type=Path, default=Path.home() / ".cache/tokmend-accuracy")
    return parser.parse_args()


class Trial:
    """Has tokmend change copies of the samples, and notes each one's fault under each measure."""

    def __init__(self, tokmend, renderers, scratch):
        self.faults = defaultdict(dict)
        self._tokmend, self._renderers, self._scratch = tokmend, renderers, scratch

    def masks(self, samples):
        for sample, text, refusal in self._edit("assistant-mask", samples):
            fault = refusal or self._first(sample, text, lambda _, after: judge.wrong_mask(after))
            self.faults["A right mask"][sample.name] = fault
            if not refusal:
                self._note_changes("assistant-mask", sample, text, lambda template, chat: False)
            if sample.model:
                ours, theirs = (self._template(sample, either) for either in (text, sample.model))
                pieces = [refusal] if refusal else judge.other_mask(ours, theirs)
                if pieces is not None:
                    self.faults["The maintainers' mask"][sample.name] = (
                        repr(pieces) if pieces else None
                    )

    def fixes(self, samples):
        copies = [sample.copy_into(self._scratch / "fix") for sample in samples]
        selected = ("--select", ",".join(CRASH_RULES))
        checked = self._tokmend.run("check", *copies, *selected)["targets"]
        for sample, copy, target in zip(samples, copies, checked, strict=True):
            if not (warned := _serious_rules(target["findings"])):
                continue
            fixed = self._tokmend.run("fix", copy, "--fixes", "recommended", *selected)
            left, text = _serious_rules(fixed["remaining"]), template_of(copy)
            is_better = self._first(sample, text, judge.garbles_less)
            for rule in warned:
                fault = left.get(rule) or (None if is_better else "the judge sees no change")
                self.faults["Crashes and reprs, mended"][f"{sample.name}, {rule}"] = fault
            if fixed["applied"]:
                self._note_changes("fix", sample, text, judge.is_garbled)

    def prefixes(self, samples):
        rewriting = [sample for sample in samples if judge.rewritten_chat(self._template(sample))]
        for sample, text, refusal in self._edit("prefix-preserving", rewriting):
            fault = refusal or self._first(sample, text, lambda _, new: judge.rewritten_chat(new))
            self.faults["Made prefix-preserving"][sample.name] = fault
            if not refusal:
                self._note_changes(
                    "prefix-preserving", sample, text, judge.rewrites_prompt_or_answer
                )

    def feature(self, feature, samples):
        lacking = [
            sample
            for sample in samples
            if self._first(sample, sample.text, lambda before, _: judge.lacks(before, feature))
        ]
        asked = CHATS[EQUIVALENTS[feature][0]]
        for sample, text, refusal in self._edit(feature, lacking):
            self.faults[f"Given `{feature}`"][sample.name] = refusal or self._first(
                sample, text, lambda _, after: judge.unlike_its_equivalent(after, feature)
            )
            if not refusal:
                self._note_changes(feature, sample, text, lambda _, chat: chat[:2] == asked)

    def _edit(self, feature, samples):
        """Yield each sample with its template's text afterwards, and why the edit was refused."""
        copies = [sample.copy_into(self._scratch / feature) for sample in samples]
        edited = self._tokmend.run("edit", *copies, "--support", feature) if copies else {}
        for sample, copy, target in zip(samples, copies, edited.get("targets", ()), strict=True):
            yield sample, template_of(copy), target["reason"] and f"refused: {target['reason']}"

    def _note_changes(self, part, sample, text, may_change):
        self.faults[UNCHANGED][f"{sample.name}, {part}"] = self._first(
            sample, text, lambda before, after: judge.changed_chat(before, after, may_change)
        )

    def _first(self, sample, text, test):
        """Return the first fault that a test of the old and new template finds in any release."""
        faults = (
            test(
                *(judge.Template(either, sample.tokens, renderer) for either in (sample.text, text))
            )
            for renderer in self._renderers
        )
        return next(filter(None, faults), None)

    def _template(self, sample, text=None):
        return judge.Template(text or sample.text, sample.tokens, self._renderers[-1])


def _serious_rules(findings):
    return {found["rule"]: found["message"] for found in findings if found["severity"] != "note"}


def print_figures(faults):
    print("\n| Templates | Count | Share |\n|---|---|---|")
    for measure in sorted(faults, key=UNCHANGED.__eq__):
        right, count = sum(not fault for fault in faults[measure].values()), len(faults[measure])
        print(f"| {measure} | {right} of {count} | {right / count:.0%} |")
    for measure, by_name in faults.items():
        if lines := [f"- {name}: {fault}" for name, fault in by_name.items() if fault]:
            print(f'\nAgainst tokmend under "{measure}":', *lines, sep="\n")


def main():
    arguments = parse_arguments()
    samples = [
        sample
        for sample in gather(arguments.sources)
        if any(fnmatchcase(sample.name, pattern) for pattern in arguments.match or ["*"])
    ]
    print(f"{len(samples)} distinct templates.", flush=True)
    with ExitStack() as stack:
        pythons = map(Releases(arguments.cache).install, PINS)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        script = Path(__file__).with_name("render.py")
        renderers = [
            stack.enter_context(subprocess.Popen([python, "-I", script], text=True, **pipes))
            for python in pythons
        ]
        scratch = arguments.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        trial = Trial(Tokmend(arguments.tokmend, arguments.runtime), renderers, scratch)
        parts = {
            "assistant-mask": trial.masks,
            "fix": trial.fixes,
            "prefix-preserving": trial.prefixes,
        }
        for part in arguments.part or PARTS:
            if part in parts:
                parts[part](samples)
            else:
                trial.feature(part, samples)
        print_figures(trial.faults)


main()

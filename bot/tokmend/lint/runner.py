"""Run rules and real loaders on one bundle, reusing the results that are known already."""

from collections.abc import Callable
from functools import cached_property, partial

from tokmend.core.errors import RefusedError
from tokmend.core.findings import Skipped
from tokmend.core.text import printable
from tokmend.lint.memo import Memo
from tokmend.lint.needs import missing
from tokmend.lint.results import Key, RecordedProblem, RuleResult, run_rule
from tokmend.loaders.reference import Reference, reference
from tokmend.loaders.results import LoaderResult, loader_results
from tokmend.rules.base import Fix, Rule
from tokmend.tokenizer.bundle import Bundle


class Runner:
    def __init__(self, bundle: Bundle, memo: Memo) -> None:
        self.bundle, self.memo = bundle, memo
        self.skipped: list[Skipped] = []
        # Those of `skipped` that no known kind of broken input accounts for.
        self.failed: list[Skipped] = []
        self._fixes: dict[Key, Fix] = {}
        # The rules whose results came from the memo, which keeps no edits.
        self._not_run: dict[str, Callable[[], RuleResult]] = {}

    @cached_property
    def results(self) -> tuple[LoaderResult, ...]:
        """How each real loader fares, in the order of the runtimes."""
        run = partial(loader_results, self.bundle)
        return self.memo.get("loaders", tuple[LoaderResult, ...], run)

    @cached_property
    def reference(self) -> Reference:
        return self.memo.get("reference", Reference, partial(reference, self.bundle))

    def run(self, rule: Rule, explained: tuple[str, ...] = ()) -> tuple[RecordedProblem, ...]:
        """Return a rule's problems. It is not shown the loaders that are `explained` already."""
        on_loaders = rule.takes_results

        def run() -> RuleResult:
            self._not_run.pop(rule.name, None)
            needed = []
            if on_loaders:
                results = loader_results(self.bundle)
                needed.append([result for result in results if result.spec not in explained])
            return run_rule(rule, self.bundle, *needed, keep_fix=self._fixes.__setitem__)

        self._not_run[rule.name] = run
        key = " ".join((rule.name, *explained))
        result = self.memo.get(key, RuleResult, run, keep=lambda result: not result.failed)
        if result.failed:
            self.skip(rule, result.skipped, failed=True)
        else:
            lacking = missing(self.bundle, rule.reads, self.results if on_loaders else ())
            self.skip(rule, lacking or result.skipped)
        return result.problems

    def skip(self, rule: Rule, reason: str | None, *, failed: bool = False) -> None:
        """Note why a rule could not run, if there is a reason and the user cares for the rule."""
        if reason and rule.name not in self.bundle.options.ignore:
            skipped = Skipped(rule.name, self.bundle.folder.prefix, printable(reason))
            self.skipped.append(skipped)
            if failed:
                self.failed.append(skipped)

    def fix_of(self, problem: RecordedProblem) -> Fix:
        """Return the fix of a problem. Its rule runs now only if it has not run on this bundle."""
        if run := self._not_run.get(problem.rule):
            run()
        if problem.key not in self._fixes:
            raise RefusedError("the rule no longer offers this fix")
        return self._fixes[problem.key]

"""Decide from settings and flags which rules run, and how."""

import dataclasses
import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path

import msgspec

import tokmend
from tokmend.core.acceptance import Acceptance, today
from tokmend.core.arguments import StrPath, as_list, option
from tokmend.core.corpus_files import open_corpus
from tokmend.core.errors import TokmendError, unknown_name
from tokmend.core.folders import FileRef
from tokmend.core.loaders import Runtime, Version, parse_version
from tokmend.core.options import LintOptions
from tokmend.lint.needs import asked_for
from tokmend.loaders.environments import choose_runtimes, prepare_runtimes
from tokmend.loaders.pinning import pin_specs
from tokmend.loaders.specs import lasting_name, parse_specs
from tokmend.rules.base import Needs, Rule
from tokmend.rules.registry import all_rules
from tokmend.settings import Settings
from tokmend.settings.lint import RepoIgnore

_DECIDING_PACKAGES = (
    "core",
    "jsonedit",
    "processes",
    "tokenizer",
    "loaders",
    "compare",
    "rules",
    "lint",
    "changes",
    "analysis",
)


@dataclass(frozen=True)
class LintPlan:
    options: LintOptions
    repo_ignores: tuple[tuple[RepoIgnore, Acceptance], ...] = ()
    # The rules that only the settings' `ignore` names, which `--select` overrules.
    ignored_by_default: frozenset[str] = frozenset()

    @classmethod
    def resolve(
        cls,
        settings: Settings,
        *,
        select: Iterable[str] | None = (),
        ignore: Iterable[str] | None = (),
        runtimes: Iterable[str] | None = None,
        reference: str | None = None,
        corpus: StrPath | None = None,
        weights: bool = False,
        worth_installing: Callable[[], bool] = lambda: True,
    ) -> "LintPlan":
        """Flags replace the file's `select`, `runtimes` and so on, and add to its `ignore`."""
        lint = settings.lint
        asked = rule_names(as_list(select))
        ignored_now = frozenset(rule_names(as_list(ignore)))
        ignored_by_default = frozenset(rule_names(lint.ignore)) - ignored_now
        ignored = ignored_by_default.difference(asked) | ignored_now
        selected = asked or rule_names(lint.select)
        severity = {n: level for key, level in lint.severity.items() for n in rule_names([key])}
        repo_ignores = tuple(
            (ignore, Acceptance(reason=ignore.reason, until=ignore.until, rules=rules))
            for ignore in lint.repo_ignores
            for rules in [rule_names(ignore.rules) or tuple(all_rules())]
            if ignore.until is None or ignore.until >= today()
        )
        corpus = corpus or (settings.path(lint.corpus) if lint.corpus else None)
        texts = open_corpus(Path(corpus)) if corpus else None
        named = lint.runtimes if runtimes is None else pin_specs(as_list(runtimes))
        ready, absent, absent_reason = choose_runtimes(named, worth_installing)
        ready, reference = _with_reference(
            ready, lint.reference if reference is None else pin_specs([reference])[0]
        )
        options = LintOptions(
            select=selected or None,
            ignore=tuple(sorted(ignored)),
            exclude_paths=lint.exclude_paths,
            severity=severity,
            oldest_tokenizers=_oldest(lint.oldest_tokenizers, [r.tokenizers for r in ready]),
            oldest_transformers=_oldest(lint.oldest_transformers, []),
            runtimes=ready,
            default_runtimes=named is None and bool(ready or absent),
            absent_runtimes=absent,
            absent_reason=absent_reason,
            reference=reference,
            corpus=texts,
            corpus_loss_threshold=lint.corpus_loss_threshold,
            weights=weights or lint.weights,
        )
        return cls(options, repo_ignores, ignored_by_default)

    def without_default_runtimes(self, reason: str) -> "LintPlan":
        absent = (
            *(runtime.spec for runtime in self.options.runtimes),
            *self.options.absent_runtimes,
        )
        options = msgspec.structs.replace(
            self.options, runtimes=(), absent_runtimes=absent, absent_reason=reason
        )
        return dataclasses.replace(self, options=options)

    def options_for(self, repo: str, overruled: Iterable[str] = ()) -> LintOptions:
        """Add the repo's own ignores. The settings' `ignore` does not hold for `overruled`."""
        ignored = set(self.options.ignore) - self.ignored_by_default.intersection(overruled)
        ignored.update(name for accepted in self._ignores_for(repo) for name in accepted.rules)
        return msgspec.structs.replace(self.options, ignore=tuple(sorted(ignored)))

    def scan_options(self) -> LintOptions:
        """A scan stores ignored findings too, unless finding them takes more than the files."""
        costly = tuple(name for name in self.options.ignore if all_rules()[name].needs)
        return msgspec.structs.replace(self.options, ignore=costly)

    def acceptances_for(self, repo: str) -> tuple[Acceptance, ...]:
        """What the settings ignore in a repo. A scan stores those findings as accepted."""
        found = self._ignores_for(repo)
        if rules := self.options.ignore:
            found.append(Acceptance(reason="The rule is ignored in all repos.", rules=rules))
        if paths := self.options.exclude_paths:
            found.append(Acceptance(reason="The path is excluded.", paths=paths))
        return tuple(found)

    def _ignores_for(self, repo: str) -> list[Acceptance]:
        return [acceptance for ignore, acceptance in self.repo_ignores if ignore.matches(repo)]


def _with_reference(
    ready: tuple[Runtime, ...], typed: str | None
) -> tuple[tuple[Runtime, ...], str | None]:
    """The runtimes with the reference among them, and its spec as they spell it."""
    if typed is None:
        return ready, None
    specs = parse_specs([typed])
    if len(specs) != 1 or not specs[0].backend.could_train_a_model():
        example = "transformers==4.57.6"
        raise TokmendError(f"{option('reference')} takes one loader of ids, such as {example}")
    if not ready:
        return ready, None
    (wanted,) = prepare_runtimes([typed])
    same = (found for found in ready if msgspec.structs.replace(found, spec=wanted.spec) == wanted)
    found = next(same, wanted)
    return tuple(dict.fromkeys((*ready, found))), found.spec


def _oldest(declared: str | None, running: list[Version | None]) -> Version | None:
    """A loader that the user runs is one that they support."""
    return min(filter(None, [parse_version(declared or ""), *running]), default=None)


def rule_names(typed: Iterable[str]) -> tuple[str, ...]:
    """Known names from what a user typed: any case, underscores, several to a string."""
    names = set()
    for word in " ".join(typed).replace(",", " ").split():
        if (name := word.lower().replace("_", "-")) not in all_rules():
            raise unknown_name("rule", word, all_rules(), "`tokmend rules` lists them.")
        names.add(name)
    return tuple(sorted(names))


def selected_rules(options: LintOptions) -> list[Rule]:
    """The rules that run: those that are selected, if the user asked for what they need."""
    given = asked_for(options)
    rules = (rule for rule in all_rules().values() if rule.needs in given)
    return [rule for rule in rules if options.select is None or rule.name in options.select]


def unselected(options: LintOptions) -> tuple[str, ...]:
    return tuple(sorted(all_rules().keys() - {rule.name for rule in selected_rules(options)}))


def extra_inputs(options: LintOptions) -> dict[str, dict[str, str]]:
    """By rule, the `weights` and loaders that it reads in this run, with their lasting names."""
    given = {
        Needs.WEIGHTS: ("weights",) if options.weights else (),
        Needs.LOADERS: tuple(runtime.spec for runtime in options.runtimes),
    }
    return {
        rule.name: {name: lasting_name(name) for need in rule.reads for name in given.get(need, ())}
        for rule in selected_rules(options)
    }


def fingerprint(options: LintOptions) -> str:
    """Changes whenever the same files could give other findings."""
    portable = [msgspec.structs.replace(runtime, python="") for runtime in options.runtimes]
    if corpus := options.corpus:
        corpus = msgspec.structs.replace(corpus, file=FileRef("", 0, corpus.file.content_id))
    choices = msgspec.structs.replace(options, runtimes=tuple(portable), corpus=corpus)
    encoded = msgspec.json.encode(choices, order="sorted")
    return hashlib.sha256(_code_digest() + encoded).hexdigest()[:24]


@cache
def _code_digest() -> bytes:
    digest = hashlib.sha256(metadata.version("tokenizers").encode())
    root = Path(tokmend.__file__).parent
    for package in _DECIDING_PACKAGES:
        for path in sorted((root / package).rglob("*")):
            if path.suffix in (".py", ".json", ".toml", ".txt"):
                digest.update(path.read_bytes())
    return digest.digest()

"""What a rule is, and what it reports."""

from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass
from enum import Flag, auto
from functools import cached_property
from inspect import cleandoc

from tokmend.core.findings import Evidence, FixLevel, Severity
from tokmend.core.loaders import Loaders
from tokmend.jsonedit.pointers import JsonPath
from tokmend.tokenizer.formats.base import FolderFile, Format
from tokmend.tokenizer.operation import Aspect as Aspect
from tokmend.tokenizer.operation import Operation

LOAD_FAILURE = "load-failure"
ENCODE_FAILURE = "encode-failure"
# For `formats`: the rule reads only through the interface that every format has.
ANY_FORMAT = (Format,)


class Needs(Flag):
    """What a rule reads besides the tokenizer's files."""

    NOTHING = 0
    WEIGHTS = auto()
    # Real loaders, which the rule opens itself or whose results it takes: see `takes_results`.
    LOADERS = auto()
    # The files of the model that this one was derived from, if it names one.
    BASE = auto()
    # The same, but only for an adapter, which has no model of its own.
    ADAPTED_MODEL = auto()
    # The user's own texts, which `loaders.corpus` measures.
    CORPUS = auto()


@dataclass(frozen=True, kw_only=True)
class Fix(Operation):
    """The operation that mends a problem."""

    # The best level that the rule claims. The proof on real loaders may lower it.
    level: FixLevel = FixLevel.UNSAFE
    # Every loader may be wrong. Any other fix must keep the ids on which they all agree.
    ids_are_the_defect: bool = False
    # The model has no rows for these, so it was never trained on a text that gets one.
    unusable_ids: Container[int] = ()
    on_every_loader: bool = False
    # False if its own proof is enough where no loader opens the files, as for a template's render.
    needs_loaders: bool = True


def recommended_if(has_one_answer: bool) -> FixLevel:
    """Claim `recommended` where the repo's own files leave no other answer, and else `unsafe`."""
    return FixLevel.RECOMMENDED if has_one_answer else FixLevel.UNSAFE


class Prediction(Evidence, frozen=True, kw_only=True):
    """Evidence of what some loaders would give. Where they run, their answers replace it."""

    about: Loaders

    @classmethod
    def of(
        cls,
        about: Loaders,
        text: str,
        actual: tuple[int, ...] | str,
        expected: tuple[int, ...] | str | None = None,
    ) -> "Prediction":
        return cls(text, actual, expected, about.name, about=about)


@dataclass(frozen=True)
class Problem:
    """One defect that a rule found. Many tokens with the same defect are one problem."""

    file: str
    path: JsonPath
    # Lower case and without a full stop. Repo text goes through core.text.quote.
    message: str
    count: int = 1
    evidence: Sequence[Evidence] = ()
    fix: Fix | None = None
    # What the owner can do, when there is no fix: a sentence.
    advice: str = ""
    # For rules that grade by case.
    severity: Severity | None = None
    # Rules that would only report a symptom of this cause, and so stay silent.
    explains: Sequence[str] = ()
    # The loaders that fail on it, and those to which it gives other ids than the file's pipeline.
    breaks: Sequence[Loaders] = ()
    alters: Sequence[Loaders] = ()
    # The problem is only that those loaders are hurt. What they really do replaces its evidence,
    # and it is dropped if they do fine.
    predicted: bool = False
    # The specs of the real loaders on which the rule itself saw it.
    runtimes: Sequence[str] = ()
    # For a place that no JSON path reaches: a line from 1, or a byte offset.
    line: int | None = None
    offset: int | None = None


Check = Callable[..., Iterable[Problem]]


@dataclass(frozen=True)
class Rule:
    name: str
    topic: str
    severity: Severity
    # The best fix that the rule can offer; a single finding may have a lesser one or none.
    fix: FixLevel | None
    check: Check
    # Markdown, from the function's docstring.
    docs: str
    # It runs only if the user asked for these, and is recorded as skipped where they are missing.
    needs: Needs
    # It makes use of these where they are given, and also runs without them.
    uses: Needs
    # What it finds in tokenizer.json stops the built-in loader, and so the others too.
    fatal: bool
    # It runs after the other rules that take results, and takes whatever they leave.
    fallback: bool
    # It runs on a tokenizer whose main file is in one of these formats.
    formats: tuple[type[Format], ...]

    @cached_property
    def takes_results(self) -> bool:
        """Whether its function has a second parameter, for the loaders' unexplained results.

        Such a rule runs after all those that have one parameter.
        """
        return self.check.__code__.co_argcount > 1

    @cached_property
    def reads(self) -> Needs:
        """All that it needs or uses."""
        return self.needs | self.uses

    def takes(self, main: Format) -> bool:
        return isinstance(main, self.formats)

    @property
    def summary(self) -> str:
        return self.docs.partition("\n")[0]

    def section(self, title: str) -> str:
        """Return the first paragraph of a section of the rule's page, as a line of Markdown."""
        return " ".join(self.docs.partition(f"## {title}\n")[2].partition("\n\n")[0].split())


def rule(
    severity: Severity,
    fix: FixLevel | None = None,
    *,
    needs: Needs = Needs.NOTHING,
    uses: Needs = Needs.NOTHING,
    fatal: bool = False,
    fallback: bool = False,
    formats: tuple[type[Format], ...] = (FolderFile,),
) -> Callable[[Check], Rule]:
    """Declare a rule. The function, its file and the rule share one name."""

    def declare(check: Check) -> Rule:
        name, topic = check.__name__.replace("_", "-"), check.__module__.split(".")[-2]
        docs = cleandoc(check.__doc__ or "")
        return Rule(name, topic, severity, fix, check, docs, needs, uses, fatal, fallback, formats)

    return declare

"""What a rule is, and what it reports."""

from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass
from enum import Flag, auto
from inspect import cleandoc

from tokmend.core.findings import Evidence, Safety, Severity
from tokmend.core.loaders import Loaders
from tokmend.jsonedit.edits import Edit
from tokmend.jsonedit.pointers import JsonPath
from tokmend.tokenizer.bundle import Bundle

LOAD_FAILURE = "load-failure"
ENCODE_FAILURE = "encode-failure"


class Needs(Flag):
    """What a rule reads besides the tokenizer's files."""

    NOTHING = 0
    WEIGHTS = auto()
    # The check's second argument is what real loaders showed, less what other findings explain.
    LOADERS = auto()


class Aspect(Flag):
    """What a fix may change in tokenizer.json's own pipeline. Any other change refuses it."""

    NOTHING = 0
    # The ids of a text, without the post-processor's tokens.
    IDS = auto()
    # What the post-processor adds: its tokens and type ids.
    FRAMING = auto()
    # The text that the same ids decode to.
    DECODED = auto()
    # The number of tokens, with or without the added ones.
    SIZE = auto()
    # The saved padding and truncation.
    LENGTH = auto()


@dataclass(frozen=True, kw_only=True)
class Fix:
    # What changes, as a sentence in the imperative. An unsafe fix says what behaves differently.
    summary: str
    # Called only when the fix is wanted. It may raise RefusedError.
    edits: Callable[[], Iterable[Edit]]
    safety: Safety = Safety.UNSAFE
    may_change: Aspect = Aspect.NOTHING
    # Narrows IDS and DECODED to the probe texts that it accepts.
    only_texts: Callable[[str], bool] | None = None
    # Narrows IDS to the encodings that, after the fix, hold one of these ids.
    only_ids: Container[int] | None = None
    # Texts that exercise the edit; the evidence's texts are probed too.
    probes: Callable[[], Iterable[str]] = tuple
    # The fix's own proof on the repaired bundle: it yields sentences or raises RefusedError.
    prove: Callable[[Bundle], Iterable[str]] = lambda repaired: ()
    # The old values are private, so descriptions of the change leave them out.
    conceal: bool = False


@dataclass(frozen=True)
class Problem:
    """One cause. Many tokens with one cause are one problem, with a count."""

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
    fix: Safety | None
    check: Check
    # Markdown, from the function's docstring.
    docs: str
    # It runs only if the user asked for these, and is recorded as skipped where they are missing.
    needs: Needs
    # The same, but it also runs without them.
    uses: Needs
    # What it finds in tokenizer.json stops the built-in loader, and so the others too.
    fatal: bool

    @property
    def summary(self) -> str:
        return self.docs.partition("\n")[0]


def rule(
    severity: Severity,
    fix: Safety | None = None,
    *,
    needs: Needs = Needs.NOTHING,
    uses: Needs = Needs.NOTHING,
    fatal: bool = False,
) -> Callable[[Check], Rule]:
    """Declare a rule. The function, its file and the rule share one name."""

    def declare(check: Check) -> Rule:
        name, topic = check.__name__.replace("_", "-"), check.__module__.split(".")[-2]
        return Rule(
            name, topic, severity, fix, check, cleandoc(check.__doc__ or ""), needs, uses, fatal
        )

    return declare

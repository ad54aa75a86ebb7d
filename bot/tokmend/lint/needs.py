"""Tell whether a run gives a rule what it needs besides the tokenizer's files."""

from collections.abc import Sequence

from tokmend.core.findings import NOT_INSTALLED
from tokmend.core.options import LintOptions
from tokmend.core.text import listed, quote
from tokmend.loaders.results import LoaderResult
from tokmend.rules.base import Needs
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.model_config import is_adapter

_ALWAYS_GIVEN = Needs.BASE | Needs.ADAPTED_MODEL


def asked_for(options: LintOptions) -> Needs:
    given = _ALWAYS_GIVEN
    if options.runtimes or options.absent_runtimes:
        given |= Needs.LOADERS
    if options.weights:
        given |= Needs.WEIGHTS
    if options.corpus:
        given |= Needs.CORPUS
    return given


def missing(bundle: Bundle, needs: Needs, results: Sequence[LoaderResult]) -> str | None:
    """Why something that was asked for is not there, which makes the rule a skipped one."""
    if not needs:
        return None
    needs &= asked_for(bundle.options)
    if Needs.WEIGHTS in needs and not (bundle.embeddings and bundle.embeddings.table):
        return bundle.embeddings.reason if bundle.embeddings else "the weights were not read"
    base = bundle.folder.base
    of_base = Needs.BASE in needs or (Needs.ADAPTED_MODEL in needs and is_adapter(bundle))
    if base and base.reason and of_base:
        named = f" {quote(base.name, 200)}" if base.name else ""
        return f"the base{named} cannot be read: {base.reason}"
    if bundle.options.default_runtimes and bundle.is_lone_file:
        return None
    if Needs.LOADERS in needs and (absent := bundle.options.absent_runtimes):
        return f"not checked on {listed(absent)}: {NOT_INSTALLED}"
    skipped = [result for result in results if result.skipped]
    if len(skipped) < len(results):
        skipped = [result for result in skipped if result.matters]
    if Needs.LOADERS in needs and skipped:
        alike = [result.spec for result in skipped if result.skipped == skipped[0].skipped]
        return f"not checked on {listed(alike)}: {skipped[0].skipped}"
    return None

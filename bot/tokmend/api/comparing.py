"""Compare two tokenizers, or the loaders of one on a text."""

from collections.abc import Iterable

from msgspec.structs import replace

from tokmend.compare.differences import DiffResult
from tokmend.compare.encodings import EncodeResult
from tokmend.core.arguments import StrPath, option
from tokmend.core.errors import TokmendError
from tokmend.lint.selection import LintPlan
from tokmend.settings import settings_for
from tokmend.targets.comparing import diff_targets
from tokmend.targets.encoding import encode_target
from tokmend.targets.live import Target, as_target
from tokmend.targets.session import open_session


def diff(
    before: Target,
    after: Target,
    *,
    runtimes: Iterable[str] | None = None,
    corpus: StrPath | None = None,
    config: StrPath | None = None,
) -> DiffResult:
    """Compare the tokens, pipelines and encodings of two folders, files, Hub revisions or objects.

    A target that cannot be read is a result with that status; only wrong use raises TokmendError.
    """
    before, after = as_target(before), as_target(after)
    settings = settings_for(after, config)
    options = LintPlan.resolve(settings, runtimes=runtimes, corpus=corpus).options
    with open_session(settings) as session:
        return diff_targets(session, before, after, options)


def encode(
    target: Target,
    text: str | None = None,
    *,
    corpus: StrPath | None = None,
    runtimes: Iterable[str] | None = None,
    config: StrPath | None = None,
) -> EncodeResult:
    """Encode a text with each tokenizer of a target: by its own file, and under each runtime.

    With a `corpus` in place of the text, the result has each loader's figures on that corpus.

    A target that cannot be read is a result with that status; only wrong use raises TokmendError.
    """
    target = as_target(target)
    settings = settings_for(target, config)
    if (text is None) == (corpus is None) and not (text is None and settings.lint.corpus):
        raise TokmendError(f"give either a text or {option('corpus')}")
    if text is not None:
        settings = replace(settings, lint=replace(settings.lint, corpus=None))
    options = LintPlan.resolve(settings, runtimes=runtimes, corpus=corpus).options
    with open_session(settings) as session:
        return encode_target(session, target, text, options)

"""Compare two tokenizers, or the loaders of one on a text."""

from collections.abc import Iterable

from tokmend.compare.differences import DiffResult
from tokmend.compare.encodings import EncodeResult
from tokmend.core.arguments import StrPath
from tokmend.lint.selection import LintPlan
from tokmend.settings import settings_for
from tokmend.targets.comparing import diff_targets
from tokmend.targets.encoding import encode_target
from tokmend.targets.session import open_session


def diff(
    before: StrPath,
    after: StrPath,
    *,
    runtimes: Iterable[str] | None = None,
    corpus: StrPath | None = None,
    config: StrPath | None = None,
) -> DiffResult:
    """Compare the tokens, pipelines and encodings of two folders, files or Hub revisions.

    A target that cannot be read is a result with that status; only wrong use raises TokmendError.
    """
    settings = settings_for(after, config)
    options = LintPlan.resolve(settings, runtimes=runtimes, corpus=corpus).options
    with open_session(settings) as session:
        return diff_targets(session, before, after, options)


def encode(
    target: StrPath,
    text: str,
    *,
    runtimes: Iterable[str] | None = None,
    config: StrPath | None = None,
) -> EncodeResult:
    """Encode a text with each tokenizer of a target: by its own file, and under each runtime.

    A target that cannot be read is a result with that status; only wrong use raises TokmendError.
    """
    settings = settings_for(target, config)
    options = LintPlan.resolve(settings, runtimes=runtimes).options
    with open_session(settings) as session:
        return encode_target(session, target, text, options)

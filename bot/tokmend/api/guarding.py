"""Stop an upload that would publish a broken tokenizer."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar

from tokmend.api.checking import Against, check_all
from tokmend.core.arguments import StrPath, choose
from tokmend.core.errors import TokmendError
from tokmend.core.findings import Severity, Status, TargetResult
from tokmend.settings import load_settings, settings_for
from tokmend.settings.loading import find_settings
from tokmend.targets.live import Saved, Target, as_target

T = TypeVar("T", bound=Target)


class CheckFailedError(TokmendError):
    """`guard` found a defect, or could not check. `result` has the details."""

    def __init__(self, message: str, result: TargetResult) -> None:
        super().__init__(message)
        self.result = result

    def __reduce__(self) -> tuple[object, ...]:
        # A process pool pickles it on the way back to its caller.
        return type(self), (str(self), self.result)


def guard(
    tokenizer: T,
    model: Any = None,
    *,
    against: Target | None = None,
    fail_on: str | None = None,
    ignore: Iterable[str] = (),
    runtimes: Iterable[str] | None = None,
    config: StrPath | None = None,
) -> T:
    """Check what `tokenizer` would upload and return it, or raise CheckFailedError.

    It may be a transformers tokenizer or processor, a `tokenizers.Tokenizer`, or a folder. With
    `model`, that model's configs are checked against it; its weights are not saved. With `against`,
    only what it introduces counts; `base` is then the model that it was loaded from.
    """
    config = config or find_settings(Path.cwd())
    level = choose("fail_on value", fail_on or load_settings(config).lint.fail_on, Severity)
    other = None if against is None else Against(as_target(against), retrained=model is not None)
    target = as_target(tokenizer, model)
    if other and other.is_base and isinstance(target, Saved):
        target.name_base()
    # What is uploaded is a whole folder, and a name here is never a repo's.
    folder = target.folder if isinstance(target, Saved) else Path(target)
    (result,) = check_all(
        [(folder, settings_for(folder, config))], other, ignore=ignore, runtimes=runtimes
    )
    if result.status is not Status.CHECKED:
        reason = result.reason or "there is no tokenizer"
        raise CheckFailedError(f"the tokenizer could not be checked: {reason}", result)
    if failing := [finding for finding in result.findings if finding.severity >= level]:
        lines = (
            f"\n  {finding.severity}[{finding.rule}] {finding.file}: {finding.message}"
            for finding in failing
        )
        raise CheckFailedError("the tokenizer has defects:" + "".join(lines), result)
    return tokenizer

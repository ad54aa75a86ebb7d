"""Stop an upload that would publish a broken tokenizer."""

import tempfile
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from tokmend.api.checking import check
from tokmend.core.arguments import StrPath, choose
from tokmend.core.errors import TokmendError
from tokmend.core.findings import Severity, Status, TargetResult
from tokmend.core.folders import TOKENIZER
from tokmend.settings import load_settings
from tokmend.settings.loading import find_settings

T = TypeVar("T")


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
    fail_on: str | None = None,
    ignore: Iterable[str] = (),
    runtimes: Iterable[str] | None = None,
    config: StrPath | None = None,
) -> T:
    """Check what `tokenizer` would upload and return it, or raise CheckFailedError.

    It may be a transformers tokenizer or processor, a `tokenizers.Tokenizer`, or a folder. With
    `model`, that model's configs are checked against it; its weights are not saved.
    """
    config = config or find_settings(Path.cwd())
    level = choose("fail_on value", fail_on or load_settings(config).lint.fail_on, Severity)
    with tempfile.TemporaryDirectory(prefix="tokmend-") as scratch:
        folder = _saved(tokenizer, model, Path(scratch))
        result = check(folder, ignore=ignore, runtimes=runtimes, config=config)
    if result.status is not Status.CHECKED:
        reason = result.reason or "there is no tokenizer"
        raise CheckFailedError(f"the tokenizer could not be checked: {reason}", result)
    if failing := [f for f in result.findings if f.severity >= level]:
        lines = (f"\n  {f.severity}[{f.rule}] {f.file}: {f.message}" for f in failing)
        raise CheckFailedError("the tokenizer has defects:" + "".join(lines), result)
    return tokenizer


def _saved(tokenizer: Any, model: Any, scratch: Path) -> Path:
    if isinstance(tokenizer, str | PathLike):
        if model is not None:
            raise TokmendError("a folder holds its own model config, so it takes no model")
        return Path(tokenizer)
    if hasattr(tokenizer, "save_pretrained"):
        tokenizer.save_pretrained(str(scratch))
    elif hasattr(tokenizer, "to_str"):
        (scratch / TOKENIZER).write_bytes(tokenizer.to_str().encode())
    else:
        raise TokmendError(
            f"cannot check a {type(tokenizer).__name__}; give a tokenizer or a folder"
        )
    for part in (getattr(model, "config", model), getattr(model, "generation_config", None)):
        if part is not None:
            part.save_pretrained(str(scratch))
    return scratch

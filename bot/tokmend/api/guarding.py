"""Stop an upload that would publish a broken tokenizer."""

import json
import tempfile
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from tokmend.api.checking import Against, check_all
from tokmend.core.arguments import StrPath, choose
from tokmend.core.errors import TokmendError
from tokmend.core.findings import Severity, Status, TargetResult
from tokmend.core.folders import TOKENIZER
from tokmend.settings import load_settings, settings_for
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
    against: StrPath | None = None,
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
    other = None if against is None else Against(against, retrained=model is not None)
    with tempfile.TemporaryDirectory(prefix="tokmend-") as scratch:
        folder = _saved(tokenizer, model, Path(scratch))
        if other and other.is_base and folder == Path(scratch):
            _name_base(folder, tokenizer, model)
        planned = [(folder, settings_for(folder, config))]
        (result,) = check_all(planned, other, ignore=ignore, runtimes=runtimes)
    if result.status is not Status.CHECKED:
        reason = result.reason or "there is no tokenizer"
        raise CheckFailedError(f"the tokenizer could not be checked: {reason}", result)
    if failing := [f for f in result.findings if f.severity >= level]:
        lines = (f"\n  {f.severity}[{f.rule}] {f.file}: {f.message}" for f in failing)
        raise CheckFailedError("the tokenizer has defects:" + "".join(lines), result)
    return tokenizer


def _name_base(folder: Path, tokenizer: Any, model: Any) -> None:
    """Write a model card that names, as the base, what the objects were loaded from."""
    loaded = (getattr(tokenizer, "tokenizer", tokenizer), getattr(model, "config", model))
    names = (getattr(part, "name_or_path", None) for part in loaded)
    if name := next(filter(None, names), None):
        card = f"---\nbase_model: {json.dumps(str(name), ensure_ascii=False)}\n---\n"
        (folder / "README.md").write_text(card, encoding="utf-8")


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

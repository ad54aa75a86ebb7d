from collections.abc import Iterator
from typing import Any

from tokmend.core.folders import VERSIONED
from tokmend.rules import (
    TOKENIZER,
    TOKENIZER_CONFIG,
    Aspect,
    Bundle,
    Fix,
    FixLevel,
    Loaders,
    Problem,
    RemoveValue,
    Severity,
    quote,
    recommended_if,
    rule,
)
from tokmend.tokenizer.classes import release

_KEY = "fast_tokenizer_files"
_TRANSFORMERS = (Loaders("transformers"),)


@rule(Severity.WARNING, fix=FixLevel.RECOMMENDED)
def versioned_file_differs(bundle: Bundle) -> Iterator[Problem]:
    """`fast_tokenizer_files` sends transformers to another file than tokenizer.json.

    ## What it finds
    A file such as tokenizer.4.0.0.json that the key lists for a current transformers, and that is
    absent or is not the same tokenizer as tokenizer.json. The other rules judge tokenizer.json.

    ## Who is hurt
    Users of transformers, who get that file or an error, while everyone else gets tokenizer.json.
    An edit of tokenizer.json has no effect for them.

    ## Example
    `"fast_tokenizer_files": ["tokenizer.4.0.0.json"]` is copied from a base model without the file.

    ## Fix
    It removes the key, so that transformers reads tokenizer.json. That is unsafe if the listed file
    exists.
    """
    if not (name := _chosen(bundle.tokenizer_config.get(_KEY))):
        return
    if not bundle.has(name):
        state = "which is absent"
    elif not bundle.has(TOKENIZER):
        return
    elif bundle.json(name).parsed.data != bundle.tokenizer.parsed.data:
        state = f"which differs from {TOKENIZER}"
    else:
        return
    fix = Fix(
        summary=f"Remove {_KEY}; transformers then reads {TOKENIZER}, as other loaders do.",
        title=f"Make transformers read {TOKENIZER}",
        edits=[RemoveValue(TOKENIZER_CONFIG, (_KEY,))],
        may_change=~Aspect.NOTHING,
        level=recommended_if(not bundle.has(name)),
    )
    yield Problem(
        TOKENIZER_CONFIG,
        (_KEY,),
        f"transformers reads {quote(name)}, {state}",
        fix=fix if bundle.has(TOKENIZER) else None,
        advice=f"Upload the file, or remove {_KEY}.",
        breaks=_TRANSFORMERS,
        alters=_TRANSFORMERS,
    )


def _chosen(listed: Any) -> str | None:
    """Return the newest file that is not newer than transformers 5."""
    current = tuple(map(int, release(5).version.split(".")))
    matches = (
        (VERSIONED.fullmatch(str(name)) for name in listed) if isinstance(listed, list) else ()
    )
    versions = {tuple(map(int, match[1].split("."))): match[0] for match in matches if match}
    return versions.get(max((version for version in versions if version <= current), default=()))

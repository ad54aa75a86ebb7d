import re
from collections.abc import Iterator

from tokmend.core.folders import TOKENIZER, TOKENIZER_CONFIG
from tokmend.jsonedit.edits import RemoveValue
from tokmend.rules import Bundle, Fix, FixLevel, Loaders, Problem, Severity, rule

# Transformers finds these files in the repo by itself.
_PATH_KEYS = (
    "name_or_path",
    "_name_or_path",
    "special_tokens_map_file",
    "tokenizer_file",
    "full_tokenizer_file",
    "added_tokens_file",
    "vocab_file",
    "merges_file",
    "spm_file",
    "source_spm",
    "target_spm",
    "cache_dir",
)
# An absolute path through a folder of users' homes, also on a mounted or Windows drive.
_HOME = re.compile(r"(?:[a-z]:)?(?=[\\/]).*?[\\/](?:home\d*|users)[\\/]+[^\\/]", re.I)
_ABSOLUTE = re.compile(r"(?:[a-z]:)?[\\/]", re.I)
_FOLLOWED = "tokenizer_file"


@rule(Severity.NOTE, fix=FixLevel.SAFE)
def local_path_leak(bundle: Bundle) -> Iterator[Problem]:
    """tokenizer_config.json holds a path in its author's home directory.

    ## What it finds
    A home directory under a key that old versions of transformers saved, such as
    `special_tokens_map_file` or `name_or_path`. No finding or pull request repeats the path.
    Any absolute path under `tokenizer_file` is a warning.

    ## Who is hurt
    The author, whose user name is published. With `tokenizer_file`, also users of transformers 4,
    which tries to open that path.

    ## Example
    `"special_tokens_map_file": "/home/NAME/.cache/huggingface/…"`.

    ## Fix
    Safe. It removes the keys. The repo's history still has them.
    """
    values = {key: bundle.tokenizer_config.get(key) for key in _PATH_KEYS}
    keys = [key for key, value in values.items() if isinstance(value, str) and _HOME.match(value)]
    path = values[_FOLLOWED]
    # Transformers 4 opens this path in place of the repo's own file.
    misleads = isinstance(path, str) and bool(_ABSOLUTE.match(path)) and bundle.has(TOKENIZER)
    if misleads:
        keys = list(dict.fromkeys([_FOLLOWED, *keys]))
    if not keys:
        return
    names = ", ".join(keys)
    yield Problem(
        TOKENIZER_CONFIG,
        (keys[0],),
        f"transformers 4 cannot load the tokenizer: its author's own path is saved under {names}"
        if misleads
        else f"a path in someone's home directory is saved under {names}",
        count=len(keys),
        fix=Fix(
            title="Remove a local path from the config",
            summary=f"Remove {names}, which loading does not need.",
            edits=[RemoveValue(TOKENIZER_CONFIG, (key,)) for key in keys],
            level=FixLevel.SAFE,
            conceal=True,
        ),
        severity=Severity.WARNING if misleads else None,
        breaks=[Loaders("transformers", below=(5,), slow=False)] if misleads else [],
    )

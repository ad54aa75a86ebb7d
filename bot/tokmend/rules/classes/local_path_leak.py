import re
from collections.abc import Iterator

from tokmend.bundle.edits import RemoveValue
from tokmend.bundle.files import Bundle
from tokmend.core.findings import Safety, Severity
from tokmend.core.folders import TOKENIZER_CONFIG
from tokmend.rules.base import Fix, Problem, rule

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


@rule(Severity.NOTE, fix=Safety.SAFE)
def local_path_leak(bundle: Bundle) -> Iterator[Problem]:
    """tokenizer_config.json holds a path in its author's home directory.

    ## What it finds
    A home directory under a key that old versions of transformers saved, such as
    `special_tokens_map_file` or `name_or_path`. No finding or pull request repeats the path.

    ## Who is hurt
    The author, whose user name is published.

    ## Example
    `"special_tokens_map_file": "/home/NAME/.cache/huggingface/…"`.

    ## Fix
    Safe. It removes the keys. The repo's history still has them.
    """
    values = {key: bundle.tokenizer_config.get(key) for key in _PATH_KEYS}
    keys = [key for key, value in values.items() if isinstance(value, str) and _HOME.match(value)]
    if not keys:
        return
    names = ", ".join(keys)
    yield Problem(
        TOKENIZER_CONFIG,
        (keys[0],),
        f"a path in someone's home directory is saved under {names}",
        count=len(keys),
        fix=Fix(
            summary=f"Remove {names}, which loading does not need.",
            edits=lambda: [RemoveValue(TOKENIZER_CONFIG, (key,)) for key in keys],
            safety=Safety.SAFE,
            conceal=True,
        ),
    )

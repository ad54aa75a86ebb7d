from collections.abc import Iterator

from tokmend.core.folders import TOKENIZER_CONFIG
from tokmend.jsonedit.edits import SetValue
from tokmend.rules import (
    Aspect,
    Bundle,
    Evidence,
    Fix,
    FixLevel,
    Loaders,
    Problem,
    Severity,
    counted,
    quote,
    rule,
)
from tokmend.tokenizer.formats import main_format
from tokmend.tokenizer.formats.tiktoken import Tiktoken, reserved_name
from tokmend.tokenizer.token_edits import SPECIAL

_KEY = "added_tokens_decoder"


@rule(Severity.WARNING, FixLevel.RECOMMENDED, formats=(Tiktoken,))
def rank_gap(bundle: Bundle) -> Iterator[Problem]:
    """The declared ids do not run on from a tiktoken table's last rank.

    ## What it finds
    An id that is skipped between the last rank and a token in `added_tokens_decoder`, in a folder
    without a tokenizer.json.

    ## Who is hurt
    Users of a release of transformers, or of a converter, that numbers added tokens on from the
    table. Each token after the gap then gets a lower id than the model was trained with.

    ## Example
    The ranks end at 339, and the config declares 340, 341, 342 and 345. The last loads as 343.

    ## Fix
    Recommended: declares a reserved token for each skipped id, under the name that transformers 5
    gives it. There is none if the gap starts at the last rank, since the table may be cut short.
    """
    table = main_format(bundle)
    assert isinstance(table, Tiktoken)
    declared, last_rank = table.declared_tokens(), table.vocabulary().max_id
    after_ranks = sorted(token_id for token_id in declared if token_id > last_rank)
    numbered = enumerate(after_ranks, start=last_rank + 1)
    moved = [(token_id, counted_on) for counted_on, token_id in numbered if token_id != counted_on]
    if not moved:
        return
    token_id, counted_on = moved[0]
    fix, vacant = None, table.vacant_ids()
    if counted_on > last_rank + 1 and isinstance(vacant, list):
        skipped = [free for free in vacant if free > last_rank]
        fix = Fix(
            title=f"Keep {quote(declared[token_id])} at id {token_id} in every loader",
            summary=f"Declare {counted(len(skipped), 'reserved token')} for the skipped ids.",
            edits=[
                SetValue(
                    TOKENIZER_CONFIG, (_KEY, str(free)), {"content": reserved_name(free)} | SPECIAL
                )
                for free in skipped
            ],
            may_change=Aspect.SIZE | Aspect.IDS | Aspect.DECODED | Aspect.SETTINGS,
            level=FixLevel.RECOMMENDED,
        )
    yield Problem(
        TOKENIZER_CONFIG,
        (_KEY, str(token_id)),
        f"{quote(declared[token_id])} is declared as id {token_id}, but no token has id "
        f"{counted_on}, which a loader that counts on from {table.file} gives it",
        count=len(moved),
        evidence=[Evidence(declared[token_id], (counted_on,), (token_id,))],
        fix=fix,
        advice=f"Check that {table.file} is whole, and declare a token for each skipped id.",
        explains=["added-token-id-mismatch"],
        alters=[Loaders("transformers")],
    )

from collections.abc import Iterator

from tokmend.core.folders import TOKENIZER
from tokmend.rules import Bundle, Evidence, Problem, Safety, Severity, counted, quote, rule
from tokmend.rules.vocabulary._copying import copying_fix, obstacle
from tokmend.tokenizer.tokens import assigned_ids, pipeline_added_tokens


@rule(Severity.ERROR, fix=Safety.UNSAFE)
def added_token_id_mismatch(bundle: Bundle) -> Iterator[Problem]:
    """Loading gives added tokens other ids than the file declares.

    ## What it finds
    tokenizers ignores the declared id. A token that is in `model.vocab` takes its id from there;
    the others are numbered in list order from the vocabulary's count. So a gap closes, a wrong
    order wins, and a taken id is replaced, all without a warning.

    ## Who is hurt
    Everyone: the model gets the embedding row of another token, and readers that honour the
    declared ids disagree with those that do not.

    ## Example
    With 600 entries in `model.vocab`, `<|a|>` declares 600 and `<|b|>` 610. `<|b|>` loads as 601.

    ## Fix
    Unsafe: copies the tokens into `model.vocab` at their declared ids, and fills a gap with
    `<|placeholder_N|>` tokens, in vocab.json or vocab.txt too. A model that was trained on the
    renumbered ids needs the declared ids corrected instead. There is no fix when two tokens claim
    one id.
    """
    entries = [entry for entry in pipeline_added_tokens(bundle) if entry.content]
    assigned = assigned_ids(bundle) if entries else {}
    wrong = [e for e in entries if e.id is not None and assigned[e.content] != e.id]
    if not wrong:
        return
    first = wrong[0]
    message = (
        f"{quote(first.content)} declares id {first.id} but loads as {assigned[first.content]}"
    )
    if len(wrong) > 1:
        message += f"; {counted(len(wrong), 'added token')} are renumbered"
    valid = [entry for entry in wrong[:3] if 0 <= (entry.id or 0) < 2**32]
    yield Problem(
        TOKENIZER,
        (*first.path, "id"),
        message,
        count=len(wrong),
        evidence=[Evidence(e.content, (assigned[e.content],), (e.id or 0,)) for e in valid],
        fix=(fix := copying_fix(bundle)),
        advice=""
        if fix
        else f"Choose the ids that the model was trained with: {obstacle(bundle)}.",
        explains=["added-token-not-in-vocab"],
    )

import math
from collections.abc import Iterator, Sequence
from statistics import median

from tokmend.core.embeddings import EmbeddingTable
from tokmend.core.folders import ADAPTER_WEIGHTS
from tokmend.rules import Bundle, Evidence, Needs, Problem, Severity, counted, quote, rule
from tokmend.tokenizer.bundle import UnreadableError
from tokmend.tokenizer.chat.markers import turn_end
from tokmend.tokenizer.embedding_sample import Sample, choose_sample
from tokmend.tokenizer.embedding_size import embedding_table
from tokmend.tokenizer.model_config import is_adapter
from tokmend.tokenizer.tokens import TokenTable, place_of, token_table

# Lightly tuned markers that work reach 0.993 with unused rows; untouched ones round to 1.000.
_SAME_DIRECTION = 0.9995
# Of an ordinary row's length. Weight decay shrinks an unused row without quite zeroing it.
_NEARLY_ZERO = 1e-3


@rule(Severity.WARNING, needs=Needs.WEIGHTS)
def untrained_special_token(bundle: Bundle) -> Iterator[Problem]:
    """The embedding of a role token or a chat marker was never trained.

    ## What it finds
    With `--weights`, a role token or a marker of the chat template whose row is zero, or points
    the same way as the row of an unused token. Reserved tokens that nothing uses are no defect,
    and neither is an untrained padding or unknown token. An adapter has the rows of its base,
    but for those that it trains. It is an error if one of the others ends its turns.

    ## Who is hurt
    Anyone who prompts with the token: the model cannot tell it from other unused ones. Fine-tuning
    with frozen embeddings never learns it, so the model may never end its turn.

    ## Example
    A base model ships a ChatML template, and the rows of `<|im_start|>` and `<|im_end|>` equal
    those of its reserved tokens.

    ## Fix
    None: train the rows, or use tokens that the model knows.
    """
    if not (table := embedding_table(bundle)):
        return
    sample = choose_sample(bundle, table.rows)
    if sample.needed and not table.has_plain_values:
        raise UnreadableError(f"{quote(table.tensor)} is quantised, so its rows cannot be compared")
    if untrained := dict(_untrained(table, sample, token_table(bundle))):
        yield _problem(bundle, table, sample, untrained)
    if unread := sample.needed.keys() - table.sampled.keys():
        raise UnreadableError(f"the rows of {counted(len(unread), 'token')} were not read")


def _untrained(
    table: EmbeddingTable, sample: Sample, tokens: TokenTable
) -> Iterator[tuple[int, str]]:
    """Yield each untrained id, with what is wrong with its row."""
    rows = {i: table.row(i) for i in sample.ids if i in table.sampled}
    ordinary = [rows[i] for i in sample.ordinary if i in rows]
    scale = median(math.hypot(*row) for row in ordinary) if ordinary else 0
    if not scale or (len(ordinary) > 1 and _alike(ordinary[0], ordinary[1])):
        return  # Placeholder weights, in which nothing is trained.
    # Tokens that were added together start from the same values.
    late = [i for i in sample.needed if i >= tokens.base.count]
    for i in sample.needed.keys() & rows.keys():
        others = [j for j in (*sample.unused, *(late if i in late else ())) if j != i and j in rows]
        if math.hypot(*rows[i]) <= _NEARLY_ZERO * scale:
            yield i, "is zero"
        elif (twin := next((j for j in others if _alike(rows[i], rows[j])), None)) is not None:
            name = tokens.token_of(twin)
            yield i, f"matches that of {quote(name) if name else f'the unused id {twin}'}"


def _alike(one: Sequence[float], other: Sequence[float]) -> bool:
    product = sum(a * b for a, b in zip(one, other, strict=True))
    return product > _SAME_DIRECTION * math.hypot(*one) * math.hypot(*other)


def _problem(
    bundle: Bundle, table: EmbeddingTable, sample: Sample, untrained: dict[int, str]
) -> Problem:
    ids = sorted(untrained)
    token = sample.needed[ids[0]]
    more = f", like {counted(len(ids) - 1, 'other special token')}" if len(ids) > 1 else ""
    end = turn_end(bundle)
    never_ends = end is not None and end.id in untrained
    in_base = is_adapter(bundle) and ADAPTER_WEIGHTS not in table.file
    message = f"{quote(token)} looks untrained{more}: its embedding {untrained[ids[0]]}"
    if in_base:
        message += " in the base, and the adapter does not train it"
    return Problem(
        *place_of(bundle, token),
        message,
        count=len(ids),
        evidence=[
            Evidence(sample.needed[row], f"id {row}, whose row {untrained[row]}", "a trained row")
            for row in ids
        ],
        advice="Train these rows, or use tokens that the model knows."
        + (" PEFT's `trainable_token_indices` trains single rows." if in_base else ""),
        # A base model may only ship a template, but an adapter was tuned to use it.
        severity=Severity.ERROR if in_base and never_ends else None,
        # A model that never learnt to write the turn's end has no need to stop on it.
        explains=("turn-end-not-stop-token",) if never_ends else (),
    )

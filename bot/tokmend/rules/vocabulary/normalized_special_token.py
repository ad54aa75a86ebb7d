from collections.abc import Iterator

from tokmend.rules import (
    TOKENIZER,
    TRANSFORMERS_4,
    Aspect,
    Bundle,
    Edit,
    Evidence,
    Fix,
    FixLevel,
    Loaders,
    Prediction,
    Problem,
    SetValue,
    Severity,
    counted,
    quote,
    rule,
)
from tokmend.tokenizer.entries import TokenEntry
from tokmend.tokenizer.formats import front_end, working_pipeline
from tokmend.tokenizer.pipeline import Pipeline
from tokmend.tokenizer.probes import in_context, spread
from tokmend.tokenizer.tokens import (
    config_added_tokens,
    extra_tokens_in,
    pipeline_added_tokens,
    role_tokens,
    roles_in,
)

_TRANSFORMERS_4 = Loaders("transformers", below=(5,), slow=False)


@rule(Severity.WARNING, fix=FixLevel.RECOMMENDED)
def normalized_special_token(bundle: Bundle) -> Iterator[Problem]:
    """A special token is matched after normalizing, so it falls apart when it touches a word.

    ## What it finds
    A special token with `normalized: true` under a normalizer that changes it, such as one that
    prepends `▁`. A letter followed by the token confirms it. The flag counts in tokenizer.json,
    and in a role token of a config without `added_tokens_decoder`, which transformers 4 obeys.

    ## Who is hurt
    Everyone who writes the token into text, as chat templates and training data do. A model tuned
    on such text never sees its end token, and does not learn to stop.

    ## Example
    In early Llama 2 files, "Hello</s>" ends in the pieces `</`, `s` and `>`.

    ## Fix
    It sets `normalized` to false in every file. Texts that hold the token get other ids.
    """
    if not bundle.tokenizer.get("normalizer") or not (flagged := _flagged(bundle)):
        return
    front = front_end(bundle)
    split = {entry.content: entry for entry in reversed(flagged) if _splits(bundle, front, entry)}
    if not split:
        return
    first = next(entry for entry in flagged if split.get(entry.content) is entry)
    subject = quote(first.content)
    if len(split) > 1:
        subject += f" and {counted(len(split) - 1, 'other special token')}"
    yield Problem(
        first.file,
        (*first.path, "normalized"),
        f"normalized is true for {subject}, which cannot be matched straight after a letter",
        count=len(split),
        evidence=[_evidence(bundle, front, first)],
        fix=Fix(
            title="Match special tokens straight after a word",
            summary="Set normalized to false; texts that hold these tokens then get other ids.",
            edits=lambda: _edits(bundle, set(split)),
            may_change=Aspect.IDS | Aspect.DECODED,
            only_texts=lambda text: any(token.lower() in text.lower() for token in split),
            probes=lambda: [t for token in spread(list(split), 12) for t in in_context(token)],
            level=FixLevel.RECOMMENDED,
            ids_are_the_defect=True,
        ),
        alters=[] if first.file == TOKENIZER else [_TRANSFORMERS_4],
    )


def _flagged(bundle: Bundle) -> list[TokenEntry]:
    entries = [entry for entry in pipeline_added_tokens(bundle) if entry.flag("special")]
    if bundle.tokenizer_config.readable and not config_added_tokens(bundle):
        entries += role_tokens(bundle).values()
    # A single-word token is meant not to match after a letter.
    return [
        entry
        for entry in entries
        if entry.content and entry.flag("normalized") and not entry.flag("single_word")
    ]


def _splits(bundle: Bundle, front: Pipeline, entry: TokenEntry) -> bool:
    if front.normalize(entry.content) in front.normalize(f"a{entry.content}"):
        return False
    evidence = _evidence(bundle, front, entry)
    # Not whether its id is there: the pieces of a split unk token may be unknown themselves.
    return evidence.actual != evidence.expected


def _evidence(bundle: Bundle, front: Pipeline, entry: TokenEntry) -> Evidence:
    text = f"a{entry.content}"
    if not working_pipeline(bundle) or (token_id := front.id_of(entry.content)) is None:
        return Evidence(text, "the token in pieces", "the token whole")
    expected = (*front.encode("a", special=False), token_id)
    if entry.file == TOKENIZER:
        return Evidence(text, front.encode(text, special=False), expected)
    return Prediction.of(TRANSFORMERS_4, text, "the token in pieces", expected)


def _edits(bundle: Bundle, tokens: set[str]) -> Iterator[Edit]:
    entries = [*pipeline_added_tokens(bundle), *config_added_tokens(bundle)]
    for file in (bundle.tokenizer_config, bundle.special_tokens_map):
        entries += [*roles_in(file).values(), *extra_tokens_in(file)]
    for entry in entries:
        if entry.content in tokens and entry.flag("normalized"):
            yield SetValue(entry.file, (*entry.path, "normalized"), False)

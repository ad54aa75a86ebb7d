from collections.abc import Iterator

from tokmend.rules import TOKENIZER, Bundle, FixLevel, Problem, Severity, counted, quote, rule
from tokmend.rules.vocabulary._copying import copying_fix, obstacle, outside_tokens


@rule(Severity.NOTE, fix=FixLevel.UNSAFE)
def added_token_not_in_vocab(bundle: Bundle) -> Iterator[Problem]:
    """Tokens are in `added_tokens` but not in `model.vocab`.

    ## What it finds
    Tokens added after training whose ids follow on from the vocabulary without a gap, so that
    they load as declared. When they do not, `added-token-id-mismatch` reports it instead.

    ## Who is hurt
    Usually nobody: Llama 3, Phi-3 and Whisper ship this way. Through tokenizers 0.19 each such
    token logs "was expected to have ID ... but was given ID 'None'", and a reader that looks at
    `model.vocab` alone misses them.

    ## Example
    `model.vocab` has 600 entries, and `added_tokens` lists `<|a|>` with id 600.

    ## Fix
    Unsafe: copies the tokens into `model.vocab`. `vocab_size` grows, though `len(tokenizer)` does
    not. Encodings can change for `single_word`, case-folded and one-character tokens. Under
    WordPiece, WordLevel, Unigram or `ignore_merges`, `split_special_tokens` can stop protecting
    them. The proof says which of these apply.
    """
    if outside := outside_tokens(bundle):
        first, verb = outside[0], "is" if len(outside) == 1 else "are"
        yield Problem(
            TOKENIZER,
            first.path,
            f"{counted(len(outside), 'added token')} {verb} not in model.vocab, "
            f"from {quote(first.content)} (id {first.id})",
            count=len(outside),
            fix=(fix := copying_fix(bundle)),
            advice="" if fix else f"They cannot be copied in: {obstacle(bundle)}.",
        )

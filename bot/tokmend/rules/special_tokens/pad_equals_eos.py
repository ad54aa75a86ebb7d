from collections.abc import Iterator

from tokmend.rules import Bundle, Problem, Severity, quote, rule
from tokmend.tokenizer.classes import effective_roles
from tokmend.tokenizer.tokens import role_tokens


@rule(Severity.NOTE)
def pad_equals_eos(bundle: Bundle) -> Iterator[Problem]:
    """One token both pads and ends a text.

    ## What it finds
    `pad_token` and `eos_token` are the same token. This is very common, and harmless when
    generating.

    ## Who is hurt
    Anyone who fine-tunes with a collator that masks padding by its id. Every EOS is masked too,
    so the model never learns to stop.

    ## Example
    `"pad_token": "</s>"` beside `"eos_token": "</s>"`.

    ## Fix
    None. A new token would have no embedding; an unused one that the model has is the way out.
    """
    named, roles = role_tokens(bundle), effective_roles(bundle)
    entry = named.get("pad_token") or named.get("eos_token")
    if entry and entry.content and roles.get("pad_token") == roles.get("eos_token"):
        yield Problem(
            entry.file,
            entry.path,
            f"{quote(entry.content)} is both pad_token and eos_token",
            advice="Before fine-tuning, pad with an unused token, or mask padding by position.",
        )

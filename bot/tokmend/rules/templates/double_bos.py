from collections.abc import Iterator

from tokmend.rules import ANY_FORMAT, Bundle, Evidence, Problem, Severity, quote, rule, token_table
from tokmend.rules.templates._usable import usable_chat
from tokmend.tokenizer.chat.conversations import ASKED
from tokmend.tokenizer.chat.markers import markers_in
from tokmend.tokenizer.classes import effective_roles
from tokmend.tokenizer.formats import pipeline


@rule(Severity.NOTE, formats=ANY_FORMAT)
def double_bos(bundle: Bundle) -> Iterator[Problem]:
    """A rendered chat starts with two BOS tokens once it is encoded.

    ## What it finds
    A chat template that writes BOS for a tokenizer that also adds it. Many sound models do this,
    so it is a note. It is a warning when the template alone writes BOS twice.

    ## Who is hurt
    Code that renders a chat to text and then encodes it without `add_special_tokens=False`. The
    model's answers get worse, and nothing fails.

    ## Example
    The template starts with `{{ bos_token }}` and the post-processor adds `<s>`: ids `[1, 1, ...]`.

    ## Fix
    None. `apply_chat_template` adds no special tokens, so a template without BOS would lose it.
    """
    if not (chat := usable_chat(bundle)) or bundle.is_lone_template:
        return
    text = chat.renderer.text_of(ASKED, prompt=True)
    first = next(iter(markers_in(bundle, text)), None)
    if first is None or not text.lstrip().startswith(first):
        return
    place, rest = (chat.template.file, chat.template.path), text.lstrip().removeprefix(first)
    first_id = token_table(bundle).id_of(first)
    if first_id is None:
        return
    evidence = [Evidence(text[:60], (first_id, first_id), (first_id,))]
    if rest.lstrip().startswith(first) and _is_bos(bundle, first, first_id):
        yield Problem(
            *place,
            f"the chat template writes {quote(first)} twice at the start",
            evidence=evidence,
            advice="Make the template write it once.",
            severity=Severity.WARNING,
        )
    elif _is_added_in_front(bundle, first, first_id):
        yield Problem(
            *place,
            f"the chat template writes {quote(first)}, and the tokenizer adds it again",
            evidence=evidence,
            advice="Encode rendered chats with `add_special_tokens=False`.",
        )


def _is_bos(bundle: Bundle, token: str, token_id: int) -> bool:
    is_named = effective_roles(bundle).get("bos_token") == token
    return is_named or _is_added_in_front(bundle, token, token_id)


def _is_added_in_front(bundle: Bundle, token: str, token_id: int) -> bool:
    if loaded := pipeline(bundle):
        return loaded.encode(token)[:2] == (token_id, token_id) and loaded.encode("a")[:1] == (
            token_id,
        )
    adds_bos = bundle.tokenizer_config.get("add_bos_token") is True
    return adds_bos and effective_roles(bundle).get("bos_token") == token

import re
from collections.abc import Iterator

from tokmend.rules import (
    TOKENIZER_CONFIG,
    Aspect,
    Bundle,
    Edit,
    Fix,
    FixLevel,
    Problem,
    SetValue,
    Severity,
    listed,
    quote,
    rule,
    token_table,
)
from tokmend.tokenizer.classes import architecture_needs_v5, supports_v4
from tokmend.tokenizer.entries import token_entry
from tokmend.tokenizer.model_config import has_remote_tokenizer
from tokmend.tokenizer.model_needs import model_needs
from tokmend.tokenizer.names import known_vocabulary
from tokmend.tokenizer.processor import has_remote_model, media_ids, processor_class
from tokmend.tokenizer.tokens import special_token_files

# Version 4 reads the names only from this table. Version 5 also reads them from the top level.
_TABLE = "extra_special_tokens"
_TABLE_OF_5 = "model_specific_special_tokens"
# Names and tokens are compared by their words, each in one spelling.
_SPELLINGS = {
    "img": "image",
    "begin": "start",
    "bos": "start",
    "eos": "end",
    "boi": "image start",
    "eoi": "image end",
    "boa": "audio start",
    "eoa": "audio end",
    **dict.fromkeys(("token", "of", "pad", "soft", "placeholder"), ""),
}


@rule(Severity.ERROR, FixLevel.RECOMMENDED)
def processor_token_unnamed(bundle: Bundle) -> Iterator[Problem]:
    """The processor reads a named token that tokenizer_config.json does not declare.

    ## What it finds
    A name such as `boi_token` that the processor's class takes from its tokenizer. The names come
    from transformers' own classes. Names that only version 5 finds, because they are not in the
    table `extra_special_tokens`, are a warning.

    ## Who is hurt
    Everyone who loads the processor, and the servers that do: it raises an `AttributeError`.

    ## Example
    An InternVL model with its language model's tokenizer_config.json, which has no
    `start_image_token`.

    ## Fix
    Recommended. It writes each name where both versions read it. The token is the one at the id
    that config.json gives, or the one added token whose words are the name's, as `<img>` beside
    `</img>` is for `start_image_token`. There is none if that leaves a name open.
    """
    processor = processor_class(bundle)
    if not processor or has_remote_model(bundle) or has_remote_tokenizer(bundle):
        return
    needed_by_5 = model_needs(5).processor_tokens.get(processor, ())
    runs_on_4 = supports_v4(bundle) and not architecture_needs_v5(bundle)
    needed_by_4 = model_needs(4).processor_tokens.get(processor, ()) if runs_on_4 else ()
    unnamed = [name for name in needed_by_5 if not _declared(bundle, name)]
    table = bundle.tokenizer_config.get(_TABLE) if needed_by_4 else None
    # A list there stops version 4 sooner, and `extra-special-tokens-list` reports it.
    is_list = isinstance(table, list) and bool(table)
    in_table = table if isinstance(table, dict) else {}
    hidden_from_4 = [name for name in needed_by_4 if not is_list and not in_table.get(name)]
    if not (missing := list(dict.fromkeys([*unnamed, *hidden_from_4]))):
        return
    if unnamed:
        message = f"{processor} reads {listed(unnamed)} from the tokenizer, and fails without"
    else:
        message = (
            f"{processor} of transformers 4 finds {listed(missing)} only in {_TABLE}, and fails"
        )
    yield Problem(
        TOKENIZER_CONFIG,
        (unnamed[0],) if unnamed else (_TABLE,),
        message,
        count=len(missing),
        fix=_fix(bundle, missing) if known_vocabulary(bundle) else None,
        advice=f"Copy these names and their tokens from the base model's {TOKENIZER_CONFIG}.",
        severity=None if unnamed else Severity.WARNING,
    )


def _declared(bundle: Bundle, name: str) -> str | None:
    """Return the token that transformers 5 finds under a name."""
    for file in special_token_files(bundle):
        for path in ((_TABLE, name), (_TABLE_OF_5, name), (name,)):
            if (entry := token_entry(file.get(*path), file.name, path)) and entry.content:
                return entry.content
    return None


def _words(text: str) -> frozenset[str]:
    found = re.findall(r"[a-z]+|\d+", text.lower())
    return frozenset(part for word in found for part in _SPELLINGS.get(word, word).split())


def _token_for(bundle: Bundle, name: str) -> str | None:
    """Return the one added token that a name can mean."""
    table, wanted = token_table(bundle), _words(name)

    def words_of(token: str) -> frozenset[str]:
        # A pair of tags opens and closes what it names.
        if token.startswith("</"):
            return _words(token) | {"end"}
        return _words(token) | {"start"} if f"</{token[1:]}" in table.added else _words(token)

    by_words = {token for token in table.added if words_of(token) == wanted}
    ids = (setting.id for setting in media_ids(bundle) if _words(setting.purpose) == wanted)
    by_id = {table.added_by_id[token_id] for token_id in ids if token_id in table.added_by_id}
    # The id may be that of another token, into which the processor expands this one.
    meant = by_id & by_words if by_id and by_words else by_id or by_words
    return meant.pop() if len(meant) == 1 else None


def _fix(bundle: Bundle, missing: list[str]) -> Fix | None:
    tokens = {name: _declared(bundle, name) or _token_for(bundle, name) for name in missing}
    if not all(tokens.values()):
        return None
    config = bundle.tokenizer_config
    edits: list[Edit] = [
        SetValue(config.name, (name,), token)
        for name, token in tokens.items()
        if not config.get(name)
    ]
    table = config.get(_TABLE)
    if isinstance(table, dict) and table:
        edits += [SetValue(config.name, (_TABLE, name), token) for name, token in tokens.items()]
    elif not table:
        edits.append(SetValue(config.name, (_TABLE,), tokens))
    named = listed([f"{quote(token)} as {name}" for name, token in tokens.items()])
    return Fix(
        title="Name the tokens that the processor reads",
        summary=f"Name {named}, so that the processor loads. No text gets other ids.",
        edits=edits,
        may_change=Aspect.SETTINGS | Aspect.DECODED,
        level=FixLevel.RECOMMENDED,
    )

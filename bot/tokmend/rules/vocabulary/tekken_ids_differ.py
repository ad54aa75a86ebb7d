from collections.abc import Iterator

from tokmend.core.folders import TOKENIZER
from tokmend.loaders.results import result_of
from tokmend.rules import Bundle, Evidence, Loaders, Problem, Severity, counted, quote, rule
from tokmend.tokenizer.chat.templates import all_templates
from tokmend.tokenizer.classes import effective_roles
from tokmend.tokenizer.formats.tekken import Tekken
from tokmend.tokenizer.formats.tokenizer_json import TokenizerJson
from tokmend.tokenizer.tokens import place_of, token_table

_MISTRAL_COMMON = Loaders(Tekken.library)
_ADVICE = "Find out which file the model was trained with, and make the other agree or delete it."


@rule(Severity.WARNING, formats=(TokenizerJson,))
def tekken_ids_differ(bundle: Bundle) -> Iterator[Problem]:
    """tokenizer.json gives other ids than mistral-common does with the tekken.json beside it.

    ## What it finds
    A token that has another id, or none, in one of the files. With the real loaders also a text
    to which mistral-common gives other ids. Texts with a special token are not compared, since
    mistral-common never finds one in a text. It is a note if only special tokens differ that are
    neither BOS nor EOS, and that no chat template writes.

    ## Who is hurt
    Users of the file that the model was not trained with. vLLM, and transformers where
    mistral-common is installed, prefer tekken.json.

    ## Example
    A fine-tune renames `<SPECIAL_20>` to `<|im_start|>` in tokenizer.json alone.

    ## Fix
    None. Only the author knows which file is right.
    """
    for name in list(Tekken.files(bundle))[:1]:
        in_table = _other_table(bundle, Tekken(bundle, name))
        is_harmful = in_table and in_table.severity is not Severity.NOTE
        if problem := in_table if is_harmful else _other_ids(bundle, name) or in_table:
            yield problem


def _other_table(bundle: Bundle, tekken: Tekken) -> Problem | None:
    table, wanted = token_table(bundle), tekken.vocabulary()
    ids = table.base.ids | table.added
    unequal = [token for token, token_id in ids.items() if wanted.ids.get(token) != token_id]
    unequal = unequal or [token for token in wanted.ids if token not in ids]
    if not unequal:
        return None
    harmful = _in_use(bundle, tekken, unequal)
    token = (harmful or unequal)[0]
    here, there = ids.get(token), wanted.ids.get(token)
    said_here, said_there = ("absent" if side is None else f"id {side}" for side in (here, there))
    actual, expected = ("no such token" if side is None else (side,) for side in (here, there))
    more = f"; {counted(len(unequal), 'token')} differ" if unequal[1:] else ""
    return Problem(
        *((TOKENIZER, table.base.path) if here is None else place_of(bundle, token)),
        f"{quote(token)} is {said_here} here, but {said_there} in {tekken.file}{more}",
        count=len(unequal),
        evidence=[Evidence(token, actual, expected)],
        advice=_ADVICE,
        severity=None if harmful else Severity.NOTE,
        alters=[_MISTRAL_COMMON] if harmful else (),
    )


def _in_use(bundle: Bundle, tekken: Tekken, tokens: list[str]) -> list[str]:
    """Leave out the special tokens that no template writes, and that frame no text."""
    special = {*token_table(bundle).added, *tekken.table.specials}
    framing = {effective_roles(bundle).get(role) for role in ("bos_token", "eos_token")}
    templates = [template.text for template in all_templates(bundle)]
    return [
        token
        for token in tokens
        if token not in special or token in framing or any(token in text for text in templates)
    ]


def _other_ids(bundle: Bundle, name: str) -> Problem | None:
    for runtime in filter(_MISTRAL_COMMON.covers, bundle.options.runtimes):
        if (found := result_of(bundle, runtime).disagreement) and not found.rare:
            return Problem(
                TOKENIZER,
                (),
                f"{runtime.spec} gives {found.count:,} of {counted(found.probed, 'probe text')} "
                f"other ids with {name}",
                evidence=[found.evidence],
                advice=_ADVICE,
                runtimes=[runtime.spec],
            )
    return None

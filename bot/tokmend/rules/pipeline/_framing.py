"""Post-processors that put a token before and after each text."""

from typing import Any


def framing_template(
    first: tuple[str, int], last: tuple[str, int], *, bert: bool
) -> dict[str, Any]:
    """BERT gives the second text of a pair its own type id; RoBERTa doubles the separator."""

    def token(which: tuple[str, int], type_id: int = 0) -> dict[str, Any]:
        return {"SpecialToken": {"id": which[0], "type_id": type_id}}

    def text(name: str, type_id: int = 0) -> dict[str, Any]:
        return {"Sequence": {"id": name, "type_id": type_id}}

    single = [token(first), text("A"), token(last)]
    second = [text("B", 1), token(last, 1)] if bert else [token(last), text("B"), token(last)]
    return {
        "type": "TemplateProcessing",
        "single": single,
        "pair": single + second,
        "special_tokens": {
            name: {"id": name, "ids": [token_id], "tokens": [name]}
            for name, token_id in (first, last)
        },
    }

from collections.abc import Iterator

from tokmend.rules import LOAD_FAILURE, TOKENIZER, Bundle, Loaders, Problem, Severity, rule


@rule(Severity.ERROR)
def format_needs_v1(bundle: Bundle) -> Iterator[Problem]:
    """tokenizer.json is in the format of tokenizers 1.0, which transformers cannot load.

    ## What it finds
    `"version": "2.0"`, which tokenizers 1.0 writes whenever it saves. The steps are stored in
    another shape too, so changing the number back does not make the file load.

    ## Who is hurt
    Everyone on tokenizers below 1.0, and so every user of transformers, which requires that.

    ## Example
    A script installs tokenizers without a pin, loads a sound file, adds a token and saves it.

    ## Fix
    None. Make the same change again with `tokenizers<1`, starting from the original file.
    """
    if bundle.tokenizer.get("version") == "2.0":
        yield Problem(
            TOKENIZER,
            ("version",),
            "the file is in format 2.0, which needs tokenizers 1.0; transformers cannot load it",
            advice="Save the tokenizer again from its source with tokenizers below 1.0.",
            explains=[LOAD_FAILURE],
            breaks=[Loaders("tokenizers", below=(1,))],
        )

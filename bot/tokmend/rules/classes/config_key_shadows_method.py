from collections.abc import Iterator

from tokmend.rules import Bundle, Fix, FixLevel, Loaders, Problem, RemoveValue, Severity, rule
from tokmend.tokenizer.classes import release
from tokmend.tokenizer.model_config import has_remote_tokenizer


@rule(Severity.ERROR, fix=FixLevel.SAFE)
def config_key_shadows_method(bundle: Bundle) -> Iterator[Problem]:
    """A key of tokenizer_config.json has the name of a tokenizer's method.

    ## What it finds
    A key such as `add_special_tokens`, `pad` or `encode`. Old releases of transformers saved
    whatever was passed to `from_pretrained`, and never used these values.

    ## Who is hurt
    Everyone with a current transformers: loading fails with "add_special_tokens conflicts with
    the method add_special_tokens".

    ## Example
    `"add_special_tokens": true`, which is an argument of a call and not a setting.

    ## Fix
    Safe. It removes the keys.
    """
    config = bundle.tokenizer_config
    methods = release(4).methods & release(5).methods
    if not (keys := list(filter(methods.__contains__, config.keys()))):
        return
    names = ", ".join(keys)
    yield Problem(
        config.name,
        (keys[0],),
        f"transformers cannot load the tokenizer: {keys[0]} is the name of a method, not a setting",
        count=len(keys),
        fix=Fix(
            summary=f"Remove {names}, which no release of transformers uses.",
            title="Let transformers load the tokenizer",
            edits=[RemoveValue(config.name, (key,)) for key in keys],
            level=FixLevel.SAFE,
        ),
        # A repo's own class may take the value out before its base class sees it.
        severity=Severity.NOTE if has_remote_tokenizer(bundle) else None,
        breaks=[Loaders("transformers")],
        predicted=True,
    )

"""Ids beyond the embedding table that no file shows, since a class adds or renumbers the token."""

from collections.abc import Container
from functools import partial

from tokmend.core.loaders import AUTO_TOKENIZER
from tokmend.loaders.answers import Usage
from tokmend.loaders.observing import usage_of
from tokmend.loaders.results import result_of
from tokmend.rules import Bundle, Evidence, Problem, Severity, listed, quote, token_table
from tokmend.tokenizer.classes import class_place
from tokmend.tokenizer.probes import named_tokens


def beyond_in_loaders(
    bundle: Bundle, rows: int, source: str, excused: Container[str]
) -> Problem | None:
    """Hold each loader's own ids against the rows. `source` says where their count is from."""
    releases = filter(AUTO_TOKENIZER.covers, bundle.options.runtimes)
    working = [runtime for runtime in releases if result_of(bundle, runtime).works]
    evidence, severities = [], []
    for runtime in working:
        usage = usage_of(bundle, runtime) or Usage()
        added = usage.added_tokens.items()
        if beyond := {token: i for token, i in added if i >= rows and token not in excused}:
            token = max(beyond, key=partial(_harm, bundle, usage))
            ids = (beyond[token],)
            evidence.append(Evidence(token, ids, f"ids below {rows}", runtime.spec, observed=True))
            severities.append(_harm(bundle, usage, token))
    if not evidence:
        return None
    severity = max(severities)
    if severity is Severity.ERROR and severities.count(severity) < len(working):
        severity = Severity.WARNING
    worst = evidence[severities.index(max(severities))]
    specs = listed([str(found.loader) for found in evidence if found.text == worst.text])
    return Problem(
        *class_place(bundle),
        f"in {specs}, {quote(worst.text)} gets id {worst.actual[0]}, but {source}",
        evidence=evidence,
        severity=severity,
        advice="The class adds or moves this token as it loads. Name one of the vocabulary's own "
        "for its role, or set the role to null, in tokenizer_config.json.",
    )


def _harm(bundle: Bundle, usage: Usage, token: str) -> Severity:
    token_id = usage.added_tokens[token]
    if token_id in (*usage.pair, *usage.chat):
        return Severity.ERROR
    is_the_repos = token in named_tokens(bundle) or token_table(bundle).id_of(token) is not None
    # Nobody types a token that only the class knows of.
    return Severity.WARNING if is_the_repos or token_id == usage.pad_id else Severity.NOTE

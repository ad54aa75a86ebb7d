from collections.abc import Iterator

from tokmend.core.text import shared_length, shorten
from tokmend.loaders.engines import Mismatch, find_mismatch, has_engine
from tokmend.rules import ANY_FORMAT, Bundle, Evidence, Problem, Severity, quote, rule
from tokmend.rules.templates._usable import judged_chats, renders_of

_CONTEXT = 40


@rule(Severity.WARNING, formats=ANY_FORMAT)
def template_engine_mismatch(bundle: Bundle) -> Iterator[Problem]:
    """A server's template engine fails on the chat template, or renders it differently.

    ## What it finds
    With `--runtime minijinja` or `transformers.js`: a conversation that the template claims to
    support and that transformers renders, on which that engine fails or writes another text. The
    finding quotes the tag at which they part, found by blanking the template's expressions. With
    `llama.cpp` only a failure counts, since its server adds variables of its own.

    ## Who is hurt
    Users of mistral.rs, text-generation-inference, llama.cpp and transformers.js. The request
    fails, or the model gets a prompt that it was not trained on.

    ## Example
    `{{ tools | length }}` with no tools, or a Python string method that the engine lacks.

    ## Fix
    None. Write the tag with what all the engines share; `tokmend edit --chat-template` replaces it.
    """
    engines = list(filter(has_engine, bundle.options.runtimes))
    for chat in judged_chats(bundle) if engines else ():
        texts = renders_of(bundle, chat)
        compared = (
            (engine.spec, find_mismatch(engine, chat.renderer)) for engine in engines if texts
        )
        if not (found := {spec: mismatch for spec, mismatch in compared if mismatch}):
            continue
        spec, first = next(iter(found.items()))
        verb = "fails on" if first.actual.error else "renders another text for"
        place = f", at {quote(' '.join(first.tag.split()), 120)}" if first.tag else ""
        template = chat.template
        yield Problem(
            template.file,
            template.path,
            f"{spec} {verb} a chat with {first.conversation.name}{place}",
            count=len(found),
            evidence=[_evidence(engine, mismatch) for engine, mismatch in found.items()],
            advice="Write that with the filters and tests that every Jinja engine has.",
            runtimes=list(found),
            line=None if template.path else template.text.count("\n", 0, first.offset or 0) + 1,
        )


def _evidence(spec: str, found: Mismatch) -> Evidence:
    subject = shorten(" ".join(found.tag.split()), 200) or f"a chat with {found.conversation.name}"
    if found.actual.error:
        return Evidence(subject, found.actual.error, "a rendered chat", spec, observed=True)
    start = max(0, shared_length(found.actual.text or "", found.expected) - _CONTEXT)
    actual, expected = (
        t[start:][: 3 * _CONTEXT] for t in (found.actual.text or "", found.expected)
    )
    return Evidence(subject, actual, expected, spec, observed=True)

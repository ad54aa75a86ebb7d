import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from tokmend.core.text import shorten
from tokmend.rules import (
    ANY_FORMAT,
    Bundle,
    Evidence,
    Fix,
    FixLevel,
    Loaders,
    Problem,
    Severity,
    quote,
    rule,
)
from tokmend.rules.templates._editing import template_fix
from tokmend.rules.templates._usable import under_switches
from tokmend.tokenizer.chat.conversations import ASKED, QUESTION, SAMPLE_CHATS, Feature
from tokmend.tokenizer.chat.editing import messages, repairs
from tokmend.tokenizer.chat.rendering import Chat, Renderer, chat_with
from tokmend.tokenizer.chat.sandbox import GENERATION_TAG, Cause, Failure, program
from tokmend.tokenizer.chat.templates import (
    DEFAULT,
    KEY,
    ChatTemplate,
    is_template_file,
    processor_choices,
    templates_in_use,
)
from tokmend.tokenizer.formats.wrong_formats import wrong_format

_PLACEHOLDER = re.compile(
    r"\{\{? ?(role|content|messages?([.\[][^{}\n]{1,30})?|[be]os_token) ?\}\}?", re.IGNORECASE
)
_UNDEFINED = re.compile(r"UndefinedError: '(\w+)' is undefined")
# The engines of the main runtimes have all learnt these by now.
_PORTABLE_METHODS = {
    *("strip", "lstrip", "rstrip", "split", "startswith", "endswith"),
    *("replace", "lower", "upper", "title", "capitalize"),
}
_UNPORTABLE_METHODS = set(dir(str)) - _PORTABLE_METHODS
_SYMPTOMS = (
    "generation-prompt-ignored",
    "runtime-output-differs",
    "template-drops-message",
    "template-marker-split",
    "turn-without-stop-token",
)


@rule(Severity.ERROR, FixLevel.RECOMMENDED, formats=ANY_FORMAT)
def template_syntax(bundle: Bundle) -> Iterator[Problem]:
    """The chat template does not parse, does not run, or is not portable.

    ## What it finds
    A template that Jinja rejects with the extensions of transformers, crashes on a plain chat,
    never finishes, or prints a placeholder such as `{role}`. It is a warning when only some chats
    crash, the template needs a variable from its caller, or it has a private name in a `namespace`,
    on which transformers 5 raises. It is a note when it uses the `generation` tag, or a Python
    string method that other engines may lack.

    ## Who is hurt
    Everyone who calls `apply_chat_template`; for the note, runtimes with their own Jinja, such as
    llama.cpp and text-generation-inference.

    ## Example
    ```jinja
    {% for message in messages %}{{ message.content }}{% endif %}
    ```

    ## Fix
    Recommended, for a template that fails only for want of `tools`, or on typed content. Otherwise
    only the author knows what it should write.
    """
    yield from _malformed_setting(bundle)
    if undecodable := list(_undecodable_files(bundle)):
        yield from undecodable
        return
    by_text: dict[str, ChatTemplate] = {}
    for template in (*templates_in_use(bundle).values(), *processor_choices(bundle)):
        by_text.setdefault(template.text, template)
    for template in by_text.values():
        breakages = under_switches([chat_with(bundle, template)], partial(_breakage, bundle))
        if problem := next(breakages, None) or _private_name(template) or _portability(template):
            yield problem


def _malformed_setting(bundle: Bundle) -> Iterator[Problem]:
    config = bundle.tokenizer_config
    value = config.get(KEY) if config.readable else None
    if isinstance(value, list):
        keys = ("name", "template")
        parts = [
            entry.get(key) if isinstance(entry, dict) else None for entry in value for key in keys
        ]
    else:
        parts = list(value.values()) if isinstance(value, dict) else [value or ""]
    shadowed = any(map(is_template_file, bundle.names()))
    if not shadowed and not all(isinstance(part, str) for part in parts):
        yield Problem(
            config.name,
            (KEY,),
            f"{KEY} is neither a string nor a list of named templates",
            advice='Give the template as a string, or as a list of {"name", "template"} objects.',
            breaks=[Loaders("transformers")] if isinstance(value, list) else [],
        )


def _undecodable_files(bundle: Bundle) -> Iterator[Problem]:
    for name in filter(is_template_file, bundle.names()):
        try:
            bundle.content(name).decode()
        except UnicodeDecodeError as error:
            if not wrong_format(bundle, name):
                yield Problem(
                    name,
                    (),
                    "the chat template is not UTF-8",
                    advice="Save the file as UTF-8.",
                    breaks=[Loaders("transformers")],
                    offset=error.start,
                )


def _breakage(bundle: Bundle, chat: Chat) -> Problem | None:
    template, renderer = chat.template, chat.renderer
    results = [renderer.chat(turns, prompt=prompt) for turns, prompt in SAMPLE_CHATS]
    failures = {result.cause: result for result in reversed(results) if isinstance(result, Failure)}
    if failure := failures.get(Cause.RUNAWAY):
        return _problem(template, f"{failure.reason} on a short chat", failure)
    if failure := failures.get(Cause.SYNTAX):
        where = f" at its line {failure.line}" if failure.line and template.path else ""
        return _problem(template, f"does not parse{where}: {shorten(failure.reason, 200)}", failure)
    # Other templates, such as `rag`, rightly need more than messages.
    if template.name == DEFAULT and (failure := failures.get(Cause.CRASH)):
        return replace(_crash(template, renderer, failure), fix=_fix_without_tools(bundle, chat))
    for conversation, rendered in renderer.claimed() if renderer.samples() else ():
        if (
            isinstance(rendered, Failure)
            and rendered.cause is Cause.CRASH
            and not conversation.tools
        ):
            predicate = f"fails on a chat with {conversation.name}: {shorten(rendered.reason, 200)}"
            fix = (
                _fix_typed_content(bundle, chat)
                if conversation.feature is Feature.TYPED_CONTENT
                else None
            )
            return replace(
                _problem(template, predicate, rendered), severity=Severity.WARNING, fix=fix
            )
    for text in renderer.samples():
        if found := next(filter(_stands_in, _PLACEHOLDER.finditer(text)), None):
            problem = _problem(template, f"prints {quote(found[0])} instead of its value")
            evidence = Evidence(QUESTION, text[max(0, found.start() - 40) : found.end() + 40])
            return replace(problem, evidence=[evidence], explains=_SYMPTOMS)
    return None


def _fix_without_tools(bundle: Bundle, chat: Chat) -> Fix | None:
    renderer = chat.renderer
    if renderer.samples() or not renderer.text_of(ASKED, prompt=True, tools=True):
        return None
    return template_fix(
        bundle,
        chat,
        [repairs.accept_no_tools],
        title="Let the chat template render a chat without tools",
        summary="Render a chat without tools as one with an empty list of them.",
        reveals=_SYMPTOMS,
    )


def _fix_typed_content(bundle: Bundle, chat: Chat) -> Fix:
    return template_fix(
        bundle,
        chat,
        [messages.accept_typed_content],
        title="Accept typed content in the chat template",
        summary="Render a list of text parts as their text.",
    )


def _stands_in(found: re.Match[str]) -> bool:
    """A prompt may show a placeholder on purpose, as in "answer as <answer>{content}</answer>"."""
    text, name = found.string, found[1].lower()
    if name.endswith("_token") or text.count(found[0]) > 1:
        return True
    if "role" in name:
        return text[: found.start()].endswith(("|", ">")) and text[found.end() :][:1] in "|\n"
    return QUESTION not in text


def _crash(template: ChatTemplate, renderer: Renderer, failure: Failure) -> Problem:
    undefined = _UNDEFINED.fullmatch(failure.reason)
    needs_variable = undefined and not undefined[1].endswith("_token")
    # A crash under a switch leaves the template's defaults working.
    partly_works = (
        renderer.setting or renderer.samples() or renderer.text_of(ASKED, prompt=True, tools=True)
    )
    chats = "some plain chats" if renderer.samples() else "a plain chat"
    problem = _problem(template, f"fails on {chats}: {shorten(failure.reason, 200)}", failure)
    return replace(problem, severity=Severity.WARNING if needs_variable or partly_works else None)


def _problem(template: ChatTemplate, predicate: str, failure: Failure | None = None) -> Problem:
    subject = (
        "the chat template" if template.name == DEFAULT else f"template {quote(template.name)}"
    )
    return Problem(
        template.file,
        template.path,
        f"{subject} {predicate}",
        evidence=[Evidence(QUESTION, failure.reason, "a rendered chat")] if failure else [],
        advice="Correct the template, and try it with `apply_chat_template`.",
        # Nothing else can be said of a template that must not be run again.
        explains=["template-tool-call-error"] if failure and failure.cause is Cause.RUNAWAY else [],
        breaks=[Loaders("llama.cpp")] if failure and failure.cause is Cause.SYNTAX else [],
        line=failure.line if failure and not template.path else None,
    )


def _private_name(template: ChatTemplate) -> Problem | None:
    if not (names := program(template.text).private_names):
        return None
    return replace(
        _problem(template, f"keeps {quote(min(names))} in a namespace, so transformers 5 fails"),
        severity=Severity.WARNING,
        advice="Give the attribute a name that does not begin with an underscore.",
        alters=[Loaders("transformers", since=(5,))],
    )


def _portability(template: ChatTemplate) -> Problem | None:
    methods = sorted(program(template.text).methods & _UNPORTABLE_METHODS)
    features = [f"Python's str.{method}()" for method in methods]
    if GENERATION_TAG.search(template.text):
        features.insert(0, "the generation tag")
    if not features:
        return None
    return replace(
        _problem(template, f"uses {', '.join(features)}, which other Jinja engines may lack"),
        severity=Severity.NOTE,
        advice="Try the template on the runtimes that matter to you, or use Jinja's own filters.",
    )

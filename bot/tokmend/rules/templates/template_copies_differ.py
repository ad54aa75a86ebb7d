from collections.abc import Iterator

from tokmend.core.folders import (
    CHAT_TEMPLATE,
    CHAT_TEMPLATE_JSON,
    NAMED_TEMPLATES_DIR,
    TOKENIZER_CONFIG,
)
from tokmend.core.loaders import TRANSFORMERS_JS
from tokmend.core.text import shared_length
from tokmend.jsonedit.edits import SetValue
from tokmend.rules import Bundle, Evidence, Fix, FixLevel, Problem, Severity, rule
from tokmend.tokenizer.chat.conversations import ASKED, CONVERSATIONS, QUESTION, Feature
from tokmend.tokenizer.chat.rendering import Renderer, chat_with
from tokmend.tokenizer.chat.sandbox import Cause, Failure
from tokmend.tokenizer.chat.templates import (
    DEFAULT,
    KEY,
    ChatTemplate,
    file_templates,
    inline_templates,
    processor_choices,
)
from tokmend.tokenizer.processor import processor_class

_READS_TEMPLATE_FILES = (4, 47)
_CONTEXT = 30


@rule(Severity.WARNING, FixLevel.SAFE)
def template_copies_differ(bundle: Bundle) -> Iterator[Problem]:
    """The chat template in tokenizer_config.json is not the one in chat_template.jinja.

    ## What it finds
    Two copies of a template that render a chat differently: in those files, or in
    processor_config.json and a processor's template file. Copies that differ only in layout,
    and a processor's own chat_template.json, are fine. A template that is only in a .jinja file
    is today's default; it is reported when `oldest-transformers` is below 4.47, or with
    `--runtime transformers.js`. It is an error when chat_template.json lies beside named
    templates, since no processor loads then.

    ## Who is hurt
    Current transformers takes the file. Older versions, and runtimes that read only
    tokenizer_config.json, format chats in another way or find no template.

    ## Example
    chat_template.jinja was corrected, and `chat_template` in tokenizer_config.json was not.

    ## Fix
    Safe: copies a template that is only in a file into tokenizer_config.json. When two copies
    differ, the author must say which is right.
    """
    match processor_choices(bundle):
        case [in_key, in_file] if evidence := _difference(bundle, in_key, in_file):
            yield Problem(
                in_key.file,
                in_key.path,
                f"a processor takes this chat template under transformers 5, and the different one "
                f"in {in_file.file} under 4",
                evidence=[evidence],
                advice="Keep the right template in both places, or remove this copy.",
            )
    if not (files := file_templates(bundle)):
        return
    if bundle.has(CHAT_TEMPLATE_JSON) and list(files) != [DEFAULT] and processor_class(bundle):
        yield Problem(
            CHAT_TEMPLATE_JSON,
            (),
            f"a processor refuses to load this file beside {NAMED_TEMPLATES_DIR}/",
            advice=f"Move the template into {CHAT_TEMPLATE}, and delete this file.",
            severity=Severity.ERROR,
        )
    inline = inline_templates(bundle.tokenizer_config)
    for name in sorted(files.keys() & inline.keys()):
        if evidence := _difference(bundle, inline[name], files[name]):
            yield Problem(
                TOKENIZER_CONFIG,
                inline[name].path,
                f"this copy of the chat template renders differently from {files[name].file}",
                evidence=[evidence],
                advice="Keep the right template in both places, or remove this copy.",
            )
    oldest = bundle.options.oldest_transformers
    browsers = [
        runtime.spec for runtime in bundle.options.runtimes if TRANSFORMERS_JS.covers(runtime)
    ]
    is_missed = browsers or (oldest and oldest < _READS_TEMPLATE_FILES)
    if is_missed and not bundle.is_lone_file and not bundle.tokenizer_config.get(KEY):
        yield _file_only(bundle, files, browsers)


def _difference(bundle: Bundle, copy: ChatTemplate, original: ChatTemplate) -> Evidence | None:
    if copy.text == original.text:
        return None
    wanted = chat_with(bundle, original).renderer
    first = wanted.chat(ASKED, prompt=True)
    if isinstance(first, Failure) and first.cause in (Cause.SYNTAX, Cause.RUNAWAY):
        return None  # For template-syntax.
    pairs = zip(_renders(chat_with(bundle, copy).renderer), _renders(wanted), strict=True)
    for actual, expected in pairs:
        if actual != expected and (isinstance(actual, str) or isinstance(expected, str)):
            return _evidence(_shown(actual), _shown(expected))
    return None


def _renders(renderer: Renderer) -> Iterator[str | Failure]:
    """Render every conversation, the plainest first."""
    for chat in sorted(
        CONVERSATIONS, key=lambda chat: (chat.feature is not Feature.TEXT, len(chat.turns))
    ):
        yield renderer.chat(chat.turns, prompt=chat.prompt, tools=chat.tools)


def _shown(rendered: str | Failure) -> str:
    return rendered if isinstance(rendered, str) else rendered.reason


def _evidence(actual: str, expected: str) -> Evidence:
    """From just before the first difference."""
    start = max(0, shared_length(actual, expected) - _CONTEXT)
    shown = slice(start, start + 4 * _CONTEXT)
    return Evidence(QUESTION, actual[shown], expected[shown])


def _file_only(bundle: Bundle, files: dict[str, ChatTemplate], browsers: list[str]) -> Problem:
    named = [{"name": name, "template": template.text} for name, template in files.items()]
    value = files[DEFAULT].text if list(files) == [DEFAULT] else named
    fix = Fix(
        title=f"Copy the chat template into {TOKENIZER_CONFIG}",
        summary=f"Copy the chat template into {TOKENIZER_CONFIG}. The file still comes first.",
        edits=[SetValue(TOKENIZER_CONFIG, (KEY,), value)],
        level=FixLevel.SAFE,
    )
    return Problem(
        next(iter(files.values())).file,
        (),
        "the chat template is only in this file, which "
        + ("transformers.js never reads" if browsers else "transformers reads from 4.47 on"),
        runtimes=browsers,
        fix=fix if bundle.tokenizer_config.exists else None,
        advice=f"Put the template in {TOKENIZER_CONFIG} too.",
    )

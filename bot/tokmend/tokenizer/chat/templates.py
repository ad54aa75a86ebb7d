"""The chat templates of a folder, wherever they are kept."""

from dataclasses import dataclass
from pathlib import PurePosixPath

from tokmend.core.folders import CHAT_TEMPLATE, CHAT_TEMPLATE_JSON, PROCESSOR_CONFIG
from tokmend.jsonedit.pointers import JsonPath
from tokmend.tokenizer.bundle import Bundle, JsonFile, UnreadableError, derived
from tokmend.tokenizer.formats import main_format
from tokmend.tokenizer.formats.wrong_formats import wrong_format

DEFAULT = "default"
# transformers picks the template of this name when a chat comes with tools.
TOOL_USE = "tool_use"
KEY = "chat_template"


@dataclass(frozen=True, slots=True)
class ChatTemplate:
    name: str
    text: str
    file: str
    # Empty when the whole file is the template.
    path: JsonPath = ()


def is_template_file(name: str) -> bool:
    return name.endswith(".jinja")


def file_templates(bundle: Bundle) -> dict[str, ChatTemplate]:
    """The .jinja files, by template name."""
    files = {
        DEFAULT if file == CHAT_TEMPLATE else PurePosixPath(file).stem: file
        for file in sorted(filter(is_template_file, bundle.names()), key=CHAT_TEMPLATE.__ne__)
    }
    return {name: ChatTemplate(name, _read(bundle, file), file) for name, file in files.items()}


def inline_templates(file: JsonFile) -> dict[str, ChatTemplate]:
    """The templates under `chat_template` of a JSON file, by name."""
    found = named_texts(file.get(KEY))
    return {name: ChatTemplate(name, text, file.name, path) for name, text, path in found}


def named_texts(value: object) -> list[tuple[str, str, JsonPath]]:
    """Read a `chat_template` value: a string, a list of named templates, or an object."""
    entries: list[tuple[object, object, JsonPath]] = [(DEFAULT, value, (KEY,))]
    if isinstance(value, dict):
        entries = [(name, text, (KEY, name)) for name, text in value.items()]
    elif isinstance(value, list):
        entries = [
            (entry.get("name"), entry.get("template"), (KEY, index, "template"))
            for index, entry in enumerate(value)
            if isinstance(entry, dict)
        ]
    return [
        (name, text, path)
        for name, text, path in entries
        if isinstance(name, str) and isinstance(text, str)
    ]


def processor_templates(bundle: Bundle) -> dict[str, ChatTemplate]:
    """Those that only processors read, by file."""
    files = map(bundle.json, (PROCESSOR_CONFIG, CHAT_TEMPLATE_JSON))
    return {file.name: found for file in files if (found := inline_templates(file).get(DEFAULT))}


def processor_choices(bundle: Bundle) -> list[ChatTemplate]:
    """Return what a processor takes under transformers 5, and under 4 if that is another.

    Version 4 prefers a template's own file to the key in processor_config.json. Neither looks into
    tokenizer_config.json.
    """
    inline = processor_templates(bundle)
    in_file = inline.get(CHAT_TEMPLATE_JSON) or file_templates(bundle).get(DEFAULT)
    return [found for found in (inline.get(PROCESSOR_CONFIG), in_file) if found and found.text]


def embedded_templates(bundle: Bundle) -> dict[str, ChatTemplate]:
    """Those that the main file holds itself."""
    main = main_format(bundle)
    found = main.templates().items()
    return {name: ChatTemplate(name, text, main.file, path) for name, (text, path) in found}


def all_templates(bundle: Bundle) -> list[ChatTemplate]:
    """Also the copies that transformers passes over."""
    inline = inline_templates(bundle.tokenizer_config)
    places = (file_templates(bundle), inline, processor_templates(bundle))
    return [
        template for place in (embedded_templates(bundle), *places) for template in place.values()
    ]


@derived
def templates_in_use(bundle: Bundle) -> dict[str, ChatTemplate]:
    """The templates that transformers takes, by name. Files beat tokenizer_config.json."""
    found = (
        embedded_templates(bundle)
        or file_templates(bundle)
        or inline_templates(bundle.tokenizer_config)
        or inline_templates(bundle.json(CHAT_TEMPLATE_JSON))
    )
    return {name: template for name, template in found.items() if template.text.strip()}


def _read(bundle: Bundle, file: str) -> str:
    if wrong_format(bundle, file):
        raise UnreadableError(f"{file} is not what its name says")
    return bundle.text(file)

"""Take a chat template from a file or a text that a user supplies."""

import json
import logging
import re

from tokmend.core.errors import RefusedError
from tokmend.core.text import listed, quote
from tokmend.tokenizer.chat.templates import DEFAULT, KEY, named_texts

log = logging.getLogger(__name__)

_TAG = re.compile(r"\{[{%#]|[}%#]\}")
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:')
_FENCE = re.compile(r"^\s*(```|~~~)", re.MULTILINE)
# A string as JSON or Python has it, alone or with the key or variable that holds it.
_QUOTED = re.compile(
    r"""(["']?[\w.]*template["']?\s*[:=]\s*\(?\s*)?[rf]?["'`“‘].*["'`”’]\s*\)?[,;]?""",
    re.DOTALL | re.IGNORECASE,
)
_ASSIGNED = re.compile(rf"""{KEY}["']?\s*[:=]""")
_STRING = re.compile(r"'[^']*'|\"[^\"]*\"")
_ESCAPED_BREAK = re.compile(r"[%}]\}\\n|\\n\s*\{[{%]")


def supplied_template(text: str, origin: str) -> str:
    """Return the Jinja source in `text`, which may be a JSON file such as chat_template.json.

    Raises RefusedError for a template that was pasted together with its wrapping.
    """
    is_json = _JSON_START.match(text) and not _is_jinja_that_writes_json(text, origin)
    template = _from_json(text, origin) if is_json else text
    if wrapping := _wrapping(template):
        raise RefusedError(f"{origin} {wrapping}")
    return template


def _is_jinja_that_writes_json(text: str, origin: str) -> bool:
    has_tags = "{{" in text or "{%" in text
    names_template = f'{KEY}"' in text or '"template"' in text
    return has_tags and not names_template and not origin.lower().endswith(".json")


def _from_json(text: str, origin: str) -> str:
    try:
        data = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise RefusedError(f"{origin} is not valid JSON: {error}") from None
    value = data.get(KEY) if isinstance(data, dict) else data
    templates = {name: template for name, template, _ in named_texts(value)}
    if not templates:
        raise RefusedError(f'{origin} is JSON, and has no template under "{KEY}"')
    others = listed([quote(name) for name in templates if name != DEFAULT])
    if DEFAULT not in templates:
        raise RefusedError(f'{origin} has no template named "{DEFAULT}", only {others}')
    if others:
        log.warning("Only the default template of %s is used, and not %s.", origin, others)
    return templates[DEFAULT]


def _wrapping(template: str) -> str | None:
    """Say what surrounds the template, if that would end up in every prompt."""
    if not (tags := list(_TAG.finditer(template))):
        return None
    before, after = template[: tags[0].start()], template[tags[-1].end() :]
    fences = len(_FENCE.findall(before))
    if fences % 2 and (_FENCE.match(before) or after.count("```") or after.count("~~~")):
        return "is wrapped in a Markdown fence, which every prompt would show; remove the fence"
    if _QUOTED.fullmatch(template.strip()):
        return "is wrapped in quotes, which every prompt would show; give the template itself"
    if _ASSIGNED.search(before):
        return f'has the template under "{KEY}", but is not valid JSON; give the template itself'
    if "\n" not in template.strip() and _ESCAPED_BREAK.search(_STRING.sub("", template)):
        return r"has \n for its line breaks, as a JSON string does; give the JSON file itself"
    return None

"""Mend from the base what a folder's own files cannot: a lost file, or a broken template."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from tokmend.core.findings import Severity
from tokmend.core.folders import TOKENIZER
from tokmend.core.text import listed, quote
from tokmend.jsonedit.edits import SetValue, WriteFile
from tokmend.jsonedit.pointers import is_id
from tokmend.lint.spare_model import regeneration_fix
from tokmend.processes.guard import StepError
from tokmend.rules.base import Fix, Needs, Problem, Rule, recommended_if
from tokmend.tokenizer.bundle import Bundle, UnreadableError
from tokmend.tokenizer.chat.conversations import ASKED
from tokmend.tokenizer.chat.rendering import default_chat
from tokmend.tokenizer.chat.templates import DEFAULT, all_templates, templates_in_use
from tokmend.tokenizer.formats import base_vocabulary
from tokmend.tokenizer.formats.wrong_formats import wrong_format
from tokmend.tokenizer.layout import holds_vocabulary
from tokmend.tokenizer.model_config import config_value
from tokmend.tokenizer.operation import Aspect
from tokmend.tokenizer.tokens import declared_tokens, token_table

# Of a template's words, so many must be in the base's for that to be a later version of it.
_SHARED_WORDS = 0.9
_MOST_GROWTH = 1.1


def problems_of(rule: Rule, bundle: Bundle, *needed: object) -> Iterator[Problem]:
    """Run a rule. An error or a warning without a fix gets one if another file holds the answer."""
    for problem in rule.check(bundle, *needed):
        is_open = not problem.fix and (problem.severity or rule.severity) > Severity.NOTE
        fix = _from_base(rule, bundle, problem) if is_open and rule.needs is Needs.NOTHING else None
        if is_open and not fix and problem.file == TOKENIZER and (rule.fatal or problem.breaks):
            fix = regeneration_fix(bundle)
        yield replace(problem, fix=fix) if fix else problem


def _from_base(rule: Rule, bundle: Bundle, problem: Problem) -> Fix | None:
    origin, base = bundle.origin, bundle.base
    if not (origin and base) or origin.confidential or bundle.is_lone_file:
        return None
    with suppress(UnreadableError, StepError):
        mend = _template if rule.topic in ("templates", "multimodal") else _lost_files
        fix = mend(bundle, base, problem, quote(origin.name, 200))
        return fix if fix and not any(rule.check(base)) else None
    return None


def _template(bundle: Bundle, base: Bundle, problem: Problem, source: str) -> Fix | None:
    ours, theirs = (templates_in_use(side).get(DEFAULT) for side in (bundle, base))
    if not (ours and theirs) or ours.file != problem.file or ours.text == theirs.text:
        return None
    words, of_base = (re.findall(r"\w+", template.text) for template in (ours, theirs))
    if sum(map(set(of_base).__contains__, words)) < _SHARED_WORDS * len(words):
        return None
    # A fine-tune's own system prompt or format must not be lost.
    chats = filter(None, map(default_chat, (bundle, base)))
    if len({chat.renderer.text_of(ASKED) for chat in chats} - {None}) != 1:
        return None
    copies = (copy for copy in all_templates(bundle) if copy.text == ours.text)
    return Fix(
        title="Take the base model's chat template",
        summary=f"Take the chat template of {source}, which is like this one but lacks the defect.",
        edits=[
            SetValue(copy.file, copy.path, theirs.text)
            if copy.path
            else WriteFile(copy.file, theirs.text.encode())
            for copy in copies
        ],
        may_change=Aspect.CHAT,
    )


def _lost_files(bundle: Bundle, base: Bundle, problem: Problem, source: str) -> Fix | None:
    if not holds_vocabulary(problem.file):
        return None
    if bundle.has(problem.file):
        names = [problem.file] if base.has(problem.file) else []
        certain = bool(names) and _is_remnant(bundle.content(names[0]), base.content(names[0]))
        if not (certain or (names and wrong_format(bundle, problem.file))):
            return None
    else:
        names = [name for name in base.names() if holds_vocabulary(name) and not bundle.has(name)]
        certain = False
    if not names or not (certain or _fits(bundle, base)):
        return None
    return Fix(
        title=f"Restore {listed(names)} from the base model",
        summary=f"Copy {listed(names)} from {source}"
        + (", whose file this was." if certain else ", with which the other files agree."),
        edits=lambda: [WriteFile(name, base.content(name)) for name in names],
        may_change=~Aspect.NOTHING,
        level=recommended_if(certain),
        ids_are_the_defect=True,
    )


def _is_remnant(content: bytes, whole: bytes) -> bool:
    """Whether these bytes are an LFS pointer to the whole, or most of its beginning."""
    is_pointer = hashlib.sha256(whole).hexdigest().encode() in content[:200]
    return is_pointer or (len(whole) / 2 < len(content) < len(whole) and whole.startswith(content))


def _fits(bundle: Bundle, base: Bundle) -> bool:
    """Whether what is left of the tokenizer, and the model's size, suit the base's vocabulary."""
    table = token_table(base)
    with suppress(UnreadableError):
        if (own := base_vocabulary(bundle)) and own.ids != table.base.ids:
            return False
    for entry in declared_tokens(bundle):
        known = table.id_of(entry.content)
        if entry.id != known and (known is not None or (entry.id or 0) <= table.max_id):
            return False
    rows, of_base = (config_value(side, "vocab_size")[1] for side in (bundle, base))
    most = _MOST_GROWTH * (of_base if is_id(of_base) else table.max_id)
    return not is_id(rows) or table.base.count <= rows <= most

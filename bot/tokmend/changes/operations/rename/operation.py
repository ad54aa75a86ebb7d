"""Give tokens new names at their ids."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

from tokmend.changes.operations.rename.models import model_edits
from tokmend.changes.operations.rename.plan import Pair, Plan, make_plan
from tokmend.changes.operations.rename.templates import prove_templates
from tokmend.changes.operations.rename.text_files import text_edits
from tokmend.changes.operations.tables import require_ids
from tokmend.changes.round_trips import would_split_words
from tokmend.core.errors import RefusedError
from tokmend.core.folders import is_sentencepiece
from tokmend.core.text import counted, quote
from tokmend.loaders.built_in import stand_in_pipeline
from tokmend.processes.guard import StepError
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.chat.rendering import chat_probe_texts
from tokmend.tokenizer.operation import Aspect, Operation
from tokmend.tokenizer.probes import STANDARD_TEXTS
from tokmend.tokenizer.token_edits import is_marker


def rename_tokens(pairs: Sequence[Pair], bundle: Bundle) -> Operation | None:
    """Return None if the folder has none of the tokens."""
    if (plan := make_plan(bundle, pairs)) is None:
        return None
    subject = " to ".join(map(quote, pairs[0])) if len(pairs) == 1 else counted(len(pairs), "token")
    told = (f"{quote(old)} becomes {quote(new)} at id {plan.ids[old]}" for old, new in pairs)
    spellings = list(_spellings(bundle, plan))
    # Everyday text must stay as it is even if a name occurs in it.
    everyday, names = {*STANDARD_TEXTS, *spellings}, {*plan.names, *plan.names.values()}
    # A template that wrote the new name all along never had a stop token for it.
    chats = "".join(chat_probe_texts(bundle))
    awaited = any(name in chats for name in names - plan.names.keys())
    return Operation(
        title=f"Rename {subject} in the tokenizer",
        summary=f"{'; '.join(told)}.",
        edits=[*text_edits(bundle, plan), *model_edits(bundle, plan)],
        may_change=Aspect.IDS | Aspect.SPELLING,
        only_texts=lambda text: text not in everyday and any(name in text for name in names),
        matches={new: None if old in plan.unregistered else old for old, new in pairs},
        whole_words=would_split_words(bundle, [plan.names[old] for old in plan.unregistered]),
        probes=spellings,
        prove=partial(_prove, bundle, plan),
        reveals=("turn-end-not-stop-token",) if awaited else (),
        notes=list(_notes(plan)),
    )


def _spellings(bundle: Bundle, plan: Plan) -> Iterator[str]:
    """The ordinary texts, other than its own name, that a vocabulary token may stand for."""
    loaded = stand_in_pipeline(bundle)
    for old in sorted(plan.unregistered):
        word = old.removeprefix("##").removesuffix("</w>").replace("▁", " ")
        spellings = {word, word.title()} if word.isalpha() else {word}
        with suppress(StepError):
            spellings.add(loaded.decode([plan.ids[old]]) if loaded else word)
        # A lone character is in no probe text by chance, and is never just a label.
        for text in sorted(spellings - {old} if len(old) > 1 else spellings):
            yield from (text, f"a{text}", f"a {text.strip()} b")


def _prove(before: Bundle, plan: Plan, after: Bundle) -> Iterator[str]:
    yield from require_ids(before, after, renamed=plan.names)
    if not (stand_in_pipeline(after) or any(map(is_sentencepiece, after.changed))):
        if words := [old for old in plan.unregistered if not is_marker(old)]:
            raise RefusedError(f"ordinary text may need {quote(min(words))}")
        yield "No built-in loader reads these files."
    yield from prove_templates(before, after, plan)


def _notes(plan: Plan) -> Iterator[str]:
    for old, new in plan.names.items():
        if old in plan.unregistered and new.isalnum():
            yield f"{quote(new)} is now a special token, so `skip_special_tokens` drops it"

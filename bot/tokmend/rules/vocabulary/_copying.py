"""The fix that copies added tokens into `model.vocab`, at the ids that they declare."""

from collections.abc import Iterator
from functools import partial

from tokmend.core.errors import RefusedError
from tokmend.core.folders import TOKENIZER, VOCAB_JSON, VOCAB_TXT
from tokmend.jsonedit.edits import AppendItem, Edit, SetValue, Splice
from tokmend.processes.guard import StepError
from tokmend.rules import Aspect, Bundle, Fix, FixLevel, counted, quote
from tokmend.tokenizer.entries import TokenEntry
from tokmend.tokenizer.formats import working_pipeline
from tokmend.tokenizer.formats.tokenizer_json import tokenizer_vocabulary
from tokmend.tokenizer.formats.vocab_files import VocabJson, VocabTxt
from tokmend.tokenizer.pipeline import Pipeline
from tokmend.tokenizer.probes import in_context, spread
from tokmend.tokenizer.steps import model_type
from tokmend.tokenizer.tokens import pipeline_added_tokens
from tokmend.tokenizer.vocabulary import Vocabulary

_MOST_PLACEHOLDERS = 100_000


def outside_tokens(bundle: Bundle) -> list[TokenEntry]:
    """Return the added tokens that `model.vocab` lacks."""
    entries = pipeline_added_tokens(bundle)
    known = tokenizer_vocabulary(bundle).ids if entries else {}
    return [entry for entry in entries if entry.content and entry.content not in known]


def obstacle(bundle: Bundle) -> str | None:
    """Why the declared ids cannot all hold, if they cannot."""
    vocabulary = tokenizer_vocabulary(bundle)
    declared: dict[str, int] = {}
    owners: dict[int, str] = {}
    for entry in pipeline_added_tokens(bundle):
        token, wanted = entry.content, entry.id
        if not token:
            continue
        if wanted is None or not 0 <= wanted < 2**32:
            return f"{quote(token)} has no valid id"
        if (held := vocabulary.ids.get(token, declared.setdefault(token, wanted))) != wanted:
            return f"{quote(token)} is also listed with id {held}"
        owner = owners.setdefault(wanted, token)
        if owner == token and token not in vocabulary.ids and wanted <= vocabulary.max_id:
            owner = vocabulary.tokens.get(wanted, token)
        if owner != token:
            return f"id {wanted} belongs to {quote(owner)}"
    if max(owners, default=0) - vocabulary.max_id - len(owners) > _MOST_PLACEHOLDERS:
        return f"the gap would take more than {_MOST_PLACEHOLDERS:,} placeholders"
    return None


def copying_fix(bundle: Bundle) -> Fix | None:
    if obstacle(bundle):
        return None
    vocabulary = tokenizer_vocabulary(bundle)
    copied = {entry.id or 0: entry.content for entry in outside_tokens(bundle)}
    gap = [i for i in range(vocabulary.max_id + 1, max(copied, default=0)) if i not in copied]
    filled = f", with {counted(len(gap), 'placeholder')} for the ids between" if gap else ""
    return Fix(
        title="Load the added tokens at their declared ids",
        summary=f"Copy {counted(len(copied), 'added token')} into model.vocab at the declared "
        f"ids{filled}. This changes vocab_size, and lets the model itself match those tokens.",
        edits=partial(_edits, bundle, vocabulary, copied, gap),
        # A token that was numbered into a taken id no longer stands in for that id's token.
        may_change=Aspect.IDS | Aspect.SIZE | Aspect.DECODED,
        only_ids={*copied, *gap},
        probes=partial(_probes, bundle),
        prove=partial(_prove, bundle),
        level=FixLevel.RECOMMENDED,
        ids_are_the_defect=True,
    )


def _edits(
    bundle: Bundle, vocabulary: Vocabulary, copied: dict[int, str], gap: list[int]
) -> Iterator[Edit]:
    taken = {*vocabulary.ids, *copied.values()}
    new = dict(sorted((copied | {i: _placeholder(i, taken) for i in gap}).items()))
    if vocabulary.listed is None:
        yield from (SetValue(TOKENIZER, vocabulary.path_of(t), i) for i, t in new.items())
    else:
        # Any lower score would also lower that of unknown characters, which follows the lowest.
        score = min((score for _, score in bundle.tokenizer.get(*vocabulary.path)), default=0.0)
        yield from (AppendItem(TOKENIZER, vocabulary.path, [t, score]) for t in new.values())
    if gap:
        yield from _mirror_edits(bundle, vocabulary, new)


def _placeholder(token_id: int, taken: set[str]) -> str:
    name = f"<|placeholder_{token_id}|>"
    while name in taken:
        name = name.replace("|>", "_|>")
    return name


def _mirror_edits(bundle: Bundle, vocabulary: Vocabulary, new: dict[int, str]) -> Iterator[Edit]:
    """Slow tokenizers need the placeholders too; without a gap they number the tokens rightly."""
    mirror = VocabJson(bundle, VOCAB_JSON).vocabulary() if bundle.has(VOCAB_JSON) else None
    if mirror and mirror.ids == vocabulary.ids:
        yield from (SetValue(VOCAB_JSON, (token,), token_id) for token_id, token in new.items())
    if bundle.has(VOCAB_TXT) and VocabTxt(bundle, VOCAB_TXT).vocabulary().ids == vocabulary.ids:
        content = bundle.content(VOCAB_TXT)
        newline = "\r\n" if b"\r\n" in content else "\n"
        lines = newline.join(new.values())
        lines = lines + newline if content.endswith(b"\n") else newline + lines
        yield Splice(VOCAB_TXT, len(content), len(content), lines.encode())


def _probes(bundle: Bundle) -> Iterator[str]:
    entries = outside_tokens(bundle)
    # These are the tokens that the model would come to match where the added token does not.
    risky = [entry for entry in entries if entry.flag("single_word") or len(entry.content) == 1]
    for entry in (*spread(entries, 16), *spread(risky, 16)):
        yield from in_context(entry.content)
        yield from (entry.content.upper(), entry.content.lower(), entry.content * 2)


def _prove(before: Bundle, after: Bundle) -> Iterator[str]:
    if not (repaired := working_pipeline(after)):
        raise RefusedError(f"{TOKENIZER} does not load, so the ids cannot be proved")
    for entry in pipeline_added_tokens(after):
        if entry.content and repaired.id_of(entry.content) != entry.id:
            raise RefusedError(f"{quote(entry.content)} would not get id {entry.id}")
    missing = counted(len(outside_tokens(before)), "added token")
    yield f"{missing} missing from model.vocab before, 0 after; each loads at its declared id."
    if original := working_pipeline(before):
        yield from _special_token_splitting(before, original, repaired)


def _special_token_splitting(bundle: Bundle, before: Pipeline, after: Pipeline) -> Iterator[str]:
    special = [entry for entry in outside_tokens(bundle) if entry.flag("special")]
    if not special:
        return
    # Without the added tokens, a text is encoded as it is when `split_special_tokens` is on.
    old, new = (loaded.with_component("decoder", None) for loaded in (before, after))
    exposed = [
        entry
        for entry in spread(special, 2000)
        if _matches(new, entry) and not _matches(old, entry)
    ]
    if exposed:
        yield (
            f"split_special_tokens no longer protects these tokens: under {model_type(bundle)}, "
            f"a user's text {quote(exposed[0].content)} now becomes the control id {exposed[0].id}."
        )
    else:
        yield "With split_special_tokens, a user's text still cannot become one of these ids."


def _matches(bare: Pipeline, entry: TokenEntry) -> bool:
    try:
        return entry.id in bare.encode(entry.content)
    except StepError:
        return False

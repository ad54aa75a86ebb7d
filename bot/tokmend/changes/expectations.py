"""Hold a loader's trial against what an operation declares."""

from collections.abc import Iterator

from tokmend.changes.round_trips import require_round_trips
from tokmend.changes.trials import Trial
from tokmend.core.errors import RefusedError
from tokmend.core.text import printable, quote, shorten, show_value
from tokmend.loaders.answers import Ids
from tokmend.loaders.compare import Difference, Kind
from tokmend.tokenizer.operation import Aspect, Operation
from tokmend.tokenizer.probes import in_context

TEXT_KINDS = (Kind.IDS, Kind.SPECIAL_TOKENS, Kind.DECODED)

# The aspects of which any one permits a kind of difference, or a difference in one trait.
_PERMITTED_BY = {
    Kind.IDS: Aspect.IDS,
    Kind.SPECIAL_TOKENS: Aspect.FRAMING,
    Kind.PAIR: Aspect.FRAMING,
    Kind.DECODED: Aspect.DECODED | Aspect.SPELLING,
    Kind.CHAT: Aspect.CHAT | Aspect.SPELLING,
    Kind.SIZE: Aspect.SIZE,
    Kind.TRAIT: Aspect.SETTINGS,
}
SAVED_LENGTHS = {"truncation": Aspect.LENGTH, "padding": Aspect.LENGTH | Aspect.SPELLING}


def require_unbroken(trial: Trial) -> None:
    if trial.before.works and not trial.after.works:
        reason = trial.after.failure or trial.after.skipped
        raise RefusedError(f"{trial.loader} would no longer load it: {reason}")
    if broken := next((found for found in trial.differences if found.broke), None):
        raise RefusedError(f"{trial.loader} would fail on {subject_of(broken)} ({broken.after})")


def require_declared(trial: Trial, operation: Operation) -> None:
    """Refuse any difference that the operation does not declare. What failed may do anything."""
    for difference in (found for found in trial.differences if not found.mended):
        by_name = SAVED_LENGTHS.get(difference.subject) if difference.kind is Kind.TRAIT else None
        permitting = operation.may_change & (by_name or _PERMITTED_BY[difference.kind])
        if not permitting or not _in_scope(trial, difference, operation, permitting):
            lead = "other text would change: " if permitting else ""
            raise RefusedError(f"{lead}under {trial.loader}, {told(difference, 'would change')}")
    if operation.on_every_loader:
        require_round_trips(trial)


def require_traits(trial: Trial, operation: Operation) -> None:
    for name, wanted in operation.traits.items():
        if (given := trial.after.traits.get(name, wanted)) != wanted:
            raise RefusedError(f"under {trial.loader}, {name} would be {given}, not {wanted}")


def _in_scope(trial: Trial, found: Difference, operation: Operation, aspect: Aspect) -> bool:
    if aspect not in (Aspect.IDS, Aspect.DECODED):
        return True
    if operation.only_texts and not operation.only_texts(found.subject):
        return False
    ids, only_ids = trial.after.encoded[found.subject].bare, operation.only_ids
    return (
        aspect is Aspect.DECODED
        or only_ids is None
        or any(token_id in only_ids for token_id in ids)
    )


def require_matches(trial: Trial, operation: Operation) -> str:
    """Refuse a token that text does not match. Returns what the tokens encode to."""
    clauses = list(_match_clauses(trial, operation)) if trial.before.works else []
    more = f", and {len(clauses) - 4:,} more hold too" if len(clauses) > 4 else ""
    return ", ".join(clauses[:4]) + more


def _match_clauses(trial: Trial, operation: Operation) -> Iterator[str]:
    for token, former in operation.matches.items():
        if (token_id := trial.id_of(token)) is None:
            continue
        for text, old_text in zip(in_context(token), in_context(former or token), strict=True):
            if operation.whole_words and token not in text.split():
                continue
            was, now = trial.before.encoded[old_text].bare, trial.after.encoded[text].bare
            if (former is None or token_id in was) and token_id not in now:
                raise RefusedError(
                    f"under {trial.loader}, {quote(text)} would encode to {show_value(now)}, "
                    f"without id {token_id}"
                )
        if token_id in trial.after.encoded[token].bare:
            yield f"{quote(token)} encodes to {token_id}"
        else:
            yield f"{quote(token)} never matches text, nor did its old name"


def subject_of(found: Difference) -> str:
    if found.kind not in TEXT_KINDS:
        return found.subject
    text = quote(found.subject, 40)
    return f"decoded {text}" if found.kind is Kind.DECODED else text


def side_of(found: Difference, side: Ids | str) -> str:
    return show_value(side) if found.kind in TEXT_KINDS else printable(shorten(str(side), 120))


def told(found: Difference, verb: str) -> str:
    before, after = side_of(found, found.before), side_of(found, found.after)
    return f"{subject_of(found)} {verb} from {before} to {after}"

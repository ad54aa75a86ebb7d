from collections.abc import Iterator, Sequence

from tokmend.compare.harm import Harm, harm_of
from tokmend.core.folders import SPECIAL_TOKENS_MAP, TOKENIZER, TOKENIZER_CONFIG, is_template
from tokmend.core.text import listed
from tokmend.jsonedit.edits import Edit, SetValue, WriteFile
from tokmend.jsonedit.pointers import JsonPath
from tokmend.processes.guard import StepError
from tokmend.rules import (
    Aspect,
    Bundle,
    Evidence,
    Fix,
    FixLevel,
    Problem,
    Severity,
    counted,
    quote,
    rule,
)
from tokmend.rules.lineage._cures import without_cures
from tokmend.tokenizer.bundle import UnreadableError
from tokmend.tokenizer.chat.templates import DEFAULT, all_templates, templates_in_use
from tokmend.tokenizer.formats import main_format
from tokmend.tokenizer.formats.comparing import merge_changes
from tokmend.tokenizer.formats.tokenizer_json import TokenizerJson
from tokmend.tokenizer.formats.wrong_formats import LFS_POINTER, wrong_format
from tokmend.tokenizer.layout import decides_input, is_companion
from tokmend.tokenizer.tokens import token_table, unread_file

_SAME_WEIGHTS = "while the weights are the same"
_ADVICE = "Undo the change, unless the model was trained with the new files."
_STEPS = ("normalizer", "pre_tokenizer", "model", "post_processor")


@rule(Severity.ERROR, FixLevel.UNSAFE)
def ids_changed(bundle: Bundle) -> Iterator[Problem]:
    """A change gives the tokenizer other ids, while the weights are the same files.

    ## What it finds
    A token that was renumbered or removed is an error. Other ids for ordinary text (or a pair of
    texts, if the model reads pairs), or another rendering of an ordinary chat, is a warning.
    The rule needs two versions, so it runs in `scan`,
    `review` and `check --against`. Saving again, adding tokens and naming a reserved token are no
    finding. Nor is a difference that curing another finding calls for.

    ## Who is hurt
    Everyone, silently: the model reads ids that meant something else in its training.

    ## Example
    A script rebuilds tokenizer.json, and "Ġthe" and "Ġnot" change places.

    ## Fix
    Unsafe: restores the earlier files, or for a chat the earlier template. Later changes to them
    are lost, and only the author knows which version the model was trained with.
    """
    old = bundle.earlier
    if not (old and bundle.folder.earlier):
        return
    name = bundle.folder.earlier.name
    if any(wrong_format(old, file) == LFS_POINTER for file in _id_files(old)):
        raise UnreadableError(f"{name} has only a Git LFS pointer to the tokenizer")
    if not (bundle.is_lone_template or _gives_ids(old)):
        return
    if not any(map(decides_input, bundle.names())):
        message = f"the tokenizer of {name} is gone, {_SAME_WEIGHTS}"
        yield Problem(main_format(old).file, (), message, fix=_restore_files(bundle, old, name))
        return
    if isinstance(main_format(bundle).load(), StepError):
        raise UnreadableError(f"{main_format(bundle).file} does not load")
    harm = without_cures(harm_of(old, bundle), old, bundle)
    if harm.tokens:
        yield _token_problem(bundle, old, harm, name)
    elif harm.texts:
        yield _text_problem(bundle, old, harm, name)
    if harm.chats:
        yield _chat_problem(bundle, old, harm, name)


def _gives_ids(old: Bundle) -> bool:
    """Files that never loaded had no ids to keep."""
    try:
        token_table(old)
    except UnreadableError:
        if unread_file(old):
            raise
        return False
    return not isinstance(main_format(old).load(), StepError)


def _token_problem(bundle: Bundle, old: Bundle, harm: Harm, name: str) -> Problem:
    first, more = harm.tokens[0], len(harm.tokens) - 1
    now = "is gone" if first.after is None else f"has id {first.after}"
    others = f", and {counted(more, 'more token')} moved or went" if more else ""
    message = f"{quote(first.token)} {now} but had id {first.before} in {name}{others}"
    examples = [shown for shown in harm.token_examples if first.before in (shown.expected or ())]
    ids = () if first.after is None else (first.after,)
    evidence = examples[:2] or [Evidence(first.token, ids, (first.before or 0,))]
    vocabulary = token_table(bundle).base
    return Problem(
        vocabulary.file,
        vocabulary.path,
        f"{message}, {_SAME_WEIGHTS}",
        len(harm.tokens),
        evidence,
        _restore_files(bundle, old, name),
        _ADVICE,
    )


def _text_problem(bundle: Bundle, old: Bundle, harm: Harm, name: str) -> Problem:
    file, path = main_format(bundle).file, _changed_step(old, bundle)
    if not path and all(shown.loader for shown in harm.texts) and bundle.has(TOKENIZER_CONFIG):
        file = TOKENIZER_CONFIG
    return Problem(
        file,
        path,
        f"ordinary text gets other ids than in {name}, {_SAME_WEIGHTS}",
        evidence=harm.texts[:2],
        fix=_restore_files(bundle, old, name),
        advice=_ADVICE,
        severity=Severity.WARNING,
    )


def _changed_step(old: Bundle, new: Bundle) -> JsonPath:
    if not (old.has(TOKENIZER) and new.has(TOKENIZER)):
        return ()
    before, after = TokenizerJson(old, TOKENIZER), TokenizerJson(new, TOKENIZER)
    was, now = before.steps(), after.steps()
    if step := next((step for step in _STEPS if was[step] != now[step]), None):
        return (step,)
    merges_differ = any(merge_changes(TOKENIZER, (), before.merges(), after.merges()))
    same_model = not merges_differ and before.scores() == after.scores()
    return () if same_model else ("model",)


def _chat_problem(bundle: Bundle, old: Bundle, harm: Harm, name: str) -> Problem:
    first = harm.chats[0]
    was, now = templates_in_use(old)[DEFAULT], templates_in_use(bundle).get(DEFAULT)
    effect = "no longer renders as it did" if first.after is None else "renders otherwise than"
    shown = first.shown()
    if now and now.text == was.text:
        # The special tokens that it writes have changed.
        configs = filter(old.has, (TOKENIZER_CONFIG, SPECIAL_TOKENS_MAP))
        edits: list[Edit] = [WriteFile(file, old.content(file)) for file in configs]
        fix = _restoring("the special tokens", edits, name)
    else:
        copies = [copy for copy in all_templates(bundle) if now and copy.text == now.text]
        edits = [
            SetValue(copy.file, copy.path if now else copy.path[:1], was.text)
            if copy.path
            else WriteFile(copy.file, was.text.encode())
            for copy in copies or [was]
        ]
        fix = _restoring("the chat template", edits, name)
    return Problem(
        (now or was).file,
        (now or was).path,
        f"an ordinary chat {effect} in {name}, {_SAME_WEIGHTS}",
        evidence=[Evidence(shown.text, shown.expected or "", shown.actual)],
        fix=fix,
        advice=_ADVICE,
        severity=Severity.WARNING,
    )


def _id_files(bundle: Bundle) -> list[str]:
    """List the files that give a text its ids, but for code, which no fix writes."""
    deciding = filter(decides_input, bundle.names())
    return [name for name in deciding if not (is_template(name) or is_companion(name))]


def _restore_files(bundle: Bundle, old: Bundle, name: str) -> Fix | None:
    files = [
        file
        for file in _id_files(old)
        if not bundle.has(file) or bundle.content(file) != old.content(file)
    ]
    # The configs also hold the template and other settings, which stay if they can.
    vocabulary = [file for file in files if file not in (TOKENIZER_CONFIG, SPECIAL_TOKENS_MAP)]
    if vocabulary and vocabulary != files and _is_enough(bundle, old, vocabulary):
        files = vocabulary
    edits = [WriteFile(file, old.content(file)) for file in files]
    return _restoring(listed(files), edits, name) if files else None


def _is_enough(bundle: Bundle, old: Bundle, files: list[str]) -> bool:
    """Whether restoring these files alone brings every id back."""
    restored = bundle.with_files({file: old.content(file) for file in files})
    left = harm_of(old, restored)
    same_tokens = token_table(restored).all_ids() == token_table(old).all_ids()
    return bundle.has(TOKENIZER_CONFIG) and same_tokens and not left.texts


def _restoring(what: str, edits: Sequence[Edit], name: str) -> Fix:
    return Fix(
        title=f"Restore {what}",
        summary=f"Restore {what} from {name}, so that the model gets the ids that it got.",
        edits=edits,
        may_change=~Aspect.NOTHING,
        ids_are_the_defect=True,
        # The earlier files come back with the warnings that they had.
        refused_from=Severity.ERROR,
    )

from collections.abc import Iterator

from tokmend.core.corpus import CorpusFigures, share
from tokmend.core.loaders import Runtime
from tokmend.loaders.built_in import stand_in
from tokmend.loaders.corpus.figures import measure
from tokmend.loaders.observing import open_loader
from tokmend.rules import (
    ANY_FORMAT,
    Bundle,
    Evidence,
    Needs,
    Problem,
    Severity,
    counted,
    quote,
    rule,
)
from tokmend.tokenizer.bundle import UnreadableError
from tokmend.tokenizer.chat.rendering import default_chat
from tokmend.tokenizer.formats import main_format

_CHARACTERS_NAMED, _CHARACTERS_SHOWN = 6, 3


@rule(Severity.WARNING, needs=Needs.CORPUS, formats=ANY_FORMAT)
def corpus_loss(bundle: Bundle) -> Iterator[Problem]:
    """Texts of your corpus get unknown tokens, or do not survive a round trip.

    ## What it finds
    With `--corpus`, each text is encoded and decoded. The finding gives the share of the texts and
    of the characters that are lost, and the characters that are lost most often. What the
    normalizer does on purpose, such as lower-casing, is no loss, and nor is other spacing. Chats
    that the chat template fails on are a second finding.

    Either is a warning above the share of texts in the setting `corpus-loss-threshold`, and a note
    up to it.

    ## Who is hurt
    Whoever sends such text: the model never sees those characters, and cannot write them.

    ## Example
    T5's vocabulary has no `{`, `}` or `<`, so source code reaches the model with `<unk>` in their
    place.

    ## Fix
    None: the model was trained with this vocabulary. Replace those characters before encoding, or
    add them with `tokmend edit --add-token` and tune the model.
    """
    if bundle.is_lone_template:
        return
    runtime, figures = _measured(bundle)
    if figures.damaged_texts:
        yield Problem(
            main_format(bundle).file,
            (),
            _loss_message(figures),
            count=figures.damaged_texts,
            evidence=_evidence(bundle, runtime, figures),
            severity=_severity(bundle, figures.damaged_texts, figures.texts),
            advice="Replace what is lost before encoding, or use a model that has tokens for it.",
        )
    if figures.unrendered_chats:
        yield _chat_problem(bundle, figures)


def _measured(bundle: Bundle) -> tuple[Runtime, CorpusFigures]:
    """Measure the files themselves, or else the first real loader that opens them."""
    reasons = []
    for runtime in (stand_in(bundle), *bundle.options.runtimes):
        if (figures := measure(bundle, runtime)).works:
            return runtime, figures
        reasons.append(figures.error or figures.skipped)
    raise UnreadableError(f"no loader encodes the corpus: {reasons[-1]}")


def _severity(bundle: Bundle, part: int, whole: int) -> Severity:
    return (
        Severity.WARNING if part / whole > bundle.options.corpus_loss_threshold else Severity.NOTE
    )


def _loss_message(figures: CorpusFigures) -> str:
    damaged = figures.damaged_texts
    if figures.unknown_texts == damaged:
        fate = "get unknown tokens"
    elif figures.unknown_texts:
        fate = "get unknown tokens or do not survive a round trip"
    else:
        fate = "do not survive a round trip"
    characters = share(figures.lost_characters, figures.characters)
    message = (
        f"{share(damaged, figures.texts)} of the corpus's texts ({damaged:,} of {figures.texts:,}) "
        f"{fate}, and {characters} of its characters are lost"
    )
    named = [f"{quote(c.character)} ({c.count:,})" for c in figures.most_lost[:_CHARACTERS_NAMED]]
    return f"{message}, most often {', '.join(named)}" if named else message


def _evidence(bundle: Bundle, runtime: Runtime, figures: CorpusFigures) -> list[Evidence]:
    texts = [f"a {lost.character} b" for lost in figures.most_lost[:_CHARACTERS_SHOWN]]
    with open_loader(bundle, runtime) as loader:
        encoded = loader.encode(texts, "round_trip")
    spec = None if runtime.is_built_in else runtime.spec
    return [
        Evidence(text, one.shown if one.round_trip is None else one.round_trip, text, spec)
        for text, one in zip(texts, encoded, strict=True)
    ]


def _chat_problem(bundle: Bundle, figures: CorpusFigures) -> Problem:
    failing = figures.unrendered_chats
    if not (chat := default_chat(bundle)):
        return Problem(
            main_format(bundle).file,
            ("chat_template",),
            f"the corpus has {counted(failing, 'chat')}, but there is no chat template",
            count=failing,
            severity=Severity.NOTE,
            advice="What their messages say was measured as plain text.",
        )
    return Problem(
        chat.template.file,
        chat.template.path,
        f"the chat template fails on {share(failing, figures.chats)} of the corpus's chats "
        f"({failing:,} of {figures.chats:,}), first with {quote(figures.chat_failure, 160)}",
        count=failing,
        severity=_severity(bundle, failing, figures.chats),
        advice="`tokmend template` shows what the template supports.",
    )

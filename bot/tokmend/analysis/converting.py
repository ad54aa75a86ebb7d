"""Convert one tokenizer to tokenizer.json and prove the result, as a job for a limited worker."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from tokmend.analysis.diagnose import diagnose
from tokmend.changes.verify import load_failure, refusing
from tokmend.core.arguments import on_command_line, option
from tokmend.core.errors import RefusedError
from tokmend.core.findings import Severity
from tokmend.core.folders import MERGES_TXT, TOKENIZER, TOKENIZER_CONFIG, Folder
from tokmend.core.loaders import TRANSFORMERS, Runtime
from tokmend.core.options import LintOptions
from tokmend.core.text import counted, listed, printable, quote, show_value
from tokmend.jsonedit.edits import Edit, RemoveValue, SetValue
from tokmend.loaders.answers import NotApplicableError, Observation
from tokmend.loaders.backends import backend_of
from tokmend.loaders.built_in import BuiltIn, BuiltInPieces, stand_in
from tokmend.loaders.generating import (
    PLAIN_TEXT,
    conversion_edits,
    follows_pieces,
    has_ids_in_doubt,
    plan_conversion,
    prove_conversion,
)
from tokmend.loaders.matching import BareMatching, PieceMatching
from tokmend.loaders.observing import observe
from tokmend.loaders.on_demand import runtime_on_demand
from tokmend.loaders.results import result_of
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.chat.templates import DEFAULT, templates_in_use
from tokmend.tokenizer.classes import GENERIC, class_name
from tokmend.tokenizer.conversion import Conversion, from_own_recipe
from tokmend.tokenizer.declaring import declare
from tokmend.tokenizer.formats import formats_in, main_format, pipeline
from tokmend.tokenizer.formats.sentencepiece import SentencepieceFile, load_sentencepiece
from tokmend.tokenizer.layout import holds_vocabulary
from tokmend.tokenizer.model_config import has_remote_tokenizer
from tokmend.tokenizer.patching import apply_edits
from tokmend.tokenizer.probes import named_tokens, probe_texts
from tokmend.tokenizer.tokens import token_table

_DAMAGE = ("damaged-merges", "invalid-json", "lfs-pointer", "load-failure")


class ConvertRequest(Struct, frozen=True):
    options: LintOptions
    # A refusal names options as the caller knows them.
    on_command_line: bool = False


class Converted(Struct, frozen=True):
    # The file that was converted, relative to the target.
    source: str
    # The new and the changed files, by name.
    files: dict[str, bytes]
    proof: tuple[str, ...]
    notes: tuple[str, ...]


def convert_folder(folder: Folder, request: ConvertRequest) -> Converted:
    """Raise RefusedError unless the result has the source's ids and transformers opens it."""
    on_command_line.set(request.on_command_line)
    before = Bundle(folder, request.options)
    with refusing("convert"):
        planned = _plan(before)
        edits = conversion_edits(planned)
        after = apply_edits(before, [*edits, *_config_edits(before, edits)])
        if before.container:
            after = Bundle(Folder(files={}), before.options, after.changed)
        proof = [
            *prove_conversion(planned, after),
            *_against_library(planned, after),
            *_under_transformers(after),
        ]
        notes = list(_notes(before, after))
    source = folder.path_of(main_format(before).file)
    return Converted(source, after.changed, tuple(map(printable, proof)), tuple(notes))


def _plan(bundle: Bundle) -> Conversion:
    main = main_format(bundle)
    _require_intact(bundle)
    if failure := load_failure(bundle):
        raise RefusedError(f"the tokenizer does not load ({failure}); `tokmend check` shows why")
    tables = [found.file for found in formats_in(bundle) if not found.read_by_class]
    if (
        not (bundle.container or main.read_by_class)
        and len(set(map(bundle.content_id, tables))) > 1
    ):
        raise RefusedError(f"there are several vocabularies; name one of {listed(tables)}")
    table = token_table(bundle)
    if planned := plan_conversion(bundle) if main.read_by_class else from_own_recipe(bundle):
        return planned
    if table.appended:
        reason = f"the config names {quote(next(iter(table.appended)))}, which has no id"
    elif len(table.base.ids) < table.base.count:
        reason = f"{main.file} has a token twice"
    elif has_ids_in_doubt(bundle):
        reason = "an added token does not get the id that it declares"
    elif has_remote_tokenizer(bundle):
        reason = f"only the repo's own code knows how it uses {main.file}"
    elif (name := class_name(bundle)) and not bundle.options.runtimes:
        reason = f"only transformers knows what {quote(name)} builds, and it was not run"
    elif name:
        reason = f"transformers builds no {TOKENIZER} for {quote(name)}"
    else:
        reason = f"{main.file} does not say how it splits a text, and no file names a class"
    raise RefusedError(reason)


def _require_intact(bundle: Bundle) -> None:
    """Refuse a damaged vocabulary. Its library may read it, and the result would hide the harm."""
    checked = Bundle(bundle.folder, LintOptions(select=_DAMAGE))
    for cause in diagnose(checked).causes:
        problem = cause.problem
        is_vocabulary = holds_vocabulary(problem.file) or problem.file == MERGES_TXT
        if is_vocabulary and cause.severity is Severity.ERROR:
            raise RefusedError(f"{problem.file}: {problem.message}; `tokmend check` says more")


def _config_edits(bundle: Bundle, edits: Sequence[Edit]) -> Iterator[Edit]:
    """Let transformers run the new file as it is, where no class ever built on the old one."""
    main = main_format(bundle)
    if main.read_by_class:
        return
    taken = {(edit.file, edit.path) for edit in edits if isinstance(edit, SetValue)}
    yield from (edit for edit in declare(bundle, GENERIC) if (edit.file, edit.path) not in taken)
    for config in (bundle.tokenizer_config, bundle.config):
        if config is bundle.tokenizer_config and config.has("auto_map"):
            yield RemoveValue(config.name, ("auto_map",))
        elif config.has("auto_map", "AutoTokenizer"):
            yield RemoveValue(config.name, ("auto_map", "AutoTokenizer"))
    if templates := main.templates():
        named = [{"name": name, "template": text} for name, (text, _) in templates.items()]
        value = templates[DEFAULT][0] if list(templates) == [DEFAULT] else named
        yield SetValue(TOKENIZER_CONFIG, ("chat_template",), value)


def _against_library(planned: Conversion, after: Bundle) -> Iterator[str]:
    """Compare the new file's ids with those that the source gives under its own library."""
    before, main = planned.bundle, main_format(planned.bundle)
    if planned.built_by and follows_pieces(before):
        yield _against_pieces(before, after)
        return
    if not (runtime := planned.built_by or _own_library(before)):
        return
    texts = list(probe_texts(before))
    ordinary = BareMatching().fair_texts(texts, [*named_tokens(after), "<0x"])
    if not (planned.built_by or main.standalone):
        # These libraries never find a special token in a text.
        texts = ordinary
    wanted, got = observe(before, runtime, texts), observe(after, stand_in(after), texts)
    name = main.encoder_name if runtime.is_built_in else runtime.spec
    if not wanted.works:
        reason = wanted.failure or wanted.skipped
        raise RefusedError(f"{name} cannot encode with {main.file}: {reason}")
    wrong = _other_ids(wanted, got)
    decisive = set(texts)
    if after.tokenizer.get("normalizer"):
        # Libraries each have their own way with accents, and with spaces beside a special token.
        decisive = set(filter(PLAIN_TEXT.fullmatch, texts if planned.built_by else ordinary))
    for text in filter(decisive.__contains__, wrong):
        ids = (show_value(side.encoded[text].bare) for side in (got, wanted))
        raise RefusedError(f"{quote(text)} would get {next(ids)}, where {name} gives {next(ids)}")
    same = f"{len(texts) - len(wrong):,} of {counted(len(texts), 'text')}"
    exception = f"; {quote(min(wrong, key=len))} does not" if wrong else ""
    yield f"{same} get the ids that {name} gives{exception}."


def _against_pieces(before: Bundle, after: Bundle) -> str:
    """Hold what a class has built against the sentencepiece model that it was built from.

    Pieces are compared, and in lower case, since a class may shift the ids and fold the text.
    """
    loaded, name = pipeline(after), main_format(before).file
    assert loaded
    matching, tokens = PieceMatching(), [*named_tokens(after), "<0x"]
    simplified = map(matching.simplifier(tokens), matching.fair_texts(probe_texts(before), tokens))
    texts = list(dict.fromkeys(filter(None, simplified)))
    model = BuiltInPieces(load_sentencepiece(before, name))
    wanted, got = model.encode(texts, "tokens"), BuiltIn(loaded).encode(texts, "tokens")
    wrong = [
        text
        for text, own, new in zip(texts, wanted, got, strict=True)
        if not matching.same(own, new, model.identity.unknown_id)
    ]
    if plain := next(filter(PLAIN_TEXT.fullmatch, wrong), None):
        raise RefusedError(f"{quote(plain)} would be cut into other pieces than by {name}")
    same = f"{len(texts) - len(wrong):,} of {counted(len(texts), 'text')}"
    return f"{same} get the pieces that sentencepiece gives."


def _own_library(bundle: Bundle) -> Runtime | None:
    """Return the library of the main file's format. None if only transformers could judge it."""
    main, runtimes = main_format(bundle), bundle.options.runtimes
    if main.read_by_class:
        # `prove_conversion` has run sentencepiece, and a bare vocabulary has no library.
        return None
    if named := next((run for run in runtimes if backend_of(run).library == main.library), None):
        return named
    if main.standalone:
        with suppress(NotApplicableError):
            if runtimes:
                return runtime_on_demand(bundle, main.library)
        return stand_in(bundle) if main.load() else None
    return None


def _other_ids(wanted: Observation, got: Observation) -> list[str]:
    return [
        text
        for text, encoded in wanted.encoded.items()
        if encoded.ids is not None and encoded.bare != got.encoded[text].bare
    ]


def _under_transformers(after: Bundle) -> Iterator[str]:
    for runtime in filter(TRANSFORMERS.covers, after.options.runtimes):
        # The result must open without the source's library.
        result = result_of(after, replace(runtime, addons=()))
        if not result.works:
            reason = result.failure or result.skipped
            raise RefusedError(f"{runtime.spec} would not open the result: {reason}")
        if (found := result.disagreement) and not found.generic:
            shown = quote(found.evidence.text)
            raise RefusedError(f"{runtime.spec} would give {shown} other ids than {TOKENIZER}")
        yield f"{runtime.spec} opens the folder, and gives the ids of {TOKENIZER}."


def _notes(before: Bundle, after: Bundle) -> Iterator[str]:
    main = main_format(before)
    if not before.options.runtimes:
        is_compared = isinstance(main, SentencepieceFile) or main.standalone or main.read_by_class
        unproved = "transformers" if is_compared else f"{main.library} and transformers"
        yield f"With {option('runtimes', 'none')}, the result was not tried in {unproved}."
    if before.options.split_pattern and not main.lacks_split_pattern():
        yield f"{option('pattern')} was not used, since {main.label} needs none."
    if has_remote_tokenizer(before):
        yield "The repo's own code is no longer used, and whatever else it did is not converted."
    if not token_table(after).added:
        yield "No file names a special token; add them with `tokmend edit --add-token`."
    elif not (main.read_by_class or templates_in_use(after)):
        yield "There is no chat template; add one with `tokmend edit --chat-template`."

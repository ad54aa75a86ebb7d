"""Work out which loader gives the ids that the model was trained with."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from msgspec import Struct

from tokmend.core.loaders import AUTO_TOKENIZER, TRANSFORMERS, Runtime, Version, parse_version
from tokmend.core.text import listed
from tokmend.loaders.backends import backend_of, matching_of
from tokmend.loaders.results import LoaderResult, loader_results
from tokmend.processes.guard import StepError
from tokmend.tokenizer.bundle import Bundle, UnreadableError, derived
from tokmend.tokenizer.classes import V5_GENERIC_NAMES
from tokmend.tokenizer.formats import main_format
from tokmend.tokenizer.formats.sentencepiece import load_sentencepiece, sentencepiece_names

_FLAGS_OF_4 = ("add_bos_token", "add_eos_token", "legacy")


class Reference(Struct, frozen=True, kw_only=True):
    # A sentence that says which it is and how we know, or why we do not.
    reason: str
    known: bool = True
    # A loader of this run that gives the reference's ids. None if only the file itself does.
    runtime: Runtime | None = None
    # Every real loader that works gives the same ids.
    agreed: bool = False
    # The major version of transformers that the user named, or else that saved the files.
    major: int | None = None


class _Stamp(Struct, frozen=True):
    """A sign of the release of transformers that saved a file."""

    version: Version
    sign: str


def reference(bundle: Bundle, results: Sequence[LoaderResult] | None = None) -> Reference:
    """The reference. It runs the loaders, unless the caller has all their `results`."""
    results = loader_results(bundle) if results is None else results
    working = {
        runtime: result
        for runtime, result in zip(bundle.options.runtimes, results, strict=True)
        if result.works
    }
    comparable = {r: result for r, result in working.items() if matching_of(r).gives_model_inputs}
    agreed = len({result.departures for result in comparable.values()}) == 1
    if asked := bundle.options.reference:
        runtime = next((each for each in working if each.spec == asked), None)
        major = trained_major(bundle)
        reason = f"The reference is {asked}, as asked"
        if runtime:
            return Reference(reason=f"{reason}.", runtime=runtime, agreed=agreed, major=major)
        reason += ", but it gives no ids."
        return Reference(reason=reason, known=False, agreed=agreed, major=major)
    if (main := main_format(bundle)).is_export:
        known = bundle.base is not None
        reason = f"{main.label}'s source" if known else f"unknown, since {main.label}'s source is"
        return Reference(reason=f"The reference is {reason}.", known=known)
    return _from_files(bundle, comparable, agreed)


def _from_files(bundle: Bundle, working: dict[Runtime, LoaderResult], agreed: bool) -> Reference:
    stamps = _stamps(bundle)
    signs = listed(list({each.version[0]: each.sign for each in reversed(stamps)}.values()))
    major = trained_major(bundle)

    def found(reason: str, runtime: Runtime | None, *, known: bool = True) -> Reference:
        return Reference(reason=reason, known=known, runtime=runtime, agreed=agreed, major=major)

    readers = sorted(filter(opens_folder, working), key=lambda each: each.version, reverse=True)
    faithful = next((r for r, result in working.items() if not result.departures), None)
    # One loader against the file is no agreement.
    if agreed and (faithful or len(readers) > 1):
        reason = "The reference is the ids that every working transformers gives."
        return found(reason, next(iter(readers), faithful))
    if stamps and not major:
        return found(f"The reference is unknown, since {signs}.", None, known=False)
    if major:
        runtime = next((each for each in readers if each.version[0] == major), None)
        reason = f"The reference is transformers {major}, since {signs}"
        if runtime or not readers:
            return found(f"{reason}.", runtime, known=bool(runtime))
        return found(f"{reason}, but it gives no ids here.", None, known=False)
    main = main_format(bundle)
    reason = f"The reference is {main.file} itself, since no file says what saved it."
    if main.standalone:
        return found(reason, faithful)
    if runtime := _following_pieces(bundle, working):
        return found(reason, runtime)
    return found("The reference is unknown, since no file says what saved it.", None, known=False)


def trained_major(bundle: Bundle) -> int | None:
    """The major version of transformers that the user or the files name. No loader is run."""
    if asked := bundle.options.reference:
        named = (each for each in bundle.options.runtimes if each.spec == asked)
        return next((each.version[0] for each in named if TRANSFORMERS.covers(each)), None)
    majors = {each.version[0] for each in _stamps(bundle)}
    return majors.pop() if len(majors) == 1 else None


def is_training_loader(bundle: Bundle, runtime: Runtime) -> bool:
    """Whether the user or the files point at this loader, whether or not it works."""
    if bundle.options.reference:
        return runtime.spec == bundle.options.reference
    if main_format(bundle).is_export:
        return backend_of(runtime).could_train_a_model()
    stamps = _stamps(bundle)
    # An older release than the one that saved the files may well fail on them.
    fits = (runtime.version[0] == e.version[0] and runtime.version >= e.version[:2] for e in stamps)
    # Files that only look like its work may have been put together by hand.
    return any(len(e.version) > 1 for e in stamps) and opens_folder(runtime) and all(fits)


def opens_folder(runtime: Runtime) -> bool:
    return AUTO_TOKENIZER.covers(runtime)


@derived
def _stamps(bundle: Bundle) -> list[_Stamp]:
    found = []
    for file in (bundle.config, bundle.generation_config):
        written = file.get("transformers_version") if file.readable else None
        if isinstance(written, str) and (version := parse_version(written)):
            # The tokenizers of earlier versions became those of 4.
            sign = f"{file.name} was saved by transformers {'.'.join(map(str, version[:3]))}"
            found.append(_Stamp(max(version, (4,)), sign))
    for major in _dialects(bundle):
        found.append(_Stamp((major,), f"the tokenizer was saved as version {major} does it"))
    config = bundle.tokenizer_config
    # People also type these in, so they yield to any other sign.
    if not found and config.readable and (flag := next(filter(config.has, _FLAGS_OF_4), None)):
        found.append(_Stamp((4,), f"{config.name} has {flag}, which version 5 does not save"))
    return found


def _dialects(bundle: Bundle) -> Iterator[int]:
    config = bundle.tokenizer_config
    if not config.readable:
        return
    if config.has("backend") or config.has("is_local"):
        yield 5
        return
    is_list = isinstance(config.get("extra_special_tokens"), list)
    if is_list or config.get("tokenizer_class") in V5_GENERIC_NAMES:
        yield 5
    written_by_4 = any(map(config.has, ("added_tokens_decoder", "special_tokens_map_file")))
    if written_by_4 or config.get("extra_special_tokens") == {} or bundle.special_tokens_map.exists:
        yield 4


def _following_pieces(bundle: Bundle, working: dict[Runtime, LoaderResult]) -> Runtime | None:
    """The loader that splits the most of the disputed texts as the sentencepiece model does."""
    disputed = [
        each for r in working.values() if r.disagreement for each in r.disagreement.examples
    ]
    with suppress(UnreadableError, StepError):
        for name in sentencepiece_names(bundle)[:1]:
            model, scores = load_sentencepiece(bundle, name), dict.fromkeys(working, 0)
            for example in disputed:
                pieces = model.encode(example.text)
                for runtime, result in working.items():
                    scores[runtime] += _holds(result.ids_of(example) or (), pieces)
            ranked = sorted(scores.values(), reverse=True)
            if len(ranked) > 1 and ranked[0] > ranked[1]:
                return max(scores, key=scores.__getitem__)
    return None


def _holds(ids: Sequence[int] | str, pieces: tuple[int, ...]) -> bool:
    """A class may put a special token on either side."""
    return pieces in (ids, ids[1:], ids[:-1], ids[1:-1])

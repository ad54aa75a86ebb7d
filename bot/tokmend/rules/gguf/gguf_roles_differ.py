from collections.abc import Iterator

from tokmend.rules import Aspect, Bundle, Evidence, FixLevel, Needs, Problem, Severity, quote, rule
from tokmend.rules.gguf._common import LLAMA_CPP, gguf_fix, set_keys
from tokmend.rules.gguf._source import Source, compared_source, source_chat
from tokmend.tokenizer.chat.conversations import ASKED, QUESTION
from tokmend.tokenizer.chat.markers import turn_end
from tokmend.tokenizer.classes import effective_roles
from tokmend.tokenizer.formats.gguf import vocab as keys
from tokmend.tokenizer.formats.gguf.adapter import Gguf, gguf_vocab
from tokmend.tokenizer.formats.gguf.vocab import Vocab
from tokmend.tokenizer.stops import eos_id, stop_settings

_CHANGES = Aspect.FRAMING | Aspect.SETTINGS | Aspect.CHAT | Aspect.DECODED | Aspect.IDS


@rule(Severity.WARNING, FixLevel.UNSAFE, needs=Needs.BASE, formats=(Gguf,))
def gguf_roles_differ(bundle: Bundle) -> Iterator[Problem]:
    """A GGUF has other special tokens than its source, or does not stop where the source stops.

    ## What it finds
    A token in the source's stop list that does not end generation in llama.cpp; converters do not
    read generation_config.json. One that opens a turn is only a note. Also another token for BOS,
    EOS or unknown, which is a note when llama.cpp never uses it, or stops at the source's anyway.

    ## Who is hurt
    Generation runs on past the end of an answer, or texts start with the wrong token.

    ## Example
    The author added the end of a turn to `eos_token_id` after the quants were made.

    ## Fix
    Unsafe: sets the source's id, or makes the stop token the file's end of a turn or of a message.
    """
    if not (source := compared_source(bundle)):
        return
    vocab, roles = gguf_vocab(bundle), effective_roles(source.bundle)
    reported = set()
    for role in ("bos", "eos", "unk"):
        given, wanted = vocab.declared_id(role), source.table.id_of(roles.get(f"{role}_token", ""))
        if given is not None and wanted is not None and given != wanted < len(vocab.tokens):
            reported.add(wanted)
            yield _other_role(vocab, source, role, given, wanted)
    passed = [stop for stop in _stops_of(source, vocab) if stop not in {*vocab.stop_ids, *reported}]
    if passed and vocab.declared_id("eos") is not None:
        yield _other_stops(vocab, source, passed)


def _stops_of(source: Source, vocab: Vocab) -> list[int]:
    """A list without the source's own EOS or end of a turn is the source's defect."""
    listed = [stop for setting in stop_settings(source.bundle)[:1] for stop in setting.ids]
    end = turn_end(source.bundle) if source_chat(source) else None
    if eos_id(source.bundle) not in listed and not (end and end.id in listed):
        return []
    return [stop for stop in listed if 0 <= stop < len(vocab.tokens)]


def _other_role(vocab: Vocab, source: Source, role: str, given: int, wanted: int) -> Problem:
    key, written = keys.ROLE_KEYS[role], any(f"{role}_token" in t for t in vocab.templates.values())
    matters = {
        "bos": vocab.adds_bos or written,
        "eos": vocab.adds_eos
        or wanted not in vocab.stop_ids
        or given not in vocab.matched.values(),
        "unk": vocab.model in ("t5", "bert"),
    }[role]
    summary = f"Set {key} to {wanted}, {quote(vocab.tokens[wanted])}."
    return Problem(
        vocab.file,
        (key,),
        f"{role.upper()} is {quote(vocab.tokens[given])}, but {quote(vocab.tokens[wanted])} "
        f"in {source.name}{source.staleness}",
        evidence=[Evidence(key, (given,), (wanted,))],
        fix=gguf_fix(summary, set_keys(vocab, {key: wanted}), _CHANGES, level=FixLevel.UNSAFE),
        severity=None if matters else Severity.NOTE,
        alters=LLAMA_CPP if matters else (),
    )


def _other_stops(vocab: Vocab, source: Source, passed: list[int]) -> Problem:
    values, token = vocab.stopping_also_at(passed), quote(vocab.tokens[passed[0]])
    summary = f"Make {token} end generation, as it does in the source."
    wanted, chat = sorted({*vocab.stop_ids, *passed}), source_chat(source)
    prompt = chat.renderer.text_of(ASKED, prompt=True) if chat else ""
    last_line = prompt.rpartition(QUESTION)[2].strip().rpartition("\n")[2]
    opens_a_turn = all(vocab.tokens[stop] in last_line for stop in passed)
    return Problem(
        vocab.file,
        (keys.ROLE_KEYS["eot"],),
        f"llama.cpp does not stop at {token}, where {source.name} stops{source.staleness}",
        count=len(passed),
        evidence=[Evidence(token, f"stops on {list(vocab.stop_ids)}", f"stops on {wanted}")],
        fix=gguf_fix(summary, set_keys(vocab, values), Aspect.SETTINGS) if values else None,
        advice="GGUF has no key left for it; give it to the server as a stop string.",
        severity=Severity.NOTE if opens_a_turn and not source.staleness else None,
    )

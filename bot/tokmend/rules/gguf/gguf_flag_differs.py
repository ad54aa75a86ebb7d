from collections.abc import Iterator

from tokmend.rules import Aspect, Bundle, FixLevel, Needs, Problem, Severity, rule
from tokmend.rules.gguf._common import LLAMA_CPP, gguf_fix, predicted, set_keys
from tokmend.rules.gguf._source import Source, compared_source, source_chat
from tokmend.tokenizer.formats import working_pipeline
from tokmend.tokenizer.formats.gguf import vocab as keys
from tokmend.tokenizer.formats.gguf.adapter import Gguf, gguf_vocab
from tokmend.tokenizer.formats.gguf.vocab import Vocab
from tokmend.tokenizer.framing import TEXT, flag_conflicts, framing


@rule(Severity.WARNING, FixLevel.RECOMMENDED, needs=Needs.BASE, formats=(Gguf,))
def gguf_flag_differs(bundle: Bundle) -> Iterator[Problem]:
    """A GGUF adds BOS or EOS to a text where its source does not, or the other way round.

    ## What it finds
    `add_bos_token` or `add_eos_token`, or the default that stands in for an absent one, against
    what the source's tokenizer adds. A source whose own files disagree is left alone. Adding BOS
    is only a note when the source's template starts with it, since the server then strips one.

    ## Who is hurt
    The model sees no BOS or two of them, and its answers or embeddings get worse.

    ## Example
    The source's post-processor adds `<s>`, and `tokenizer.ggml.add_bos_token` is false.

    ## Fix
    Unsafe: sets the flag.
    """
    if not (source := compared_source(bundle)):
        return
    vocab = gguf_vocab(bundle)
    if vocab.pre_name == "gemma4" or (vocab.model == "gpt2" and not vocab.pre):
        return
    if vocab.model == "bert":
        yield from _ignored_flag(vocab, source)
        return
    for role, key, given in (
        ("bos", keys.ADD_BOS, vocab.adds_bos),
        ("eos", keys.ADD_EOS, vocab.adds_eos),
    ):
        wanted = _adds(source, role, vocab.declared_id(role))
        if wanted is None or wanted == given:
            continue
        evidence = []
        if (loaded := working_pipeline(bundle)) and source.pipeline:
            evidence = [predicted(TEXT, loaded.encode(TEXT), source.pipeline.encode(TEXT))]
        in_template = role == "bos" and given and _template_writes_bos(source)
        verbs = ("does not add", "does") if wanted else ("adds", "does not")
        summary = f"Set {key} to {str(wanted).lower()}, as in the source."
        yield Problem(
            vocab.file,
            (key,),
            f"llama.cpp {verbs[0]} {role.upper()} to a text, "
            f"and {source.name} {verbs[1]}{source.staleness}",
            evidence=evidence,
            fix=gguf_fix(summary, set_keys(vocab, {key: wanted}), Aspect.FRAMING | Aspect.CHAT),
            severity=Severity.NOTE if in_template else None,
            alters=LLAMA_CPP,
        )


def _ignored_flag(vocab: Vocab, source: Source) -> Iterator[Problem]:
    if vocab.get(keys.ADD_BOS) is False and _adds(source, "bos", vocab.role_id("bos")):
        summary = f"Set {keys.ADD_BOS} to true, as in the source."
        yield Problem(
            vocab.file,
            (keys.ADD_BOS,),
            f"{keys.ADD_BOS} is false, though {source.name} adds BOS; llama.cpp adds it anyway, "
            "but a reader that obeys the flag does not",
            fix=gguf_fix(summary, set_keys(vocab, {keys.ADD_BOS: True}), Aspect.NOTHING),
        )


def _adds(source: Source, role: str, token_id: int | None) -> bool | None:
    """None if the source does not say, or adds something that the flag cannot."""
    bundle = source.bundle
    if (around := framing(bundle)) is None:
        flag = bundle.tokenizer_config.get(f"add_{role}_token")
        return flag if isinstance(flag, bool) else None
    if any(conflict.role == role for conflict in flag_conflicts(bundle)):
        return None
    added = [token_id for _, token_id in (around.before if role == "bos" else around.after)]
    return bool(added) if added in ([], [token_id]) else None


def _template_writes_bos(source: Source) -> bool:
    chat = source_chat(source)
    return bool(chat and "bos_token" in chat.template.text)

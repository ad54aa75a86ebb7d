import re
from collections.abc import Iterator

from tokmend.rules import (
    TOKENIZER,
    Aspect,
    Bundle,
    Evidence,
    Fix,
    FixLevel,
    Loaders,
    Problem,
    SetValue,
    Severity,
    quote,
    rule,
)
from tokmend.tokenizer.architecture import architecture_of
from tokmend.tokenizer.classes import class_name, effective_roles, release
from tokmend.tokenizer.formats import pipeline
from tokmend.tokenizer.framing import framing_template
from tokmend.tokenizer.model_config import model_config
from tokmend.tokenizer.steps import model_type, step_types, steps
from tokmend.tokenizer.tokens import role_tokens

_BERT_CLASSES = re.compile(r"(Bert|DistilBert|Electra|Albert|Deberta(V2)?)Tokenizer(Fast)?")
_ROBERTA_CLASSES = re.compile(r"(Roberta|XLMRoberta|Camembert|Bart|MPNet)Tokenizer(Fast)?")
_TEXT = "hello world"


@rule(Severity.WARNING, fix=FixLevel.RECOMMENDED)
def missing_post_processor(bundle: Bundle) -> Iterator[Problem]:
    """A BERT-style tokenizer has no post-processor, so encodings lack `[CLS]` and `[SEP]`.

    ## What it finds
    A `post_processor` that is null or adds nothing, where both tokens are in a WordPiece
    vocabulary or the declared class frames every text with two tokens. A null post-processor alone
    is legitimate. Static embedding models, decoders and tokenizers without a CLS role want none.

    ## Who is hurt
    Raw readers and transformers 4 leave the tokens out, so a classifier pools the first word. The
    BERT class of transformers 5 adds them, so the loaders disagree.

    ## Example
    `BertWordPieceTokenizer` saved straight after `train`, before it knew the two ids.

    ## Fix
    It adds the post-processor with the vocabulary's real ids. Every encoding gains the two
    tokens. That is recommended if the reference adds them already. Otherwise it is unsafe: a model
    that was trained without them has not seen them.
    """
    if not bundle.has(TOKENIZER) or set(step_types(bundle, "post_processor")) - {
        "TemplateProcessing"
    }:
        return
    name = class_name(bundle) or ""
    roberta = bool(_ROBERTA_CLASSES.fullmatch(name))
    if not (roberta or _BERT_CLASSES.fullmatch(name) or model_type(bundle) == "WordPiece"):
        return
    if model_config(bundle).get("model_type") == "model2vec" or not (loaded := pipeline(bundle)):
        return
    roles = role_tokens(bundle)
    usual = {
        "cls_token": "<s>" if roberta else "[CLS]",
        "sep_token": "</s>" if roberta else "[SEP]",
    }
    first, last = (
        roles[role].content if role in roles else default for role, default in usual.items()
    )
    first_id, last_id = loaded.id_of(first), loaded.id_of(last)
    ids = loaded.encode(_TEXT)
    if _has_no_cls(bundle, first, last):
        return
    if first_id is None or last_id is None or ids != loaded.encode(_TEXT, special=False):
        return
    template = framing_template((first, first_id), (last, last_id), bert=not roberta)
    yield Problem(
        TOKENIZER,
        ("post_processor",),
        f"no post-processor adds {quote(first)} and {quote(last)}, so encodings lack them",
        evidence=[Evidence(_TEXT, ids, (first_id, *ids, last_id))],
        fix=Fix(
            title=f"Put {first} and {last} around each text",
            summary=f"Add a post-processor: every encoding gains {quote(first)} (id {first_id}) "
            f"and {quote(last)} (id {last_id}).",
            edits=[SetValue(TOKENIZER, ("post_processor",), template)],
            may_change=Aspect.FRAMING,
            level=FixLevel.RECOMMENDED,
            ids_are_the_defect=True,
        ),
        alters=[Loaders("transformers")],
    )


def _has_no_cls(bundle: Bundle, first: str, last: str) -> bool:
    """Tell whether the files show that the author did without one."""
    if first == last or bundle.tokenizer_config.get("cls_token", default="") is None:
        return True
    roles = effective_roles(bundle)
    if "cls_token" not in roles and ("bos_token" in roles or "eos_token" in roles):
        return True
    # A template that uses other tokens was written on purpose.
    if any(step.get("special_tokens") for _, step in steps(bundle, "post_processor")):
        return True
    return architecture_of(bundle) in release(5).decoders

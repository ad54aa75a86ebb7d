import re
from collections.abc import Iterator

from tokmend.core.folders import TOKENIZER, TOKENIZER_CONFIG
from tokmend.core.text import listed
from tokmend.jsonedit.edits import SetValue
from tokmend.rules import Aspect, Bundle, Fix, FixLevel, Loaders, Problem, Severity, quote, rule
from tokmend.tokenizer.classes import class_name, config_text
from tokmend.tokenizer.framing import framing
from tokmend.tokenizer.model_config import has_remote_tokenizer

_PROMPT = re.compile(
    r"<\|startoftranscript\|>(<\|(?P<language>[a-z]{2,3})\|>)?"
    r"(<\|(?P<task>transcribe|translate)\|>)?(?P<untimed><\|notimestamps\|>)?"
)


@rule(Severity.WARNING, FixLevel.RECOMMENDED)
def whisper_prompt_unsaved(bundle: Bundle) -> Iterator[Problem]:
    """Whisper's language or task is in tokenizer.json alone, so transformers 5 drops it.

    ## What it finds
    A post-processor that starts each text with a language or a task, or that leaves timestamps
    on, while tokenizer_config.json has no `language`, `task` or `predict_timestamps` to match.
    transformers 4 saves a fine-tune's tokenizer so.

    ## Who is hurt
    transformers 5, and the slow class of 4, build this prompt from the config. Labels for further
    tuning or for evaluation then lack the tokens that the model was trained to write first.

    ## Example
    `<|startoftranscript|><|no|><|transcribe|><|notimestamps|>` becomes
    `<|startoftranscript|><|notimestamps|>`.

    ## Fix
    Recommended if tokenizer.json is the reference: writes the missing keys into the config.
    """
    family = (class_name(bundle) or config_text(bundle, "model_type") or "").lower()
    if not family.startswith("whisper") or has_remote_tokenizer(bundle):
        return
    frame = framing(bundle) if bundle.has(TOKENIZER) else None
    prompt = _PROMPT.fullmatch("".join(text for text, _ in frame.before)) if frame else None
    if not prompt:
        return
    saved = {
        "language": prompt["language"],
        "task": prompt["task"],
        "predict_timestamps": not prompt["untimed"],
    }
    config = bundle.tokenizer_config
    if not (lost := {key: value for key, value in saved.items() if value and not config.get(key)}):
        return
    keys = listed(list(lost))
    yield Problem(
        TOKENIZER,
        ("post_processor",),
        f"texts start with {quote(prompt[0], 80)}, but {TOKENIZER_CONFIG} has no {keys}",
        count=len(lost),
        fix=Fix(
            title="Keep Whisper's prompt under transformers 5",
            summary=f"Write {keys} into {TOKENIZER_CONFIG}; every loader then starts a text so.",
            edits=[SetValue(TOKENIZER_CONFIG, (key,), value) for key, value in lost.items()],
            may_change=Aspect.FRAMING,
            level=FixLevel.RECOMMENDED,
        ),
        alters=[Loaders("transformers", since=(5,)), Loaders("transformers", slow=True)],
        predicted=True,
    )

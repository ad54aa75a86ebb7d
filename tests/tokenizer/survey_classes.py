"""Print what the installed transformers does with each tokenizer class.

Run it with the interpreter of a transformers 4 or 5 environment that has sentencepiece, and save
the output as bot/tokmend/tokenizer/transformers4.json or transformers5.json.
"""

import base64
import contextlib
import inspect
import itertools
import json
import re
import sys
from pathlib import Path

import transformers
from transformers.models.auto import configuration_auto
from transformers.models.auto import tokenization_auto as auto

MAJOR = int(transformers.__version__.partition(".")[0])
ROLES = [f"{role}_token" for role in ("bos", "eos", "unk", "sep", "pad", "cls", "mask")]
FLAGS = ["add_bos_token", "add_eos_token", "add_prefix_space", "legacy", "do_lower_case"]
FLAGS += ["strip_accents", "tokenize_chinese_chars", "clean_up_tokenization_spaces"]
# The classes that use the vocabulary as it is, so that their ids can be predicted.
PREDICTED = ["Bert", "CLIP", "CodeGen", "CodeLlama", "Cohere", "Deberta", "DistilBert", "Gemma"]
PREDICTED += ["GPT2", "GPTNeoX", "Llama", "MPNet", "Qwen2", "Qwen3_5", "Roberta", "T5", "Whisper"]
PREDICTED += ["XLMRoberta"]
# Transformers 5 answers to these names without listing them.
UNLISTED = ["Bloom", "Electra", "LayoutLM", "Longformer", "MT5"]
GENERIC = "PreTrainedTokenizerFast"
CHARSMAP = "_spm_precompiled_charsmap"
# A character map that changes nothing. It stands for that of the repo.
IDLE_MAP = (1024).to_bytes(4, "little") + bytes(1024)


def family(name):
    generic = ("TokenizersBackend", "MistralCommonBackend", "PythonBackend", GENERIC)
    return GENERIC if name in generic else name.removesuffix("Fast")


def find(name):
    with contextlib.suppress(Exception):
        return auto.tokenizer_class_from_name(name)


def class_names():
    names = {name for name in dir(transformers) if name.endswith(("Tokenizer", "TokenizerFast"))}
    for mapped in auto.TOKENIZER_MAPPING_NAMES.values():
        names.update(filter(None, mapped if MAJOR == 4 else [mapped]))
    names |= {f"{name}Tokenizer{end}" for name in UNLISTED for end in ("", "Fast")}
    return sorted(name for name in names - {"AutoTokenizer"} if find(name))


def parameters(cls):
    """The arguments of the class and of the model classes that it extends, with their defaults."""
    owners = [each for each in reversed(cls.__mro__) if ".models." in each.__module__]
    signatures = (inspect.signature(owner.__init__).parameters for owner in owners)
    return {name: each.default for signature in signatures for name, each in signature.items()}


def describe(name, cls):
    if not hasattr(cls, "mro") or "PreTrainedTokenizerBase" not in str(cls.__mro__):
        return {}
    defaults = {key: value for key, value in parameters(cls).items() if key in ROLES + FLAGS}
    facts = {
        "fast": issubclass(cls, transformers.PreTrainedTokenizerFast),
        "defaults": {k: v for k, v in defaults.items() if isinstance(v, str | bool | None)},
    }
    if MAJOR == 4:
        facts["input_names"] = list(cls.model_input_names)
        facts["pads_left"] = cls.padding_side == "left"
        facts["obeys_flags"] = hasattr(cls, "update_post_processor")
    elif family(cls.__name__) != name:
        return {"alias_of": family(cls.__name__)}
    elif name.removesuffix("Tokenizer") in PREDICTED:
        facts["recipes"] = recipes(cls)
        facts["framing"] = cls().backend_tokenizer.encode("").tokens
    return {key: value for key, value in facts.items() if value}


def build(cls, options):
    charsmap = {CHARSMAP: IDLE_MAP if options[CHARSMAP] else None} if CHARSMAP in options else {}
    text = cls(**options | charsmap).backend_tokenizer.to_str()
    built = json.loads(text.replace(base64.b64encode(IDLE_MAP).decode(), ""))
    model = {k: v for k, v in built["model"].items() if v and k not in ("vocab", "merges")}
    if model["type"] == "Unigram":
        model["unk_id"] = built["model"]["unk_id"]
    return {key: built[key] for key in ("normalizer", "pre_tokenizer", "decoder")} | {
        "model": model
    }


def recipes(cls):
    """What the class builds for each mix of the options that matter, its defaults first."""
    choices = {}
    plain = build(cls, {})
    for name, default in parameters(cls).items():
        if isinstance(default, bool) or (default is None and name in (*FLAGS, CHARSMAP)):
            values = [False, True] if name == CHARSMAP else [default, True, False]
            if any(build(cls, {name: value}) != plain for value in values):
                choices[name] = list(dict.fromkeys(values))
    mixes = (dict(zip(choices, mix, strict=True)) for mix in itertools.product(*choices.values()))
    return [{"options": options} | build(cls, options) for options in mixes]


def model_types():
    for model_type, mapped in sorted(auto.TOKENIZER_MAPPING_NAMES.items()):
        if name := (mapped[1] or mapped[0]) if MAJOR == 4 else mapped:
            yield model_type, family(name)


def types_for(task):
    """Read from the source, because the module cannot be imported without PyTorch."""
    source = Path(auto.__file__).with_name("modeling_auto.py").read_text()
    table = source.partition(f"\nMODEL_FOR_{task}_MAPPING_NAMES =")[2].partition("\n)")[0]
    return set(re.findall(r'\(\s*"([^"]+)",', table))


def methods():
    cls = transformers.PreTrainedTokenizerFast
    return [name for name in dir(cls) if not name.startswith("_") and callable(getattr(cls, name))]


def class_files():
    found = {}
    for name in class_names():
        with contextlib.suppress(Exception):
            found.setdefault(family(name), set()).update(find(name).vocab_files_names.values())
    return ((name, sorted(files)) for name, files in found.items() if files and name != GENERIC)


def survey():
    classes = {}
    # In sorted order the fast class of a family comes last, and it is the one that loads.
    for name in class_names():
        classes[family(name)] = describe(family(name), find(name))
    classes[GENERIC] = describe(GENERIC, transformers.PreTrainedTokenizerFast)
    return {
        "version": transformers.__version__,
        "names": class_names(),
        "methods": methods(),
        "distrusted": sorted(getattr(auto, "MODELS_WITH_INCORRECT_HUB_TOKENIZER_CLASS", ())),
        "architectures": sorted(configuration_auto.CONFIG_MAPPING_NAMES),
        "decoders": sorted(types_for("CAUSAL_LM") - types_for("MASKED_LM")),
        "model_types": dict(model_types()),
        "classes": classes,
        "generic_repos": list(getattr(auto, "MODEL_IDS_TO_TOKENIZERS_BACKEND", ())),
        "files": dict(class_files()) if MAJOR == 4 else {},
    }


def one_entry_a_line(facts):
    def section(value):
        if not (value and isinstance(value, dict)):
            return json.dumps(value)
        lines = (f'  "{key}": {json.dumps(each)}' for key, each in value.items())
        return "{\n" + ",\n".join(lines) + "\n}"

    return "{" + ",\n".join(f'"{key}": {section(value)}' for key, value in facts.items()) + "}\n"


if __name__ == "__main__":
    with contextlib.redirect_stdout(sys.stderr):
        surveyed = survey()
    sys.stdout.write(one_entry_a_line(surveyed))

"""Print what the installed transformers does with each tokenizer class.

Run it with the interpreter of a transformers 4 or 5 environment that has sentencepiece, and save
the output as bot/tokmend/tokenizer/transformers4.json or transformers5.json.
"""

import contextlib
import inspect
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
# Transformers 5 answers to these names without listing them.
UNLISTED = ["Bloom", "Electra", "LayoutLM", "Longformer", "MT5"]
GENERIC = "PreTrainedTokenizerFast"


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
    return {key: value for key, value in facts.items() if value}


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

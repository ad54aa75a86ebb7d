"""Small GGUF files, converted from the cases' sound repos and written by the `gguf` package."""

import json

import gguf
import numpy as np
from sentencepiece.sentencepiece_model_pb2 import ModelProto

from tests.rules.cases import BASES
from tokmend.settings import Settings
from tokmend.targets.session import open_session

NORMAL, UNKNOWN, CONTROL, USER_DEFINED, UNUSED, BYTE = range(1, 7)
_ROLES = {
    "bos": "bos",
    "eos": "eos",
    "unk": "unknown",
    "pad": "padding",
    "sep": "seperator",
    "mask": "mask",
}


def converted(base):
    """The sound keys of a repo in tests/cases/_bases, without their `tokenizer.ggml.`."""
    folder = BASES / base
    spec, config = (
        json.loads((folder / name).read_text())
        for name in ("tokenizer.json", "tokenizer_config.json")
    )
    models = list(folder.glob("*.model"))
    keys = _from_pieces(models[0]) if models else _from_model(spec["model"])
    tokens, types = keys["tokens"], keys["token_type"]
    for added in spec["added_tokens"]:
        at = slice(added["id"], added["id"] + 1)
        tokens[at] = [added["content"]]
        if types[at] != [UNKNOWN]:
            types[at] = [CONTROL if added["special"] else USER_DEFINED]
    if "scores" in keys:
        keys["scores"] += [0.0] * (len(tokens) - len(keys["scores"]))
    if keys["model"] == "bert":
        config |= {"bos_token": "[CLS]", "sep_token": "[SEP]", "unk_token": "[UNK]"}
        config |= {"mask_token": "[MASK]"}
    for role, name in _ROLES.items():
        if token := config.get(f"{role}_token"):
            keys[f"{name}_token_id"] = tokens.index(token)
    if "chat_template" in config:
        keys["chat_template"] = config["chat_template"]
    return keys


def _from_model(model):
    tokens = sorted(model["vocab"], key=model["vocab"].get)
    keys = {"tokens": tokens, "token_type": [NORMAL] * len(tokens)}
    if "merges" not in model:
        tokens[:] = [token[2:] if token.startswith("##") else f"▁{token}" for token in tokens]
        return keys | {"model": "bert"}
    merges = [merge if isinstance(merge, str) else " ".join(merge) for merge in model["merges"]]
    return keys | {"model": "gpt2", "pre": "gpt-2", "merges": merges}


def _from_pieces(path):
    model = ModelProto.FromString(path.read_bytes())
    keys = {
        "model": "llama",
        "tokens": [piece.piece for piece in model.pieces],
        "scores": [piece.score for piece in model.pieces],
        "token_type": [piece.type for piece in model.pieces],
        "add_space_prefix": True,
    }
    if model.trainer_spec.model_type == model.trainer_spec.UNIGRAM:
        keys |= {
            "model": "t5",
            "remove_extra_whitespaces": model.normalizer_spec.remove_extra_whitespaces,
        }
        if charsmap := model.normalizer_spec.precompiled_charsmap:
            keys["precompiled_charsmap"] = charsmap
    return keys


def write_gguf(path, keys, *, rows=None, quant=0, alignment=None):
    """A value of None is left out, and a dotted key is whole. `quant` seeds the weights."""
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_file_type(quant)
    if alignment:
        writer.add_custom_alignment(alignment)
    adders = {
        str: writer.add_string,
        bool: writer.add_bool,
        int: writer.add_uint32,
        np.int32: writer.add_int32,
        list: writer.add_array,
        bytes: writer.add_array,
    }
    for key, value in keys.items():
        if value is not None:
            prefix = "tokenizer." if key.startswith("chat_template") else "tokenizer.ggml."
            adders[type(value)](
                key if "." in key.removeprefix("chat_template.") else prefix + key, value
            )
    weights = np.random.default_rng(quant).normal(size=(rows or np.size(keys.get("tokens")), 8))
    writer.add_tensor("token_embd.weight", weights.astype("f4"))
    writer.add_tensor("output_norm.weight", np.ones(8, "f4"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def read_back(path):
    """Every key's value and every tensor's bytes, as the `gguf` package reads them."""
    reader = gguf.GGUFReader(path)
    keys = {
        name: (f.types, f.contents()) for name, f in reader.fields.items() if name[:5] != "GGUF."
    }
    return keys, {tensor.name: tensor.data.tobytes() for tensor in reader.tensors}


def gguf_folder(path):
    """The folder that stands for a GGUF file, as a worker gets it."""
    with open_session(Settings()) as session:
        (folder,) = session.read(path).folders
    return folder

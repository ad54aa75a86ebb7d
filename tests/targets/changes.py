"""Small changes to a tokenizer's files, harmful and harmless, as dicts of file contents."""

import json

from tests.rules.cases import BASES
from tests.support import read_tree

CHAT = read_tree(BASES / "chat") | {"model.safetensors": b"weights 1"}
RETRAINED = {"model.safetensors": b"weights 2"}


def edited(files, name, change):
    document = json.loads(files[name])
    change(document)
    return files | {name: json.dumps(document, indent=1, ensure_ascii=False).encode()}


def saved_again(files):
    return edited(edited(files, "tokenizer.json", len), "tokenizer_config.json", len)


def swapped(files, one="Ġthe", other="Ġand"):
    def swap(document):
        vocab = document["model"]["vocab"]
        vocab[one], vocab[other] = vocab[other], vocab[one]

    return edited(files, "tokenizer.json", swap)


def lowercased(files):
    return edited(files, "tokenizer.json", lambda doc: doc.update(normalizer={"type": "Lowercase"}))


def with_token(files, token):
    def add(document):
        ids = [*document["model"]["vocab"].values(), *(t["id"] for t in document["added_tokens"])]
        entry = {"id": max(ids) + 1, "content": token, "special": False}
        document["added_tokens"].append(document["added_tokens"][0] | entry)

    files = edited(files, "tokenizer.json", add)
    return edited(files, "config.json", lambda config: config.update(vocab_size=320))


def configured(files, **settings):
    return edited(files, "tokenizer_config.json", lambda config: config.update(settings))


def template_of(files):
    return json.loads(files["tokenizer_config.json"])["chat_template"]


def reworded(files):
    return configured(files, chat_template="You are terse.\n" + template_of(files))


def without_prompt(files):
    """Has the defect `generation-prompt-ignored`."""
    return configured(files, chat_template=template_of(files).replace("add_generation_prompt", "1"))


def truncating(files):
    """Has the defect `saved-truncation`, which has nothing to do with ids."""
    saved = {"direction": "Right", "max_length": 16, "strategy": "LongestFirst", "stride": 0}
    return edited(files, "tokenizer.json", lambda document: document.update(truncation=saved))

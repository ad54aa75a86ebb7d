"""Defects to plant in a sound GGUF, each with the rule that must find it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tests.gguf.files import BYTE, CONTROL, NORMAL, UNUSED, converted, write_gguf
from tests.rules.cases import BASES
from tests.support import read_tree, write_tree


class Defect(NamedTuple):
    base: str
    # From the sound keys, those that change.
    plant: Callable[[dict], dict]
    rule: str
    # Whether it is found without the source, and whether it is then mended too.
    found_alone: bool = True
    mended_alone: bool = False

    def write(self, directory, *, source):
        """The defective file, with the tokenizer that it was converted from beside it or not."""
        keys = converted(self.base)
        keys |= self.plant(keys)
        if source:
            write_tree(directory, read_tree(BASES / self.base))
        return write_gguf(directory / "q4.gguf", keys, rows=keys.pop("rows", None))


def retyped(keys, ids, kind):
    return {"token_type": [kind if i in ids else old for i, old in enumerate(keys["token_type"])]}


def padded_over(keys, ids):
    tokens = [f"[PAD{i}]" if i in ids else token for i, token in enumerate(keys["tokens"])]
    return {"tokens": tokens} | retyped(keys, ids, UNUSED)


def without_bytes(keys):
    return padded_over(keys, [i for i, kind in enumerate(keys["token_type"]) if kind == BYTE])


def with_own_turn_end(keys):
    """No well-known text rescues this end of a turn."""
    return {
        "tokens": [token.replace("<|im_end|>", "<|over|>") for token in keys["tokens"]],
        "chat_template": keys["chat_template"].replace("<|im_end|>", "<|over|>"),
        "eos_token_id": 0,
    }


def with_hidden_tool_tags(keys):
    """A converter has typed the tags of a tool call as control tokens."""
    tags = ["<call>", "</call>"]
    calls = (
        "{% for call in message.tool_calls or [] %}<call>{{ call.function | tojson }}</call>"
        "{% endfor %}"
    )
    template = (
        "{% if tools %}{{ tools | tojson }}{% endif %}{% for message in messages %}"
        "<|im_start|>{{ message.role }}\n{{ message.content or '' }}" + calls + "<|im_end|>\n"
        "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
    )
    return {
        "tokens": [*keys["tokens"], *tags],
        "token_type": [*keys["token_type"], CONTROL, CONTROL],
        "chat_template": template,
    }


def setting(**values):
    return lambda keys: values


PRE, ROLE, SIZE = "gguf-pre-tokenizer", "gguf-role-id", "gguf-size-mismatch"
DEFECTS = {
    "pre-missing": Defect("chat", setting(pre=None), PRE),
    "pre-default": Defect("chat", setting(pre="default"), PRE),
    "pre-unknown": Defect("chat", setting(pre="no-such-name"), PRE),
    "pre-wrong": Defect("chat", setting(pre="falcon"), PRE, found_alone=False),
    "merges-missing": Defect("chat", setting(merges=None), "gguf-merges"),
    "merges-cut": Defect("chat", lambda k: {"merges": k["merges"][:2]}, "gguf-merges"),
    "marker-normal": Defect(
        "chat", lambda k: retyped(k, (1, 2), NORMAL), "gguf-token-type", mended_alone=True
    ),
    "types-missing": Defect("chat", setting(token_type=None), "gguf-token-type", mended_alone=True),
    "marker-padded-over": Defect(
        "chat", lambda k: padded_over(k, [1]), "gguf-tokens-differ", found_alone=False
    ),
    "turn-end": Defect("chat", with_own_turn_end, "turn-end-not-stop-token", mended_alone=True),
    "eos-missing": Defect("chat", setting(eos_token_id=None), ROLE, mended_alone=True),
    "eos-out-of-range": Defect("chat", setting(eos_token_id=10**6), ROLE, mended_alone=True),
    "eos-i32": Defect("chat", setting(eos_token_id=np.int32(2)), ROLE, mended_alone=True),
    "eos-ordinary": Defect("chat", setting(eos_token_id=40), "gguf-roles-differ", False),
    "bos-added-but-missing": Defect("chat", setting(add_bos_token=True), ROLE, mended_alone=True),
    "bos-not-added": Defect("llama", setting(add_bos_token=False), "gguf-flag-differs", False),
    "eos-added": Defect("llama", setting(add_eos_token=True), "gguf-flag-differs", False),
    "flag-u32": Defect("llama", setting(add_bos_token=1), "invalid-gguf", mended_alone=True),
    "space-prefix": Defect("llama", setting(add_space_prefix=False), "gguf-ids-differ", False),
    "spaces-removed": Defect(
        "unigram", setting(remove_extra_whitespaces=True), "gguf-ids-differ", False
    ),
    "scores-missing": Defect("llama", setting(scores=None), "gguf-flat-scores"),
    "bytes-missing": Defect("llama", without_bytes, "gguf-byte-tokens"),
    "labelled-llama": Defect("chat", setting(model="llama"), "gguf-byte-tokens", True, True),
    "duplicate": Defect(
        "bert", lambda k: {"tokens": [*k["tokens"][:-1], k["tokens"][-2]]}, "duplicate-token"
    ),
    "types-short": Defect("chat", lambda k: {"token_type": k["token_type"][:-3]}, SIZE, True, True),
    "scores-short": Defect("llama", lambda k: {"scores": k["scores"][:-3]}, SIZE),
    "spare-rows": Defect("llama", lambda k: {"rows": len(k["tokens"]) + 64}, SIZE, True, True),
    "template-missing": Defect("chat", setting(chat_template=None), "gguf-template-missing"),
    "template-syntax": Defect(
        "chat", lambda k: {"chat_template": k["chat_template"] + "{% if %}"}, "template-syntax"
    ),
    "template-other": Defect(
        "chat",
        lambda k: {"chat_template": "Be brief.\n" + k["chat_template"]},
        "gguf-template-differs",
        found_alone=False,
    ),
}

"""Render chats with transformers. This runs in a release's own environment, one request a line."""

import json
import sys

from tokenizers import Regex, Tokenizer, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

# One token for each character, so that the mask of tokens is a mask of the text.
characters = Tokenizer(models.WordLevel({"\0": 0}, unk_token="\0"))
characters.pre_tokenizer = pre_tokenizers.Split(Regex(r"[\s\S]"), "isolated")
tokenizer = PreTrainedTokenizerFast(tokenizer_object=characters)


def render(template, call, with_mask):
    call = call | {"chat_template": template}
    try:
        text = tokenizer.apply_chat_template(**call, tokenize=False)
        if not with_mask:
            return {"text": text}
        encoded = tokenizer.apply_chat_template(
            **call, return_dict=True, return_assistant_tokens_mask=True
        )
        return {"text": text, "mask": "".join(map(str, encoded["assistant_masks"]))}
    except Exception as error:
        return {"error": f"{type(error).__name__}: {error}"}


for line in sys.stdin:
    print(json.dumps(render(*json.loads(line))), flush=True)

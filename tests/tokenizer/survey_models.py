"""Print what the installed transformers' heads and processors require of a tokenizer.

Run it with the interpreter of a transformers 4 or 5 environment, and save the output as
bot/tokmend/tokenizer/model_needs4.json or model_needs5.json. It reads the classes' source, since
they cannot be imported without PyTorch.
"""

import ast
import contextlib
import json
import re
import sys
from pathlib import Path

import transformers
from transformers.models.auto.configuration_auto import CONFIG_MAPPING

MODELS = Path(transformers.__file__).with_name("models")
ROLES = {f"{role}_token" for role in ("bos", "eos", "unk", "sep", "pad", "cls", "mask")}
POOLS_LAST_TOKEN = re.compile(r"GenericForSequenceClassification|Cannot handle batch sizes > 1")


def table_in(module, name):
    source = (MODELS / "auto" / module).read_text()
    table = source.partition(f"\n{name} =")[2].partition("\n)")[0]
    return dict(re.findall(r'\(\s*"([^"]+)",\s*"(\w+)"', table))


def default_pad_id(model_type):
    config = CONFIG_MAPPING[model_type]()
    return getattr(config.get_text_config(), "pad_token_id", None)


def last_token_heads():
    """Yield each model type whose classifier looks for the pad id, with its default for that."""
    pooling = set()
    for path in MODELS.glob("*/modeling_*.py"):
        for block in path.read_text().split("\nclass ")[1:]:
            if POOLS_LAST_TOKEN.search(block):
                pooling.add(re.match(r"\w+", block)[0])
    heads = table_in("modeling_auto.py", "MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING_NAMES")
    for model_type, head in sorted(heads.items()):
        if head in pooling:
            yield model_type, default_pad_id(model_type)


def always_run(node):
    """Yield the nodes below one that no condition guards."""
    yield node
    if not isinstance(node, ast.If | ast.IfExp | ast.Try | ast.BoolOp):
        for child in ast.iter_child_nodes(node):
            yield from always_run(child)


def tokens_read(constructor, supplied):
    """List the named tokens that a processor's constructor takes from its tokenizer."""
    source = ast.unparse(constructor)
    names = {
        node.attr.removesuffix("_id")
        for node in always_run(constructor)
        if isinstance(node, ast.Attribute)
        and ast.unparse(node.value) in ("tokenizer", "self.tokenizer")
        and node.attr.endswith(("_token", "_token_id"))
    }
    return sorted(
        name
        for name in names - ROLES
        if not re.search(rf"tokenizer\.{name}(_id)? = |['\"]{name}['\"]: ", source)
        and not re.search(rf"\b{name}\b", supplied)
    )


def processor_tokens():
    for path in sorted(MODELS.glob("*/processing_*.py")):
        # A model's own tokenizer class may name the tokens by default.
        supplied = "".join(own.read_text() for own in path.parent.glob("tokenization_*.py"))
        for cls in ast.parse(path.read_text()).body:
            for method in cls.body if isinstance(cls, ast.ClassDef) else ():
                is_constructor = getattr(method, "name", "") == "__init__"
                if is_constructor and (names := tokens_read(method, supplied)):
                    yield cls.name, names


def one_entry_a_line(entries):
    return "{\n" + ",\n".join(f'  "{key}": {json.dumps(value)}' for key, value in entries) + "\n}"


if __name__ == "__main__":
    with contextlib.redirect_stdout(sys.stderr):
        heads, tokens = one_entry_a_line(last_token_heads()), one_entry_a_line(processor_tokens())
    print(f'{{"last_token_heads": {heads},\n"processor_tokens": {tokens}}}')

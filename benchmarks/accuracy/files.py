"""Read what a folder's own files say: who opens it, what saved it, and what its model is."""

import json
import re
from functools import cached_property

_TEXTS = (
    "Hello, world!",
    "The quick brown fox jumps over the lazy dog.",
    "I don't think it's ready, but we'll see.",
    "In 2024, prices rose by 3.5% to $1,299.99.",
    'She said: "Meet me at 10:30 (room B-12)."',
    "NASA and the EU signed a MoU in New York",
    "What is the capital of France?",
    "First line\nSecond line\n\nA new paragraph.",
    "def add(a, b):\n    return a + b\n",
    'for (int i = 0; i < n; i++) {\n\tprintf("%d", i);\n}',
    '{"name": "Ada", "tags": [1, 2, 3]}',
    "See https://example.com/docs?page=2 or write to help@example.com.",
    "Le café coûte très cher à Genève.",
    "Über größere Straßen fährt man schneller.",
    "¿Dónde está la estación?",
    "Москва является столицей России.",
    "今天天气很好，我们去公园吧。",
    "東京は日本の首都です。",
    "مرحبا بالعالم",
    "Great job 👍 see you soon 🙂",
)
_SPACING = (" a leading space", "a trailing space ", "two  spaces", "a line\n", "x =  12345 + 6")
_PAIRS = (("Where is it?", "It is in Paris."), ("One.", "Two, and three."))
PLAIN_PROBES = {"texts": _TEXTS, "spacing": _SPACING, "pairs": _PAIRS, "prompts": ()}
_SLOW_FILES = ("*.model", "*.spm", "vocab.txt", "vocab.json")


class Files:
    """One folder of the corpus: a tokenizer, or a diffusers pipeline that has one."""

    def __init__(self, root):
        self.root = root
        self._index = _read_object(root / "model_index.json")
        in_pipeline = self._index and (root / "tokenizer").is_dir()
        self.folder = root / "tokenizer" if in_pipeline else root
        self.config = _read_object(root / ("text_encoder" if in_pipeline else "") / "config.json")
        self.tokenizer_config = _read_object(self.folder / "tokenizer_config.json")

    def has(self, *patterns):
        return any(any(self.folder.glob(pattern)) for pattern in patterns)

    @property
    def named_class(self):
        in_index = self._index.get("tokenizer")
        names = (
            in_index[-1] if isinstance(in_index, list) and in_index else None,
            self.tokenizer_config.get("tokenizer_class"),
            self.config.get("tokenizer_class"),
        )
        return next((name for name in names if name and isinstance(name, str)), None)

    def consumers(self, major):
        """List the ways in which a release of transformers opens this folder."""
        applies = {
            "auto": True,
            # Version 5 ignores `use_fast`.
            "slow": major == 4 and self.has(*_SLOW_FILES),
            "named": self.named_class,
            "processor": self.has("processor_config.json", "preprocessor_config.json"),
            "sentences": self.has("sentence_bert_config.json", "modules.json"),
            "head": "ForSequenceClassification" in str(self.config.get("architectures")),
        }
        return [consumer for consumer, wanted in applies.items() if wanted]

    @cached_property
    def probes(self):
        """The texts to encode. The prompts hold the folder's first and last added tokens."""
        listed = self.tokenizer_config.get("added_tokens_decoder")
        listed = list(listed.values()) if isinstance(listed, dict) else None
        listed = listed or _read_object(self.folder / "tokenizer.json").get("added_tokens")
        entries = listed if isinstance(listed, list) else []
        roles = _read_object(self.folder / "special_tokens_map.json") | self.tokenizer_config
        named = [roles.get("eos_token"), roles.get("sep_token")]
        added = list(_read_object(self.folder / "added_tokens.json"))[:1]
        found = (
            entry.get("content") if isinstance(entry, dict) else entry
            for entry in (*named, *entries[:1], *entries[-2:], *added)
        )
        tokens = dict.fromkeys(token for token in found if isinstance(token, str) and token.strip())
        prompts = [form.format(token) for token in tokens for form in ("Hi{}you", "Hi {} you")]
        return PLAIN_PROBES | {"prompts": prompts}

    @property
    def rows(self):
        """The size of the text's embedding table, if config.json gives it."""
        if "CTC" in str(self.config.get("architectures")):
            return None
        rows = self.config.get("vocab_size")
        return rows if isinstance(rows, int) else None

    @property
    def is_causal(self):
        architectures = str(self.config.get("architectures"))
        adapter = _read_object(self.folder / "adapter_config.json")
        is_decoder = "ForCausalLM" in architectures or "LMHeadModel" in architectures
        return is_decoder or adapter.get("task_type") == "CAUSAL_LM"

    @property
    def dialect(self):
        """The major version of transformers that wrote the tokenizer's files, if they show one."""
        config = self.tokenizer_config
        has_map = self.has("special_tokens_map.json")
        if "backend" in config or "is_local" in config:
            # Version 4 keeps these keys when it saves again, and adds its own file and key.
            if not has_map:
                return 5
            return 4 if "added_tokens_decoder" in config else None
        if isinstance(config.get("extra_special_tokens"), list):
            return None if has_map else 5
        keys_of_4 = {"added_tokens_decoder", "special_tokens_map_file"}
        return 4 if has_map or keys_of_4 & config.keys() else None

    @property
    def stamp(self):
        """The major and minor version of transformers that last saved config.json."""
        found = re.match(r"(\d+)\.(\d+)", str(self.config.get("transformers_version")))
        return (int(found[1]), int(found[2])) if found else None


def _read_object(path):
    try:
        data = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError):
        return {}
    return data if isinstance(data, dict) else {}

"""What each name in `tokenizer.ggml.pre` makes llama.cpp do, as of build 9222."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

DEFAULT = "default"

_CONTRACTIONS = r"(?:'[sS]|'[tT]|'[rR][eE]|'[vV][eE]|'[mM]|'[lL][lL]|'[dD])"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_SIGNS = r" ?[^\s\p{L}\p{N}]+"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_DIGIT, _THREE_DIGITS = r"\p{N}", r"\p{N}{1,3}"
_GPT2 = rf"'s|'t|'re|'ve|'m|'ll|'d| ?\p{{L}}+| ?\p{{N}}+|{_SIGNS}|\s+(?!\S)"
_BLOOM = r" ?[^(\s|.,!?…。，、।۔،)]+"
_LINES = r"[^\n]+|\n+"
# llama.cpp tells the cases apart in ASCII only.
_UPPER, _LOWER = r"[\p{L}&&[^a-z]]", r"[\p{L}&&[^A-Z]]"


def _gpt4(digits: str, letters: str = r"\p{L}", signs: str = _SIGNS + r"[\r\n]*") -> str:
    return f"{_CONTRACTIONS}|{_LEAD}{letters}+|{digits}|{signs}|{_SPACES}"


def _by_case(digits: str, suffix: str = "") -> str:
    words = f"{_LEAD}{_UPPER}*{_LOWER}+{suffix}|{_LEAD}{_UPPER}+{_LOWER}*{suffix}"
    return rf"{words}|{digits}|{_SIGNS}[\r\n/]*|{_SPACES}"


@dataclass(frozen=True)
class PreTokenizer:
    # Each pattern splits the pieces that the one before it left. Empty when tokmend has none.
    patterns: tuple[str, ...] = ()
    # A word that is a token is taken whole, whatever the merges make of it.
    whole_words: bool = False
    # The default of `add_bos_token`.
    adds_bos: bool = False
    # False for the sentencepiece manner: `▁` for a space, and `<0xNN>` for other bytes.
    byte_level: bool = True

    def splitter(self) -> Callable[[str], list[str]]:
        return _splitter(self.patterns)


@cache
def _splitter(patterns: tuple[str, ...]) -> Callable[[str], list[str]]:
    from tokenizers import Regex, pre_tokenizers

    steps = pre_tokenizers.Sequence([pre_tokenizers.Split(Regex(p), "isolated") for p in patterns])
    return lambda text: [word for word, _ in steps.pre_tokenize_str(text)]


# Names that mean the same are together, the usual one first.
_FAMILIES = {
    "llama-bpe llama3 llama-v3 falcon3 falcon-h1 midm-2.0 lfm2 jina-v5-nano": PreTokenizer(
        (_gpt4(_THREE_DIGITS),), whole_words=True, adds_bos=True
    ),
    "dbrx smaug-bpe glm4 chatglm-bpe": PreTokenizer((_gpt4(_THREE_DIGITS),)),
    "qwen2 deepseek-r1-qwen stablelm2 megrez hunyuan kormo f2llmv2 solar-open grok-2": PreTokenizer(
        (_gpt4(_DIGIT),)
    ),
    "qwen35": PreTokenizer((_gpt4(_DIGIT, r"[\p{L}\p{M}]", r" ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*"),)),
    "gpt-2 phi-2 roberta-bpe modern-bert mpt olmo jais trillion granite-docling gigachat mellum "
    "exaone4 a.x-4.0 jina-es jina-de jina-v1-en jina-v2-es jina-v2-de jina-v2-code": PreTokenizer(
        (_GPT2,)
    ),
    "smollm starcoder refact command-r codeshell exaone minerva-7b": PreTokenizer((_DIGIT, _GPT2)),
    "tekken": PreTokenizer((_by_case(_DIGIT),), whole_words=True, adds_bos=True),
    "gpt-4o llama4 kanana2 minimax-m2": PreTokenizer(
        (_by_case(_THREE_DIGITS, f"{_CONTRACTIONS}?"),)
    ),
    "deepseek-v3 hunyuan-dense joyai-llm": PreTokenizer(
        (
            _THREE_DIGITS,
            "[\u4e00-\u9fa5\u3040-\u30ff]+",
            r"[!-/:-@\[-`{-~][A-Za-z]+|(?:~|[^\r\n\p{L}\p{P}\p{S}])?[\p{L}\p{M}]+"
            # llama.cpp does not count the tilde among the symbols.
            rf"| ?[\p{{P}}\p{{S}}&&[^~]]+[\r\n]*|{_SPACES}",
        )
    ),
    "deepseek-coder": PreTokenizer(
        (r"[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", "[\u0800-\u9fa5\uac00-\ud7ff&&\\S]+", _DIGIT)
    ),
    "falcon": PreTokenizer((r"[\p{P}$+<=>^~|`]+", _GPT2, "[0-9]{3}")),
    "seed-coder": PreTokenizer((_gpt4(_DIGIT, signs=_SIGNS),)),
    "bailingmoe bailingmoe2 llada-moe": PreTokenizer((_gpt4(_DIGIT),)),
    "bloom poro-chat gpt3-finnish": PreTokenizer((_BLOOM,)),
    "viking": PreTokenizer((_BLOOM, _DIGIT)),
    "gemma4 sarvam-moe": PreTokenizer((_LINES,), byte_level=False),
    DEFAULT: PreTokenizer((r"[\p{P}$+<=>^~|]+", _GPT2, r"\p{N}+", "[0-9]{3}")),
    # tokmend does not encode with the rest. Some have changed their meaning, or are newer.
    "pixtral tekken-num3 nemotron-3.5-embed": PreTokenizer(whole_words=True, adds_bos=True),
    "chameleon": PreTokenizer(adds_bos=True),
    "kimi-k2 youtu minicpm5 glm5 inkling2 granite-embed-multi-97m": PreTokenizer(whole_words=True),
    "mmbert domyn-small soprano whitespace granite-embed-multi-311m": PreTokenizer(
        byte_level=False
    ),
    "deepseek-llm jais-2 exaone-moe tiny_aya cohere2moe superbpe afmoe laguna flint spark2_5 raon "
    "domyn-edge hy_v4 ufakzeka k2-horizon zonos3 mellum2 talkie": PreTokenizer(),
}

PRE_TOKENIZERS = {name: pre for names, pre in _FAMILIES.items() for name in names.split()}
# One name for each way to split a byte-level vocabulary's text that tokmend can follow.
CANDIDATES = tuple(
    names.split()[0] for names, pre in _FAMILIES.items() if pre.patterns and pre.byte_level
)

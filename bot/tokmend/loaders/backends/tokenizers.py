"""tokenizers 0.13 to 1.0, on tokenizer.json alone."""

from typing import Any

from tokmend.core.folders import TOKENIZER
from tokmend.core.loaders import Runtime
from tokmend.loaders.answers import NotApplicableError
from tokmend.loaders.probe import PAIR, PAIR_TEXTS, Driver, Json, Traits, without_dropout
from tokmend.loaders.probed import ProbedBackend
from tokmend.tokenizer.bundle import Bundle


class TokenizersDriver(Driver):
    @staticmethod
    def start() -> None:
        import tokenizers

        if hasattr(tokenizers, "set_max_threads"):
            tokenizers.set_max_threads(1)

    def __init__(self, path: str) -> None:
        from tokenizers import Tokenizer

        native: Any = Tokenizer.from_file(path)
        keys = ("truncation", "padding")
        self.saved = {key: " ".join(str(getattr(native, key)).split()) for key in keys}
        self.compiled = hasattr(native, "compile")  # From 1.0 on.
        if self.compiled:
            native.truncation = native.padding = None
        else:
            native.no_truncation()
            native.no_padding()
        self.random = not self.compiled and without_dropout(native)
        self.native = native.compile() if self.compiled else native

    def identity(self) -> Json:
        return {"fast": True, "random": self.random}

    def encode(self, text: str, special: bool) -> Any:
        return self.native.encode(text, add_special_tokens=special).ids

    def decode(self, ids: list[int], skip_special: bool) -> Any:
        return self.native.decode(ids, skip_special_tokens=skip_special)

    def token(self, token_id: int) -> Any:
        return self.native.id_to_token(token_id)

    def spans(self, text: str) -> Any:
        return getattr(self.native.encode(text), "offsets", None)

    def traits(self) -> Traits:
        pair = [PAIR_TEXTS] if self.compiled else PAIR_TEXTS
        return {
            "vocab_size": lambda: self.native.get_vocab_size(with_added_tokens=False),
            "len(tokenizer)": self.native.get_vocab_size,
            PAIR: lambda: self.native.encode(*pair).ids,
            "truncation": lambda: self.saved["truncation"],
            "padding": lambda: self.saved["padding"],
        }


class Tokenizers(ProbedBackend):
    name = library = "tokenizers"
    example, oldest = "0.19.1", (0, 13)
    driver = TokenizersDriver

    def files(self, bundle: Bundle, runtime: Runtime) -> list[str]:
        if not bundle.has(TOKENIZER):
            raise NotApplicableError(f"there is no {TOKENIZER}")
        return [TOKENIZER]


BACKENDS = [Tokenizers()]

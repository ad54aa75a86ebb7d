"""tiktoken, on a folder's table and the split pattern that its code states."""

from typing import Any

from tokmend.core.errors import RefusedError
from tokmend.core.loaders import TRANSFORMERS, Runtime
from tokmend.loaders.answers import NotApplicableError
from tokmend.loaders.backend import Spec
from tokmend.loaders.matching import BareMatching
from tokmend.loaders.probe import Driver, Json, Traits
from tokmend.loaders.probed import ProbedBackend, with_packages_of
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.formats import main_format
from tokmend.tokenizer.formats.tiktoken import Tiktoken


class TiktokenDriver(Driver):
    @staticmethod
    def start() -> None:
        import tiktoken.load  # noqa: F401

    def __init__(self, path: str, pattern: str) -> None:
        from tiktoken import Encoding
        from tiktoken.load import load_tiktoken_bpe

        ranks = load_tiktoken_bpe(path)
        self.native = Encoding("repo", pat_str=pattern, mergeable_ranks=ranks, special_tokens={})

    def encode(self, text: str, special: bool) -> Any:
        return self.native.encode_ordinary(text)

    def decode(self, ids: list[int], skip_special: bool) -> Any:
        return self.native.decode(ids)

    def token(self, token_id: int) -> Any:
        return self.native.decode_single_token_bytes(token_id).decode(errors="backslashreplace")

    def spans(self, text: str) -> Any:
        return None

    def traits(self) -> Traits:
        return {"vocab_size": lambda: self.native.n_vocab}


class TiktokenBackend(ProbedBackend):
    name = library = "tiktoken"
    example = default_release = "0.14.0"
    # Earlier releases need another package to read a local file.
    oldest = (0, 12)
    matching = BareMatching()
    driver = TiktokenDriver

    def requirements(self, spec: Spec) -> list[str]:
        return [f"{self.library}=={spec.release}"]

    def is_needed_by(self, bundle: Bundle) -> bool:
        return isinstance(main_format(bundle), Tiktoken)

    def extend(self, other: Runtime, own: Runtime) -> Runtime:
        return with_packages_of(other, own) if TRANSFORMERS.covers(other) else other

    def files(self, bundle: Bundle, runtime: Runtime) -> list[str]:
        if not (tables := Tiktoken.files(bundle)):
            raise NotApplicableError("there is no tiktoken table")
        _pattern(bundle, tables[0])
        return tables[:1]

    def options(self, bundle: Bundle, runtime: Runtime, names: list[str]) -> Json:
        return super().options(bundle, runtime, names) | {"pattern": _pattern(bundle, names[0])}


def _pattern(bundle: Bundle, table: str) -> str:
    try:
        return Tiktoken(bundle, table).split_pattern()
    except RefusedError as error:
        raise NotApplicableError(str(error)) from None


BACKENDS = [TiktokenBackend()]

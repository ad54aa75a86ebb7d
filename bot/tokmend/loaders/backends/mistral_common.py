"""mistral-common, Mistral's own library, on tekken.json or tokenizer.model.v3 and its like."""

from typing import Any

from tokmend.core.loaders import TRANSFORMERS, Runtime
from tokmend.loaders.answers import NotApplicableError
from tokmend.loaders.backend import Spec
from tokmend.loaders.matching import BareMatching
from tokmend.loaders.probe import Driver, Json, Traits
from tokmend.loaders.probed import ProbedBackend, with_packages_of
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.formats import main_format
from tokmend.tokenizer.formats.mistral_model import MistralModel
from tokmend.tokenizer.formats.tekken import Tekken


class MistralDriver(Driver):
    @staticmethod
    def start() -> None:
        import mistral_common.tokens.tokenizers.mistral  # noqa: F401

    def __init__(self, path: str) -> None:
        from mistral_common.tokens.tokenizers.mistral import MistralTokenizer

        self.native = MistralTokenizer.from_file(path)
        self.text = self.native.instruct_tokenizer.tokenizer

    def encode(self, text: str, special: bool) -> Any:
        return self.text.encode(text, bos=special, eos=False)

    def decode(self, ids: list[int], skip_special: bool) -> Any:
        from mistral_common.tokens.tokenizers.base import SpecialTokenPolicy

        has_special = not skip_special and any(map(self.text.is_special, ids))
        policy = SpecialTokenPolicy.KEEP if has_special else SpecialTokenPolicy.IGNORE
        return self.text.decode(ids, policy)

    def token(self, token_id: int) -> Any:
        return self.text.id_to_piece(token_id)

    def spans(self, text: str) -> Any:
        return None

    def traits(self) -> Traits:
        return {
            "vocab_size": lambda: self.text.n_words,
            "bos_token_id": lambda: self.text.bos_id,
            "eos_token_id": lambda: self.text.eos_id,
        }

    def usage(self, **settings: Any) -> Json | None:
        """Encode the chat in `messages`, if there is one."""
        from mistral_common.protocol.instruct.request import ChatCompletionRequest

        if "messages" not in settings:
            return None
        request = ChatCompletionRequest.from_openai(**settings)
        return {"chat": self.native.encode_chat_completion(request).tokens}


class MistralCommon(ProbedBackend):
    name = library = "mistral-common"
    example = default_release = "1.13.1"
    oldest = (1, 9)
    matching = BareMatching()
    driver = MistralDriver
    # It reads a large JSON file in Python.
    cpu_factor = 4

    def requirements(self, spec: Spec) -> list[str]:
        return [f"{self.library}=={spec.release}", "sentencepiece"]

    def is_needed_by(self, bundle: Bundle) -> bool:
        return bool(Tekken.files(bundle)) or isinstance(main_format(bundle), MistralModel)

    def extend(self, other: Runtime, own: Runtime) -> Runtime:
        return with_packages_of(other, own) if TRANSFORMERS.covers(other) else other

    def files(self, bundle: Bundle, runtime: Runtime) -> list[str]:
        if not (names := [*Tekken.files(bundle), *MistralModel.files(bundle)]):
            raise NotApplicableError(
                "there is no tekken.json, nor a tokenizer.model.v3 or its like"
            )
        return names[:1]


BACKENDS = [MistralCommon()]

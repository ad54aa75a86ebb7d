"""Read from a folder's files what saved its tokenizer, and strike out the loaders that did not."""

from collections.abc import Callable, Sequence

from msgspec import Struct

from tokmend.core.folders import TOKENIZER
from tokmend.core.loaders import TRANSFORMERS, Consumer, Runtime, Version, parse_version
from tokmend.loaders.consumers import OLDER_RELEASE
from tokmend.tokenizer.bundle import Bundle, UnreadableError, derived
from tokmend.tokenizer.classes import V5_GENERIC_NAMES, pipeline_class

# From this release on, version 4 rewrites steps of tokenizer.json. OLDER_RELEASE stands for the
# releases before it.
_FIRST_TO_REWRITE = (4, 48)


class SavedBy(Struct, frozen=True, kw_only=True):
    # The spec of the loader that the user named. It overrides the files.
    asked: str | None = None
    # The major version of transformers in whose dialect the tokenizer's files are.
    major: int | None = None
    # The version that the model's configs are stamped with, if it is of that major.
    release: Version | None = None
    # Version 4 saved no tokenizer.json, which only its slow tokenizers do.
    slow: bool = False
    # The class with which a diffusers pipeline loads the tokenizer.
    pipeline_class: str | None = None

    @property
    def allows_older_release(self) -> bool:
        """Whether an older release of version 4 may have trained the model."""
        is_newer = self.release is not None and self.release >= _FIRST_TO_REWRITE
        return not (self.asked or self.major == 5 or self.slow or is_newer)

    def candidates(self, working: Sequence[Runtime]) -> list[Runtime]:
        """Return those of the consumers that load the files which could have trained the model."""
        if asked := [consumer for consumer in working if consumer.spec == self.asked]:
            return asked
        left = list(filter(self._can_train, working))

        def keep(fits: Callable[[Runtime], bool]) -> None:
            # Evidence that would leave nobody is about a loader that no longer loads the files.
            left[:] = list(filter(fits, left)) or left

        if self.major and not self.asked:
            keep(
                lambda consumer: TRANSFORMERS.covers(consumer) and consumer.version[0] == self.major
            )
            keep(lambda consumer: consumer.slow == self.slow or bool(consumer.class_name))
            if self.major == 4 and self.release and not self.slow:
                is_old = self.release < _FIRST_TO_REWRITE
                keep(lambda consumer: (consumer.version < _FIRST_TO_REWRITE) == is_old)
        return left

    def _can_train(self, consumer: Runtime) -> bool:
        """Wrappers, and a class that is called directly, get their ids from one of the others."""
        if consumer.consumer is Consumer.NAMED_CLASS:
            return consumer.class_name == self.pipeline_class
        if consumer.spec == OLDER_RELEASE:
            return self.allows_older_release
        return consumer.consumer in (Consumer.AUTO, Consumer.SLOW, Consumer.FILE)


@derived
def saved_by(bundle: Bundle) -> SavedBy:
    """Gather the evidence. No loader is run."""
    # Whatever saved a quant did not train it, so only its source's files count.
    trained = bundle.base if bundle.is_converted else bundle
    stamps = _stamps(trained) if trained else []
    major = _dialect(trained, {stamp[0] for stamp in stamps}) if trained else None
    # Every merge or quantization stamps a model anew, so a stamp says nothing by itself.
    agreeing = stamps if all(stamp[0] == major for stamp in stamps) else []
    try:
        named_class = pipeline_class(bundle)
    except UnreadableError:
        named_class = None
    return SavedBy(
        asked=bundle.options.reference,
        major=major,
        release=min(agreeing, default=None),
        slow=bool(trained and major == 4 and not trained.has(TOKENIZER)),
        pipeline_class=named_class,
    )


def _stamps(bundle: Bundle) -> list[Version]:
    configs = (file for file in (bundle.config, bundle.generation_config) if file.readable)
    written = (file.get("transformers_version") for file in configs)
    versions = (parse_version(text) for text in written if isinstance(text, str))
    # The tokenizers of earlier versions became those of 4.
    return [max(version[:3], (4, 0)) for version in versions if version]


def _dialect(bundle: Bundle, stamped_majors: set[int]) -> int | None:
    config, has_map = bundle.tokenizer_config, bundle.special_tokens_map.exists
    if not config.readable:
        return 4 if has_map and not config.exists else None
    if config.has("backend") or config.has("is_local"):
        if not (has_map and config.has("added_tokens_decoder")):
            return 5
        # Version 4 keeps those keys when it saves again. Both versions have had these files, and
        # a stamp of 5 says that 4 may not have been the one to train.
        return None if 5 in stamped_majors else 4
    extra_tokens = config.get("extra_special_tokens")
    of_5 = isinstance(extra_tokens, list) or config.get("tokenizer_class") in V5_GENERIC_NAMES
    keys_of_4 = ("added_tokens_decoder", "special_tokens_map_file")
    of_4 = has_map or extra_tokens == {} or any(map(config.has, keys_of_4))
    if of_4 == of_5:
        return None
    return 4 if of_4 else 5

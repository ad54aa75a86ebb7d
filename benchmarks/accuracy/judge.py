"""Judge folders with real loaders. Nothing here shares code with tokmend."""

from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

from benchmarks.accuracy.files import Files

PINS = ("4.57.6", "5.27.1")
# It stands for the releases before 4.48, which leave a pre-tokenizer's prefix space alone.
OLDER, _FIRST_UNLIKE_OLDER = "4.44.2", (4, 48)
_NOT_THE_FOLDERS_FAULT = ("trust_remote_code", "ImportError", "ModuleNotFoundError")


class Consumer(NamedTuple):
    """One way of opening a folder: `auto`, `slow`, `named` and so on, in one release."""

    way: str
    release: str = ""

    def __str__(self):
        return f"{self.way} {self.release}".strip()

    @property
    def major(self):
        return int(self.release.partition(".")[0] or 0)


# tokenizer.json alone, under the tokenizers library.
RAW = Consumer("raw")
AUTO = tuple(Consumer("auto", release) for release in PINS)


@dataclass(frozen=True)
class Judgement:
    files: Files
    # What observe.py gave for each consumer.
    seen: dict[Consumer, dict]

    @property
    def working(self):
        return {consumer: seen for consumer, seen in self.seen.items() if "ids" in seen}

    @property
    def judged(self):
        """False for a folder that needs its own code, or a further package."""
        errors = [self.seen[consumer].get("error", "") for consumer in AUTO]
        return not any(sign in error for error in errors for sign in _NOT_THE_FOLDERS_FAULT)

    @property
    def broken(self):
        return self.judged and bool(self.symptoms)

    @property
    def symptoms(self):
        """Map each symptom on ordinary text to the consumers that show it and to its extent."""
        main = {consumer: self.seen[consumer] for consumer in (RAW, *AUTO) if consumer in self.seen}
        working = {consumer: seen for consumer, seen in main.items() if "ids" in seen}
        found = {
            f"{seen['failure']}:{consumer}": Symptom((consumer,), seen["error"])
            for consumer, seen in main.items()
            if consumer not in working
        }
        for one, other in combinations(working, 2):
            first, second = working[one]["ids"], working[other]["ids"]
            if differing := _count_differing(first["bare text"], second["bare text"]):
                found[f"ids:{one}/{other}"] = Symptom((one, other), differing)
            elif differing := _count_differing(first["text"], second["text"]):
                found[f"specials:{one}/{other}"] = Symptom((one, other), differing)
        if random := tuple(consumer for consumer, seen in working.items() if seen["random"]):
            found["random-ids"] = Symptom(random, 1)
        beyond = tuple(
            consumer
            for consumer, seen in working.items()
            if any(map(self.lacks_a_row, seen["ids"]["text"]))
        )
        return found | ({"beyond-vocab": Symptom(beyond, 1)} if beyond else {})

    @property
    def lesser_symptoms(self):
        """List what differs between the default loaders on a chat, a pair or a padded batch."""
        working = [self.working[consumer] for consumer in (RAW, *AUTO) if consumer in self.working]
        answers = {
            "chat": {str(ids) for seen in working for ids in seen["ids"]["chat"] if ids},
            "pair": {str(seen["ids"]["pair"]) for seen in working if "class" in seen},
            "padding side": {seen["padding side"] for seen in working if "class" in seen},
        }
        return [name for name, distinct in answers.items() if len(distinct) > 1]

    def lacks_a_row(self, ids):
        return self.files.rows is not None and max(ids, default=0) >= self.files.rows

    @property
    def candidates(self):
        """List the consumers that could have trained the model, by the evidence in the files."""
        left = [consumer for consumer in self.working if consumer.way in _TRAINING_WAYS]

        def keep(fits):
            # Evidence that would leave nobody is about a loader that no longer works.
            left[:] = list(filter(fits, left)) or left

        dialect, stamp = self.files.dialect, self.files.stamp
        if dialect:
            keep(lambda consumer: consumer.major == dialect)
        if dialect == 4 and not self.files.has("tokenizer.json"):
            keep(lambda consumer: not self.seen[consumer].get("class", "Fast").endswith("Fast"))
        if dialect == 4 and stamp and stamp[0] == 4:
            keep(lambda consumer: (consumer.release == OLDER) == (stamp < _FIRST_UNLIKE_OLDER))
        return left


# The others are wrappers around one of these.
_TRAINING_WAYS = ("auto", "slow", "named", "raw")


class Symptom(NamedTuple):
    consumers: tuple[Consumer, ...]
    # The error of a failure, or the number of texts that differ.
    extent: str | int


def judge(releases, root, *, like=None, older=False, every_consumer=True):
    """Observe a folder. A changed copy is asked the same questions as the judgement `like`."""
    files = Files(root)
    probes = (like.files if like else files).probes
    readable = [path for path in files.folder.rglob("*") if path.is_file()]
    seen = {}
    for release in (*PINS, OLDER) if older else PINS:
        ways = files.consumers(Consumer("", release).major) if every_consumer else ["auto"]
        request = {"consumers": ways, "class": files.named_class, "probes": probes}
        answers = releases.observe(release, files.folder, readable, request)
        seen |= {Consumer(way, release): answer for way, answer in answers.items()}
    if (path := files.folder / "tokenizer.json").exists():
        chat = next(filter(None, (seen[consumer].get("chat") for consumer in AUTO)), None)
        request = {"consumers": ["raw"], "probes": probes | {"chat": chat}}
        seen[RAW] = releases.observe(PINS[-1], files.folder, [path], request)["raw"]
    return Judgement(files, seen)


def _count_differing(first, second):
    return sum(one != other for one, other in zip(first, second, strict=True))

"""What a review found and did, as data, text and JSON."""

from collections import Counter
from collections.abc import Iterator

import msgspec
from msgspec import Struct

from tokmend.core.changes import ChangeResult
from tokmend.core.findings import Severity, reaches
from tokmend.core.text import counted, printable, shorten
from tokmend.publish.commenting import CommentAction, CommentOutcome
from tokmend.report.check_json import dump, target_json
from tokmend.report.check_text import check_text
from tokmend.store.reviews import Verdict

_LONGEST_TITLE = 80


class Review(ChangeResult, frozen=True, kw_only=True):
    """What a pull request, or a push, introduces and cures."""

    verdict: Verdict
    repo: str
    # These four are None for a push, and for a repo or an owner that could not be listed.
    number: int | None = None
    url: str | None = None
    title: str | None = None
    author: str | None = None
    # None where there is no comment and no need of one.
    comment: CommentOutcome | None = None

    @property
    def failed(self) -> bool:
        """Whether it could not be checked, or its comment could not be written."""
        unwritten = self.comment is not None and self.comment.action is CommentAction.FAILED
        return unwritten or self.verdict is Verdict.NOT_CHECKED

    def brief(self) -> dict[str, object]:
        """Return the fields for a log, which quote nothing from the repo's files."""
        return {
            "repo": self.repo,
            "url": self.url,
            "verdict": self.verdict,
            "rules": sorted({finding.rule for finding in self.findings}),
            "comment": self.comment and self.comment.action,
            "reason": self.reason or (self.comment and self.comment.reason),
        }

    def line(self) -> str:
        words = [f"{self.verdict:<11} {self.url or self.target}"]
        if self.title is not None:
            words.append(f'"{shorten(self.title, _LONGEST_TITLE)}" by {self.author}')
        if self.reason:
            words.append(f"({self.reason})")
        if comment := self.comment:
            gate = f" [{comment.gate}] {comment.reason}" if comment.gate else ""
            words.append(f"({comment.action}{gate})")
        return printable(" ".join(words))


class ReviewResult(Struct, frozen=True, kw_only=True):
    reviews: tuple[Review, ...] = ()
    # The pull requests and pushes that touch no file that tokmend reads.
    unrelated: tuple[str, ...] = ()
    # Why an event asked for nothing, if it did.
    ignored: str | None = None
    # True when it ended before it had read or written everything. The same call carries on.
    stopped: bool = False

    @property
    def failed(self) -> bool:
        return any(review.failed for review in self.reviews)

    def reaches(self, threshold: Severity) -> bool:
        return any(reaches(review.findings, threshold) for review in self.reviews)

    def summary(self) -> str:
        """Count the verdicts and comments, as in `1 harmful, 2 harmless; 1 commented`."""
        verdicts = Counter[str](review.verdict for review in self.reviews)
        verdicts[Verdict.UNRELATED] += len(self.unrelated)
        actions = Counter[str](review.comment.action for review in self.reviews if review.comment)
        parts = [
            ", ".join(f"{count:,} {name.replace('-', ' ')}" for name, count in (+counts).items())
            for counts in (verdicts, actions)
        ]
        return "; ".join(filter(None, parts)) or "nothing to review"

    def as_text(self, *, notes: bool = False) -> str:
        return "\n".join(self._lines(notes))

    def as_json(self) -> str:
        own = Review.__struct_fields__[len(ChangeResult.__struct_fields__) :]
        targets = [
            target_json(review) | {name: msgspec.to_builtins(getattr(review, name)) for name in own}
            for review in self.reviews
        ]
        rest = {"unrelated": self.unrelated, "ignored": self.ignored, "stopped": self.stopped}
        return dump({"targets": targets, **rest})

    def _lines(self, notes: bool) -> Iterator[str]:
        if self.ignored:
            yield printable(f"Nothing to review: {self.ignored}.")
            return
        if self.reviews:
            yield check_text(self.reviews, notes=notes)
            yield ""
        for review in self.reviews:
            previews = CommentAction.WOULD_COMMENT, CommentAction.WOULD_UPDATE
            if review.comment and review.comment.action in previews:
                yield printable(f"=== The comment for {review.url} ===")
                yield f"{review.comment.text}\n"
        yield from (review.line() for review in self.reviews)
        if self.unrelated:
            yield f"Passed over {counted(len(self.unrelated), 'change')} to other files."
        if not (self.reviews or self.unrelated):
            yield "There is no open pull request to review."
        if self.stopped:
            yield "Stopped early; the same command carries on."

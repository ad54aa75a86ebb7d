"""The hidden lines by which tokmend knows its own pull requests, withdrawals and reviews.

Released markers stay on the Hub for ever, so a field may be added but never changed.
"""

import re
from collections.abc import Iterable
from contextlib import suppress

import msgspec
from msgspec import Struct

from tokmend.hub.threads import Thread, ThreadEvent
from tokmend.rules.registry import all_rules
from tokmend.store.pull_records import UNKNOWN_RULES, VerifiedWith, Withdrawal

# Besides its own account's pull requests, tokmend reads those with a title that ends so.
TITLE_SUFFIX = " (tokmend)"
# In 0.1.0, a title was this and the rules' names.
_OLD_TITLE = "Fix tokenizer: "
UNKNOWN_NONCE = "unknown"
# The digest of a review comment which says that nothing is wrong any more.
MENDED = "mended"

_LINE = re.compile(r"^<!-- tokmend:([a-z]+)((?: [a-z]+=[\w.,-]*)*) -->[ \t\r]*$", re.M | re.A)
_ADDED_COMMIT = re.compile(r".* \[tokmend:((?: [a-z0-9-]+)*)\]")


class Marker(Struct, frozen=True, kw_only=True):
    """Enough to rebuild a pull request's record. The fields are those of `Pull`."""

    nonce: str
    # A marker that names another account than the pull request's author is a copy.
    author: str
    rules: tuple[str, ...] = ()
    unsafe_rules: tuple[str, ...] = ()
    basis: str = ""
    edits: str = ""
    options: VerifiedWith | None = None
    request: str = ""
    digest: str = ""

    def line(self) -> str:
        return _line(
            "change" if self.request else "fix",
            nonce=self.nonce,
            by=self.author,
            rules=",".join(self.rules),
            unsafe=",".join(self.unsafe_rules),
            basis=self.basis,
            edits=self.edits,
            options=msgspec.msgpack.encode(self.options).hex(),
            request=self.request,
            digest=self.digest,
        )


def marker_of(thread: Thread) -> Marker | None:
    """Return the description's marker, or its renewal in the last comment on an added commit."""
    if (marker := read_marker(_description(thread))) is None:
        return None
    own = (e for e in reversed(thread.events) if (e.kind, e.author) == ("comment", thread.author))
    markers = filter(None, (read_marker(comment.text) for comment in own))
    return next(renewed for renewed in markers if renewed.nonce == marker.nonce)


def read_marker(text: str) -> Marker | None:
    fields = _fields("fix", text)
    if not fields and (fields := _fields("change", text)):
        # In 0.1.0, a rename's marker had the digest alone.
        fields = dict.fromkeys(("nonce", "request"), fields.get("digest", "")) | fields
    if not fields.get("nonce"):
        return None
    options = None
    with suppress(ValueError):
        packed = bytes.fromhex(fields.get("options", ""))
        options = msgspec.msgpack.decode(packed, type=VerifiedWith)
    return Marker(
        nonce=fields["nonce"],
        author=fields.get("by", ""),
        rules=_names(fields.get("rules", "")),
        unsafe_rules=_names(fields.get("unsafe", "")),
        options=options,
        **{name: fields.get(name, "") for name in ("basis", "edits", "request", "digest")},
    )


def from_title(thread: Thread) -> Marker | None:
    """Make a marker from the title, for when the description is hidden or edited."""
    if thread.title.endswith(TITLE_SUFFIX):
        rules: tuple[str, ...] = UNKNOWN_RULES
    else:
        listed = thread.title.removeprefix(_OLD_TITLE).split(", ") if has_our_title(thread) else ()
        rules = tuple(name for name in listed if name in all_rules())
    return Marker(nonce=UNKNOWN_NONCE, author=thread.author, rules=rules) if rules else None


def has_our_title(thread: Thread) -> bool:
    return thread.title.endswith(TITLE_SUFFIX) or thread.title.startswith(_OLD_TITLE)


def commit_subject(title: str, rules: Iterable[str]) -> str:
    """Name an added commit's rules, so that a decline covers them even without its comment."""
    return f"{title} [tokmend: {' '.join(rules)}]"


def added_rules(thread: Thread, event: ThreadEvent) -> list[str] | None:
    """Return the rules of a commit that tokmend added. None for any other event."""
    match = _ADDED_COMMIT.fullmatch(event.text)
    ours = match and (event.kind, event.author) == ("commit", thread.author)
    return match[1].split() if match and ours else None


def withdrawal_line(why: Withdrawal, rules: Iterable[str] = ()) -> str:
    return _line("withdrawn", why=why, rules=",".join(rules))


def read_withdrawal(comment: str) -> tuple[Withdrawal, tuple[str, ...]] | None:
    fields = _fields("withdrawn", comment)
    if fields.get("why") not in tuple(Withdrawal):
        return None
    return Withdrawal(fields["why"]), _names(fields.get("rules", ""))


def review_line(author: str, digest: str) -> str:
    return _line("review", by=author, digest=digest or MENDED)


def review_digest(event: ThreadEvent) -> str | None:
    """Return the digest of a review comment. None for any other event, or for a copy of one."""
    fields = _fields("review", event.text) if event.kind == "comment" else {}
    return fields.get("digest") if fields.get("by", "").lower() == event.author.lower() else None


def _description(thread: Thread) -> str:
    first = next((event for event in thread.events if event.kind == "comment"), None)
    return first.text if first and first.author == thread.author else ""


def _line(kind: str, **fields: str) -> str:
    pairs = (f"{key}={re.sub(r'[^A-Za-z0-9_.,-]', '_', value)}" for key, value in fields.items())
    return f"<!-- tokmend:{kind} {' '.join(pairs)} -->"


def _fields(kind: str, text: str) -> dict[str, str]:
    found = [match[2] for match in _LINE.finditer(text) if match[1] == kind]
    return dict(pair.split("=") for pair in found[-1].split()) if found else {}


def _names(joined: str) -> tuple[str, ...]:
    return tuple(filter(None, joined.split(",")))

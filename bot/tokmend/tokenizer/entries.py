"""One place where a file names a token."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tokmend.jsonedit.pointers import JsonPath, is_id


@dataclass(frozen=True, slots=True)
class TokenEntry:
    content: str
    file: str
    path: JsonPath
    # The id that the file declares, which loading may not honour.
    id: int | None = None
    # The entry itself when it is an object, for `special`, `normalized`, `lstrip` and so on.
    flags: Mapping[str, Any] | None = None

    def flag(self, name: str) -> Any:
        return self.flags.get(name) if self.flags else None

    @property
    def content_path(self) -> JsonPath:
        """Of the string itself, also within an object."""
        return (*self.path, "content") if self.flags else self.path


def token_entry(value: Any, file: str, path: JsonPath, id_: Any = None) -> TokenEntry | None:
    """Files name a token by a string or by an object with `content`."""
    flags = value if isinstance(value, dict) else None
    content = flags.get("content") if flags else value
    if not isinstance(content, str):
        return None
    return TokenEntry(content, file, path, id_ if is_id(id_) else None, flags)


def added_token(
    content: str, token_id: int | None, flags: Mapping[str, Any] | None, *, special: bool
) -> dict[str, Any]:
    """An item of `added_tokens`. A flag that is not given is what transformers assumes."""
    given = flags or {}
    special = bool(given.get("special", special))
    usual = dict.fromkeys(("single_word", "lstrip", "rstrip"), False) | {"normalized": not special}
    chosen = {key: bool(given.get(key, value)) for key, value in usual.items()}
    return {"id": token_id, "content": content, **chosen, "special": special}

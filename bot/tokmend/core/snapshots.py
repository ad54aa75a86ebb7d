"""A target's tokenizers, with their files on this machine."""

from msgspec import Struct

from tokmend.core.errors import TokmendError
from tokmend.core.findings import Skipped, Status
from tokmend.core.folders import FileRef, Folder


class Snapshot(Struct, frozen=True, kw_only=True):
    # Empty when the target has no tokenizer.
    folders: tuple[Folder, ...]
    # For a Hub repo: its id as the Hub spells it today, and the commit that was read.
    repo: str | None = None
    revision: str | None = None
    # For a local target: the directory that each folder's prefix is relative to.
    root: str | None = None
    # For a file target: the one file to report on. Its neighbours are read for context.
    only_file: str | None = None
    # A file that holds a tokenizer in a format that tokmend does not read, if there is one.
    foreign: str | None = None
    # The version of each base that was looked for on the Hub.
    bases: dict[str, str] = {}
    # Why some part, such as a subfolder or the weights, could not be read.
    unread: tuple[tuple[Status, str], ...] = ()
    # The files that hold a tokenizer beside weights, by path. Those on the Hub have no local path.
    model_files: dict[str, FileRef] = {}
    # The model files that were passed over, and why.
    skipped: tuple[Skipped, ...] = ()


class NotCheckedError(TokmendError):
    """A target cannot be checked; the message says why."""

    def __init__(self, status: Status, reason: str) -> None:
        super().__init__(reason)
        self.status = status

    def __reduce__(self) -> tuple[object, ...]:
        # A process pool pickles it on the way back to its caller.
        return type(self), (self.status, str(self))

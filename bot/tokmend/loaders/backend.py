"""What tokmend knows about one library that loads tokenizers. Each has a file in `backends`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

from tokmend.core.loaders import Runtime, Version, parse_version
from tokmend.loaders.answers import Loader, Rendered, RenderRequest
from tokmend.processes.forking import ForkServers
from tokmend.tokenizer.bundle import Bundle


@dataclass(frozen=True)
class Spec:
    typed: str
    backend: "Backend"
    # With three numbers, such as `4.57.0` or `5.0.0rc1`. Empty for whichever is on this machine.
    release: str
    # It runs unasked, so its environment must be exactly the locked one.
    is_default: bool = False

    @property
    def version(self) -> Version:
        return parse_version(self.release) or ()


class Backend(ABC):
    # As `--runtime` takes it, and the library that it stands for.
    name: str
    library: str
    slow = False
    # A release for messages, and the oldest that works.
    example: str
    oldest: Version = ()
    # The release of a spec that names none. If it is None, a spec must.
    default_release: str | None = None

    # False for a template engine alone.
    encodes = True
    # It has a template engine of its own, which `render` runs.
    renders = False
    # It adds variables and rewrites messages before it renders, so only its failures count.
    rewrites_chats = False
    # It reads the whole folder, so others can be compared with it where tokenizer.json is absent.
    reads_folder = False
    # It is another implementation, of which tokenizer.json is a close imitation.
    is_port = False
    # It reads a sentencepiece model alone. Classes add tokens to those and may shift their ids.
    by_pieces = False

    def refusal(self, version: Version) -> str | None:
        """Why this release cannot be run, if it cannot."""
        oldest = ".".join(map(str, self.oldest))
        too_old = version < self.oldest
        return f"is too old: tokmend runs {self.name} from {oldest} on" if too_old else None

    @abstractmethod
    def prepare(self, spec: Spec, like: Runtime | None = None) -> Runtime:
        """Find or install it, to match `like` from another machine. Raises TokmendError."""

    @abstractmethod
    def files(self, bundle: Bundle) -> list[str]:
        """The files that it reads. Raises NotApplicableError."""

    @abstractmethod
    def open(
        self, bundle: Bundle, runtime: Runtime, *, any_class: bool = False
    ) -> AbstractContextManager[Loader]:
        """Raises NotApplicableError, LoaderError if loading fails, or NotCheckedError.

        With `any_class`, a slow runtime takes the fast class that stands in for a missing one.
        """

    def render(self, runtime: Runtime, chats: Sequence[RenderRequest]) -> list[Rendered]:
        """Render templates with its own engine. Raises LoaderError if that ends the process."""
        raise NotImplementedError

    def is_made_for(self, bundle: Bundle) -> bool:
        """Whether the repo was published for this library, and not for those in Python."""
        return False

    def warm_up(self, runtime: Runtime, servers: ForkServers) -> None:  # noqa: B027
        """Start what takes long, before there is any file. The workers inherit `servers`."""

    def preload(self, bundle: Bundle, runtime: Runtime) -> None:  # noqa: B027
        """Start loading the files without waiting, since they will be opened soon."""

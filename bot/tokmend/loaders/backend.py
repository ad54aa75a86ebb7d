"""The interface of a backend: tokmend's code for one library that loads tokenizers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from tokmend.core.loaders import Runtime, Version, parse_version
from tokmend.loaders.answers import Loader, NotApplicableError, Rendered, RenderRequest
from tokmend.loaders.matching import Matching
from tokmend.processes.forking import ForkServers
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.tokens import token_table


@dataclass(frozen=True)
class Spec:
    """One release of a loader, as `--runtime` names it."""

    typed: str
    backend: "Backend"
    # With three numbers, such as `4.57.0` or `5.0.0rc1`. Empty for whichever is on this machine.
    release: str
    # It runs unasked, so its environment must be exactly the locked one.
    is_default: bool = False
    # A local file to install in place of the index's release.
    wheel: Path | None = None

    @property
    def version(self) -> Version:
        return parse_version(self.release) or ()


class Backend(ABC):
    """A subclass in `backends` overrides the methods in which its library is unusual."""

    # The name that `--runtime` takes, and the package that it stands for.
    name: str
    library: str
    # A release to show in messages, and the oldest one that works.
    example: str
    oldest: Version = ()
    # The release of a spec that names none. If it is None, a spec must name one.
    default_release: str | None = None
    # How its ids are compared with those of other loaders.
    matching = Matching()

    def runs(self, runtime: Runtime) -> bool:
        return runtime.library == self.library

    def refusal(self, version: Version) -> str | None:
        """Say why this release cannot be run, if it cannot."""
        oldest = ".".join(map(str, self.oldest))
        too_old = version < self.oldest
        return f"is too old: tokmend runs {self.name} from {oldest} on" if too_old else None

    @abstractmethod
    def prepare(self, spec: Spec, like: Runtime | None = None) -> Runtime:
        """Find or install the release, to match `like` from another machine if that is given.

        Raises TokmendError.
        """

    def is_needed_by(self, bundle: Bundle) -> bool:
        """Tell whether this folder adds the default release to a run, and installs it if need be.

        It is asked about every folder, so it must be quick.
        """
        return False

    def extend(self, other: Runtime, own: Runtime) -> Runtime:
        """Return another runtime as it is to run on a folder that needs this library."""
        return other

    def is_made_for(self, bundle: Bundle) -> bool:
        """Tell whether the repo was published for this library, and not for those in Python."""
        return False

    @abstractmethod
    def files(self, bundle: Bundle, runtime: Runtime) -> list[str]:
        """Name the files that the library reads. Raises NotApplicableError."""

    @abstractmethod
    def open(self, bundle: Bundle, runtime: Runtime) -> AbstractContextManager[Loader]:
        """Load the files. Raises NotApplicableError, LoaderError or NotCheckedError."""

    def open_substitute(self, bundle: Bundle, runtime: Runtime) -> AbstractContextManager[Loader]:
        """Load what the library's users get on a folder to which `open` does not apply."""
        return self.open(bundle, runtime)

    def token_id(self, bundle: Bundle, token: str) -> int | None:
        """Return the id that the files that this library reads give to a token."""
        return token_table(bundle).id_of(token)

    def could_train_a_model(self) -> bool:
        """Tell whether `--reference` may name it."""
        return True

    def render(self, runtime: Runtime, chats: Sequence[RenderRequest]) -> list[Rendered]:
        """Render chats with the library's own template engine.

        Raises LoaderError if that ends the process, and NotApplicableError if it has no engine.
        """
        raise NotApplicableError("it has no template engine of its own")

    def renders_alike(self, rendered: Rendered, by_transformers: str) -> bool:
        return rendered.text == by_transformers

    def warm_up(self, runtime: Runtime, servers: ForkServers) -> None:  # noqa: B027
        """Start what takes long, before there is any file. The workers inherit `servers`."""

    def preload(self, bundle: Bundle, runtime: Runtime) -> None:  # noqa: B027
        """Start loading the files without waiting, since they will be opened soon."""

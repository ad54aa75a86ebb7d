"""List, install and remove the environments of real loaders."""

from collections.abc import Iterable

from tokmend.core.arguments import as_list
from tokmend.loaders import environments
from tokmend.loaders.environments import RuntimeInfo
from tokmend.loaders.pinning import pin_specs
from tokmend.loaders.specs import DEFAULT


def list_runtimes() -> list[RuntimeInfo]:
    """Describe the default runtimes, installed or not, and every other installed one."""
    return environments.describe_all()


def install_runtimes(specs: Iterable[str] = ()) -> list[RuntimeInfo]:
    """Install these runtimes, or the default ones. Raises TokmendError if one cannot be had."""
    return environments.install(pin_specs(as_list(specs)) or [DEFAULT])


def remove_runtimes(specs: Iterable[str] = (), *, every: bool = False) -> list[RuntimeInfo]:
    """Delete the environments of these runtimes, of the default ones, or every one."""
    return environments.remove(None if every else as_list(specs) or [DEFAULT])

"""Real loaders for slow tests. Import both fixtures into a test module or its conftest.py."""

import pytest

from tokmend.core.paths import cache_dir
from tokmend.runtimes.environments import prepare_runtimes

OLD, NEW = "tokenizers==0.19.1", "tokenizers==1.0.0"
V4, SLOW, V5 = "transformers==4.57.6", "transformers-slow==4.57.6", "transformers==5.27.1"
SENTENCEPIECE = "sentencepiece"

# Read on import, before each test gets a cache folder of its own.
LASTING = cache_dir().absolute() / "runtimes"


@pytest.fixture(scope="session")
def real_runtimes():
    """By spec. They are installed once, into the cache of whoever runs the tests."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(LASTING.parent.parent))
        ready = prepare_runtimes([OLD, NEW, V4, SLOW, V5, SENTENCEPIECE])
    return {runtime.spec: runtime for runtime in ready}


@pytest.fixture
def installed_runtimes(real_runtimes, isolated_user):
    """Lets `--runtime` and `runtimes=` find those environments from this test's own cache."""
    cache_dir().mkdir(parents=True, exist_ok=True)
    (cache_dir() / "runtimes").symlink_to(LASTING)
    return real_runtimes

"""One lasting folder of packages for a release that runs on Node. No install script ever runs."""

import json
import os
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

from tokmend.core.errors import TokmendError
from tokmend.loaders import installer
from tokmend.loaders.backend import Spec
from tokmend.processes.serving import end_with_parent

# What npm needs to reach the user's registry. The Hub token is not among it.
_PASSED_ON = re.compile(
    r"NPM_CONFIG_\w+|NODE_EXTRA_CA_CERTS|SSL_\w+|(HTTPS?|ALL|NO)_PROXY|HOME|PATH|TMPDIR", re.I
)


def environment(spec: Spec, library: str, packages: Sequence[str]) -> Path:
    """Install these dependencies of the library, at the versions in `locks` if it has a file."""

    def is_ready(directory: Path) -> bool:
        return all((directory / "node_modules" / name).is_dir() for name in packages)

    def install(directory: Path, lock: int) -> None:
        directory.mkdir()
        locked = installer.lock_file(spec).with_suffix(".json")
        if locked.exists():
            manifest = json.loads(locked.read_bytes())["packages"][""]
            (directory / "package-lock.json").write_bytes(locked.read_bytes())
        else:
            asked = ["view", f"{library}@{spec.release}", "dependencies", "--json"]
            needed = json.loads(_npm(asked, directory, lock) or "{}")
            if not needed.keys() >= set(packages):
                raise TokmendError(f"it does not use {' and '.join(packages)}")
            manifest = {"dependencies": {name: needed[name].lstrip("^~") for name in packages}}
        (directory / "package.json").write_text(json.dumps(manifest))
        _npm(["ci" if locked.exists() else "install", "--ignore-scripts"], directory, lock)

    return installer.build_once(spec, installer.directory_of(spec), is_ready, install)


def _npm(arguments: list[str], directory: Path, lock: int) -> str:
    quiet = ["--no-audit", "--no-fund", "--no-update-notifier", "--fetch-retries=1"]
    try:
        result = subprocess.run(
            ["npm", *arguments, *quiet, "--prefix", str(directory.resolve())],
            cwd=directory,
            env={key: value for key, value in os.environ.items() if _PASSED_ON.fullmatch(key)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            pass_fds=[lock],
            preexec_fn=end_with_parent,
            check=False,
        )
    except FileNotFoundError:
        raise TokmendError("npm is not on the PATH; it comes with Node.js") from None
    if result.returncode:
        said = result.stderr.decode(errors="replace").replace("npm error", "")
        raise TokmendError(installer.tidy(said) or f"npm exited with code {result.returncode}")
    return result.stdout.decode()

"""Run tokmend as a command. One process takes many folders, so its loaders start once."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Tokmend:
    program: Path
    runtime: str | None

    def check(self, folders):
        """Return every finding of each folder, by the folder's name."""
        found = {}
        for target in self.run("check", *(folder.resolve() for folder in folders))["targets"]:
            if target["status"] != "checked":
                print(*(target[key] for key in ("target", "status", "reason")), file=sys.stderr)
            found[Path(target["target"]).name] = target["findings"]
        return found

    def fix(self, folders, destination, *options):
        """Fix copies of the folders in `destination`. Return each one's applied and remaining."""
        outcomes = {folder.name: {"applied": [], "remaining": []} for folder in folders}
        for folder in folders:
            shutil.copytree(folder, destination / folder.name, copy_function=shutil.copyfile)
        result = self.run("fix", destination, *options) if folders else {}
        if result and result["status"] != "checked":
            print(f"fix {' '.join(options)}: {result['reason']}", file=sys.stderr)
        for fix in result.get("applied", ()):
            outcomes[Path(fix["finding"]["file"]).parts[0]]["applied"].append(fix)
        for finding in result.get("remaining", ()):
            outcomes[Path(finding["file"]).parts[0]]["remaining"].append(finding)
        return outcomes

    def run(self, *words):
        runtime = ["--runtime", self.runtime] if self.runtime else []
        done = subprocess.run(
            [self.program, *words, *runtime, "--format=json"],
            capture_output=True,
            text=True,
            env=os.environ | {"HF_HUB_OFFLINE": "1"},
        )
        return json.loads(done.stdout) if done.stdout else sys.exit(done.stderr)

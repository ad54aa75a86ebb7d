"""What a finding in a GGUF says besides: its other quants, and how the owner gets the fix."""

import posixpath
import shlex

from msgspec.structs import replace

from tokmend.core.findings import Finding, FixLevel
from tokmend.core.folders import Folder
from tokmend.core.text import listed, printable
from tokmend.jsonedit.edits import SetValue
from tokmend.rules.base import Fix
from tokmend.tokenizer.formats.gguf.vocab import PRE


def with_override(fix: Fix) -> str:
    """The fix's summary, with llama.cpp's flags for the same effect if flags can have it."""
    flags = []
    for edit in [None] if callable(fix.edits) else fix.edits:
        match edit:
            case SetValue(path=(key,), value=bool(value)):
                flags.append(f"--override-kv {key}=bool:{str(value).lower()}")
            case SetValue(path=(key,), value=int(value)):
                flags.append(f"--override-kv {key}=int:{value}")
            case SetValue(path=(key,), value=str(value)) if key == PRE:
                flags.append(f"--override-kv {key}=str:{value}")
            case _:
                return fix.summary
    return f"{fix.summary} Or leave the file as it is, and give llama.cpp `{' '.join(flags)}`."


def for_quants(finding: Finding, folder: Folder) -> Finding:
    """No pull request can bring its fix, so it gives the command."""
    if folder.copies:
        names = listed([printable(posixpath.basename(each)) for each in folder.copies])
        finding = replace(finding, message=f"{finding.message} (also in {names})")
    if not finding.fix:
        return finding
    level = "" if finding.fix is FixLevel.SAFE else " --unsafe"
    command = f"tokmend fix{level} {printable(shlex.quote(folder.prefix))}"
    beside = " with the source's tokenizer files beside it" * bool(folder.base and folder.base.repo)
    return replace(finding, help=f"{finding.help} On a local copy{beside}, run `{command}`.")

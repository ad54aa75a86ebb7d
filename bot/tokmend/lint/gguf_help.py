"""How users of a GGUF get the effect of a fix without changing the file."""

from collections.abc import Sequence

from tokmend.core.folders import GGUF
from tokmend.jsonedit.edits import Edit, SetValue
from tokmend.tokenizer.formats.gguf.vocab import PRE


def workaround_for(edits: Sequence[Edit]) -> str:
    flags = []
    for edit in edits:
        match edit if edit.file == GGUF else None:
            case SetValue(path=(key,), value=bool(value)):
                flags.append(f"--override-kv {key}=bool:{str(value).lower()}")
            case SetValue(path=(key,), value=int(value)):
                flags.append(f"--override-kv {key}=int:{value}")
            case SetValue(path=(key,), value=str(value)) if key == PRE:
                flags.append(f"--override-kv {key}=str:{value}")
            case _:
                return ""
    return f"Or leave the file as it is, and give llama.cpp `{' '.join(flags)}`." if flags else ""

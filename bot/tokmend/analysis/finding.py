"""Build a finding from a cause and the verdict on its fix. Nothing changes a finding later."""

import posixpath
import shlex
from collections.abc import Iterator

from tokmend.analysis.attribute import Cause
from tokmend.analysis.diagnose import Diagnosis
from tokmend.analysis.places import Place
from tokmend.analysis.plan import Verdict
from tokmend.core.findings import Finding, FixLevel, Severity
from tokmend.core.folders import Folder
from tokmend.core.text import listed, printable, shorten
from tokmend.tokenizer.bundle import Bundle


def build_finding(
    diagnosis: Diagnosis, cause: Cause, verdict: Verdict | None = None, place: Place | None = None
) -> Finding:
    """Without a verdict, the finding has the level that its rule claims."""
    problem, folder, place = cause.problem, diagnosis.bundle.folder, place or Place()
    claimed = problem.offer.level if problem.offer else None
    level = verdict.level if verdict else claimed
    is_proved_harmless = bool(verdict and verdict.tried) and level not in (None, FixLevel.UNSAFE)
    return Finding(
        rule=problem.rule,
        severity=cause.severity,
        file=folder.path_of(problem.file),
        pointer=problem.key.pointer,
        message=_message(cause, folder),
        fix=level,
        recommended=is_proved_harmless and cause.severity is not Severity.NOTE,
        runtimes=cause.runtimes,
        count=problem.count,
        evidence=cause.evidence,
        help=" ".join(filter(None, _help(diagnosis, cause, verdict, level))),
        line=place.line,
        column=place.column,
        excerpt=place.excerpt,
    )


def _message(cause: Cause, folder: Folder) -> str:
    message = cause.problem.message
    if cause.loads_there:
        message += f"; this hurts Python's users, and not those of {cause.made_for}"
    if folder.copies:
        copies = [printable(posixpath.basename(path)) for path in folder.copies]
        message += f" (also in {listed(copies)})"
    return message


def _help(
    diagnosis: Diagnosis, cause: Cause, verdict: Verdict | None, level: FixLevel | None
) -> Iterator[str]:
    """Yield what the fix does or the owner can do, and then what qualifies that."""
    offer = cause.problem.offer
    yield from (offer.summary, offer.workaround) if offer else (cause.problem.advice,)
    if verdict and verdict.refusal:
        refusal = printable(shorten(verdict.refusal.removesuffix("."), 300))
        yield f"tokmend cannot, because {refusal}."
        yield cause.problem.advice
    if verdict and not verdict.tried:
        yield "This check has not tried it."
    if verdict and verdict.not_recommended:
        yield f"It is not recommended: {shorten(verdict.not_recommended, 300)}."
    if verdict and verdict.changes_decoding:
        yield f"Decoded text changes in {listed(verdict.changes_decoding)}."
    if cause.depends_on_reference:
        yield printable(diagnosis.runner.reference.reason)
    if (library := cause.made_for) and not cause.loads_there:
        yield f"The repo is made for {library}; `--runtime {library}` shows if that loads it."
    is_model_file = bool(diagnosis.bundle.folder.container)
    if level and is_model_file and (level is FixLevel.SAFE or cause.severity > Severity.NOTE):
        yield _local_command(diagnosis.bundle, level)


def _local_command(bundle: Bundle, level: FixLevel) -> str:
    """No pull request can fix a model's own file, so its owner needs the command."""
    folder, options, words = bundle.folder, bundle.options, ["tokmend", "fix"]
    if level is FixLevel.UNSAFE:
        words.append("--unsafe")
    elif level is FixLevel.RECOMMENDED:
        words += ["--fixes", "recommended"]
        # Only the loaders that showed it to be recommended will do so again.
        for runtime in () if options.default_runtimes else options.runtimes:
            words += ["--runtime", runtime.spec]
    has_remote_source = folder.base and folder.base.repo
    beside = " with the source's tokenizer files beside it" if has_remote_source else ""
    return f"On a local copy{beside}, run `{printable(shlex.join([*words, folder.prefix]))}`."

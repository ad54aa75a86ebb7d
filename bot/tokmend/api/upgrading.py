"""Find what an upgrade of a loader would change."""

from collections.abc import Iterable
from os import PathLike

from msgspec.structs import replace

from tokmend.analysis.impact import ImpactRequest
from tokmend.core.arguments import StrPath
from tokmend.core.errors import TokmendError
from tokmend.core.paths import results_dir
from tokmend.core.upgrades import ImpactResult
from tokmend.crawl.impact import ImpactSurvey
from tokmend.lint.selection import LintPlan
from tokmend.loaders.pinning import pin_specs
from tokmend.loaders.specs import parse_specs
from tokmend.settings import settings_for
from tokmend.targets.session import open_session


def impact(
    targets: StrPath | Iterable[StrPath],
    before: StrPath,
    after: StrPath,
    *,
    config: StrPath | None = None,
) -> ImpactResult:
    """Run folders, repos or whole owners under two releases of a loader, and say what changes.

    A release is a spec such as `transformers==5.27.1` or `transformers==latest`, or a wheel's path.
    A target that cannot be read is listed with that status; only wrong use raises TokmendError.
    """
    named = [targets] if isinstance(targets, str | PathLike) else list(targets)
    if not named:
        raise TokmendError("give a target: a folder, owner/name or an owner")
    settings = settings_for(named[0], config)
    specs = [_one_release(str(typed)) for typed in (before, after)]
    options = LintPlan.resolve(settings, runtimes=specs).options
    # Two spellings of one release are one runtime, and a reference follows the two.
    same = len(parse_specs(specs)) == 1
    old, new = options.runtimes[0], options.runtimes[0 if same else 1]
    # A cause is named even if its rule is ignored. Weights play no part in what a loader does.
    options = replace(options, select=None, ignore=(), weights=False)
    request = ImpactRequest(
        options=options, old=old.spec, new=new.spec, memo_dir=str(results_dir())
    )
    with open_session(settings) as session:
        return session.run(ImpactSurvey(session, settings, request).run(named))


def _one_release(typed: str) -> str:
    (pinned,) = pin_specs([typed])
    if len(parse_specs([pinned])) != 1:
        raise TokmendError(f"'{typed}' is not one release; write it as in transformers==4.57.6")
    return pinned

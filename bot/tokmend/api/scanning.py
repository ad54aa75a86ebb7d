"""Scan Hub repos into a database."""

from collections.abc import Iterable
from threading import Event

from msgspec.structs import replace

from tokmend.core.arguments import StrPath, as_list, option
from tokmend.core.errors import TokmendError
from tokmend.core.text import listed
from tokmend.crawl import scan as crawl
from tokmend.crawl.scope import Scope
from tokmend.crawl.summary import ScanResult
from tokmend.lint.selection import LintPlan
from tokmend.settings import load_settings
from tokmend.store.database import open_database


def scan(
    targets: Iterable[str] = (),
    *,
    db: StrPath | None = None,
    whole_hub: bool = False,
    include: Iterable[str] = (),
    exclude: Iterable[str] = (),
    search: str | None = None,
    tags: Iterable[str] = (),
    base_model: str | None = None,
    top: int | None = None,
    select: Iterable[str] = (),
    ignore: Iterable[str] = (),
    runtimes: Iterable[str] | None = None,
    reference: str | None = None,
    corpus: StrPath | None = None,
    weights: bool = False,
    workers: int | None = None,
    cluster: str | None = None,
    concurrency: int | None = None,
    quota_reserve: float | None = None,
    cache_size: str | None = None,
    config: StrPath | None = None,
    stop: Event | None = None,
) -> ScanResult:
    """Check the repos of these owners, or these repos, and store the findings in `db`.

    Unchanged repos are skipped. Setting `stop` ends the scan early, and the same call resumes it.
    """
    typed, settings = as_list(targets), load_settings(config).overridden(workers=workers)
    if whole_hub and typed:
        raise TokmendError(f"{option('whole_hub')} covers the whole Hub, so it takes no targets")
    chosen = settings.scan.overridden(
        include=as_list(include),
        exclude=as_list(exclude),
        search=search,
        tags=as_list(tags),
        base_model=base_model,
        top=top,
        cluster=cluster,
        concurrency=concurrency,
        quota_reserve=quota_reserve,
        cache_size=cache_size,
    )
    if whole_hub:
        chosen = replace(chosen, whole_hub=True, targets=(), targets_file=None)
    settings = replace(settings, scan=chosen)
    scope = Scope(typed, settings)
    if (search or tags or base_model or top) and not (scope.owners or scope.whole_hub):
        filters = listed([option(name) for name in ("search", "tags", "base_model", "top")])
        raise TokmendError(f"{filters} need an owner, or {option('whole_hub')}")
    plan = LintPlan.resolve(
        settings,
        select=select,
        ignore=ignore,
        runtimes=runtimes,
        reference=reference,
        corpus=corpus,
        weights=weights,
    )
    with open_database(settings.database(db)) as database:
        return crawl.scan(database, typed, settings, plan, stop=stop)

"""Edit tokenizers: in their folders, in copies, or in pull requests."""

import threading
from collections.abc import Callable, Iterable, Mapping
from os import PathLike, fspath
from pathlib import Path
from typing import cast

from msgspec import Struct

from tokmend.changes.operations.edits import Edits
from tokmend.changes.operations.support import ADDITIONS
from tokmend.core.arguments import StrPath, as_list, choose
from tokmend.core.errors import RefusedError, TokmendError
from tokmend.core.snapshots import NotCheckedError
from tokmend.core.user_files import read_typed
from tokmend.lint.selection import LintPlan
from tokmend.publish.events import PublishResult, PullEvent
from tokmend.publish.proposals import Proposal
from tokmend.settings import settings_for
from tokmend.targets.changing import Destination
from tokmend.targets.editing import EditedTarget, destinations_of, edit_targets
from tokmend.targets.live import Target, as_target, is_live
from tokmend.targets.session import open_session
from tokmend.tokenizer.chat.conversations import Feature
from tokmend.tokenizer.chat.features import FEATURES
from tokmend.tokenizer.chat.supplied import supplied_template
from tokmend.tokenizer.tokens import ROLES


class EditResult(Struct, frozen=True):
    targets: tuple[EditedTarget, ...]
    # With `pr`: what came of each repo that has something to change.
    pull_requests: PublishResult | None = None


def edit(
    targets: Target | Iterable[Target],
    *,
    add_tokens: Iterable[str] = (),
    remove_tokens: Iterable[str] = (),
    roles: Mapping[str, str] | None = None,
    add_stop_tokens: Iterable[str] = (),
    chat_template: StrPath | None = None,
    support: Iterable[str] = (),
    will_resize: bool = False,
    output: StrPath | None = None,
    dry_run: bool = False,
    pr: bool = False,
    submit: bool = False,
    db: StrPath | None = None,
    runtimes: Iterable[str] | None = None,
    corpus: StrPath | None = None,
    weights: bool = False,
    config: StrPath | None = None,
    stop: threading.Event | None = None,
    on_event: Callable[[PullEvent], None] | None = None,
) -> EditResult:
    """Add or remove tokens, set roles, add stop tokens, or replace or extend the chat template.

    `roles` maps a role such as `pad` to a token. `chat_template` is a file, or a template's text.
    `support` names features to add to the template, such as `assistant-mask`.
    In a target, all edits are made or none. For one target, a refusal raises RefusedError; for a
    list, it is in that target's result and the others go on. A live tokenizer object is left as it
    is, so it needs `output` or `dry_run`.
    """
    edits = Edits(
        add_tokens=_tokens(add_tokens),
        roles={_role(role): _tokens([token])[0] for role, token in dict(roles or {}).items()},
        add_stop_tokens=_tokens(add_stop_tokens),
        chat_template=None if chat_template is None else _template(chat_template),
        support=_features(support),
        remove_tokens=_tokens(remove_tokens),
        will_resize=will_resize,
    )
    edits.require_usable()
    is_lone = (
        isinstance(targets, str | PathLike) or is_live(targets) or not isinstance(targets, Iterable)
    )
    given = cast("list[Target]", [targets] if is_lone else targets)
    named = list(dict.fromkeys(map(as_target, given)))
    if not named:
        raise TokmendError("give a target: a folder (`.` for this one) or owner/name")
    destinations = destinations_of(named, Destination(output, dry_run, pr, submit))
    settings = settings_for(named[0], config)
    plan = LintPlan.resolve(settings, runtimes=runtimes, corpus=corpus, weights=weights)
    with open_session(settings, stop=stop) as session:
        attempts = edit_targets(session, list(zip(named, destinations, strict=True)), edits, plan)
    results = tuple(attempt.result for attempt in attempts)
    if is_lone and (reason := results[0].reason):
        raise (
            RefusedError(reason)
            if results[0].refused
            else NotCheckedError(results[0].status, reason)
        )
    if not pr:
        return EditResult(results)
    from tokmend.api.publishing import propose

    proposals = [Proposal.of(a.result.target, *a.verified, edits) for a in attempts if a.verified]
    pulls = propose(proposals, settings, plan, db=db, submit=submit, stop=stop, on_event=on_event)
    return EditResult(results, pulls)


def _tokens(given: Iterable[str]) -> tuple[str, ...]:
    tokens = as_list(given)
    if odd := [token for token in tokens if not isinstance(token, str)]:
        raise TokmendError(f"a token is a string, and {odd[0]!r} is not")
    return tuple(dict.fromkeys(tokens))


def _role(typed: str) -> str:
    names = [role.removesuffix("_token") for role in ROLES]
    return choose("role", str(typed).strip().lower().removesuffix("_token"), names)


def _features(given: Iterable[str]) -> tuple[Feature, ...]:
    """Return the named features, in the order in which they are added."""
    names = [str(name).strip().lower().replace("_", "-") for name in as_list(given)]
    for name in names:
        if name in FEATURES and name not in ADDITIONS:
            raise TokmendError(
                f"{name} cannot be added, since only the model's makers know its format. "
                f"These can: {', '.join(ADDITIONS)}."
            )
    chosen = {choose("feature", name, ADDITIONS) for name in names}
    return tuple(feature for feature in ADDITIONS if feature in chosen)


def _template(given: StrPath) -> str:
    if isinstance(given, str) and ("{{" in given or "{%" in given):
        return supplied_template(given, "the chat template")
    return supplied_template(read_typed(Path(given)), fspath(given))

"""A Hub repo as the crawler sees it and the store records it."""

from datetime import datetime
from enum import StrEnum

from msgspec import Struct

from tokmend.core.acceptance import Acceptance
from tokmend.core.changes import TokenizerChange
from tokmend.core.findings import TargetResult, TokenizerIdentity


class LeftOut(StrEnum):
    """Why a stored repo is in no count."""

    GONE = "gone"
    EXCLUDED = "excluded"
    # Pruned, but for its pull requests.
    FORGOTTEN = "forgotten"


class RepoInfo(Struct, frozen=True, kw_only=True):
    """From the listing or the repo's metadata. None means that the Hub did not say."""

    # `owner/name`, as the Hub spells it today.
    name: str
    # The Hub's own id, which survives a rename.
    hub_id: str | None = None
    revision: str | None = None
    private: bool | None = None
    gated: bool | None = None
    disabled: bool | None = None
    downloads: int | None = None
    last_modified: datetime | None = None
    base_model: str | None = None
    # finetune, adapter, quantized or merge.
    base_relation: str | None = None
    tags: tuple[str, ...] = ()
    paths: tuple[str, ...] | None = None


class Viewer(Struct, frozen=True, kw_only=True):
    """Whose token a scan has. It decides which repos the scan can find gone."""

    # None without a token, or if the Hub does not say whose it is.
    account: str | None = None
    # The account and its organisations, in lower case.
    owners: tuple[str, ...] = ()
    # A digest of what a fine-grained token is limited to.
    token_reach: str = ""
    # A clause that says why it may be missing a repo.
    handicap: str = "no token is set"


class RepoOutcome(Struct, frozen=True, kw_only=True):
    """What one scan learnt about one repo."""

    info: RepoInfo
    # None when neither the repo nor the rules changed, so the stored result stands.
    result: TargetResult | None
    # True when the default loaders could not run: the result is no verdict, but its findings hold.
    partial: bool = False
    # The name that was asked for, when the repo has since been renamed.
    former_name: str | None = None
    # Of the rules and settings that gave the result.
    fingerprint: str = ""
    # Rules that were not asked to run; their stored findings are neither confirmed nor resolved.
    unselected: tuple[str, ...] = ()
    # By rule, the weights and loaders that it read, each with the name under which it is stored.
    # Without them it resolves nothing that they showed.
    inputs: dict[str, dict[str, str]] = {}
    acceptances: tuple[Acceptance, ...] = ()
    tokenizers: tuple[TokenizerIdentity, ...] = ()
    # The crawler's record of the files at this commit, which spares requests on a rescan.
    manifest: bytes | None = None
    # How its tokenizers differ from the last scan's.
    changes: tuple[TokenizerChange, ...] = ()
    # The versions that the next scan compares with, where those are not today's.
    trusted: bytes | None = None

    @property
    def is_analysed(self) -> bool:
        """Whether this scan ran rules on the repo's files."""
        return bool(self.result and (self.result.status.is_verdict or self.partial))


class KnownRepo(Struct, frozen=True):
    """The basis of a repo's stored verdict."""

    revision: str | None
    fingerprint: str
    manifest: bytes | None
    # False when the latest attempt ended without a verdict, so it has to be made again.
    settled: bool
    # Why it proves nothing if this scan cannot find the repo.
    out_of_reach: str | None = None

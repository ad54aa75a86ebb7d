"""Make findings promise only the fixes that a repair would really apply."""

from collections.abc import Iterator, Sequence, Set

from msgspec import Struct
from msgspec.structs import replace

from tokmend.changes.findings import State, with_every_rule
from tokmend.changes.fixes import DECODING_CHANGES
from tokmend.changes.repair import Key, Repair, RepairRequest
from tokmend.core.findings import Finding, FixLevel, Severity
from tokmend.core.folders import GENERATION_CONFIG, MODEL_CONFIG, blob_id
from tokmend.core.options import LintOptions
from tokmend.core.text import printable, shorten
from tokmend.lint.memo import Memo
from tokmend.tokenizer.bundle import Bundle


class _Offer(Struct, frozen=True, array_like=True):
    key: Key
    # The lowest level at which the finding goes; None if it stays.
    level: FixLevel | None
    refusal: str = ""
    changes_decoding: bool = False


def confirm_fixes(
    bundle: Bundle, findings: Sequence[Finding], memo_dir: str | None = None
) -> tuple[Finding, ...]:
    """Rehearse a repair, and correct what the findings say. Their files are as users see them."""
    if not any(each.fix for each in findings):
        return tuple(findings)
    options = bundle.options
    whole = Bundle(bundle.folder, with_every_rule(options), bundle.changed)
    memo = Memo(whole, memo_dir)
    told = [(each.rule, each.pointer, each.severity, each.message, each.help) for each in findings]
    asked = blob_id(ascii((told, options.select, options.ignore)).encode())
    offers = memo.get(f"fixes {asked}", list[_Offer], lambda: _rehearse(whole, options))
    memo.save()
    by_place = {(o.key[0], bundle.folder.path_of(o.key[1]), o.key[2]): o for o in offers}
    return tuple(_as_offered(f, by_place.get((f.rule, f.file, f.pointer))) for f in findings)


def _rehearse(bundle: Bundle, options: LintOptions) -> list[_Offer]:
    with bundle.recording() as reads:
        repair = Repair(State.of(bundle), RepairRequest(options=options, fixes=FixLevel.UNSAFE))
        first = {each.key: each.finding for each in repair.state.diagnosis.reported}
        waiting = [key for key, finding in first.items() if finding.fix]
        offers: dict[Key, _Offer] = {}
        for level in FixLevel:
            if left := [key for key in waiting if key not in offers]:
                repair.advance(level)
                offers |= {each.key: each for each in _mended(repair, level, left, first.keys())}
        # Every fine-tune has its own copy of these. What the rules read in them is still recorded.
        reads -= {("content", name, ()) for name in (MODEL_CONFIG, GENERATION_CONFIG)}
    return [offers.get(key) or _Offer(key, None, _refusal(repair, key)) for key in waiting]


def _mended(
    repair: Repair, level: FixLevel, keys: Sequence[Key], original: Set[Key]
) -> Iterator[_Offer]:
    left = {each.key for each in repair.state.diagnosis.reported}
    # A fix may move another finding, as from config.json to a new tokenizer_config.json.
    moved = {rule for rule, _, _ in left - original}
    done = {(each.finding.rule, each.finding.pointer): each.summary for each in repair.applied}
    for key in () if repair.failure() else keys:
        rule, _, pointer = key
        if key not in left and (rule not in moved or (rule, pointer) in done):
            decoding = done.get((rule, pointer), "").endswith(DECODING_CHANGES)
            yield _Offer(key, level, changes_decoding=decoding)


def _refusal(repair: Repair, key: Key) -> str:
    alike = (each for other, each in repair.refused.items() if other[0] == key[0])
    refused = repair.refused.get(key) or next(alike, None)
    return refused.reason if refused else repair.failure() or "another fix takes its place"


def _as_offered(finding: Finding, offer: _Offer | None) -> Finding:
    if offer is None:
        return finding
    if offer.level is None:
        refusal = printable(shorten(offer.refusal.removesuffix("."), 300))
        return replace(finding, fix=None, help=f"{finding.help} tokmend cannot, because {refusal}.")
    recommended = offer.level is not FixLevel.UNSAFE and finding.severity is not Severity.NOTE
    level = offer.level if recommended or offer.level is FixLevel.SAFE else FixLevel.UNSAFE
    help = finding.help + DECODING_CHANGES * offer.changes_decoding
    return replace(finding, fix=level, recommended=recommended, help=help)

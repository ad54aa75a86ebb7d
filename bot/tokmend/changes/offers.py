"""Make findings promise only the fixes that a repair would really apply."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from tokmend.changes.findings import State, with_every_rule
from tokmend.changes.repair import Key, Repair, RepairRequest
from tokmend.core.findings import Finding, FixLevel, Safety, Severity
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
        first = repair.state.diagnosis.reported
        waiting = [each.key for each in first if each.finding.fix]
        offers = []
        for level in FixLevel:
            if not waiting:
                break
            repair.advance(level)
            left = {each.key for each in repair.state.diagnosis.reported}
            # A fix may move another finding, as from config.json to a new tokenizer_config.json.
            moved = {key[0] for key in left - {each.key for each in first}}
            done = {(each.finding.rule, each.finding.pointer) for each in repair.applied}
            gone = [k for k in waiting if k not in left and (k[0] not in moved or k[::2] in done)]
            if not repair.failure():
                offers += [_Offer(key, level) for key in gone]
                waiting = [key for key in waiting if key not in gone]
        # Every fine-tune has its own copy of these. What the rules read in them is still recorded.
        reads -= {("content", name, ()) for name in (MODEL_CONFIG, GENERATION_CONFIG)}
    reasons = {key[0]: each.reason for key, each in repair.refused.items()}
    reasons_left = repair.failure() or "another fix takes its place"
    for key in waiting:
        own = repair.refused[key].reason if key in repair.refused else None
        offers.append(_Offer(key, None, own or reasons.get(key[0], reasons_left)))
    return offers


def _as_offered(finding: Finding, offer: _Offer | None) -> Finding:
    if offer is None:
        return finding
    if offer.level is None:
        refusal = printable(shorten(offer.refusal.removesuffix("."), 300))
        return replace(finding, fix=None, help=f"{finding.help} tokmend cannot, because {refusal}.")
    safety = Safety.SAFE if offer.level is FixLevel.SAFE else Safety.UNSAFE
    recommended = offer.level is not FixLevel.UNSAFE and finding.severity is not Severity.NOTE
    return replace(finding, fix=safety, recommended=recommended)

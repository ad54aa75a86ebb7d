"""Say whom a fix hurts, from the judgements of a folder before and after it."""

from dataclasses import replace

from benchmarks.accuracy.judge import AUTO, RAW

# transformers writes about 1e30 for "no limit".
_NO_LIMIT = 10**9


def harmed_candidates(before, after):
    """List the candidates that no longer give the ids that they gave."""
    return [
        f"{consumer} gives other ids on a {group}"
        for consumer in before.candidates
        if consumer in after.working
        for group in dict.fromkeys(group for group, *_ in _moves(before, after, consumer))
    ]


def misled_consumers(before, after):
    """List the other consumers whose ids move, or first appear, away from the candidates'."""
    candidates = before.candidates
    wanted = [before.seen[consumer]["ids"] for consumer in candidates]
    found = []
    for consumer, seen in after.working.items():
        if consumer in candidates or not candidates:
            continue
        if consumer not in before.working:
            # A loud failure has become silent wrong ids, unless the candidates moved as well.
            kept = [after.working[known]["ids"] for known in candidates if known in after.working]
            if not any(ids["text"] == seen["ids"]["text"] for ids in (*wanted, *kept)):
                found.append(f"{consumer} now loads, with ids that no candidate gives")
            continue
        for group, index, old, new in _moves(before, after, consumer):
            answers = [ids[group][index] for ids in wanted if group in ids and ids[group][index]]
            if answers and (old in answers or new not in answers):
                found.append(f"{consumer} moves away from the candidates on a {group}")
    return list(dict.fromkeys(found))


def broken_consumers(before, after):
    """List what a consumer could do before and no longer can."""
    found = []
    for consumer, old in before.working.items():
        new = after.working.get(consumer)
        if new is None:
            found.append(f"{consumer} fails: {after.seen.get(consumer, {}).get('error', '')[:80]}")
            continue
        lost = sorted({*old["abilities"]} - {*new["abilities"]})
        lost += [
            f"a {group}"
            for group, answers in old["ids"].items()
            if any(was and now is None for was, now in zip(answers, new["ids"][group], strict=True))
        ]
        has_segments = before.files.config.get("type_vocab_size") not in (None, 0, 1)
        if has_segments and any(old.get("type ids") or ()) and not any(new["type ids"] or ()):
            lost.append("the type ids of a pair")
        if lost:
            found.append(f"{consumer} loses {', '.join(lost[:6])}")
    return found


def self_contradictions(before, after):
    """List the disagreements among a folder's own settings that the fix brought or left."""
    found = []
    old, new = _limits(before), _limits(after)
    written = {limit for consumer, limit in new.items() if limit != old.get(consumer)}
    # A saved truncation that the fix left alone may stay below the limit that it wrote.
    others = {limit for consumer, limit in new.items() if consumer != RAW}
    if written and len(written | others) > 1:
        found.append(f"the length limits are {sorted(written | others)}")
    if len(_inputs(after)) > 1 and len(_inputs(before)) < 2:
        found.append("4 and 5 give the model other inputs")
    return found


def without_slow_classes(before, after):
    """Leave out version 4's slow classes if the folder had tokenizer.json, which none saves."""
    if not before.files.has("tokenizer.json"):
        return before, after
    kept = [
        consumer
        for consumer, seen in before.seen.items()
        if consumer.major != 4 or seen.get("class", "Fast").endswith("Fast") or consumer in AUTO
    ]
    return tuple(
        replace(side, seen={key: side.seen[key] for key in kept if key in side.seen})
        for side in (before, after)
    )


def _limits(judgement):
    # sentence-transformers has a limit of its own, which tokenizer.json rightly follows.
    if judgement.files.has("sentence_bert_config.json"):
        return {}
    limits = {consumer: seen["limit"] for consumer, seen in judgement.working.items()}
    return {key: limits[key] for key in (RAW, *AUTO) if 0 < (limits.get(key) or 0) < _NO_LIMIT}


def _inputs(judgement):
    return {str(seen["inputs"]) for consumer, seen in judgement.working.items() if consumer in AUTO}


def _moves(before, after, consumer):
    """Yield each probe whose ids changed, unless those ids were a defect in themselves."""
    old, new = before.seen[consumer], after.seen[consumer]
    eos = next(filter(None, (seen.get("eos") for seen in before.working.values())), None)
    drops_eos = before.files.is_causal and all(
        was[-1:] == [eos] and now == was[:-1]
        for was, now in zip(old["ids"]["text"], new["ids"]["text"], strict=True)
    )
    for group, answers in old["ids"].items():
        # A prompt that ended in EOS must change, and so must whatever is framed like it.
        if drops_eos and group not in ("bare text", "chat"):
            continue
        for index, (was, now) in enumerate(zip(answers, new["ids"][group], strict=True)):
            if was and now is not None and was != now and not before.lacks_a_row(was):
                yield group, index, was, now

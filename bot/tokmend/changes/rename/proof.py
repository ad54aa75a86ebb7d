"""Prove a rename, or refuse it with the reason."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from tokmend.changes.rename.loaders import Trial, built_in_trials, fast_pipeline, runtime_trial
from tokmend.changes.rename.plan import Plan, vocabularies
from tokmend.core.errors import RefusedError
from tokmend.core.patches import LoaderEffect, LoaderOutcome
from tokmend.core.text import counted, printable, quote, shorten, show_value
from tokmend.loaders.observing import observe
from tokmend.processes.guard import StepError, renew_allowance
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.probes import STANDARD_TEXTS, in_context, probe_texts
from tokmend.tokenizer.tokens import token_table

_MARKER = re.compile(r"[<\[].*[>\]]")


class Proof:
    def __init__(self, before: Bundle, after: Bundle, plan: Plan) -> None:
        self._before, self._after, self._plan = before, after, plan
        names = [*plan.names, *plan.names.values()]
        unrelated = (t for t in probe_texts(before) if not any(name in t for name in names))
        # Everyday text must stay as it is even if a name occurs in it.
        self._others = list(dict.fromkeys([*STANDARD_TEXTS, *unrelated, *self._spellings()]))
        self._texts = list(
            dict.fromkeys([*self._others, *(t for n in names for t in in_context(n))])
        )

    def tables(self) -> str:
        """Each file has the new names at the old ids, and nothing else differs."""
        old, new = token_table(self._before), token_table(self._after)
        tables = zip(vocabularies(self._before), vocabularies(self._after), strict=True)
        sides = [(was.file, was.ids, now.ids) for was, now in tables]
        sides.append(("the configs", old.all_ids(), new.all_ids()))
        for place, was, now in sides:
            if {self._plan.names.get(token, token): i for token, i in was.items()} != now:
                raise RefusedError(f"the other tokens of {place} would not keep their ids")
        return f"The size stays {old.size:,}, and every other token keeps its id."

    def on_built_in_loaders(self) -> Iterator[str]:
        trials = list(built_in_trials(self._before, self._after, self._plan, self._texts))
        for trial in trials:
            yield f"Under {trial.loader}, {self._judge(trial)}."
        if trials:
            yield f"{counted(len(self._others), 'other probe text')} keep their ids."
            return
        if words := [old for old in self._plan.unregistered if not _MARKER.fullmatch(old)]:
            raise RefusedError(f"ordinary text may need {quote(min(words))}")
        yield "No built-in loader reads these files, so nothing was encoded; --runtime can."

    def on_runtimes(self) -> Iterator[LoaderOutcome]:
        for runtime in self._before.options.runtimes:
            renew_allowance()
            was, now = (observe(each, runtime, self._texts) for each in (self._before, self._after))
            if was.works and not now.works:
                reason = now.failure or now.skipped
                raise RefusedError(f"{runtime.spec} would no longer load it: {reason}")
            if was.works:
                trial = runtime_trial(self._before, self._plan, runtime, was, now)
                yield LoaderOutcome(runtime.spec, "loads", self._judge(trial), LoaderEffect.CHANGED)
            else:
                state = printable(shorten(was.skipped or f"fails: {was.failure}", 120))
                effect = LoaderEffect.NOW_LOADS if now.works else LoaderEffect.STILL_FAILS
                yield LoaderOutcome(runtime.spec, state, "not checked", effect)

    def _spellings(self) -> Iterator[str]:
        """The ordinary texts, other than its own name, that a vocabulary token may stand for."""
        loaded = fast_pipeline(self._before)
        for old in sorted(self._plan.unregistered):
            word = old.removeprefix("##").removesuffix("</w>").replace("▁", " ")
            spellings = {word, word.title()} if word.isalpha() else {word}
            with suppress(StepError):
                spellings.add(loaded.decode([self._plan.ids[old]]) if loaded else word)
            # A lone character is in no probe text by chance, and is never just a label.
            for text in sorted(spellings - {old} if len(old) > 1 else spellings):
                yield from (text, f"a{text}", f"a {text.strip()} b")

    def _judge(self, trial: Trial) -> str:
        before, after = trial.before, trial.after
        for text in self._others:
            if text in before.ids and (now := after.ids.get(text, "an error")) != before.ids[text]:
                shift = f"from {show_value(before.ids[text])} to {show_value(now)}"
                raise RefusedError(
                    f"other text would change: under {trial.loader}, {quote(text)} {shift}"
                )
        for name, value in before.traits.items():
            if (changed := after.traits.get(name)) != value:
                raise RefusedError(
                    f"under {trial.loader}, {name} would go from {value} to {changed}"
                )
        told = [self._judge_token(trial, old, token_id) for old, token_id in trial.ids.items()]
        return _listed(told) or "these tokens are not used"

    def _judge_token(self, trial: Trial, old: str, token_id: int) -> str:
        new, is_fresh = self._plan.names[old], old in self._plan.unregistered
        for old_text, new_text in zip(in_context(old), in_context(new), strict=True):
            was, now = trial.before.bare.get(old_text, ()), trial.after.bare.get(new_text, ())
            if (is_fresh or token_id in was) and token_id not in now:
                raise RefusedError(
                    f"under {trial.loader}, {quote(new_text)} would encode to {show_value(now)}, "
                    f"without id {token_id}"
                )
        if token_id in trial.after.bare.get(new, ()):
            return f"{quote(new)} encodes to {token_id}"
        return f"{quote(new)} never matches text, nor did its old name"


def _listed(clauses: Sequence[str], most: int = 4) -> str:
    more = f", and {len(clauses) - most:,} more hold too" if len(clauses) > most else ""
    return ", ".join(clauses[:most]) + more

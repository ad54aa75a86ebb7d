"""Which differences between two versions of a tokenizer are the price of curing a finding."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from tokmend.compare.harm import Harm, harm_of
from tokmend.core.changes import IDS_CHANGED
from tokmend.core.errors import RefusedError
from tokmend.processes.guard import StepError, renew_allowance
from tokmend.rules import Bundle, Needs, Problem, Severity, quote
from tokmend.rules.base import Rule
from tokmend.rules.registry import all_rules
from tokmend.tokenizer.bundle import UnreadableError
from tokmend.tokenizer.formats import main_format
from tokmend.tokenizer.patching import apply_edits
from tokmend.tokenizer.tokens import token_table


@dataclass(frozen=True)
class _Cure:
    """A problem that the earlier files had, and the new ones lack."""

    rule: Rule
    problem: Problem
    old: Bundle
    # What the rule's own fix would have changed in the earlier files, if it has one.
    effect: Harm | None

    def tokens(self, harm: Harm) -> set[str]:
        """Return the tokens that the fix moves, and those that an error or a warning names."""
        moved = {change.token for change in self.effect.tokens} if self.effect else set()
        if not (harm.tokens and self._is_serious()):
            return moved
        mentioned = {*self.problem.path, *(evidence.text for evidence in self.problem.evidence)}
        named = {
            change.token
            for change in harm.tokens
            if change.token in mentioned or quote(change.token) in self.problem.message
        }
        # Added tokens are numbered one after another, so mending one moves the rest.
        added = token_table(self.old).added.keys()
        return moved | named | (added if added & named else set())

    def covers_texts(self) -> bool:
        """The owner's cure need not be ours, so any problem that is about ids will do."""
        if self.effect and self.effect.texts:
            return True
        shows_ids = any(isinstance(shown.actual, tuple) for shown in self.problem.evidence)
        # A token that both the template and the tokenizer add can be taken from either.
        is_open = self.effect is None or bool(self.effect.chats)
        return self._is_serious() and (bool(self.problem.alters) or (shows_ids and is_open))

    def covers_chats(self) -> bool:
        if self.effect:
            return bool(self.effect.chats)
        return self._is_serious() and self.rule.topic in ("templates", "special_tokens")

    def _is_serious(self) -> bool:
        return (self.problem.severity or self.rule.severity) > Severity.NOTE


def without_cures(harm: Harm, old: Bundle, new: Bundle) -> Harm:
    """Drop the differences that a cured finding accounts for. It excuses no others."""
    if not (harm.tokens or harm.texts or harm.chats):
        return harm
    cures = list(_cures(old, new))
    excused = {token for cure in cures for token in cure.tokens(harm)}
    tokens = [change for change in harm.tokens if change.token not in excused]
    excused_ids = {change.before for change in harm.tokens if change.token in excused}
    texts = [shown for shown in harm.texts if excused_ids.isdisjoint(shown.expected or ())]
    if any(cure.covers_texts() for cure in cures):
        texts = []
    chats = harm.chats
    if any(cure.covers_chats() for cure in cures):
        # Deleting a template ends its findings too, but cures nothing.
        chats = [change for change in chats if change.after is None]
    return replace(harm, tokens=tokens, texts=texts, chats=chats)


def _cures(old: Bundle, new: Bundle) -> Iterator[_Cure]:
    for rule in all_rules().values():
        reads_files = not (rule.takes_results or rule.needs & (Needs.WEIGHTS | Needs.CORPUS))
        if not reads_files or not rule.takes(main_format(old)) or rule.name == IDS_CHANGED:
            continue
        renew_allowance()
        with suppress(UnreadableError, StepError):
            before = list(rule.check(old))
            after = list(rule.check(new)) if before else []
            remaining = {(problem.file, problem.path) for problem in after}
            for problem in before if len(after) < len(before) else ():
                if (problem.file, problem.path) not in remaining:
                    yield _Cure(rule, problem, old, _effect_of_fix(old, problem))


def _effect_of_fix(old: Bundle, problem: Problem) -> Harm | None:
    with suppress(RefusedError, UnreadableError, StepError):
        if problem.fix:
            return harm_of(old, apply_edits(old, problem.fix.list_edits()))
    return None

"""Hold an edited template against the original: what must change does, and nothing else."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from tokmend.core.text import quote, shared_length, shorten
from tokmend.tokenizer.chat.cases import Case, every_case, printed_values
from tokmend.tokenizer.chat.conversations import CONVERSATIONS
from tokmend.tokenizer.chat.rendering import Chat, Renderer
from tokmend.tokenizer.chat.sandbox import Failure, Program

_CONTEXT = 40


class Expectation(NamedTuple):
    """How one chat is to render after an edit."""

    case: Case
    # The exact text, or a test of it.
    wanted: str | Callable[[str], bool]
    # If not, the chat may also stay as it is.
    required: bool = True

    def accepts(self, rendered: str | Failure) -> bool:
        if isinstance(rendered, Failure):
            return False
        return rendered == self.wanted if isinstance(self.wanted, str) else self.wanted(rendered)


class Example(NamedTuple):
    """A chat, and a part of how it renders before and after an edit."""

    chat: str
    before: str
    after: str


@dataclass(frozen=True)
class Revision:
    """A template's new text, with what was proved of it."""

    text: str
    proof: Sequence[str] = ()
    notes: Sequence[str] = ()
    examples: Sequence[Example] = ()


class Revised(NamedTuple):
    """One template of a folder, and its proved new text."""

    chat: Chat
    revision: Revision


@dataclass
class Goal:
    """What an edit of the template of `renderer` must achieve."""

    renderer: Renderer
    expectations: Sequence[Expectation]
    # The chat that last caught a candidate. It is likely to catch the next one too.
    _suspects: list[Case] = field(default_factory=list)

    @cached_property
    def required(self) -> list[Expectation]:
        return [expectation for expectation in self.expectations if expectation.required]

    @cached_property
    def others(self) -> list[Case]:
        """The chats that need not change."""
        asked = {expectation.case.key for expectation in self.required}
        cases = (*every_case(self.renderer), *(option.case for option in self.expectations))
        return list({case.key: case for case in cases if case.key not in asked}.values())

    @cached_property
    def commonest(self) -> list[Case]:
        """A sample of those, for a quick first test."""
        usual = {Case.of(self.renderer, conversation).key for conversation in CONVERSATIONS}
        return [case for case in self.others if case.key in usual]

    @cached_property
    def _options(self) -> dict[object, Expectation]:
        return {option.case.key: option for option in self.expectations if not option.required}

    def shortfall(self, program: Program) -> str | None:
        """Say which chat does not yet render as it should."""
        for expectation in self.required:
            if not expectation.accepts(rendered := program.render(expectation.case.variables)):
                wanted = expectation.wanted if isinstance(expectation.wanted, str) else ""
                return f"{expectation.case} {_told(rendered, wanted)}"
        return None

    def side_effect(self, program: Program, cases: Iterable[Case] | None = None) -> str | None:
        """Say which other chat changes. One that failed may start to render, if it does so well."""
        for case in (*self._suspects, *(self.others if cases is None else cases)):
            rendered, option = program.render(case.variables), self._options.get(case.key)
            if rendered == case.rendered or (option and option.accepts(rendered)):
                continue
            if isinstance(case.rendered, Failure) and not _is_garbled(case, rendered):
                continue
            self._suspects = [case]
            return f"{case} would change: it {_told(rendered, case.text)}"
        return None

    def revision(self, text: str, achieved: str) -> Revision:
        """Describe a text that has no shortfall and no side effect."""
        program = Program(text)
        kept = sum(
            bool(case.text) and program.render(case.variables) == case.text for case in self.others
        )
        changed = [expectation.case for expectation in self.required][:1]
        return Revision(
            text,
            proof=[achieved, unchanged_sentence(self.renderer, kept, "other ")],
            examples=[example(case, program.render(case.variables)) for case in changed],
        )


def unchanged_sentence(renderer: Renderer, count: int, which: str = "") -> str:
    switches = f", under each value of {', '.join(renderer.switches)}" if renderer.switches else ""
    return f"{count:,} {which}test chats render byte for byte as before{switches}."


def example(case: Case, after: str | Failure) -> Example:
    """Show a chat before and after an edit, from just before the first difference."""
    before, now = (
        text if isinstance(text, str) else f"fails: {text.reason}"
        for text in (case.rendered, after)
    )
    start = max(0, shared_length(before, now) - _CONTEXT)
    shown = slice(start, start + 4 * _CONTEXT)
    return Example(str(case), before[shown], now[shown] if case.text else now[-4 * _CONTEXT :])


def _is_garbled(case: Case, rendered: str | Failure) -> bool:
    """Tell whether a chat that failed now gives a wrong prompt, which is worse."""
    if isinstance(rendered, Failure):
        return False
    prints_null = rendered.count("None") > case.renderer.text.count("None")
    is_null = case.has_empty_message and case.form.content is None
    return bool(printed_values(rendered)) or (is_null and prints_null)


def _told(rendered: str | Failure, wanted: str) -> str:
    if isinstance(rendered, Failure):
        return f"fails ({shorten(rendered.reason, 120)})"
    if not wanted:
        return f"renders as {quote(rendered[-120:], 120)}"
    start = max(0, shared_length(rendered, wanted) - _CONTEXT // 2)
    return f"has {quote(rendered[start:], 80)} in place of {quote(wanted[start:], 80)}"

"""Find where a longer chat does not begin as the shorter one did."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tokmend.tokenizer.chat.cases import Case

# What ends a model's reasoning, such as `</think>` or `<|END_THINKING|>`.
_CLOSED_REASONING = re.compile(
    r"[<\[](/[^<>\s]*(think|reason|thought)[^<>\s]*|\|?end_?(of_)?(think|thought)\w*\|?|channel\|)[>\]]\s*\Z",
    re.IGNORECASE,
)


class Rewriting(NamedTuple):
    """A chat whose text does not begin with what an earlier request or answer was."""

    case: Case
    text: str
    earlier: str
    # Whether `earlier` is a prompt. If not, it ends with the answer to that prompt.
    is_prompt: bool
    # The prompt rules reasoning out and the answer has some, so no template could extend it.
    is_contradiction: bool = False


def rewritings(
    case: Case, render: Callable[[Case], str] = lambda case: case.text
) -> Iterator[Rewriting]:
    """Yield each earlier state of a chat that its text does not extend."""
    if not (text := render(case)):
        return
    for number, turn in enumerate(case.turns):
        if turn.role != "assistant":
            continue
        # A last space belongs to the reply's first token.
        prompt = render(case.up_to(number, prompt=True)).rstrip(" ")
        if not text.startswith(prompt):
            reasons = bool(turn.reasoning) and turn.reasoning in text
            is_closed = bool(_CLOSED_REASONING.search(prompt[-80:]))
            yield Rewriting(case, text, prompt, True, is_contradiction=reasons and is_closed)
        elif turn.texts and number + 1 < len(case.turns):
            # What closes a turn may differ at the end of a chat, as a final EOS does.
            answered = render(case.up_to(number + 1, prompt=False))
            lead, last, _ = answered.rpartition(max(turn.texts, key=answered.rfind))
            if not text.startswith(lead + last):
                yield Rewriting(case, text, lead + last, is_prompt=False)

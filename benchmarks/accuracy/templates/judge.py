"""Judge a chat template by what transformers renders. Each test returns a fault, or None."""

import json
import re
from dataclasses import dataclass, field
from itertools import takewhile

from benchmarks.accuracy.templates.chats import CHATS, EQUIVALENTS, words_of

# A lone template does not say on what its model stops, so the judge knows the usual tokens.
STOP_TOKENS = (
    *("</s>", "<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|end|>", "<|return|>", "<|call|>"),
    *("<end_of_turn>", "<turn|>", "<end_of_utterance>", "<｜end▁of▁sentence｜>", "<sep>"),
    *("<|END_OF_TURN_TOKEN|>", "<|assistant_end|>", "<|message_sep|>", "<|end_of_text|>"),
)
_SWITCHES = ("enable_thinking", "thinking")
_PYTHON_NOTATION = re.compile(r"\{'(city|type|name|role)': |<generator|dict_items")


@dataclass
class Template:
    """One template's text, as one release of transformers renders it."""

    text: str
    tokens: dict
    renderer: object
    _answers: dict = field(default_factory=dict)

    def render(self, messages, tools, switches=(), *, prompt=None, with_mask=False):
        prompt = messages[-1]["role"] != "assistant" if prompt is None else prompt
        call = {"conversation": messages, "tools": tools, "add_generation_prompt": prompt}
        request = json.dumps([self.text, call | self.tokens | dict(switches), with_mask])
        if request not in self._answers:
            print(request, file=self.renderer.stdin, flush=True)
            self._answers[request] = json.loads(self.renderer.stdout.readline())
        return self._answers[request]

    def text_of(self, *chat, **options):
        return self.render(*chat, **options).get("text", "")

    def chats(self):
        """Yield each chat's name, and its messages, tools and switches."""
        switches = [name for name in _SWITCHES if re.search(rf"\b{name} is (not )?def", self.text)]
        for setting in ({}, *({name: value} for name in switches for value in (True, False))):
            for name, (messages, tools) in CHATS.items():
                yield name + (f" with {setting}" if setting else ""), (messages, tools, setting)

    def shows(self, messages, tools, switches):
        text = self.text_of(messages, tools, switches)
        return all(any(word in text for word in words_of(turn)) for turn in messages)


def changed_chat(before, after, may_change=lambda template, chat: False):
    """Name a chat that rendered and now renders otherwise, unless that was asked for."""
    for name, chat in before.chats():
        for prompt in (True, False):
            old, new = (template.text_of(*chat, prompt=prompt) for template in (before, after))
            if old and old != new and not may_change(before, chat):
                return f"{name}: {_difference(old, new)}"
    return None


def is_garbled(template, chat):
    """Tell whether a chat crashes, prints a Python value or encodes its arguments twice."""
    rendered = template.render(*chat)
    if "error" in rendered:
        return not rendered["error"].startswith("TemplateError")
    text = rendered["text"]
    prints_null = text.count("None") > template.text.count("None")
    is_unescaped = "='it's" in text or '"it\'s "cold"' in text
    return bool(_PYTHON_NOTATION.search(text) or prints_null or is_unescaped or '\\"city' in text)


def garbles_less(before, after):
    return any(
        is_garbled(before, chat) and not is_garbled(after, chat) for _, chat in after.chats()
    )


def rewrites(template, chat):
    """Say how a chat fails to begin with an earlier prompt, or with a call before its result."""
    messages, *rest = chat
    text = template.text_of(*chat)
    for number, turn in enumerate(messages if text else ()):
        is_first_result = turn["role"] == "tool" and messages[number - 1]["role"] != "tool"
        if turn["role"] == "assistant" or is_first_result:
            earlier = template.text_of(messages[:number], *rest).rstrip(" ")
            longer = template.text_of(messages[: number + 1], *rest) if is_first_result else text
            if longer and not longer.startswith(earlier):
                return _difference(earlier, longer)
    return None


def rewrites_prompt_or_answer(template, chat):
    """Tell whether a chat is one that may change for the sake of its history."""
    messages, *rest = chat
    ends = (number + 1 for number, turn in enumerate(messages) if turn["role"] == "assistant")
    answered = (template.text_of(messages[:end], *rest) for end in ends)
    return rewrites(template, chat) or not all(map(template.text_of(*chat).startswith, answered))


def rewritten_chat(template):
    usual = ((name, chat) for name, chat in template.chats() if not chat[2])
    faults = ((name, rewrites(template, chat)) for name, chat in usual if template.shows(*chat))
    return next((f"{name}: {fault}" for name, fault in faults if fault), None)


def unlike_its_equivalent(template, feature):
    """Say how a chat that needs the feature differs from the plain one, if that one renders."""
    name, plain = EQUIVALENTS[feature]
    wanted, text = template.text_of(*plain), template.text_of(*CHATS[name])
    return _difference(wanted, text) if template.shows(*plain, {}) and text != wanted else None


def lacks(template, feature):
    """Tell whether a chat that needs the feature is lost or garbled, and the plain one is not."""
    chat = (*CHATS[EQUIVALENTS[feature][0]], {})
    is_lost = not template.shows(*chat) or is_garbled(template, chat)
    return is_lost and bool(unlike_its_equivalent(template, feature))


def wrong_mask(template):
    shown = [(name, chat) for name, chat in template.chats() if template.shows(*chat)]
    for name, chat in shown:
        if not is_garbled(template, chat) and (fault := _mask_fault(template, *chat)):
            return f"{name}: {fault}"
    return None if shown else "no chat renders"


def other_mask(template, model):
    """Return the pieces of text, but for whitespace, that only one of two templates masks."""
    pieces, compared = set(), 0
    for _, chat in template.chats():
        ours, theirs = (either.render(*chat, with_mask=True) for either in (template, model))
        if template.shows(*chat) and ours.get("text") == theirs.get("text"):
            compared += "1" in theirs["mask"]
            sides = "".join(
                "=" if own == other else "+" if own == "1" else "-"
                for own, other in zip(ours["mask"], theirs["mask"], strict=True)
            )
            runs = re.finditer(r"\++|-+", sides)
            pieces |= {run[0][0] + ours["text"][slice(*run.span())].strip() for run in runs}
    return sorted(pieces - {"+", "-"}) if compared else None


def _mask_fault(template, messages, tools, switches):
    rendered = template.render(messages, tools, switches, with_mask=True)
    if "error" in rendered:
        return rendered["error"]
    text, mask = rendered["text"], rendered["mask"]
    places = [
        sorted((text.index(word), text.index(word) + len(word)) for word in shown)
        for shown in ([word for word in words_of(turn) if word in text] for turn in messages)
    ]
    # "1" must be masked, "0" must not, and the judge cannot tell of "?".
    wanted = ["0"] * len(text)
    for number, turn in enumerate(messages):
        if turn["role"] != "assistant":
            continue
        first, last = places[number][0][0], places[number][-1][1]
        others = [span for spans in places[:number] + places[number + 1 :] for span in spans]
        lead, previous = max(span for span in others if span[0] < first)
        following = min((start for start, _ in others if start > last), default=len(text))
        prompt = template.text_of(messages[:number], tools, switches)
        header = prompt.partition(text[lead:previous])[2].rstrip(" ")
        shared = _shared_start(header, text[previous:first])
        start = previous + len(shared)
        if shared != header or not header.strip():
            # This turn is no longer written as it was prompted, so its start is partly unknown.
            shared = re.sub(r"(<think>\s*)?(<[^<>]*)?\Z", "", shared).rstrip()
            start = first
        stops = [
            (text.index(token, last), token)
            for token in (*STOP_TOKENS, template.tokens["eos_token"])
            if token in text[last:following]
        ]
        end = min(stops)[0] + len(min(stops)[1]) if stops else last
        unknown = range(previous + len(shared), end if stops else following)
        wanted[unknown.start : unknown.stop] = "?" * len(unknown)
        start += len(text[start:end]) - len(text[start:end].lstrip(" "))
        wanted[start:end] = "1" * (end - start)
        for other_start, other_end in others:
            if start < other_start < end:  # The template puts a result within this turn.
                wanted[places[number][0][1] : last] = "?" * (last - places[number][0][1])
                wanted[other_start:other_end] = "0" * (other_end - other_start)
    for offset, (right, given) in enumerate(zip(wanted, mask, strict=True)):
        if right not in ("?", given):
            verb = "covers" if given == "1" else "leaves out"
            return f"{verb} {text[offset : offset + 30]!r} after {text[:offset][-30:]!r}"
    return None


def _difference(old, new):
    start = max(0, len(_shared_start(old, new)) - 15)
    return f"{old[start : start + 60]!r} against {new[start : start + 60]!r}"


def _shared_start(first, second):
    same = takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False))
    return first[: len(list(same))]

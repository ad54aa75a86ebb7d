"""Random chat templates, each with a plain function that says what it is meant to write."""

import json
import random
from dataclasses import dataclass

from tokmend.tokenizer.chat.masks import TurnFinder
from tokmend.tokenizer.chat.rendering import Renderer
from tokmend.tokenizer.chat.sandbox import program

# What comes before a role and after it, the stop token, and what follows that.
FORMATS = (
    ("<|im_start|>", "\n", "<|im_end|>", "\n"),
    ("<|start_header_id|>", "<|end_header_id|>\n\n", "<|eot_id|>", ""),
    ("### ", ":\n", "</s>", "\n\n"),
)
WORDS = ("tea", "None", " ", "\n", "it's", '"so"', "\\", "é", "{{ x }}", "assistant", "</think>")
TOOL = {"type": "function", "function": {"name": "brew", "description": "Brews."}}


@dataclass
class Generated:
    """A template in a random format and style, with at most one fault."""

    seed: int
    fault: str = ""

    def __post_init__(self):
        self.random = random.Random(self.seed)
        self.opening, self.lead, self.stop, self.gap = self.random.choice(FORMATS)
        self._style = self.random.choice(("text", "dashes", "both-dashes", "joined"))
        self._message = self.random.choice(("m", "message", "turn"))
        self._subscripts, self._by_role = (self.random.random() < 0.5 for _ in range(2))
        self._depth = 0
        self.text = "".join(self._tags())

    @property
    def renderer(self):
        return Renderer(self.text, {"eos_token": self.stop})

    @property
    def finder(self):
        return TurnFinder(self.renderer, frozenset({self.stop}))

    def chats(self, count=12):
        """Yield the variables of chats that the editor has never tried."""
        for _ in range(count):
            messages = [self._said("system")] if self.random.random() < 0.5 else []
            for _ in range(self.random.randint(1, 3)):
                messages.append(self._said("user"))
                if self.random.random() < 0.5:
                    calls = [self._call() for _ in range(self.random.randint(1, 2))]
                    caller = self._said("assistant") | {"tool_calls": calls}
                    messages += (caller, self._said("tool"))
                messages.append(self._said("assistant"))
            prompt = self.random.random() < 0.5
            messages = messages[:-1] if prompt else messages
            yield {"messages": messages, "add_generation_prompt": prompt, "tools": [TOOL]}

    def meant(self, chat):
        """Return the chat's right text, and the parts of it that the model writes."""
        text, replies = f"{json.dumps(chat['tools'])}\n", []
        for message in chat["messages"]:
            body = message["content"] or ""
            for call in (call["function"] for call in message.get("tool_calls", ())):
                body += f"<call>{call['name']}{json.dumps(call['arguments'], ensure_ascii=False)}"
            text += f"{self.opening}{message['role']}{self.lead}{body}{self.stop}{self.gap}"
            replies += [body + self.stop] if message["role"] == "assistant" else []
        header = f"{self.opening}assistant{self.lead}" if chat["add_generation_prompt"] else ""
        return text + header, replies

    def _said(self, role):
        return {"role": role, "content": "".join(self.random.choices(WORDS, k=4))}

    def _call(self):
        return {"function": {"name": "brew", "arguments": {"leaf": self._said("")["content"]}}}

    def _tags(self):
        role, content, calls = map(self._read, ("role", "content", "tool_calls"))
        arguments = "call.function.arguments"
        yield self._tag("if tools", 1)
        yield self._write(["tools | string" if self.fault == "repr" else "tools | tojson"], "\n")
        yield self._tag("endif", -1)
        known = f"{role} in ['system', 'user', 'assistant', 'tool']"
        if self.random.random() < 0.5:
            yield self._tag(f"for {self._message} in messages if {known}", 1)
        else:
            yield self._tag(f"for {self._message} in messages", 1)
            yield from map(self._tag, (f"if not {known}", "continue", "endif"))
        if self._by_role:
            yield self._tag(f"if {role} != 'assistant'", 1)
            yield self._write(self.opening, [role], self.lead, [content], self.stop, self.gap)
            yield self._tag("else")
        speaker = "assistant" if self._by_role else [role]
        text = content if self.fault == "null" else f"({content} or '')"
        yield self._write(self.opening, speaker, self.lead, [text])
        yield self._tag(f"for call in {calls} or []", 1)
        as_given = {"object": f"('' + {arguments})", "twice": f"{arguments} | tojson"}
        sound = f"({arguments} if {arguments} is string else {arguments} | tojson)"
        yield self._write("<call>", ["call.function.name"], [as_given.get(self.fault, sound)])
        yield self._tag("endfor", -1)
        yield self._write(self.stop, self.gap)
        if self._by_role:
            yield self._tag("endif", -1)
        yield self._tag("endfor", -1)
        if self.fault != "no-prompt":
            yield self._tag(
                f"if {'messages' if self.fault == 'always' else 'add_generation_prompt'}", 1
            )
            yield self._write(self.opening, "assistant", self.lead)
            yield self._write("<think></think>") if self.fault == "history" else ""
            yield self._tag("endif", -1)

    def _read(self, key):
        return f"{self._message}['{key}']" if self._subscripts else f"{self._message}.{key}"

    def _tag(self, code, nesting=0):
        self._depth += min(nesting, 0)
        tag = self._delimited("{%", code, "%}")
        self._depth += max(nesting, 0)
        return tag

    def _write(self, *parts):
        """Return what writes the parts. A list holds an expression, and a string is text."""
        if self._style == "text":
            written = (f"{{{{ {part[0]} }}}}" if isinstance(part, list) else part for part in parts)
            return "".join(written)
        terms = [part[0] if isinstance(part, list) else repr(part) for part in parts if part]
        tags = [" + ".join(terms)] if self._style == "joined" else terms
        return "".join(self._delimited("{{", code, "}}") for code in tags)

    def _delimited(self, opening, code, closing):
        if self._style == "text":
            return f"{opening} {code} {closing}"
        dash = "-" if self._style == "both-dashes" else ""
        return f"\n{'  ' * self._depth}{opening}- {code} {dash}{closing}"


def rendered(text, chat):
    """Return the chat's text, and each run of it that the `generation` tags cover."""
    masked = program(text).render_masked(chat)
    runs = []
    for start, end in masked.spans:
        if runs and runs[-1][1] == start:
            runs[-1][1] = end
        elif start < end:
            runs.append([start, end])
    return masked.text, [masked.text[start:end] for start, end in runs]

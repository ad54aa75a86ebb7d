"""minijinja, the template engine of the Rust servers, set up as mistral.rs sets it up."""

from collections.abc import Sequence
from typing import Any

from tokmend.core.loaders import Runtime
from tokmend.loaders.answers import NotApplicableError, Rendered, RenderRequest
from tokmend.loaders.probe import Driver, Json
from tokmend.loaders.probed import ProbedBackend, unwrap
from tokmend.tokenizer.bundle import Bundle


class MinijinjaDriver(Driver):
    @staticmethod
    def start() -> None:
        import minijinja  # noqa: F401

    @staticmethod
    def render(chats: list[tuple[str, Json]]) -> list[Json]:
        import contextlib
        import json
        import re
        import time

        import minijinja

        def refuse(message: object) -> None:
            raise ValueError(message)

        # The server's filter honours only `indent`, and takes that only by name.
        def to_json(value: Any, *, indent: Any = None, **ignored: Any) -> str:
            width = indent if isinstance(indent, int) else None
            return json.dumps(value, indent=width, ensure_ascii=False)

        def parse_arguments(function: Json) -> None:
            with contextlib.suppress(TypeError, ValueError):
                function["arguments"] = dict(json.loads(function["arguments"]))

        engine = minijinja.Environment(
            filters={"tojson": to_json},
            globals={"raise_exception": refuse, "strftime_now": time.strftime},
            trim_blocks=True,
            lstrip_blocks=True,
            pycompat=True,
            debug=False,
        )

        def render_one(text: str, variables: Json) -> Json:
            given = {name: value for name, value in variables.items() if value is not None}
            for message in given.get("messages", ()):
                for call in message.get("tool_calls", ()):
                    parse_arguments(call["function"])
            # The server makes these changes to every template.
            text = re.sub(r"\{%-?\s*(end)?generation\s*-?%\}", "", text)
            text = re.sub(r"range\(([^,]+),\s*-1,\s*-1\)", r"range(\1)|reverse", text)
            text = text.replace("[::-1]", "|reverse")
            try:
                return {"text": engine.render_str(text, **given)}
            except Exception as error:
                return {"error": str(error).partition("\n")[0][:400]}

        return [render_one(*chat) for chat in chats]


class Minijinja(ProbedBackend):
    name = library = "minijinja"
    example = default_release = "3.1.0"
    oldest = (2, 10)
    driver = MinijinjaDriver

    def files(self, bundle: Bundle, runtime: Runtime) -> list[str]:
        raise NotApplicableError("it encodes nothing, and only renders chat templates")

    def could_train_a_model(self) -> bool:
        return False

    def render(self, runtime: Runtime, chats: Sequence[RenderRequest]) -> list[Rendered]:
        request = {"function": "render", "arguments": [chats]}
        return unwrap(self.probe(runtime).ask("call", request), list[Rendered])


BACKENDS = [Minijinja()]

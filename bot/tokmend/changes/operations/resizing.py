"""The Python lines that resize a model's embeddings, after tokens were added beyond them."""

from msgspec import Struct

from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.embedding_size import row_count
from tokmend.tokenizer.model_config import is_adapter
from tokmend.tokenizer.tokens import token_table


class Resize(Struct, frozen=True):
    rows: int
    # The class of transformers that loads the folder's whole model, if its config names one.
    architecture: str | None = None
    has_generation_config: bool = False

    def code(self, source: str, destination: str) -> str:
        """Return lines that read the weights in `source`, and save them beside the edited files."""
        resize = f"model.resize_token_embeddings({self.rows})"
        if not self.architecture:
            return f"# With your model loaded as `model`, before you tune and save it:\n{resize}"
        names = ["AutoConfig", self.architecture]
        lines = [
            f"config = AutoConfig.from_pretrained({destination!r})",
            f'model = {self.architecture}.from_pretrained({source!r}, config=config, dtype="auto")',
            resize,
        ]
        if self.has_generation_config and source != destination:
            # Saving would otherwise put the source's settings in place of the edited ones.
            names.append("GenerationConfig")
            lines.append(
                f"model.generation_config = GenerationConfig.from_pretrained({destination!r})"
            )
        imports = f"from transformers import {', '.join(sorted(names))}"
        return "\n".join([imports, *lines, f"model.save_pretrained({destination!r})"])


def resize_needed(before: Bundle, after: Bundle) -> Resize | None:
    """Return what is left to do, unless the model is known to have a row for each new token."""
    rows = token_table(after).max_id + 1
    known = row_count(before)
    if rows <= token_table(before).max_id + 1 or (known and rows <= known[0]):
        return None
    name = after.config.get("architectures", 0)
    # The name is a stranger's text, and the user will run these lines.
    is_class = (
        isinstance(name, str) and name.isascii() and name.isidentifier() and name[0].isupper()
    )
    if not is_class or is_adapter(after) or after.config.get("auto_map"):
        return Resize(rows)
    return Resize(rows, name, after.generation_config.exists)

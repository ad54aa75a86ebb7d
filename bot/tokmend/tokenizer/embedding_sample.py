"""Which embedding rows show whether the special tokens were trained."""

from dataclasses import dataclass

from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.chat.markers import markers_in
from tokmend.tokenizer.chat.rendering import chat_probe_texts
from tokmend.tokenizer.embedding_size import rows_trained_by_adapter
from tokmend.tokenizer.model_config import config_value, model_config
from tokmend.tokenizer.probes import spread
from tokmend.tokenizer.tokens import role_tokens, token_table

# A sound model never learns these: padding is masked, and most vocabularies leave nothing unknown.
_IDLE_ROLES = ("pad_token", "unk_token")
_RESERVED_WORDS = ("[unused0]", "[unused1]", "<unused0>", "<unused1>")
_MOST_UNUSED = 6
_ORDINARY = 3


@dataclass(frozen=True)
class Sample:
    # The role tokens and template markers, by id.
    needed: dict[int, str]
    # Rows that training is unlikely to have touched: spare tokens, and padding past the last one.
    unused: tuple[int, ...]
    # Rows of plain word pieces, for scale.
    ordinary: tuple[int, ...]

    @property
    def ids(self) -> tuple[int, ...]:
        """The most telling first, since wide rows may not all be read."""
        return (*self.ordinary, *self.needed, *self.unused) if self.needed else ()


def choose_sample(bundle: Bundle, rows: int) -> Sample:
    table, roles = token_table(bundle), role_tokens(bundle)
    used = [entry.content for role, entry in roles.items() if role not in _IDLE_ROLES]
    used += markers_in(bundle, " ".join(chat_probe_texts(bundle)))
    # A model keeps the row of its padding id at zero, whatever other role that token has.
    padding = config_value(bundle, "pad_token_id")[1] if model_config(bundle).readable else None
    ids = ((table.id_of(token), token) for token in used)
    trained = rows_trained_by_adapter(bundle)
    needed = {
        token_id: token
        for token_id, token in ids
        if token_id is not None and 0 <= token_id < rows
        if token_id != padding and token_id not in trained
    }

    taken = {*used, *(entry.content for entry in roles.values())}
    spare = [token for token in (*table.added, *_RESERVED_WORDS) if token not in taken]
    spare_ids = sorted({i for i in map(table.id_of, spare) if i is not None and 0 <= i < rows})
    next_to_needed = [i for i in spare_ids if i - 1 in needed][:2]
    past_the_end = [rows - 1] if table.max_id < rows - 1 else []
    unused = dict.fromkeys([*past_the_end, *next_to_needed, *spread(spare_ids, _MOST_UNUSED)])

    middle = min(table.base.count, rows) // 2
    plain = [i for i in range(middle, rows)[:_ORDINARY] if i not in needed and i not in unused]
    return Sample(needed, tuple(unused), tuple(plain))

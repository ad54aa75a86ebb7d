"""Take the tokenizer out of a GGUF's header as a small GGUF of its own, and put it back.

Rules, workers and llama.cpp see only this extract. It holds nothing that differs between the
quants of one model, so they share its content id, and with that their results.
"""

from collections.abc import Awaitable, Callable

from tokmend.core.folders import UNKNOWN_SIZE
from tokmend.tokenizer.formats.gguf import vocab as keys
from tokmend.tokenizer.formats.gguf.header import (
    MAGIC,
    Header,
    HeaderError,
    IncompleteError,
    UnsupportedError,
    Value,
    parse_header,
    write_header,
)

# Keys of our own, for what the rest of the file said.
EMBEDDING_ROWS = "tokmend.embedding_rows"
IS_EMBEDDER = "tokmend.is_embedder"
FAULT = "tokmend.fault"
# The extract of a file without a tokenizer, such as an adapter or an image model.
NO_TOKENIZER = write_header({})

EMBEDDINGS = "token_embd.weight"
_TOKENIZER_KEYS = (keys.PREFIX, keys.CHAT_TEMPLATE)
_NO_VOCABULARY = (Value.of("none"), Value.of("no_vocab"))
_SPARE_BYTES = 900_000

# Reads a length from a start; the result is short at the end of the file.
ReadRange = Callable[[int, int], Awaitable[bytes]]


async def read_extract(read: ReadRange, file_size: int, latest: dict[str, Value]) -> bytes:
    """Read a file's header and no more than twice that plus 1 MB. Raises UnsupportedError.

    `latest` holds the values of the header that was read last, and is updated.
    """
    content, needed, likely = b"", 0, dict(latest)
    while True:
        # No field gives the header's length, so ask for twice what it is known to have.
        end = min(2 * needed + _SPARE_BYTES, file_size)
        content += await read(len(content), end - len(content)) if end else b""
        try:
            header = parse_header(
                content, file_size if len(content) == end else len(content), likely
            )
        except IncompleteError as error:
            needed, likely = error.needed, likely | error.values
        except UnsupportedError:
            raise
        except HeaderError as error:
            # Damage is a finding like any other. The first bytes tell what another file is.
            is_gguf = content.startswith(MAGIC)
            return write_header({FAULT: Value.of(str(error))}) if is_gguf else content[:512]
        else:
            latest.clear()
            latest.update(header.values)
            if await _is_cut_off(read, file_size, header.file_size):
                fault = f"it is cut off before the {header.file_size:,} bytes that its tensors need"
                return write_header({FAULT: Value.of(fault)})
            return extract(header)


async def _is_cut_off(read: ReadRange, file_size: int, needed: int) -> bool:
    if file_size == UNKNOWN_SIZE > needed:
        return not await read(needed - 1, 1)
    return file_size < needed


def extract(header: Header) -> bytes:
    values = tokenizer_values(header)
    if not values.keys() & {keys.MODEL, keys.TOKENS} or values.get(keys.MODEL) in _NO_VOCABULARY:
        return NO_TOKENIZER
    if keys.Vocab(header.values).strips_after_specials:
        values[keys.NAME] = Value.of(keys.STRIPPING_NAMES[0])
    if any(key.endswith(".pooling_type") for key in header.values):
        values[IS_EMBEDDER] = Value.of(True)
    if len(shape := header.shapes.get(EMBEDDINGS, ())) > 1:
        values[EMBEDDING_ROWS] = Value.of(min(shape[1], 2**32 - 1))
    return write_header(dict(sorted(values.items())))


def tokenizer_values(header: Header) -> dict[str, Value]:
    return {key: value for key, value in header.values.items() if key.startswith(_TOKENIZER_KEYS)}


def graft(header: Header, edited: bytes) -> bytes:
    """What goes before the file's tensor data, once it has the tokenizer of an edited extract."""
    new = tokenizer_values(parse_header(edited))
    removed = tokenizer_values(header).keys() - new.keys()
    return header.rewritten({k: v for k, v in (header.values | new).items() if k not in removed})

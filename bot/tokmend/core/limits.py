"""What one tokenizer may cost."""

from msgspec import Struct

MB = 1024 * 1024

MAX_FILE_BYTES = 256 * MB
MAX_FOLDER_BYTES = 512 * MB


class Limits(Struct, frozen=True):
    """The allowance of one job in a limited process."""

    memory_bytes: int
    cpu_seconds: int
    wall_seconds: float

    @classmethod
    def for_input(cls, size: int) -> "Limits":
        """Return limits that grow with the input, so that small hostile files fail quickly."""
        cpu_seconds = 8 + size // MB
        # The wall clock only catches a job that sleeps; a busy machine must not trip it.
        return cls(2048 * MB + 40 * size, cpu_seconds, wall_seconds=900 + 20 * cpu_seconds)


def oversize_reason(sizes: dict[str, int]) -> str | None:
    """Why one tokenizer's files, given by path, are refused before they are read."""
    for path, size in sizes.items():
        if size > MAX_FILE_BYTES:
            return f"{path} has {size / MB:,.0f} MB; the limit is {MAX_FILE_BYTES // MB} MB a file"
    if (total := sum(sizes.values())) > MAX_FOLDER_BYTES:
        limit = MAX_FOLDER_BYTES // MB
        return f"a tokenizer's files have {total / MB:,.0f} MB together; the limit is {limit} MB"
    return None

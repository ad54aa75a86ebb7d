"""Ways in which a request goes wrong."""

from collections.abc import Callable
from dataclasses import dataclass, field

from tests.loopback.routes import KINDS


@dataclass
class Fault:
    # Which requests it hits. None matches anything.
    kind: str | tuple[str, ...] | None = None
    repo: str | None = None
    file: str | None = None
    method: str | None = None
    skip: int = 0
    times: int | None = 1
    # Whether the Hub does the work before the fault strikes, so that only the answer is lost.
    after: bool = False
    call: Callable | None = None
    delay: float = 0.0
    status: int | None = None
    message: str = "Injected fault"
    code: str | None = None
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes | None = None
    drop: bool = False
    cut: int | None = None
    drip: float | None = None
    hits: int = 0

    def __post_init__(self):
        if isinstance(self.kind, str):
            self.kind = (self.kind,)
        if unknown := set(self.kind or ()) - KINDS:
            raise ValueError(f"unknown kinds of request: {unknown}")

    def strikes(self, request):
        matches = (
            (self.kind is None or request.kind in self.kind)
            and (self.repo is None or self.repo.lower() == (request.repo or "").lower())
            and self.file in (None, request.file)
            and self.method in (None, request.method)
        )
        if not matches or self.hits == self.times:
            return False
        if self.skip:
            self.skip -= 1
            return False
        self.hits += 1
        return True

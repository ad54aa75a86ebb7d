"""Tell the user how far workers have got through the corpus."""

import logging
import threading
import time

from tokmend.core.corpus import share

_log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LINES = 3


class CorpusProgress:
    """Logs a line now and then, for all the workers of a pool. A quick pass logs nothing."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._quiet_until = 0.0

    def __call__(self, done: int, total: int) -> None:
        with self._lock:
            now = time.monotonic()
            if done and now < self._quiet_until:
                return
            self._quiet_until = now + _SECONDS_BETWEEN_LINES
        if done:
            _log.info(
                "Encoding the corpus: %s", f"{done:,} of {total:,} texts ({share(done, total)})"
            )

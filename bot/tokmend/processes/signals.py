"""Turn Ctrl-C, SIGTERM and SIGHUP into a request to stop, or hold them back for a moment."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def stop_on_signals() -> Iterator[threading.Event]:
    stop = threading.Event()

    def handle(number: int) -> None:
        stop.set()
        # A second one ends the process at once, which loses little and damages nothing.
        signal.signal(number, signal.SIG_DFL)

    with _handling(handle):
        yield stop


@contextmanager
def deferred_signals() -> Iterator[Callable[[], None]]:
    """Deliver signals only after the block. The function raises once one is waiting."""
    waiting: list[int] = []

    def raise_if_signalled() -> None:
        if waiting:
            raise InterruptedError(0, "it was interrupted")

    try:
        with _handling(waiting.append):
            yield raise_if_signalled
    finally:
        for number in waiting:
            signal.raise_signal(number)


@contextmanager
def _handling(handle: Callable[[int], None]) -> Iterator[None]:
    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                # nohup ignores SIGHUP on purpose.
                if number != signal.SIGHUP or signal.getsignal(number) is not signal.SIG_IGN:
                    previous = signal.signal(number, lambda received, _: handle(received))
                    restore.callback(signal.signal, number, previous)
        yield

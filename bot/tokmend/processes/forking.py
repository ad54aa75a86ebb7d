"""A fork server: a process that does a slow import once, and then forks children on request.

Whoever holds its socket can have a child, so the workers of a pool share one server. It ends with
the last holder. Servers import this module, so it uses the standard library alone.
"""

import json
import os
import resource
import select
import signal
import socket
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import IO, NoReturn, Self

from tokmend.processes.child import child_environment
from tokmend.processes.serving import end_with_parent

_INHERITED = "TOKMEND_FORK_SERVERS"
# How long a server gets to collect its children, after which it is still importing or stuck.
_ENDING_SECONDS = 0.1


def serve_forks(child: Callable[[], NoReturn]) -> NoReturn:
    """Fork for each request on the standard input, which is a socket."""
    requests = socket.socket(fileno=0)
    # The limits of a worker that started this server are for one job.
    for kind in (resource.RLIMIT_CPU, resource.RLIMIT_AS):
        with suppress(ValueError, OSError):
            resource.setrlimit(kind, (resource.getrlimit(kind)[1],) * 2)
    children: dict[int, int] = {}
    while True:
        for ready in select.select([*children, 0], [], [])[0]:
            if ready in children:
                _collect(children.pop(ready), ready)
                continue
            if not (descriptors := socket.recv_fds(requests, 1, 3)[1]):
                for control, pid in children.items():
                    _collect(pid, control)
                os._exit(0)
            stream, errors, control = descriptors
            if not (pid := os.fork()):
                end_with_parent()
                for source, target in ((stream, 0), (stream, 1), (errors, 2)):
                    os.dup2(source, target)
                for inherited in (*descriptors, *children):
                    os.close(inherited)
                child()
            children[control] = pid
            os.close(stream)
            os.close(errors)


def _collect(pid: int, control: int) -> None:
    """The child's owner has asked for its end, or has died."""
    os.kill(pid, signal.SIGKILL)
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    with suppress(OSError):
        os.write(control, b"%d" % code)
    os.close(control)


class Forked:
    """A child of a fork server, with as much of `Popen` as `ChildProcess` needs."""

    def __init__(self, server: socket.socket, errors: IO[bytes]) -> None:
        self.returncode: int | None = None
        (stream, far_stream), (self._control, far_control) = (socket.socketpair() for _ in "12")
        # A dead server shows as a child that ends at once.
        with stream, far_stream, far_control, suppress(OSError):
            self.stdin, self.stdout = stream.makefile("wb"), stream.makefile("rb", buffering=0)
            socket.send_fds(
                server, [b"f"], [far_stream.fileno(), errors.fileno(), far_control.fileno()]
            )

    def poll(self) -> int | None:
        """Only for an idle child, which has nothing to say unless it has ended."""
        return self.wait() if _has_input(self.stdout.fileno()) else None

    def wait(self, timeout: float | None = None) -> int:
        """End the child if it still runs, and give its exit code."""
        if self.returncode is None:
            self.kill()
            self.returncode = 1  # If the server is gone.
            with suppress(OSError, ValueError):
                self.returncode = int(self._control.recv(16))
        return self.returncode

    def kill(self) -> None:
        with suppress(OSError):
            self._control.shutdown(socket.SHUT_WR)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for stream in (self._control, self.stdout, self.stdin):
            with suppress(OSError):
                stream.close()


class ForkServers:
    """Servers by name: those that this process has started, and those that it was handed."""

    def __init__(self, *, inherit: bool = False) -> None:
        handed = json.loads(os.environ.pop(_INHERITED, "{}")) if inherit else {}
        self._sockets = {
            name: socket.socket(fileno=descriptor) for name, descriptor in handed.items()
        }
        self._started: list[subprocess.Popen[bytes]] = []

    def start(
        self,
        name: str,
        command: Sequence[str],
        environment: Mapping[str, str],
        errors: IO[bytes] | None = None,
    ) -> socket.socket:
        """The socket of the server, which is started unless it is alive. It may still be busy."""
        if (known := self._sockets.get(name)) and not _has_input(known.fileno()):
            return known
        near, far = socket.socketpair()
        with far:
            self._started.append(
                subprocess.Popen(
                    command,
                    stdin=far.fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=errors or subprocess.DEVNULL,
                    env=child_environment(environment),
                    start_new_session=True,
                )
            )
        self._sockets[name] = near
        if known:
            known.close()
        return near

    def for_child(self) -> tuple[dict[str, str], list[int]]:
        """The variables and the descriptors with which a child process inherits the servers."""
        descriptors = {name: server.fileno() for name, server in list(self._sockets.items())}
        return {_INHERITED: json.dumps(descriptors)}, list(descriptors.values())

    def close(self) -> None:
        while self._sockets:
            self._sockets.popitem()[1].close()
        while self._started:
            with self._started.pop() as server:
                with suppress(subprocess.TimeoutExpired):
                    server.wait(_ENDING_SECONDS)
                server.kill()


def _has_input(descriptor: int) -> bool:
    poller = select.poll()
    poller.register(descriptor, select.POLLIN)
    return bool(poller.poll(0))

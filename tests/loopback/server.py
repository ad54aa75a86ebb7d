"""The loopback Hub's sockets, in a thread or in a process of its own."""

import asyncio
import contextlib
import multiprocessing
import socket
import threading
from collections import Counter
from functools import partial

from aiohttp import web

from tests.loopback import routes
from tests.loopback.faults import Fault
from tests.loopback.model import HubState
from tests.loopback.protocol import Reply, error_reply


class LoopbackHub(HubState):
    def __init__(self, *, keep_log=True, **options):
        super().__init__(**options)
        self.keep_log = keep_log
        self.log = []
        self.counts = Counter()
        self.faults = []
        self.spent = {}
        self.in_flight = self.peak_in_flight = 0

    def __enter__(self):
        listeners = [socket.create_server(("127.0.0.1", 0), backlog=1024) for _ in range(2)]
        self.endpoint, self.cdn_endpoint = (
            f"http://127.0.0.1:{listener.getsockname()[1]}" for listener in listeners
        )
        ready = threading.Event()
        serve = partial(asyncio.run, self._serve(listeners, ready))
        self._thread = threading.Thread(target=serve, daemon=True)
        self._thread.start()
        ready.wait()
        return self

    def __exit__(self, *exception):
        self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join()

    def fail(self, kind=None, **how):
        self.faults.append(fault := Fault(kind, **how))
        return fault

    def requests(self, *kinds, method=None):
        return [
            request
            for request in self.log
            if (not kinds or request.kind in kinds) and method in (None, request.method)
        ]

    @property
    def writes(self):
        return [request for request in self.log if request.is_write]

    @property
    def downloads(self):
        """The requests that were answered with a file's bytes."""
        fetches = self.requests("resolve", "resolve-cache", "cdn", method="GET")
        return [request for request in fetches if request.status in (200, 206)]

    async def _serve(self, listeners, ready):
        self._loop, self._stopping = asyncio.get_running_loop(), asyncio.Event()
        runners = []
        for listener, on_cdn in zip(listeners, (False, True), strict=True):
            server = web.Server(partial(self._handle, on_cdn), access_log=None)
            runners.append(runner := web.ServerRunner(server, shutdown_timeout=0.01))
            await runner.setup()
            await web.SockSite(runner, listener, backlog=1024).start()
        ready.set()
        await self._stopping.wait()
        for runner in runners:
            await runner.cleanup()

    async def _handle(self, on_cdn, raw):
        request = routes.classify(raw, on_cdn=on_cdn)
        if raw.can_read_body:
            request.body = await raw.content.read()
        self.counts[request.kind] += 1
        if self.keep_log:
            self.log.append(request)
        fault = next((fault for fault in self.faults if fault.strikes(request)), None)
        self.in_flight += 1
        self.peak_in_flight = max(self.peak_in_flight, self.in_flight)
        try:
            if self.switches.latency:
                await asyncio.sleep(self.switches.latency)
            reply = await self._misbehave(request, fault) if fault else routes.answer(self, request)
        finally:
            self.in_flight -= 1
        request.status = reply.status
        request.sent = 0 if raw.method == "HEAD" else len(reply.body)
        self.counts["bytes"] += request.sent
        if fault and (fault.drop or fault.cut is not None):
            return await _hang_up(raw, reply, fault.cut)
        if fault and fault.drip:
            return await _drip(raw, reply, fault.drip)
        return web.Response(status=reply.status, body=reply.body, headers=reply.headers)

    async def _misbehave(self, request, fault):
        reply = routes.answer(self, request) if fault.after else None
        if fault.call:
            fault.call(request)
        await asyncio.sleep(fault.delay)
        if fault.drop:
            return Reply(499)
        if fault.status:
            reply = error_reply(fault.status, fault.message, fault.code)
        reply = reply or routes.answer(self, request)
        reply.headers |= fault.headers
        if fault.body is not None:
            reply.body = fault.body
        return reply


async def _drip(raw, reply, seconds):
    response = web.StreamResponse(status=reply.status, headers=reply.headers)
    await response.prepare(raw)
    with contextlib.suppress(ConnectionError):
        for byte in reply.body:
            await response.write(bytes([byte]))
            await asyncio.sleep(seconds)
    return response


async def _hang_up(raw, reply, cut):
    response = web.StreamResponse(status=reply.status, headers=reply.headers)
    if cut is not None:
        response.content_length = len(reply.body)
        await response.prepare(raw)
        await response.write(reply.body[:cut])
    if raw.transport:
        raw.transport.close()
    return response


class HubProcess:
    """A Hub in a forked process, so that it does not share the interpreter under measurement."""

    def __init__(self, build, **options):
        context = multiprocessing.get_context("fork")
        self._pipe, far_end = context.Pipe()
        arguments = (far_end, self._pipe, build, {"keep_log": False, **options})
        self._process = context.Process(target=_host, args=arguments, daemon=True)
        self._far_end = far_end

    def __enter__(self):
        self._process.start()
        self._far_end.close()
        self.pid = self._process.pid
        self.endpoint = self.get("endpoint")
        return self

    def __exit__(self, *exception):
        self._process.kill()
        self._process.join()
        self._pipe.close()

    def get(self, attribute):
        return self.call("__getattribute__", attribute)

    def call(self, method, *arguments, **keywords):
        self._pipe.send((method, arguments, keywords))
        return self._pipe.recv()


def _host(pipe, parent_end, build, options):
    parent_end.close()
    with LoopbackHub(**options) as hub, contextlib.suppress(EOFError):
        build(hub)
        while True:
            method, arguments, keywords = pipe.recv()
            pipe.send(getattr(hub, method)(*arguments, **keywords))

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.crawl.support import quick_retries  # noqa: F401


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.headers.append(str(self.headers))
        if self.server.status == 200:
            self.server.texts.append(body["text"])
        self.send_response(self.server.status)
        self.send_header("Location", self.server.url)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def no_webhook(monkeypatch):
    monkeypatch.delenv("TOKMEND_WEBHOOK_URL", raising=False)


@pytest.fixture
def webhook(no_webhook, monkeypatch):
    """A receiver that answers with `.status`, and keeps the `.texts` that it accepted."""
    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/services/s3cret"
        server.status, server.texts, server.headers = 200, [], []
        monkeypatch.setenv("TOKMEND_WEBHOOK_URL", server.url)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def token(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", token := hub.add_account("bot", orgs=["acme"]))
    return token

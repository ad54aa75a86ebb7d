"""Writes to the Hub, each logged before it is sent and after it is answered."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime

from tokmend.hub.threads import Account
from tokmend.hub.writer import HubWriter, Opened, Upload, WriteError
from tokmend.store.database import Store
from tokmend.store.pulls import open_pull_store


class LoggedWriter:
    def __init__(
        self, database: Store, account: Account, clock: Callable[[], datetime], timeout: float
    ) -> None:
        self.account = account
        self._database = database
        self._clock = clock
        self._writer = HubWriter(timeout)

    @property
    def sent(self) -> int:
        return self._writer.sent

    def upload(self, repo: str, files: Mapping[str, bytes], branch: str) -> Upload:
        detail = ", ".join(files)
        with self._attempt(repo, "upload", None, detail):
            upload = self._writer.upload(repo, files, branch)
        self._log(repo, "upload", "done", None, detail)
        return upload

    def open_pull(self, upload: Upload, parent: str, title: str, description: str) -> Opened:
        with self._attempt(upload.repo, "open", None, f"{title}, on {parent}"):
            opened = self._writer.open_pull(upload, parent, title, description)
        self._log(upload.repo, "open", "done", opened.number, opened.url)
        return opened

    def add_commit(self, upload: Upload, number: int, parent: str, subject: str) -> None:
        with self._attempt(upload.repo, "commit", number, f"{subject}, on {parent}"):
            self._writer.add_commit(upload, parent, subject)
        self._log(upload.repo, "commit", "done", number, "")

    def comment(self, repo: str, number: int, text: str) -> str:
        with self._attempt(repo, "comment", number, text):
            comment_id = self._writer.comment(repo, number, text)
        self._log(repo, "comment", "done", number, "")
        return comment_id

    def edit_comment(self, repo: str, number: int, comment_id: str, text: str) -> None:
        with self._attempt(repo, "edit-comment", number, text):
            self._writer.edit_comment(repo, number, comment_id, text)
        self._log(repo, "edit-comment", "done", number, "")

    def close_pull(self, repo: str, number: int, comment: str) -> None:
        with self._attempt(repo, "close", number, comment):
            self._writer.close_pull(repo, number, comment)
        self._log(repo, "close", "done", number, "")

    @contextmanager
    def _attempt(self, repo: str, action: str, number: int | None, detail: str) -> Iterator[None]:
        self._log(repo, action, "started", number, detail)
        try:
            yield
        except WriteError as error:
            self._log(repo, action, error.failure, number, str(error))
            raise

    def _log(self, repo: str, action: str, outcome: str, number: int | None, detail: str) -> None:
        with open_pull_store(self._database, self._clock(), write=True) as records:
            records.log_write(self.account.name, repo, action, outcome, number, detail)

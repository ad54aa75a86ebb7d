"""Links to the Hub."""

from urllib.parse import quote, urlsplit

from tokmend.hub.environment import endpoint


def hub_url() -> str:
    """Return the Hub's address without any login, since reports are passed around."""
    parts = urlsplit(endpoint())
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()


def repo_url(name: str) -> str:
    repo, _, revision = name.partition("@")
    url = f"{hub_url()}/{_encoded(repo)}"
    return f"{url}/tree/{_encoded(revision, safe='')}" if revision else url


def file_url(name: str, revision: str | None, file: str) -> str:
    commit = _encoded(revision or "main", safe="")
    return f"{repo_url(name.partition('@')[0])}/blob/{commit}/{_encoded(file)}"


def pull_url(name: str, number: int) -> str:
    return f"{repo_url(name.partition('@')[0])}/discussions/{number:d}"


def _encoded(text: str, safe: str = "/") -> str:
    return quote(text, safe=safe, errors="replace")

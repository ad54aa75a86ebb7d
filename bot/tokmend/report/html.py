"""The HTML report: one file that needs no network."""

import base64
import hashlib
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from tokmend import __version__
from tokmend.core.evidence import evidence_lines
from tokmend.core.text import counted, listed, printable, shorten
from tokmend.report import charts, links, wording
from tokmend.store.details import Record
from tokmend.store.overview import Overview

# The findings in the searchable table; the counts and charts cover all of them.
TABLE_LIMIT = 100_000

_TEMPLATES = Path(__file__).with_name("templates")
_LONGEST_TEXT = 1000


def render_html(overview: Overview) -> str:
    environment = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters["number"] = "{:,}".format
    environment.globals.update(wording=wording, links=links, charts=charts, counted=counted)
    environment.globals.update(in_words=listed, evidence_lines=evidence_lines)
    style, script = (_asset(name) for name in ("report.css", "report.js"))
    page = environment.get_template("report.html").render(
        overview=overview,
        version=__version__,
        table=_table_data(overview),
        open_pulls=_open_pulls(overview),
        style=style,
        script=script,
        # Were any text to slip through as markup, it could still run and fetch nothing.
        policy=f"default-src 'none'; base-uri 'none'; img-src data:; "
        f"style-src {_digest(style)}; script-src {_digest(script)}",
    )
    # As ASCII, the page survives any terminal encoding on its way to a file.
    return page.encode("ascii", "xmlcharrefreplace").decode() + "\n"


def _visible(value: object) -> object:
    if isinstance(value, str) and not isinstance(value, Markup):
        return printable(shorten(value, _LONGEST_TEXT))
    return "" if value is None else value


def _asset(name: str) -> Markup:
    return Markup((_TEMPLATES / name).read_text(encoding="ascii"))


def _digest(content: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(content.encode()).digest()).decode()}'"


def _open_pulls(overview: Overview) -> dict[str, Record]:
    return {pull["repo"]: pull for pull in overview.pull_requests if pull["state"] == "open"}


class _Texts(dict[str | None, int]):
    """Numbers each distinct text, so that the page holds it once."""

    def __missing__(self, text: str | None) -> int:
        self[text] = len(self)
        return self[text]


def _table_data(overview: Overview) -> dict[str, Any]:
    """For report.js. Rows point to repos and defects, and all three point to texts."""
    texts = _Texts()
    repos: dict[tuple[object, ...], int] = {}
    defects: dict[tuple[int, ...], int] = {}
    lines = cache(evidence_lines)
    rows = []
    for entry in overview.entries:
        f = entry.finding
        repo = (texts[f.repo], texts[f.revision], texts[f.status], f.downloads, bool(f.private))
        described = (
            *(f.rule, f.severity, f.fix, f.file, f.pointer, f.message, f.help),
            *(", ".join(f.runtimes), wording.command_options(f)),
            *(part for evidence in f.evidence[:3] for line in lines(evidence) for part in line),
        )
        rows.append(
            [
                repos.setdefault(repo, len(repos)),
                defects.setdefault(tuple(texts[text] for text in described), len(defects)),
                entry.cause.number,
                int(entry.is_new),
                texts[f.first_seen_at.date().isoformat()],
                texts[f.inherited_from],
            ]
        )
    return {
        "hub": links.hub_url(),
        "texts": list(map(_visible, texts)),
        "repos": list(repos),
        "defects": list(defects),
        "rows": rows,
    }

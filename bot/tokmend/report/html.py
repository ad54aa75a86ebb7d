"""The HTML report: one file that needs no network."""

import base64
import hashlib
from functools import partial
from pathlib import Path
from urllib.parse import urlencode

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from tokmend import __version__
from tokmend.core.text import counted, listed, printable
from tokmend.report import charts, links, wording
from tokmend.report.commands import cause_commands
from tokmend.report.folding import fold
from tokmend.report.page_data import page_data, visible
from tokmend.store.causes import SharedCause
from tokmend.store.overview import Listing, Overview

_TEMPLATES = Path(__file__).with_name("templates")
_SCRIPTS = ("dom.js", "views.js", "names.js", "lists.js", "report.js")


def render_html(overview: Overview, listing: Listing, database: str) -> str:
    """Render the report. `database` is the path or URL, for its commands."""
    environment = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters.update(number="{:,}".format, day="{:%Y-%m-%d}".format)
    environment.globals.update(wording=wording, links=links, charts=charts, counted=counted)
    environment.globals.update(in_words=listed)
    environment.globals.update(view=_view, fold=fold, commands=partial(_commands, database))
    style, script = _asset("report.css"), Markup("\n").join(map(_asset, _SCRIPTS))
    page = environment.get_template("report.html").render(
        overview=overview,
        version=__version__,
        data=page_data(overview, listing, database),
        rule_names=_rule_names(overview, listing),
        listing=listing,
        style=style,
        script=script,
        # Were any text to slip through as markup, it could still run and fetch nothing.
        policy=f"default-src 'none'; base-uri 'none'; img-src data:; "
        f"style-src {_digest(style)}; script-src {_digest(script)}",
    )
    # As ASCII, the page survives any terminal encoding on its way to a file.
    return page.encode("ascii", "xmlcharrefreplace").decode() + "\n"


def _rule_names(overview: Overview, listing: Listing) -> list[str]:
    """List every rule that a row of the table names."""
    names = {group["rule"] for group in overview.rules}
    names.update(entry.finding.rule for entry in listing.past)
    for row in (*overview.pull_requests, *overview.skipped):
        names.update(row["rules"])
    return sorted(names)


def _commands(database: str, cause: SharedCause) -> list[tuple[str, Markup]]:
    """Give each command's label and line. The line is escaped here, so that it is never cut."""
    commands = cause_commands(cause, database)
    return [(command.label, Markup.escape(printable(command.line))) for command in commands]


def _shown(value: object) -> object:
    if isinstance(value, str) and not isinstance(value, Markup):
        return visible(value)
    return "" if value is None else value


def _view(**filters: object) -> str:
    """Return the address of a view of the table; views.js names the filters."""
    given = {name: _shown(value) for name, value in filters.items() if value is not None}
    return Markup.escape(f"#findings?{urlencode(given)}")


def _asset(name: str) -> Markup:
    return Markup((_TEMPLATES / name).read_text(encoding="ascii"))


def _digest(content: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(content.encode()).digest()).decode()}'"

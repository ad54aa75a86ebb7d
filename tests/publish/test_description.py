import random
import re
from datetime import UTC, datetime

import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace

from tokmend.core.findings import Evidence, Finding, FixLevel, Severity
from tokmend.core.patches import AppliedFix, Change, LoaderEffect, LoaderOutcome, Patch
from tokmend.hub.threads import Thread, ThreadEvent
from tokmend.publish.description import describe, title_of
from tokmend.publish.lifecycle import recover
from tokmend.publish.markers import Marker

MARKER = Marker(
    nonce="ab", author="bot", rules=("x-y", "z"), unsafe_rules=("z",), basis="cd", edits="ef"
)
NOW = datetime.now(UTC)
HOSTILE = [
    *("\n", "\r", "\u2028", "`", "``", "|", "\\", " ", "# ", "**", "<img src=x>", "[a](http://b)"),
    *(
        "@julien",
        "$$",
        "\\(",
        "```",
        "https://evil.example",
        "<!--",
        "-->",
        "\ntokmend stop\n",
        "\ud800",
        "\x1b[2J",
    ),
    "\n<!-- tokmend:fix nonce=evil by=bot rules=other -->\n",
]


def fix_with(text, rule="some-rule", changes=1):
    evidence = (Evidence(text, text, (1, 2), loader=text),)
    finding = Finding(
        rule=rule, severity=Severity.ERROR, file=text, pointer=text, message=text, evidence=evidence
    )
    return AppliedFix(
        finding=finding,
        level=FixLevel.SAFE,
        title=text,
        summary=text,
        changes=(Change(text, text, text, text),) * changes,
        proof=(text,),
        differences=evidence,
        loaders=(LoaderOutcome(text, text, text, LoaderEffect.NOW_LOADS),),
    )


def text_of(patch):
    return describe(patch, "acme/one")


def structure(text):
    html = MarkdownIt("commonmark").enable("table").render(text)
    return [tag for tag in re.findall(r"</?\w+", html) if not tag.endswith("code")]


def as_thread(description):
    events = (ThreadEvent("comment", "bot", description),)
    return Thread(
        number=1, url="", title="", author="bot", status="open", created_at=NOW, events=events
    )


def test_repo_text_cannot_change_the_structure_forge_a_marker_or_mention_anyone():
    plain = structure(text_of(Patch(applied=(fix_with("plain"),))))
    chooser = random.Random(1)
    for _ in range(100):
        text = "".join(chooser.choices(HOSTILE, k=chooser.randint(1, 5))) + "x"
        description = text_of(Patch(applied=(fix_with(text),)))
        assert structure(description) == plain, text
        assert not re.search(r"@\w|<!--|\$\$|\\\(", description)
        assert recover(as_thread(description), NOW) is None
        pull = recover(as_thread(f"{description}\r\n\r\n{MARKER.line()}\r\n"), NOW)
        assert (pull.nonce, pull.rules, pull.unsafe_rules) == ("ab", ("x-y", "z"), ("z",))
        assert pull.opt_out is None


@pytest.mark.parametrize(
    "path",
    ["/home/jo/x", "/Users/jo smith/x", "C:\\\\Users\\\\jo\\\\x", "/mnt/home/jo/x", "/root/jo"],
)
def test_a_home_path_is_never_repeated(path):
    description = text_of(Patch(applied=(fix_with(f'"{path}"'),)))
    assert "jo" not in description


def test_nothing_that_the_path_rule_removes_is_repeated():
    secret = Change("tokenizer_config.json", "/name_or_path", '"/scratch/jo/run"', None)
    fix = replace(fix_with("file"), changes=(secret,), conceals=True)
    assert "/jo/" not in text_of(Patch(applied=(fix,)))


def test_an_unsafe_fix_does_not_call_the_loaders_that_it_changes_hurt():
    moved = LoaderOutcome("right", "[1]", "[2]", LoaderEffect.CHANGED, texts_with_other_ids=3)
    fix = replace(fix_with("x"), level=FixLevel.UNSAFE, loaders=(moved,))
    fix = replace(fix, finding=replace(fix.finding, runtimes=("wrong",)))
    who_is_hurt = text_of(Patch(applied=(fix,))).partition("\n")[0]
    assert "`wrong`" in who_is_hurt and "`right`" not in who_is_hurt


@pytest.mark.parametrize("library", ["transformers", "transformers.js"])
def test_only_transformers_itself_counts_as_run(library):
    row = LoaderOutcome(library, "loads", "loads", LoaderEffect.UNCHANGED, library=library)
    description = text_of(Patch(applied=(replace(fix_with("x"), loaders=(row,)),)))
    assert ("transformers was not run" in description) == (library != "transformers")


def test_escaped_quotes_stay_inside_one_span_of_code():
    example = r'"{\"name\": \"a\"}"'
    fix = replace(fix_with("x"), proof=(f"It renders {example}.",))
    assert f"It renders `{example}`." in text_of(Patch(applied=(fix,)))


def test_the_loader_table_shows_before_and_after():
    outcome = LoaderOutcome("transformers==5.27.1", "[0]", "[0]", LoaderEffect.IGNORED)
    fix = fix_with("x")
    fix = AppliedFix(
        finding=fix.finding, level=fix.level, summary="", changes=(), proof=(), loaders=(outcome,)
    )
    row = "| `transformers==5.27.1` | `[0]` | `[0]` | **ignores the change** |"
    assert row in text_of(Patch(applied=(fix,)))


def test_a_huge_patch_fits_the_hubs_limits():
    fixes = tuple(fix_with(f"{n}" + "𝒙" * 5000, f"rule-{n}", changes=100) for n in range(60))
    description = text_of(Patch(applied=fixes))
    assert len(description.encode("utf-16")) // 2 < 65_000
    assert "not shown here" in description
    assert "How to decline" in description
    assert len(title_of(Patch(applied=fixes))) <= 200

import pytest

from tests.store.databases import database, database_url  # noqa: F401
from tests.store.estate import HOLES, MERGE, fill, finding, identity, outcome, query, scan
from tokmend.store.causes import find_causes
from tokmend.store.drift import describe_drift
from tokmend.store.filters import FindingFilter
from tokmend.store.queries import find

# ruff: noqa: F811


def causes(database, **filters):
    with database.read() as connection:
        found = find_causes(connection, find(connection, FindingFilter(**filters)))
    return [(one.origin, one.relation, len(one.repos), one.downloads) for one in found]


def test_300_fine_tunes_read_as_one_cause_even_after_the_base_is_fixed(database):
    tunes = [outcome(f"acme/t{n}", MERGE, base_model="Up/BASE", downloads=1) for n in range(300)]
    scan(database, *tunes, outcome("acme/own", MERGE, downloads=7))
    assert causes(database) == [("Up/BASE", "same-base", 300, 300), ("acme/own", "own", 1, 7)]
    scan(database, outcome("up/base", MERGE))
    assert causes(database)[0] == ("up/base", "inherited", 301, 300)
    assert causes(database, owners=("acme",))[0] == ("up/base", "inherited", 300, 300)
    scan(database, outcome("up/base"))
    assert causes(database)[0] == ("up/base", "inherited", 300, 300)


def test_a_defect_is_traced_through_generations(database):
    fill(database)
    assert causes(database)[0] == ("acme/base", "inherited", 3, 150)
    assert query(
        database, "SELECT repo, inherited_from FROM current_findings ORDER BY repo_key, rule"
    ) == [
        ("acme/base", None),
        ("acme/tuned", "acme/base"),
        ("acme/tuned_2", None),
        ("acme/tuned_2", "acme/tuned"),
        ("Other/Popular", None),
    ]


def test_an_unchecked_base_is_suspected_only_when_siblings_agree(database):
    scan(
        database,
        outcome("acme/a", HOLES, base_model="up/base"),
        outcome("acme/a-onnx", HOLES, base_model="acme/a"),
        outcome("acme/b", finding(message="other holes"), base_model="up/base"),
    )
    assert causes(database) == [("acme/a", "inherited", 2, 0), ("acme/b", "own", 1, 0)]


def test_a_deleted_repo_is_not_what_to_fix_first(database):
    scan(database, outcome("acme/gone", MERGE, downloads=99), outcome("acme/here", HOLES))
    for _ in range(2):
        scan(database, outcome("acme/gone", status="not-found"))
    assert causes(database) == [("acme/here", "own", 1, 0)]


def test_a_clean_base_is_not_blamed_and_identical_files_are_one_cause(database):
    same = {"base_model": "acme/base", "tokenizers": (identity(),)}
    scan(
        database,
        outcome("acme/base", HOLES),
        outcome("acme/a", MERGE, downloads=2, **same),
        outcome("acme/b", MERGE, **same),
        outcome("acme/c", MERGE, base_model="acme/base", tokenizers=(identity("other"),)),
    )
    assert causes(database)[:2] == [("acme/a", "identical", 2, 2), ("acme/c", "own", 1, 0)]


def test_repos_that_name_each_other_or_themselves_as_base(database):
    bases = {"acme/a": "acme/b", "acme/b": "acme/a", "acme/c": "acme/b", "acme/z": "acme/z"}
    scan(database, *(outcome(name, MERGE, base_model=base) for name, base in bases.items()))
    assert causes(database) == [("acme/a", "inherited", 3, 0), ("acme/z", "own", 1, 0)]


BASE = identity(blocks=("a", "b", "c"), base_size=2500, added=((2500, "<s>"), (2501, "</s>")))


@pytest.mark.parametrize(
    ("changes", "drift"),
    [
        ({}, None),
        ({"added": (*BASE.added, (2502, "<new>"))}, None),
        ({"blocks": ("a", "b", "longer"), "base_size": 2502}, None),
        ({"blocks": ("a", "x", "c")}, "between ids 1,024 and 2,047"),
        ({"blocks": ("a", "b", "x")}, "between ids 2,048 and 2,499"),
        ({"blocks": ("a", "b"), "base_size": 2048, "added": ()}, "has 2,048 tokens where"),
        ({"added": ((2500, "<new>"), (2501, "<s>"), (2502, "</s>"))}, '"<s>" is id 2501, and 2500'),
        ({"added": ((2500, "<s>"), (2501, "<end>"))}, 'id 2501 is "<end>"'),
        ({"added": BASE.added[:1]}, '"</s>", id 2501 in the base, is missing'),
    ],
)
def test_growth_is_not_drift(changes, drift):
    same = {"blocks": BASE.blocks, "base_size": BASE.base_size, "added": BASE.added}
    found = describe_drift(identity("tuned", **same | changes), BASE)
    assert drift in found if drift else found is None


def test_drift_follows_whichever_repo_was_scanned_last(database):
    scan(
        database, outcome("acme/t", base_model="acme/base", tokenizers=(identity("t", ("x", "b")),))
    )
    assert query(database, "SELECT * FROM id_drift") == []
    scan(database, outcome("acme/base", tokenizers=(identity(),)))
    assert query(database, "SELECT repo, base_model FROM id_drift") == [("acme/t", "acme/base")]
    scan(database, outcome("acme/t", tokenizers=(identity("t2", added=((2048, "<x>"),)),)))
    assert query(database, "SELECT * FROM id_drift") == []

import os
import resource
import time
from pathlib import Path

import pytest

from tests.support import write_tree
from tokmend.core.errors import TokmendError
from tokmend.core.folders import blob_id
from tokmend.store.file_cache import FileCache

BLOCK = 4096


def add(cache, content, age=0):
    with cache.receive() as incoming:
        incoming.write(content)
        file = incoming.keep(blob_id(content))
    os.utime(file.path, (time.time() - age,) * 2)
    return file


def present(files):
    return [Path(file.path).exists() for file in files]


@pytest.fixture
def cache(tmp_path):
    return FileCache(tmp_path)


def test_content_that_the_id_does_not_name_leaves_nothing(cache, tmp_path):
    with cache.receive() as incoming:
        incoming.write(b"other")
        assert incoming.keep(blob_id(b"wanted")) is None
    assert not any((tmp_path / "files").iterdir())
    assert cache.find("../files.lock") is None


def test_damage_is_noticed_after_a_good_read(cache):
    file = add(cache, b"good")
    assert cache.find(file.content_id) == file
    Path(file.path).write_bytes(b"evil")
    assert cache.find(file.content_id) is None


def test_the_least_recently_used_go_first(cache):
    files = [add(cache, b"%d" % age, age) for age in (400, 300, 200, 100)]
    cache.find(files[0].content_id)
    assert cache.trim(2 * BLOCK) == 2 * BLOCK
    assert present(files) == [True, False, False, True]


def test_held_files_stay_and_others_go_in_their_place(cache):
    files = [add(cache, b"%d" % age, age) for age in (400, 300, 200, 100)]
    release = cache.hold(file.content_id for file in files[:2])
    cache.trim(3 * BLOCK)
    assert present(files) == [True, True, False, True]
    release()
    cache.trim(0)
    assert not any(present(files))


def test_results_are_evicted_and_runtimes_are_not(cache, tmp_path):
    write_tree(tmp_path, {"results/ab/abc": "x", "runtimes/one/python": "x"})
    assert cache.trim(0) == BLOCK
    assert not (tmp_path / "results/ab/abc").exists()
    assert (tmp_path / "runtimes/one/python").exists()


def test_what_another_user_of_the_cache_may_need_stays(cache, tmp_path):
    files = [add(cache, b"old", age=86400), add(cache, b"recent", age=60)]
    other = FileCache(tmp_path)
    cache.trim(0)
    assert present(files) == [False, True]
    other.close()
    cache.trim(0)
    assert present(files) == [False, False]


def test_a_write_that_fails_names_the_cache(cache, tmp_path):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10, before[1]))
    try:
        with pytest.raises(TokmendError, match="cannot write to the file cache"):
            add(cache, bytes(100))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert not any((tmp_path / "files").iterdir())

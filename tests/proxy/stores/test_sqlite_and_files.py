import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from needleroute.stores.files import write_atomically
from needleroute.stores.sqlite import StoreError, connect, transaction

SCHEMA = "CREATE TABLE t (x DEFAULT ';'); CREATE INDEX by_x ON t (x);"


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_many_can_create_one_private_database_at_once(tmp_path):
    path = tmp_path / "new" / "a.sqlite"

    def insert(_):
        with closing(connect(path, 1, SCHEMA)) as database, transaction(database):
            return database.execute("INSERT INTO t DEFAULT VALUES").lastrowid

    with ThreadPoolExecutor(12) as pool:
        assert sorted(pool.map(insert, range(12))) == list(range(1, 13))
    assert mode(path) == 0o600


def test_a_newer_database_is_refused_and_untouched(tmp_path):
    path = tmp_path / "a.sqlite"
    connect(path, 2, SCHEMA).close()
    before = path.read_bytes()
    with pytest.raises(StoreError, match="newer NeedleRoute"):
        connect(path, 1, SCHEMA)
    assert path.read_bytes() == before


def test_writing_follows_links_and_sets_or_keeps_the_mode(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch()
    target.chmod(0o640)
    link.symlink_to(target)
    write_atomically(link, b"one", private=False)
    assert (link.is_symlink(), target.read_bytes(), mode(target)) == (True, b"one", 0o640)
    write_atomically(link, b"two")
    assert mode(target) == 0o600


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "a"
    path.write_bytes(b"old")
    with pytest.raises(TypeError):
        write_atomically(path, "not bytes")
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"old")

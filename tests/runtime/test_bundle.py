import json
import subprocess
import sys

import pytest

from needleroute_runtime.bundle import MANIFEST, BundleError, open_bundle, write_bundle
from needleroute_runtime.errors import NeedleRouteError

GRAPH = "model.int8.onnx"


def write(folder, content):
    with write_bundle(folder, "toy", {}) as staging:
        (staging / GRAPH).write_bytes(content)


def read(folder):
    return open_bundle(folder, "toy").file(GRAPH).read_bytes()


@pytest.fixture
def folder(tmp_path):
    write(tmp_path / "toy", b"first")
    return tmp_path / "toy"


def test_a_new_bundle_replaces_the_old_one(folder):
    write(folder, b"second")
    assert read(folder) == b"second"


@pytest.mark.parametrize("name", [GRAPH, MANIFEST])
@pytest.mark.parametrize("damage", [lambda path: path.write_bytes(b"fir"), lambda p: p.unlink()])
def test_damage_is_detected_and_can_be_written_over(folder, name, damage):
    damage(folder / name)
    with pytest.raises(BundleError, match=name):
        read(folder)
    write(folder, b"again")
    assert read(folder) == b"again"


def test_a_kill_while_writing_leaves_the_old_bundle(folder):
    script = f"""
import os, pathlib
from needleroute_runtime.bundle import write_bundle
with write_bundle(pathlib.Path({str(folder)!r}), "toy", {{}}) as staging:
    (staging / {GRAPH!r}).write_bytes(b"hal")
    os._exit(9)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    assert read(folder) == b"first"
    write(folder, b"second")
    assert [path.name for path in folder.parent.iterdir() if path.is_dir()] == ["toy"]


@pytest.mark.parametrize("name", ["thesis.txt", MANIFEST])
def test_a_folder_of_other_files_is_never_replaced(tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(NeedleRouteError, match="holds other files"):
        write(tmp_path, b"model")
    assert (tmp_path / name).read_text() == "{}"


def test_a_file_that_the_user_put_in_a_bundle_is_not_lost(folder):
    (folder / "notes.txt").write_text("mine")
    with pytest.raises(NeedleRouteError, match=r"notes\.txt"):
        write(folder, b"second")
    assert (folder / "notes.txt").read_text() == "mine"


def test_a_newer_format_is_neither_read_nor_replaced(folder):
    manifest = json.loads((folder / MANIFEST).read_text())
    (folder / MANIFEST).write_text(json.dumps(manifest | {"format": 99}))
    for action in (lambda: read(folder), lambda: write(folder, b"older")):
        with pytest.raises(NeedleRouteError, match="newer NeedleRoute"):
            action()

import errno
import os
import subprocess
import sys

import pytest

from luci_py.errors import LuciError
from luci_py.formats.atomic import refuse_overwriting, write_atomically, write_folder_atomically


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def fill_disk_after(monkeypatch, files):
    left = iter(range(files))

    def fsync(_):
        if next(left, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)


def test_a_full_disk_leaves_the_old_file(tmp_path, monkeypatch):
    write_atomically(tmp_path / "a", b"old")
    fill_disk_after(monkeypatch, 0)
    with pytest.raises(LuciError, match=r"cannot write .*a: No space left"):
        write_atomically(tmp_path / "a", b"new")
    assert contents(tmp_path) == {"a": b"old"}


@pytest.mark.skipif(sys.platform == "win32", reason="needs links and permission bits")
def test_links_and_permissions_survive(tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    write_atomically(tmp_path / "link", b"new")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "real").read_bytes() == b"new"
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("name", ["", "absent/file", "a\0b"])
def test_an_impossible_target_is_a_luci_error(tmp_path, name):
    with pytest.raises(LuciError, match="cannot write"):
        refuse_overwriting(tmp_path / name, __file__)
        write_atomically(tmp_path / name, b"")
    assert not any(tmp_path.iterdir())


def test_a_folder_keeps_other_files(tmp_path):
    write_folder_atomically(tmp_path / "out", {"a.c": "old", "mine.c": b"mine"})
    write_folder_atomically(tmp_path / "out", {"a.c": "é", "sub/b.c": b"b"})
    assert contents(tmp_path) == {
        "out/a.c": "é".encode(),
        "out/mine.c": b"mine",
        "out/sub/b.c": b"b",
    }


@pytest.mark.parametrize("folder", ["old", "new"])
def test_a_full_disk_changes_no_file_of_a_folder(tmp_path, monkeypatch, folder):
    write_folder_atomically(tmp_path / "old", {"a": b"old"})
    fill_disk_after(monkeypatch, 1)
    with pytest.raises(LuciError, match="No space left"):
        write_folder_atomically(tmp_path / folder, {"a": b"new", "b": b"new"})
    assert contents(tmp_path) == {"old/a": b"old"}
    assert [path.name for path in tmp_path.iterdir()] == ["old"]


def test_names_stay_inside_the_folder(tmp_path):
    with pytest.raises(LuciError, match="not inside"):
        write_folder_atomically(tmp_path / "out", {"../a": b""})
    assert not any(tmp_path.iterdir())


def test_a_file_is_not_taken_for_a_folder(tmp_path):
    write_atomically(tmp_path / "out", b"mine")
    with pytest.raises(LuciError, match="out: it is not a folder"):
        write_folder_atomically(tmp_path / "out", {"a": b""})


@pytest.mark.parametrize(
    "call",
    [
        "write_atomically(root + '/a', b'new')",
        "write_folder_atomically(root, {'a': b'new', 'b': b'new'})",
        "write_folder_atomically(root + '/fresh', {'a': b'new'})",
    ],
)
def test_a_kill_leaves_no_half_written_output(tmp_path, call):
    (tmp_path / "a").write_bytes(b"old")
    script = (
        "import os, sys; from luci_py.formats.atomic import *; root = sys.argv[1]; "
        f"os.fsync = lambda _: os._exit(9); {call}"  # no handler runs, as after a kill
    )
    assert subprocess.run([sys.executable, "-c", script, tmp_path], check=False).returncode == 9
    assert [path.name for path in tmp_path.glob("[!.]*")] == ["a"]
    assert (tmp_path / "a").read_bytes() == b"old"

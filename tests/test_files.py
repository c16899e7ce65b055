import errno
import os
import sys
from unittest.mock import Mock

import pytest

from figures_lib import files
from figures_lib.files import stage_file, write_atomically

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")


@pytest.fixture
def path(tmp_path):
    (tmp_path / "result").write_bytes(b"old")
    return tmp_path / "result"


def test_existing_file_requires_overwrite(path):
    with pytest.raises(FileExistsError):
        write_atomically(path, b"new")
    assert path.read_bytes() == b"old"
    write_atomically(path, b"new", overwrite=True)
    assert path.read_bytes() == b"new"
    assert list(path.parent.iterdir()) == [path]


def test_file_created_during_staging_is_preserved(tmp_path):
    with pytest.raises(FileExistsError), stage_file(tmp_path / "result", b"ours"):
        (tmp_path / "result").write_bytes(b"theirs")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"theirs"]


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_failed_write_preserves_file_and_leaves_no_temporary(path, monkeypatch, error):
    monkeypatch.setattr(files, "flush_to_disk", Mock(side_effect=error))
    with pytest.raises(type(error)):
        write_atomically(path, b"new", overwrite=True)
    assert [entry.read_bytes() for entry in path.parent.iterdir()] == [b"old"]


@posix_only
def test_replacement_preserves_symlink_and_mode(path):
    path.chmod(0o640)
    link = path.with_name("link")
    link.symlink_to(path)
    write_atomically(link, b"new", overwrite=True)
    assert link.is_symlink()
    assert path.read_bytes() == b"new"
    assert path.stat().st_mode & 0o777 == 0o640


@posix_only
def test_named_pipe_is_written_and_not_replaced(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_atomically(pipe, b"new")
        assert reader.read() == b"new"
    assert pipe.is_fifo()


@pytest.mark.parametrize(
    ("error", "fsync_count"), [(None, 0), (OSError(errno.ENOTSUP, "Not supported"), 1)]
)
def test_macos_uses_full_fsync_where_supported(monkeypatch, error, fsync_count):
    fcntl = Mock(F_FULLFSYNC=51, fcntl=Mock(side_effect=error))
    fsync = Mock()
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "fcntl", fcntl)
        patch.setattr(sys, "platform", "darwin")
        patch.setattr(os, "fsync", fsync)
        files.flush_to_disk(7)
    fcntl.fcntl.assert_called_once_with(7, 51)
    assert fsync.call_count == fsync_count

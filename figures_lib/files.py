"""Write files so that a crash or a full disk leaves either the old content or the new."""

import errno
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING
from uuid import uuid4

if TYPE_CHECKING:
    from filelock import BaseFileLock

# What a file system reports for a kind of flush that it lacks, as network shares do.
UNSUPPORTED_ERRNOS = (errno.EINVAL, errno.ENOTSUP, errno.ENOTTY)


def write_atomically(path: Path, data: bytes, *, overwrite: bool = False) -> None:
    with stage_file(path, data, overwrite=overwrite):
        pass


@contextmanager
def stage_file(path: Path, data: bytes, *, overwrite: bool = False) -> Iterator[None]:
    """Write `data` to a temporary file, and rename it to `path` if the block succeeds."""
    if path.is_fifo() or path.is_char_device():  # a rename would replace the device itself
        yield
        path.write_bytes(data)
        return
    _check_destination(path, overwrite)
    destination = path.resolve()  # a symbolic link stays a link
    temporary_path = destination.with_name(f".{uuid4().hex}.partial")
    try:
        _write_temporary_file(temporary_path, data, destination)
        yield
        _check_destination(path, overwrite)
        temporary_path.replace(destination)
    finally:
        temporary_path.unlink(missing_ok=True)
    _flush_directory(destination.parent)


def flush_to_disk(descriptor: int) -> None:
    """Return once the file's content would survive a power failure."""
    if sys.platform == "darwin":  # there, fsync leaves the data in the drive's cache
        import fcntl

        with _suppress_unsupported():
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


def acquire_lock(path: Path) -> "BaseFileLock":
    """Become the only writer of `path`, until the lock is released or the process exits."""
    from filelock import FileLock, Timeout

    lock = FileLock(f"{path}.lock", thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise OSError(
            f"another program, or an unclosed writer in this one, is writing to {path}"
        ) from None
    return lock


def _check_destination(path: Path, overwrite: bool) -> None:
    if not path.exists():
        return
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a directory")
    if not overwrite:
        raise FileExistsError(f"{path} exists")
    if not os.access(path, os.W_OK):  # a rename would ignore the file's own permissions
        raise PermissionError(f"{path} is read-only")


def _write_temporary_file(temporary_path: Path, data: bytes, destination: Path) -> None:
    try:
        with temporary_path.open("xb") as stream:
            if destination.exists():
                shutil.copymode(destination, temporary_path)
            stream.write(data)
            stream.flush()
            flush_to_disk(stream.fileno())
    except OSError as error:
        message = f"{destination} could not be written ({error.strerror}), and is unchanged"
        raise OSError(error.errno, message) from None


def _flush_directory(directory: Path) -> None:
    """A rename is durable only once its directory is flushed. Windows has no such call."""
    if os.name != "posix":
        return
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        with _suppress_unsupported():
            flush_to_disk(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def _suppress_unsupported() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in UNSUPPORTED_ERRNOS:
            raise

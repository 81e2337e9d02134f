"""Writing a file whole or not at all."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from ._suites import UsageError

_DESCRIPTORS = (Path("/dev"), Path("/dev/fd"))


def check_writable(path: str | os.PathLike[str]) -> None:
    """Raise a UsageError if `write` would fail. Nothing is changed or left behind."""
    with _explained(path):
        if (target := _file_to_replace(path)) is not None:
            draft = _draft(target)
            draft.touch(exist_ok=False)
            draft.unlink()


def write(path: str | os.PathLike[str], data: bytes) -> None:
    """Raises a UsageError if that cannot be done."""
    with _explained(path):
        if (target := _file_to_replace(path)) is None:
            Path(path).expanduser().write_bytes(data)
            return
        draft = _draft(target)
        try:
            with draft.open("xb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            with contextlib.suppress(FileNotFoundError):
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def _file_to_replace(path: str | os.PathLike[str]) -> Path | None:
    """The file behind any links, or None for a pipe or a device, which is written in place."""
    target = Path(os.path.expanduser(path))
    if target.is_dir() or os.fspath(path).endswith(os.sep):
        raise UsageError(f"cannot write {str(path)!r}: give the name of a file, not a directory")
    if target.exists() and not os.access(target, os.W_OK):
        raise UsageError(f"cannot write {path}: it is read-only")
    # /dev/stdout leads to whatever the shell opened, and replacing that would lose its output.
    if target.exists() and (not target.is_file() or target.parent in _DESCRIPTORS):
        return None
    target = Path(os.path.realpath(target))
    if not target.parent.is_dir():
        raise UsageError(f"cannot write {path}: there is no directory {target.parent}")
    return target


def _draft(target: Path) -> Path:
    return target.with_name(f".jiffy-{os.urandom(6).hex()}.tmp")


@contextlib.contextmanager
def _explained(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None

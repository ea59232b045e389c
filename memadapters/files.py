"""Writing files that are private to their owner and survive a crash."""

import os
from collections.abc import Iterable
from pathlib import Path


def private_opener(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def make_private_folder(folder: Path) -> None:
    if not folder.is_dir():
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        sync_folder(folder.parent)


def staging_path(path: Path) -> Path:
    return path.with_name(path.name + ".tmp")


def replace_file(path: Path, chunks: Iterable[bytes], *, durable: bool = True) -> None:
    """Readers see the old content or the new, whenever the process dies. One writer at a time."""
    staged = staging_path(path)
    try:
        # A file that is left over may have other permissions, or be a link.
        staged.unlink(missing_ok=True)
        with open(staged, "xb", opener=private_opener) as file:
            file.writelines(chunks)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        staged.replace(path)
    except BaseException:
        staged.unlink(missing_ok=True)
        raise
    if durable:
        sync_folder(path.parent)


def append_at(path: Path, offset: int, content: bytes, *, durable: bool) -> None:
    """Writes `content` in place of whatever follows `offset`, or on failure cuts the file there."""
    with open(path, "ab", buffering=0, opener=private_opener) as file:
        try:
            if file.tell() != offset:
                file.truncate(offset)
            remaining = memoryview(content)
            while remaining:
                remaining = remaining[file.write(remaining) :]
            if durable:
                os.fsync(file.fileno())
        except BaseException:
            file.truncate(offset)
            raise


def sync_folder(folder: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

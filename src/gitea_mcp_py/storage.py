"""Folders and files that only the user can read, and the size limit of the cache."""

import os
import shutil
import tempfile
import time
from contextlib import suppress
from pathlib import Path

IN_USE_SECONDS = 60
"""A clone that was opened this recently may still be in use by a call, which takes less than a minute."""
ABANDONED_SECONDS = 120


def ensure_private_folder(folder: Path) -> Path:
    """Create the folder if needed, restrict it to this user, and check that it can be written."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.chmod(0o700)
    tempfile.TemporaryFile(dir=folder).close()
    return folder


def write_privately(file: Path, data: bytes, like: Path | None = None) -> None:
    """Write a file atomically. Only its owner can read it, unless it copies the owner and mode of `like`."""
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    handle, name = tempfile.mkstemp(dir=file.parent)
    temporary = Path(name)
    try:
        with os.fdopen(handle, "wb") as opened:
            opened.write(data)
            opened.flush()
            os.fsync(handle)
        if like:
            if (owner := (like.stat().st_uid, like.stat().st_gid)) != (
                temporary.stat().st_uid,
                temporary.stat().st_gid,
            ):
                shutil.chown(temporary, *owner)
            shutil.copymode(like, temporary)
        temporary.replace(file)
    finally:
        temporary.unlink(missing_ok=True)


def evict_to_fit(cache: Path, max_bytes: int, keep: Path) -> None:
    """Delete abandoned temporary files, and then whatever was least recently used until the cache fits.

    A clone that may be in use stays, so the cache can be too large for a minute.
    """
    used = 0
    for draft in cache.glob("*/*.draft"):
        if _seconds_unchanged(draft, *draft.rglob("*")) > ABANDONED_SECONDS:
            discard(draft)
        else:
            used += disk_size(draft)
    kept_first = sorted(
        sort_by_last_use(cache, "snapshots/*.snapshot", "mirrors/*.git", "saved/*.saved"), key=lambda path: path != keep
    )
    for path in kept_first:
        used += disk_size(path)
        is_in_use = path == keep or (path.is_dir() and _seconds_unchanged(path) < IN_USE_SECONDS)
        if used > max_bytes and not is_in_use:
            discard(path)


def mark_in_use(path: Path) -> None:
    with suppress(OSError):
        os.utime(path)


def _seconds_unchanged(*paths: Path) -> float:
    newest = 0.0
    for path in paths:
        with suppress(OSError):
            newest = max(newest, path.stat().st_mtime)
    return time.time() - newest


def sort_by_last_use(folder: Path, *patterns: str) -> list[Path]:
    """Return the matching paths, the most recently used first. Each use sets the modification time."""
    times = {}
    for path in (path for pattern in patterns for path in folder.glob(pattern)):
        with suppress(OSError):  # another process has just evicted it
            times[path] = path.stat().st_mtime_ns
    return sorted(times, key=lambda path: -times[path])


def discard(path: Path) -> None:
    """Delete a file or folder. A folder is moved aside first, so that no other process sees half of it."""
    with suppress(OSError):
        if not path.is_dir():
            path.unlink()
            return
        # Its clean-up also removes the read-only files that git leaves on Windows.
        with tempfile.TemporaryDirectory(".draft", dir=path.parent, ignore_cleanup_errors=True) as bin_folder:
            path.rename(Path(bin_folder, "old"))


def disk_size(path: Path) -> int:
    total = 0
    for file in path.rglob("*") if path.is_dir() else [path]:
        with suppress(OSError):
            total += file.stat().st_size
    return total

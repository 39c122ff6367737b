"""Folders and files that only the user can read, and the size limit of the cache."""

import os
import shutil
import tempfile
from pathlib import Path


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

"""Folders and files that are the user's alone."""

import os
import shutil
import tempfile
from pathlib import Path


def private_folder(folder: Path) -> Path:
    """Make sure that the folder is there, is this user's alone, and can be written."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.chmod(0o700)
    tempfile.TemporaryFile(dir=folder).close()
    return folder


def write_privately(file: Path, data: bytes, like: Path | None = None) -> None:
    """Atomically, and for its owner alone unless it takes the owner and permissions of `like`."""
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    handle, name = tempfile.mkstemp(dir=file.parent)
    draft = Path(name)
    try:
        with os.fdopen(handle, "wb") as opened:
            opened.write(data)
            opened.flush()
            os.fsync(handle)
        if like:
            if (owner := (like.stat().st_uid, like.stat().st_gid)) != (draft.stat().st_uid, draft.stat().st_gid):
                shutil.chown(draft, *owner)
            shutil.copymode(like, draft)
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)

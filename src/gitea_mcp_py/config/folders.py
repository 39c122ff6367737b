"""Folders that are the user's alone."""

import tempfile
from pathlib import Path


def private_folder(folder: Path) -> Path:
    """Make sure that the folder is there, is this user's alone, and can be written."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.chmod(0o700)
    tempfile.TemporaryFile(dir=folder).close()
    return folder

"""A patch that git applies byte for byte. It is all binary, since Gitea has git mend the spaces in text hunks."""

import base64
import string
import zlib

BYTES_IN_A_LINE = 52
LENGTH_LETTERS = string.ascii_uppercase + string.ascii_lowercase


def deletion_patch(path: str, mode: str, sha: str) -> str:
    """Return a patch that deletes a file. It applies only while the file has this SHA."""
    return f"{_patch_header(path)}deleted file mode {mode}\nindex {sha}..{'0' * len(sha)}\nBinary files differ\n"


def addition_patch(path: str, mode: str, sha: str, data: bytes | None) -> str:
    """Return a patch that adds a file. It is binary, because Gitea has git change the whitespace in text hunks.

    Without `data`, the repository must already hold the blob.
    """
    header = f"{_patch_header(path)}new file mode {mode}\nindex {'0' * len(sha)}..{sha}\n"
    if data is None:
        return f"{header}Binary files differ\n"
    packed = zlib.compress(data)
    pieces = (packed[at : at + BYTES_IN_A_LINE] for at in range(0, len(packed), BYTES_IN_A_LINE))
    lines = (f"{LENGTH_LETTERS[len(piece) - 1]}{base64.b85encode(piece, pad=True).decode()}\n" for piece in pieces)
    return f"{header}GIT binary patch\nliteral {len(data)}\n{''.join(lines)}\n"


def _patch_header(path: str) -> str:
    escaped = "".join(f"\\{byte:03o}" if byte != ord("/") else "/" for byte in path.encode())
    return f'diff --git "a/{escaped}" "b/{escaped}"\n'

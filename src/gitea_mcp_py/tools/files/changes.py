"""A change to a file as the caller asks for it, and what makes one invalid."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.git.edits import Edit, LongText
from gitea_mcp_py.gitea.trees import (
    Entry,
    clean_path,
)
from gitea_mcp_py.output.words import count_lines, format_size, quote_name
from gitea_mcp_py.toolkit.parameters import Encoding, content_bytes

SHRINK_GUARD_LINES = 100
SHRINK_GUARD_BYTES = 10_000
PLAIN_MODE = "100644"
EXECUTABLE_MODE = "100755"
REQUIRED_FIELD = {"create": "content", "overwrite": "content", "edit": "edits", "rename": "new_path"}
FIELD_ADVICE = {
    "content": "Whole content goes with create or overwrite; edit takes edits.",
    "edits": "They go with edit or rename.",
    "new_path": "It goes with rename.",
}


@dataclass(frozen=True)
class FileChange:
    action: Literal["create", "edit", "overwrite", "rename", "delete"]
    path: str
    content: LongText | None = None
    encoding: Encoding = "text"
    edits: Sequence[Edit] = ()
    new_path: str = ""
    sha: Annotated[str, Field(description="From a read; overwrite needs it")] = ""
    executable: bool | None = None

    def data(self) -> bytes:
        return content_bytes(self.content or "", self.encoding, quote_name(self.path))

    def mode_for(self, old: Entry | None) -> str:
        if self.executable is None:
            return old.mode if old else PLAIN_MODE
        return EXECUTABLE_MODE if self.executable else PLAIN_MODE


def check_change(change: FileChange) -> None:
    where, needed = f"{change.action} of {quote_name(change.path)}", REQUIRED_FIELD.get(change.action)
    for name, advice in FIELD_ADVICE.items():
        if getattr(change, name) and name != needed and (change.action, name) != ("rename", "edits"):
            raise Failure(Code.INVALID, f"{where} takes no {name}. {advice}")
    has_edit = bool(change.edits) or change.executable is not None
    is_given = {"content": change.content is not None, "edits": has_edit, "new_path": bool(change.new_path)}
    if needed and not is_given[needed]:
        raise Failure(Code.INVALID, f"{where} needs {needed}.")
    if change.action == "overwrite" and not change.sha.strip():
        raise Failure(Code.INVALID, f"{where} needs the sha that get_file_contents gives. For a part, use edit.")


def clean_writable_path(written: str) -> str:
    path = clean_path(written)
    if not path or "\\" in path or ".git" in path.lower().split("/"):
        raise Failure(
            Code.INVALID, f"{quote_name(written)} is not a path that can be written. Use one like src/app.py."
        )
    return path


def require_file_name(written: str) -> None:
    if written.endswith("/"):
        raise Failure(Code.INVALID, f"{quote_name(written)} names a folder. Add the file's name.")


def check_shrink(path: str, old: bytes, new: bytes) -> None:
    """Refuse to overwrite a sizeable file with less than half of it, which is usually a model's mistake."""
    before, after = count_lines(old), count_lines(new)
    is_sizeable = before >= SHRINK_GUARD_LINES or len(old) >= SHRINK_GUARD_BYTES
    if is_sizeable and (len(new) < len(old) / 2 or (before >= SHRINK_GUARD_LINES and after < before / 2)):
        raise Failure(
            Code.INVALID,
            f"That would cut {quote_name(path)} from {before} lines ({format_size(len(old))}) to {after} "
            f"({format_size(len(new))}). "
            "To change a part, use edit. If the cut is meant, set allow_shrink.",
        )

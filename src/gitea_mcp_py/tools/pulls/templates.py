"""A repository's template for pull requests."""

import re
from dataclasses import replace

from gitea_mcp_py.gitea.http.together import each
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.gitea.trees import Entry, list_folder, read_blob
from gitea_mcp_py.output.words import clip, decode, joined, some

# In the order in which Gitea looks.
FOLDERS = ("", ".forgejo", ".gitea", ".github")
FILE_NAME = re.compile(r"(PULL_REQUEST_TEMPLATE|pull_request_template)\.(md|ya?ml)")
LARGEST = 100_000
HEADING = re.compile(r"^(?:#{1,6} +|\*\*|[-*] \[ \] +)(.+?)[#*:\s]*$", re.MULTILINE)
FORM_LABEL = re.compile(r"^ +label: *[\"']?([^\"'\r\n]{1,300})", re.MULTILINE)
COMMENT = re.compile(r"<!--.*?(-->|\Z)", re.DOTALL)


async def pull_template(repo: Repo, commit: str) -> Entry | None:
    """`commit` is the default branch's."""
    for folder, entries in zip(FOLDERS, await each(list_folder(repo, commit, name) for name in FOLDERS), strict=True):
        for entry in entries or ():
            if entry.kind == "file" and FILE_NAME.fullmatch(entry.path):
                return replace(entry, path=f"{folder}/{entry.path}".lstrip("/"))
    return None


async def remark_on_template(repo: Repo, commit: str, body: str) -> str:
    """Empty unless there is a template, and the body has none of its parts."""
    entry = await pull_template(repo, commit)
    if not entry or entry.size > LARGEST:
        return ""
    text = COMMENT.sub("", decode(await read_blob(repo, commit, entry)))
    lines = [clip(line.strip(), 300) for line in text.splitlines() if line.strip()]
    parts = HEADING.findall("\n".join(lines)) if entry.path.endswith(".md") else FORM_LABEL.findall(text)
    if not lines or any(part.casefold() in body.casefold() for part in parts or lines):
        return ""
    return joined(f"The body ignores the template {entry.path}", parts and f"which asks for: {some(parts, 8)}") + "."

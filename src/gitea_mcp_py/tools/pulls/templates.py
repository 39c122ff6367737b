"""A repository's template for pull requests."""

import re
from dataclasses import replace

from gitea_mcp_py.gitea.http.together import gather_all
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.gitea.trees import Entry, list_folder, read_blob
from gitea_mcp_py.output.words import clip, decode, join_parts, list_some

# In the order in which Gitea looks.
PULL_TEMPLATE_FOLDERS = ("", ".forgejo", ".gitea", ".github")
PULL_TEMPLATE_NAME = re.compile(r"(PULL_REQUEST_TEMPLATE|pull_request_template)\.(md|ya?ml)")
LARGEST_PULL_TEMPLATE = 100_000
HEADING = re.compile(r"^(?:#{1,6} +|\*\*|[-*] \[ \] +)(.+?)[#*:\s]*$", re.MULTILINE)
FORM_LABEL = re.compile(r"^ +label: *[\"']?([^\"'\r\n]{1,300})", re.MULTILINE)
COMMENT = re.compile(r"<!--.*?(-->|\Z)", re.DOTALL)


async def find_pull_template(repo: Repo, commit: str) -> Entry | None:
    """Find the template for pull requests. `commit` must be the head of the default branch."""
    for folder, entries in zip(
        PULL_TEMPLATE_FOLDERS,
        await gather_all(list_folder(repo, commit, name) for name in PULL_TEMPLATE_FOLDERS),
        strict=True,
    ):
        for entry in entries or ():
            if entry.kind == "file" and PULL_TEMPLATE_NAME.fullmatch(entry.path):
                return replace(entry, path=f"{folder}/{entry.path}".lstrip("/"))
    return None


async def remark_on_template(repo: Repo, commit: str, body: str) -> str:
    """Return a remark if there is a template for pull requests and the body has none of its parts."""
    entry = await find_pull_template(repo, commit)
    if not entry or entry.size > LARGEST_PULL_TEMPLATE:
        return ""
    text = COMMENT.sub("", decode(await read_blob(repo, commit, entry)))
    lines = [clip(line.strip(), 300) for line in text.splitlines() if line.strip()]
    parts = HEADING.findall("\n".join(lines)) if entry.path.endswith(".md") else FORM_LABEL.findall(text)
    if not lines or any(part.casefold() in body.casefold() for part in parts or lines):
        return ""
    return (
        join_parts(
            f"The body ignores the template {entry.path}", f"which asks for: {list_some(parts, 8)}" if parts else ""
        )
        + "."
    )

"""Trees and blobs at a commit."""

import base64
import hashlib
import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from gitea_mcp_py.concurrency import gather_all
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.http.messages import ApiError, Reply, Request
from gitea_mcp_py.gitea.http.route import Route
from gitea_mcp_py.gitea.models import Blob
from gitea_mcp_py.gitea.repository import Repo, cached
from gitea_mcp_py.output.choices import suggest
from gitea_mcp_py.output.words import format_size, one_line, quote_name

MAX_ENTRIES = 200_000
TREE_PAGE = 1_000
LONGEST_FILE_NAME = 255
SMALL_FILE = 1_000_000
LARGEST_INLINE_BLOB = 1_000_000
LFS_POINTER = b"version https://git-lfs.github.com/spec/"
KINDS = {"040000": "folder", "120000": "symlink", "160000": "submodule"}


@dataclass(frozen=True, slots=True)
class Entry:
    path: str
    mode: str
    sha: str
    size: int = 0

    @property
    def kind(self) -> str:
        return KINDS.get(self.mode, "file")

    @property
    def marked_path(self) -> str:
        return f"{self.path}/" if self.kind == "folder" else self.path

    def __str__(self) -> str:
        name = one_line(self.path)
        if self.kind == "file":
            return f"{name} ({format_size(self.size)})"
        return f"{name}/" if self.kind == "folder" else f"{name} ({self.kind})"


def clean_path(path: str) -> str:
    """Normalise a path in a repository, and refuse `..`. The root folder is ""."""
    path = path.removeprefix("./").strip("/")
    if path in ("", "."):
        return ""
    if len(path) > 2_000:
        raise Failure(Code.TOO_LARGE, "A path may have 2000 characters.")
    return "/".join(Route().below(path).segments)


def parent_folders(path: str) -> list[str]:
    """Return the folders that contain a path, starting with the root, which is ""."""
    parts = path.split("/")
    return ["/".join(parts[:depth]) for depth in range(len(parts))]


def lfs_pointer(data: bytes) -> bytes:
    return LFS_POINTER + f"v1\noid sha256:{hashlib.sha256(data).hexdigest()}\nsize {len(data)}\n".encode()


def blob_digest(length: int, like: str) -> "hashlib._Hash":
    """Start the hash that git uses for a blob of this length. `like` is any SHA of the repository."""
    return hashlib.new("sha256" if len(like) == 64 else "sha1", b"blob %d\0" % length, usedforsecurity=False)


def blob_sha(data: bytes, like: str) -> str:
    digest = blob_digest(len(data), like)
    digest.update(data)
    return digest.hexdigest()


async def tree_page(
    repo: Repo, tree: str, number: int, *, recursive: bool = False, prefix: str = ""
) -> tuple[list[Entry], int]:
    """Return one page of a tree's entries, and the total. `tree` is a commit, a tree's SHA or `commit:folder`."""
    route = (repo.api / "git" / "trees" / tree).where(recursive=recursive or None, per_page=TREE_PAGE, page=number)
    data: dict[str, Any] = (await repo.gitea.request_json(Request("GET", route))).data
    rows = data.get("tree") or []
    entries = [Entry(prefix + row["path"], row["mode"].zfill(6), row["sha"], row.get("size") or 0) for row in rows]
    return entries, data.get("total_count", 0)


async def list_tree(repo: Repo, tree: str, *, recursive: bool = False, prefix: str = "") -> list[Entry]:
    page = partial(tree_page, repo, tree, recursive=recursive, prefix=prefix)
    entries, total = await page(1)
    if total > MAX_ENTRIES:
        raise Failure(Code.TOO_LARGE, f"{repo} has {total} paths, over the limit of {MAX_ENTRIES}. Read by folder.")
    if entries:
        for more, _ in await gather_all(map(page, range(2, math.ceil(total / len(entries)) + 1))):
            entries += more
    if not recursive:  # the callers of a recursive listing report its size themselves
        repo.gitea.journal.note_scan(repo.api / "git" / "trees", total, TREE_PAGE)
    return entries


@cached
async def list_folder(repo: Repo, commit: str, folder: str) -> list[Entry] | None:
    """List a folder's entries, with names instead of full paths. Return None if there is no such folder.

    `commit` is a SHA, so its folders never change, and the next calls can use them too.
    """
    key = ("folder", repo.gitea.transport.token, repo.full_name, commit, folder)
    return await repo.gitea.facts.recent(key, partial(_read_folder, repo, commit, folder))


async def _read_folder(repo: Repo, commit: str, folder: str) -> list[Entry] | None:
    try:
        return await list_tree(repo, f"{commit}:{folder}" if folder else commit)
    except ApiError as error:
        if error.status == 400:
            return None
        if not (error.is_unknown_route and error.request.route.has_encoded_slash):
            raise
    # A proxy has decoded %2F, so the folder is reached by its own SHA.
    entry = await find_entry(repo, commit, folder)
    return await list_tree(repo, entry.sha) if entry and entry.kind == "folder" else None


@cached
async def files_below(repo: Repo, folder: Entry) -> list[Entry]:
    """List everything in a folder and its subfolders, except the folders themselves."""
    entries = await list_tree(repo, folder.sha, recursive=True, prefix=f"{folder.path}/")
    return [entry for entry in entries if entry.kind != "folder"]


async def find_entry(repo: Repo, commit: str, path: str) -> Entry | None:
    # `contents` would tell as much, but it sends the whole file as base64 and looks up its history.
    return entry_in_listing(await list_folder(repo, commit, path.rpartition("/")[0]), path)


def entry_in_listing(folder: list[Entry] | None, path: str) -> Entry | None:
    name = path.rpartition("/")[2]
    return next((replace(entry, path=path) for entry in folder or () if entry.path == name), None)


async def missing_path_error(repo: Repo, commit: str, path: str, where: str) -> Failure:
    """Return the error for a path that does not exist, with the nearest paths that do."""
    folder, name = path, ""
    entries = None
    while entries is None and folder:
        folder, _, name = folder.rpartition("/")
        entries = await list_folder(repo, commit, folder)
    # The file's name may be right and only its folder wrong, so look for that name first.
    name = next((entry.path for entry in entries or () if entry.path == path.rpartition("/")[2]), name)
    choices = suggest(f"{folder}/{name}".lstrip("/"), (f"{folder}/{entry.path}".lstrip("/") for entry in entries or ()))
    return Failure(
        Code.NOT_FOUND, f"{repo} has no {quote_name(path)} at {where}. {choices} get_repository_tree finds paths."
    )


async def read_blob(repo: Repo, commit: str, entry: Entry) -> bytes:
    """Return the bytes that git stores for a file, and verify their SHA. For an LFS file, that is its pointer."""
    blob = None
    if entry.size <= LARGEST_INLINE_BLOB:
        blob = await repo.gitea.get(Blob, repo.api / "git" / "blobs" / entry.sha)
    data = base64.b64decode(blob.content or "") if blob else b""
    if len(data) != entry.size:

        async def whole(reply: Reply) -> bytes:
            return await reply.read(entry.size)

        data = await repo.gitea.download((repo.api / "raw").below(entry.path).where(ref=commit), whole)
    if blob_sha(data, entry.sha) != entry.sha:
        raise wrong_bytes_error(entry)
    return data


read_cached_blob = cached(read_blob)


def wrong_bytes_error(entry: Entry) -> Failure:
    return Failure(Code.SERVER, f"Gitea sent other bytes for {quote_name(entry.path)} than its tree names. Try again.")


async def read_small_file(repo: Repo, commit: str, path: str) -> bytes | None:
    """Return a file's bytes in one request, or None if it is missing or large. The caller can do without it."""
    route = (repo.api / "raw").below(path).where(ref=commit)
    try:
        return await repo.gitea.download(route, lambda reply: reply.read(SMALL_FILE)) if commit else None
    except Failure:
        return None

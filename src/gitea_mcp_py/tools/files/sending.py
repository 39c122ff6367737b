"""Describes a commit through the API as a change: its request, and the tree that it must give."""

import asyncio
import base64
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from gitea_mcp_py.concurrency import gather, gather_all
from gitea_mcp_py.git.attributes import is_attributes_file
from gitea_mcp_py.git.diffs import addition_patch, deletion_patch
from gitea_mcp_py.gitea.abilities import Ability
from gitea_mcp_py.gitea.http.messages import ApiError, Request
from gitea_mcp_py.gitea.http.route import Route
from gitea_mcp_py.gitea.models import Branch, Commit
from gitea_mcp_py.gitea.repository import BRIEF, is_ancestor
from gitea_mcp_py.gitea.site import can
from gitea_mcp_py.gitea.trees import Entry, find_entry, list_tree, parent_folders
from gitea_mcp_py.output.report import Shown
from gitea_mcp_py.output.words import decode, is_binary, quote_name
from gitea_mcp_py.text.encodings import as_utf8
from gitea_mcp_py.toolkit import Code, Failure, Repo
from gitea_mcp_py.toolkit.writes import Change, CommitMessage, NewText, Sent, Waiver
from gitea_mcp_py.tools.files.destination import Destination, branch_exists_error
from gitea_mcp_py.tools.files.planning import PLAIN_MODE, FileOperation, Planner, deleted_files

SECONDS_PER_FILE = 0.5  # Gitea runs git several times for each
FOLDERS_LISTED_SINGLY = 24
LARGEST_COUNTED = 2_000_000
"""Comparing the lines of a larger file would hold up other calls."""
STALE_FILE_SIGNS = ("sha does not match", "file already exists", "file does not exist", "a directory exists")


class StoredCommit(NamedTuple):
    sha: str
    entries: Mapping[str, Entry]
    """What it holds at the paths that were planned."""
    parent: str = ""
    """Someone else's commit, if that was pushed a moment before ours."""
    changed_paths: Sequence[str] = ()


async def describe_api_commit(
    planner: Planner, operations: Sequence[FileOperation], message: str, to: Destination
) -> Change[StoredCommit]:
    """Describe a commit. It is sent again if it loses a race with a push that changed other files."""
    repo, parent, has_listed_branches = planner.repo, to.parent, False
    route, files = await _build_request(planner, operations)
    body = {"message": message, "branch": to.branch, "new_branch": to.new_branch, **files}

    async def read(sent: Sent) -> StoredCommit | None:
        sha = (sent.get("commit") or {}).get("sha")
        if not sha:
            return await _find_own_commit(repo, replace(to, parent=parent), message, operations)
        route = (repo.api / "git" / "commits" / sha).where(**BRIEF | {"files": True})
        entries, commit, is_there = await gather(
            stored_entries(repo, sha, operations), repo.gitea.get(Commit, route), is_on_branch(repo, sha, str(to))
        )
        return StoredCommit(sha, entries, _parent_of(commit), commit.paths) if is_there and sha != parent else None

    async def on_error(error: Failure) -> Failure | None:
        nonlocal parent, has_listed_branches
        if not isinstance(error, ApiError):
            return error
        if "branch does not exist" in error.detail and not has_listed_branches:
            # Gitea learns of the branches of a repository from a template only when they are first listed.
            await repo.gitea.get_pages(Branch, repo.api / "branches", count=1)
            has_listed_branches = True
            return None
        # A lost race is a 500 up to Gitea 1.25, and a 403 from 1.26. Only the branch tells that it was one.
        may_be_a_race = error.code in (Code.SERVER, Code.FORBIDDEN, Code.CONFLICT) and not to.new_branch
        head = await repo.find_commit(f"refs/heads/{to}") if may_be_a_race else None
        if not head or head.sha == parent:
            return _explain_commit_error(error, to)
        await _require_unchanged(repo, head.sha, operations)
        parent = head.sha
        return None

    texts, kept_texts = await asyncio.to_thread(_replaced_files, repo, operations)
    return Change(
        what="the commit",
        before=None,  # the SHAs in the request keep anyone else's work from being lost
        requests=[Request("POST", route, body, timeout=len(operations) * SECONDS_PER_FILE)],
        read=read,
        problems=partial(describe_mismatches, operations),
        on_error=on_error,
        texts=texts,
        kept_texts=kept_texts,
        hidden_texts=written_texts(operations) if route.matches("R/diffpatch") else (),  # a patch is packed
        message=CommitMessage(message, str(to)),
        waives=[Waiver.OWN_CHECKS],
    )


def _parent_of(commit: Commit) -> str:
    return commit.parents[0].sha if commit.parents else ""


async def is_on_branch(repo: Repo, sha: str, branch: str) -> bool:
    head = await repo.find_commit(f"refs/heads/{branch}")
    return head is not None and (head.sha == sha or await is_ancestor(repo, sha, head.sha))


def written_texts(operations: Sequence[FileOperation]) -> list[str | bytes]:
    return [text for operation in operations for text in (operation.path, operation.data) if text]


def _replaced_files(repo: Repo, operations: Sequence[FileOperation]) -> tuple[list[NewText], list[bytes]]:
    """Return the text files that get a new text, and the old content of all other files."""
    texts, others = [], []
    deleted = deleted_files(operations)
    for operation in operations:
        old, entry = as_utf8(operation.old_data), operation.old or deleted.get(operation.path or "")
        if not entry or operation.data is None or is_binary(old) or (operation.is_edit and len(old) > LARGEST_COUNTED):
            others.append(old)
            continue
        shows = Shown(repo.place(), path=entry.path, blob=entry.sha, end=len(old))
        new = decode(as_utf8(operation.data))
        texts.append(NewText(quote_name(entry.path), decode(old), new, shows, "get_file_contents", operation.is_edit))
    return texts, others


async def stored_entries(repo: Repo, commit: str, operations: Sequence[FileOperation]) -> dict[str, Entry]:
    """Read the commit's entries at the paths of these operations. Gitea's own answer lists only the first few."""
    paths = {path for operation in operations for path in operation.paths}
    if len({path.rpartition("/")[0] for path in paths}) > FOLDERS_LISTED_SINGLY:
        entries: Sequence[Entry | None] = await list_tree(repo, commit, recursive=True)
    else:
        entries = await gather_all(find_entry(repo, commit, path) for path in paths)
    return {entry.path: entry for entry in entries if entry and entry.path in paths and entry.kind != "folder"}


def describe_mismatches(operations: Sequence[FileOperation], commit: StoredCommit) -> list[str]:
    """Describe each file whose stored bytes, mode or absence differs from the plan, and any other that has changed."""
    stored, written = commit.entries, {operation.path for operation in operations}
    others = set(commit.changed_paths).difference(*(operation.paths for operation in operations))
    wrong = [f"leaving {quote_name(path)} as it was" for path in sorted(others)]
    for operation in operations:
        entry = stored.get(operation.path or "")
        if operation.path and not (entry and entry.sha in operation.expected_shas(entry.sha)):
            wrong.append(f"{quote_name(operation.path)} does not hold the bytes that were sent")
        elif entry and entry.mode != operation.mode:
            wrong.append(f"{quote_name(entry.path)} has the mode {entry.mode}, not {operation.mode}")
        if operation.old and operation.old.path not in written and operation.old.path in stored:
            wrong.append(f"{quote_name(operation.old.path)} is still there")
    return wrong


async def _build_request(planner: Planner, operations: Sequence[FileOperation]) -> tuple[Route, dict[str, object]]:
    """Return the route and body for a commit. Only `contents` stores LFS files, and only a patch can set a mode."""
    repo, like = planner.repo, planner.commit or ""
    uploads_to_lfs = any(operation.is_in_lfs and operation.data is not None for operation in operations)
    confuses_lfs = _moves_lfs_beside_attributes(operations)
    if _needs_a_patch(operations) or (confuses_lfs and not uploads_to_lfs):
        if uploads_to_lfs:
            raise Failure(
                Code.UNSUPPORTED,
                "Gitea cannot reuse a path or set a mode beside new LFS content. Make two commits.",
            )
        patch = await asyncio.to_thread(_build_patch, operations, like)
        return repo.api / "diffpatch", {"content": patch, "sha": like}

    if any(operation.is_move for operation in operations) and not await can(repo.gitea, Ability.RENAME_FILE):
        operations = await gather_all(map(planner.with_data, operations))
    elif confuses_lfs:
        operations = [await planner.with_data(op) if op.is_in_lfs else op for op in operations]
    attributes_first = sorted(operations, key=lambda operation: not any(map(is_attributes_file, operation.paths)))
    return repo.api / "contents", {"files": await asyncio.to_thread(list, map(_as_json, attributes_first))}


def _moves_lfs_beside_attributes(operations: Sequence[FileOperation]) -> bool:
    """Return whether Gitea would misjudge a moved LFS file. It uses the attributes as they are halfway through."""
    paths = [path for operation in operations for path in operation.paths]
    return any(op.is_move and op.is_in_lfs for op in operations) and any(map(is_attributes_file, paths))


def _needs_a_patch(operations: Sequence[FileOperation]) -> bool:
    """Return whether the commit changes a mode or reuses a path, which the `contents` route cannot do."""
    leaving = {op.old.path for op in operations if op.old and op.old.path != op.path}
    emptied = {folder for path in leaving for folder in parent_folders(path)}
    for operation in operations:
        if not operation.path:
            continue
        if operation.path in emptied or not leaving.isdisjoint([operation.path, *parent_folders(operation.path)]):
            return True
        if operation.mode != (operation.old.mode if operation.old else PLAIN_MODE):
            return True
    return False


def _build_patch(operations: Sequence[FileOperation], like: str) -> str:
    removals = [deletion_patch(op.old.path, op.old.mode, op.old.sha) for op in operations if op.old]
    additions = [addition_patch(op.path, op.mode, op.expected_shas(like)[0], op.data) for op in operations if op.path]
    return "".join(removals + additions)


def _as_json(operation: FileOperation) -> dict[str, str]:
    """Return an operation in the format of Gitea's `contents` route."""
    old, path = operation.old, operation.path
    content = {} if operation.data is None else {"content": base64.b64encode(operation.data).decode()}
    if not old:
        return {"operation": "create", "path": path or "", **content}
    if not path:
        return {"operation": "delete", "path": old.path, "sha": old.sha}
    # Gitea's `update` without content empties the file, and its `rename` ignores content.
    verb = "update" if content else "rename"
    return {"operation": verb, "from_path": old.path, "path": path, "sha": old.sha, **content}


async def _find_own_commit(
    repo: Repo, to: Destination, message: str, operations: Sequence[FileOperation]
) -> StoredCommit | None:
    """Find a commit with our message and our files among those that the branch has gained."""
    head = await repo.find_commit(f"refs/heads/{to}")
    gained = await repo.gitea.get_all(Commit, repo.commits_route(head.sha, beyond=to.parent or "")) if head else []
    for commit in gained:
        if commit.details.message.split()[: len(message.split())] == message.split():
            stored = StoredCommit(commit.sha, await stored_entries(repo, commit.sha, operations), _parent_of(commit))
            if not describe_mismatches(operations, stored):
                return stored
    return None


async def _require_unchanged(repo: Repo, head: str, operations: Sequence[FileOperation]) -> None:
    read = {operation.old.path: operation.old for operation in operations if operation.old}
    if await stored_entries(repo, head, operations) != read:
        raise _concurrent_push_error("one of its files has changed")


def _explain_commit_error(failure: ApiError, to: Destination) -> Failure:
    if failure.status == 403 and "cannot commit" in failure.detail:
        return Failure(
            Code.FORBIDDEN,
            f"{to} is protected, so nothing was committed. "
            "Commit to a new_branch that no rule protects, then use create_pull_request.",
        )
    if "branch already exists" in failure.detail or (to.new_branch and "reference already exists" in failure.detail):
        return branch_exists_error(to.new_branch)
    if any(sign in failure.detail for sign in STALE_FILE_SIGNS):
        return _concurrent_push_error(failure.detail)
    return failure


def _concurrent_push_error(sign: str) -> Failure:
    return Failure(Code.CONFLICT, f"Someone pushed meanwhile, so nothing was committed ({sign}). Read it again.")

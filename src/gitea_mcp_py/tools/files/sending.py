"""Sends a planned commit, and checks the resulting tree against the plan."""

import asyncio
import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from gitea_mcp_py.concurrency import gather, gather_all, poll, skip
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.git.attributes import is_attributes_file
from gitea_mcp_py.git.clone import TreeFile
from gitea_mcp_py.git.diffs import addition_patch, deletion_patch
from gitea_mcp_py.git.remote import RefUpdate
from gitea_mcp_py.gitea.abilities import Ability
from gitea_mcp_py.gitea.http.messages import ApiError
from gitea_mcp_py.gitea.http.route import Route
from gitea_mcp_py.gitea.models import Branch, Commit, Committed, Repository
from gitea_mcp_py.gitea.repository import Repo, check_ref_name
from gitea_mcp_py.gitea.site import can
from gitea_mcp_py.gitea.trees import Entry, find_entry, list_tree, parent_folders
from gitea_mcp_py.output.words import compact_json, quote_name
from gitea_mcp_py.session.audiences import Place
from gitea_mcp_py.session.guard import Guard
from gitea_mcp_py.session.indirect import judge_commit
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.clones import empty_clone, get_committer
from gitea_mcp_py.toolkit.writes import MAY_BE_DONE, ExplainedFailure, write_and_read
from gitea_mcp_py.tools.files.planning import PLAIN_MODE, FileOperation, Planner

SECONDS_TO_TAKE_IN_A_PUSH = 10

MAX_ATTEMPTS = 12
SECONDS_PER_FILE = 0.5  # Gitea runs git several times for each
FOLDERS_LISTED_SINGLY = 24
STALE_FILE_SIGNS = ("sha does not match", "file already exists", "file does not exist", "a directory exists")


@dataclass(frozen=True)
class Destination:
    branch: str
    new_branch: str
    parent: str | None
    """None in an empty repository."""

    def __str__(self) -> str:
        return self.new_branch or self.branch

    def describe_commit(self, repo: Repo, commit: str) -> str:
        return f"Committed to {repo} {self}{' (new)' if self.new_branch else ''} {repo.link('commit', commit)}"

    def describe_no_commit(self, repo: Repo) -> str:
        not_created = f", and {self.new_branch} was not created" if self.new_branch else ""
        return f"No commit: the files in {repo} {self.branch} are already up to date{not_created}."


def clean_branch_names(branch: str, new_branch: str) -> tuple[str, str]:
    branch = branch.strip().removeprefix("refs/heads/")
    if not (branch or new_branch):
        raise Failure(Code.INVALID, "Give branch (to commit to it) or new_branch (to start one).")
    return branch, check_ref_name("new_branch", new_branch) if new_branch else ""


async def resolve_destination(repo: Repo, branch: str, new_branch: str) -> Destination:
    """Look up the branch to commit to or start from, and its current head."""
    named = branch if branch != new_branch else ""
    info, head, existing = await gather(
        repo.require_writable("contents"),
        repo.find_commit(f"refs/heads/{named or 'main'}"),
        repo.find_clashing_ref("heads", new_branch) if new_branch else skip(),
    )
    if existing:
        raise branch_exists_error(new_branch)
    if info.empty and not (head or await repo.refs("heads")):
        return Destination(check_ref_name("branch", new_branch or branch), "", None)
    if info.empty:
        info = await _wait_until_not_empty(repo)
    branch = named or info.default_branch
    if branch == new_branch:  # Gitea would take that for a plain commit
        raise branch_exists_error(new_branch)
    if branch != (named or "main"):
        head = await repo.find_commit(f"refs/heads/{branch}")
    if not head:
        unknown = await repo.unknown_ref_error("branch", branch, repo.api / "git" / "refs" / "heads")
        if await repo.find_revision(branch):
            arguments = compact_json({"repo": repo.full_name, "branch": new_branch or "NAME", "from_ref": branch})
            raise Failure(
                Code.INVALID,
                f"{quote_name(branch)} is not a branch. First call create_branch {arguments}, then commit to that.",
            )
        raise Failure(unknown.code, f"{unknown.message} To start one, give new_branch.")
    return Destination(branch, new_branch, head.sha)


async def _wait_until_not_empty(repo: Repo) -> Repository:
    """Wait until Gitea has noticed a repository's first push. Until then, it would start a second history."""
    async for _ in poll(SECONDS_TO_TAKE_IN_A_PUSH):
        if not (info := await repo.fresh().info()).empty:
            return info
    raise Failure(
        Code.CONFLICT,
        f"{repo} has commits, but Gitea still calls it empty, so nothing was done. "
        "Open it in a browser, or push again.",
    )


async def send_commit(
    guard: Guard, planner: Planner, operations: Sequence[FileOperation], message: str, to: Destination
) -> str:
    """Send the commit, and return its SHA. Send it again if it lost a race with a push that changed other files."""
    repo, parent = planner.repo, to.parent
    route, changes = await _build_request(planner, operations)
    if route.matches("R/diffpatch"):  # a patch is packed, so the guard is shown what it holds
        await guard.judge_texts(Place.of(repo), _written_texts(operations))
    body = {"message": message, "branch": to.branch, "new_branch": to.new_branch, **changes}
    for attempt in range(MAX_ATTEMPTS):
        try:
            return (await repo.gitea.post(Committed, route, body, len(operations) * SECONDS_PER_FILE)).sha
        except Failure as failure:
            if not attempt and isinstance(failure, ApiError) and "branch does not exist" in failure.detail:
                # Gitea learns of the branches of a repository from a template only when they are first listed.
                await repo.gitea.get_pages(Branch, repo.api / "branches", count=1)
                continue
            if failure.code not in (*MAY_BE_DONE, Code.FORBIDDEN, Code.CONFLICT):
                raise _explain_commit_error(failure, to) from None
            error = failure
        try:
            head, made = await _find_own_commit(repo, replace(to, parent=parent), message, operations)
        except Failure:
            raise Failure(Code.OUTCOME_UNKNOWN, error.message) if error.code in MAY_BE_DONE else error from None
        if made and error.code in MAY_BE_DONE:
            return made
        # A lost race is a 500 up to Gitea 1.25, and a 403 from 1.26. Only the branch tells that it was one.
        has_lost_race = isinstance(error, ApiError) and not to.new_branch and head not in (None, parent)
        if not has_lost_race:
            raise _explain_commit_error(error, to)
        # The SHAs that we send keep the other push's work from being lost.
        await _require_unchanged(repo, head or "", operations)
        parent = head
    raise Failure(Code.CONFLICT, f"{to} keeps receiving pushes, so nothing was committed. Try again.")


def _written_texts(operations: Sequence[FileOperation]) -> list[str | bytes]:
    return [text for operation in operations for text in (operation.path, operation.data) if text]


async def stored_entries(repo: Repo, commit: str, operations: Sequence[FileOperation]) -> dict[str, Entry]:
    """Read the commit's entries at the paths of these operations. Gitea's own answer lists only the first few."""
    paths = {path for operation in operations for path in operation.paths}
    if len({path.rpartition("/")[0] for path in paths}) > FOLDERS_LISTED_SINGLY:
        entries: Sequence[Entry | None] = await list_tree(repo, commit, recursive=True)
    else:
        entries = await gather_all(find_entry(repo, commit, path) for path in paths)
    return {entry.path: entry for entry in entries if entry and entry.path in paths and entry.kind != "folder"}


def describe_mismatches(operations: Sequence[FileOperation], stored: Mapping[str, Entry]) -> list[str]:
    """Describe each file whose stored bytes, mode or absence differs from the plan."""
    written = {operation.path for operation in operations}
    wrong = []
    for operation in operations:
        entry = stored.get(operation.path or "")
        if operation.path and not (entry and entry.sha in operation.expected_shas(entry.sha)):
            wrong.append(f"{quote_name(operation.path)} does not hold the bytes that were sent")
        elif entry and entry.mode != operation.mode:
            wrong.append(f"{quote_name(entry.path)} has the mode {entry.mode}, not {operation.mode}")
        if operation.old and operation.old.path not in written and operation.old.path in stored:
            wrong.append(f"{quote_name(operation.old.path)} is still there")
    return wrong


def branch_exists_error(new_branch: str) -> Failure:
    return Failure(Code.CONFLICT, f"{new_branch} already exists. To commit to it, give it as branch alone.")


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
) -> tuple[str | None, str]:
    """Return the branch's head, and the SHA of our commit if the branch has it."""
    head = await repo.find_commit(f"refs/heads/{to}")
    if not head:
        return None, ""
    for commit in await repo.gitea.get_all(Commit, repo.commits_route(head.sha, beyond=to.parent or "")):
        has_our_message = commit.details.message.split()[: len(message.split())] == message.split()
        if has_our_message and not describe_mismatches(operations, await stored_entries(repo, commit.sha, operations)):
            return head.sha, commit.sha
    return head.sha, ""


async def _require_unchanged(repo: Repo, head: str, operations: Sequence[FileOperation]) -> None:
    read = {operation.old.path: operation.old for operation in operations if operation.old}
    if await stored_entries(repo, head, operations) != read:
        raise _concurrent_push_error("one of its files has changed")


def _explain_commit_error(failure: Failure, to: Destination) -> Failure:
    if failure.code in MAY_BE_DONE:
        return Failure(failure.code, f"{failure.message} A read just afterwards did not find it on {to}.")
    if not isinstance(failure, ApiError):
        return failure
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


async def push_first_commit(
    call: Call, repo: Repo, operations: Sequence[FileOperation], message: str, branch: str
) -> str:
    """Make a repository's first commit with git.

    The API can set a file's mode only in a patch, which needs a parent.
    """
    if any(operation.is_in_lfs for operation in operations):
        raise Failure(Code.UNSUPPORTED, "Gitea cannot set a mode beside LFS content. Make two commits.")
    files = {operation.path: operation for operation in operations if operation.path}
    await call.guard.judge_texts(Place.of(repo), [message, *files, *(file.data or b"" for file in files.values())])
    await judge_commit(repo, call.permissions, branch, message)
    me = await get_committer(call.gitea, repo)
    async with empty_clone(call, repo) as clone:
        stored = {path: TreeFile(file.mode, await clone.write_blob(file.data or b"")) for path, file in files.items()}
        commit = await clone.new_commit(await clone.write_tree(None, stored), [], message, me, me)
        _, error = await write_and_read(clone.push([RefUpdate(branch, "", commit)]), skip)
    await _wait_for_first_commit(repo, branch, commit, error)
    return commit


async def _wait_for_first_commit(repo: Repo, branch: str, commit: str, error: Failure | None) -> None:
    async for _ in poll(SECONDS_TO_TAKE_IN_A_PUSH):
        # Gitea calls the repository empty, and refuses to work on it, until its queue has seen the push.
        head, info = await gather(repo.find_commit(f"refs/heads/{branch}"), repo.fresh().info())
        if head and head.sha == commit and not info.empty:
            return
        if error and error.code not in (*MAY_BE_DONE, Code.CONFLICT):  # a conflict may come from git's own retry
            break
    raise error or ExplainedFailure(Code.OUTCOME_UNKNOWN, f"Gitea accepted the push, but does not show {branch} yet.")

"""One atomic commit, without a clone."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from gitea_mcp_py.app import Call
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.changes import FileChange, FileOperation, Planner, plan_changes
from gitea_mcp_py.gitea.messages import Refusal
from gitea_mcp_py.gitea.models import Committed
from gitea_mcp_py.gitea.repository import Repo, check_ref_name
from gitea_mcp_py.gitea.trees import find_entry
from gitea_mcp_py.text.differ import diff_bytes
from gitea_mcp_py.text.words import joined, one_line, plural, quoted, short
from gitea_mcp_py.views.outcome import confirmed
from gitea_mcp_py.views.parameters import RepoName

RACES_SURVIVED = 12
SECONDS_PER_FILE = 0.5  # Gitea runs git several times for each


async def commit_files(
    call: Call,
    message: str,
    files: Sequence[FileChange],
    repo: RepoName = "",
    branch: Annotated[str, Field(description="To commit to, or where new_branch starts")] = "",
    new_branch: str = "",
    allow_shrink: bool = False,
) -> str:
    """Change files in one commit, all or nothing. Give branch or new_branch. Prefer edit: it replaces exact, unique
    text, needs no read first, and keeps every other byte. rename (which may carry edits) and delete take folders
    too."""
    target = await call.repo(repo)
    branch, new_branch = (
        branch.strip().removeprefix("refs/heads/"),
        new_branch and check_ref_name("new_branch", new_branch),
    )
    if not message.strip() or not (branch or new_branch):
        raise Failure(Code.INVALID, "Give a message, and branch (to commit to it) or new_branch (to start one).")
    destination = new_branch or branch

    # Gitea fails all but one of the commits that reach a branch at the same time.
    async with call.app.lock(target, "branch", destination):
        info = await target.writable()
        if info.empty:
            branch, new_branch, parent = check_ref_name("branch", destination), "", None
        else:
            branch = branch if branch not in ("", new_branch) else info.default_branch
            if branch == new_branch:  # Gitea would take that for a plain commit
                raise _already_there(new_branch)
            parent = await _head(target, branch)
        plans = await plan_changes(Planner(target, parent, allow_shrink), files)
        operations = [operation for plan in plans for operation in plan]
        if not operations:
            not_made = new_branch and f", and {new_branch} was not created"
            return f"No commit: the files in {target} {branch} are already so{not_made}."
        committed = await _send(target, operations, message, branch, new_branch, parent)

    stored = {file.path: file for file in committed.files if file}
    wrong = [
        f"{quoted(operation.path)} does not hold the bytes that were sent"
        for operation in operations
        if operation.path
        and not (
            (file := stored.get(operation.path)) and (file.lfs_size is not None or operation.is_stored_as(file.sha))
        )
    ]
    shas = {path: file.sha for path, file in stored.items()}
    return confirmed(
        joined(
            f"Committed to {target} {destination}{' (new)' * bool(new_branch)} {target.link('commit', committed.sha)}",
            *(_account(change, plan, shas) for change, plan in zip(files, plans, strict=True)),
            by="\n",
        ),
        wrong,
    )


async def _head(repo: Repo, branch: str) -> str:
    if commit := await repo.find_commit(f"refs/heads/{branch}"):
        return commit.sha
    unknown = await repo.unknown_ref("branch", branch, repo.api / "git" / "refs" / "heads")
    raise Failure(unknown.code, f"{unknown.message} To start one, give new_branch.")


async def _send(
    repo: Repo, operations: Sequence[FileOperation], message: str, branch: str, new_branch: str, parent: str | None
) -> Committed:
    files = [operation.as_json() for operation in operations]
    body = {"message": message, "branch": branch, "new_branch": new_branch, "files": files}
    witness = operations[0]
    for _ in range(RACES_SURVIVED):
        try:
            return await repo.gitea.write(Committed, "POST", repo.api / "contents", body, len(files) * SECONDS_PER_FILE)
        except Refusal as refusal:
            if refusal.status != 500 or new_branch or not parent:
                raise _explained(refusal, branch, new_branch) from None
            # A 500 is how Gitea says that another push came first. If the branch has moved and one of our files has
            # not, our commit was not made; the SHAs in the operations keep the other's work from being overwritten.
            head = await _head(repo, branch)
            path = witness.old.path if witness.old else witness.path or ""
            if head == parent or await find_entry(repo, head, path) != witness.old:
                raise
            parent = head
    raise Failure(Code.CONFLICT, f"{branch} keeps moving, so nothing was committed. Try again.")


def _explained(refusal: Refusal, branch: str, new_branch: str) -> Failure:
    if refusal.status == 403 and "cannot commit" in refusal.detail:
        return Failure(
            Code.FORBIDDEN,
            f"{new_branch or branch} is protected, so nothing was committed. "
            "Commit to a new_branch that no rule protects, then use create_pull_request.",
        )
    if "branch already exists" in refusal.detail:
        return _already_there(new_branch)
    if any(sign in refusal.detail for sign in ("sha does not match", "file already exists", "file does not exist")):
        return Failure(
            Code.CONFLICT, f"Someone pushed meanwhile, so nothing was committed ({refusal.detail}). Read it again."
        )
    return refusal


def _already_there(new_branch: str) -> Failure:
    return Failure(Code.CONFLICT, f"{new_branch} already exists. To commit to it, give it as branch alone.")


def _account(change: FileChange, plan: Sequence[FileOperation], shas: dict[str, str]) -> str:
    name = one_line(change.path) + (f" to {one_line(change.new_path)}" if change.action == "rename" else "")
    if not plan:
        return f"unchanged {name}"
    operation, facts = plan[0], ""
    if len(plan) > 1:
        facts = plural(len(plan), "file")
    elif operation.data is not None:
        diff = diff_bytes(operation.old_data, operation.data)
        lost_crlf = b"\r\n" in operation.old_data and b"\n" in operation.data and b"\r\n" not in operation.data
        facts = joined(
            diff.note or f"+{diff.added} -{diff.removed}",
            lost_crlf and "CRLF became LF",
            f"sha {short(shas.get(operation.path or '', ''))}",
        )
    return joined(f"{change.action} {name}", facts, by=": ")

"""Gitea's answers, with only the fields that we read."""

from datetime import datetime
from typing import Any

from pydantic import AliasChoices, AliasPath, BaseModel, ConfigDict, Field, model_validator

from gitea_mcp_py.text import words


class Model(BaseModel):
    model_config = ConfigDict(defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, data: Any) -> Any:
        return {key: value for key, value in data.items() if value is not None} if isinstance(data, dict) else data


def _at(*path: str, default: Any = "") -> Any:
    return Field(default, validation_alias=AliasPath(*path))


def _either(*names: str, default: Any = "") -> Any:
    return Field(default, validation_alias=AliasChoices(*names))


class Version(Model):
    version: str


class ApiLimits(Model):
    max_response_items: int


class User(Model):
    login: str = _either("login", "username", "name")
    id: int = 0
    full_name: str = ""
    is_admin: bool = False


class Authored(Model):
    author: str = _at("user", "login", default="ghost")
    original_author: str = ""

    @property
    def by(self) -> str:
        return f"{self.original_author!r} (imported)" if self.original_author else f"@{self.author}"


class Repository(Model):
    full_name: str
    description: str = ""
    default_branch: str = ""
    private: bool = False
    empty: bool = False
    archived: bool = False
    mirror: bool = False
    parent: str = _at("parent", "full_name")
    language: str = ""
    can_admin: bool = _at("permissions", "admin", default=False)
    can_push: bool = _at("permissions", "push", default=False)
    open_issues_count: int = 0
    open_pr_counter: int = 0
    has_code: bool = True
    has_issues: bool = True
    has_pull_requests: bool = True
    has_wiki: bool = True
    has_releases: bool = True
    has_actions: bool = True
    external_tracker: dict[str, Any] | None = None
    external_wiki: dict[str, Any] | None = None
    default_merge_style: str = "merge"
    default_delete_branch_after_merge: bool = False
    updated_at: datetime


class Label(Model):
    id: int
    name: str
    exclusive: bool = False

    @property
    def exclusive_group(self) -> str:
        """An issue has at most one label of a group, such as priority/high or priority/low."""
        return self.name.rpartition("/")[0] if self.exclusive else ""


class Milestone(Model):
    id: int
    title: str
    state: str = "open"


class Attachment(Model):
    name: str
    uuid: str
    size: int = 0


class PullMarker(Model):
    merged: bool = False


class Issue(Authored):
    id: int
    number: int
    title: str
    body: str = ""
    state: str
    repository: str = _at("repository", "full_name")
    labels: list[Label] = []
    milestone: Milestone | None = None
    assignees: list[User] = []
    assets: list[Attachment] = []
    comments: int = 0
    is_locked: bool = False
    due_date: datetime | None = None
    created_at: datetime
    updated_at: datetime
    pull_request: PullMarker | None = None
    content_version: int | None = None

    @property
    def status(self) -> str:
        return "merged" if self.pull_request and self.pull_request.merged else self.state


class Comment(Authored):
    id: int
    body: str = ""
    assets: list[Attachment] = []
    created_at: datetime


class Event(Comment):
    """An entry in an issue's timeline."""

    type: str
    ref_issue: Issue | None = None
    ref_action: str = ""
    ref_commit_sha: str = ""


class PullSide(Model):
    ref: str
    label: str = ""
    sha: str = ""
    repository: str = _at("repo", "full_name")


class Pull(Issue):
    head: PullSide
    base: PullSide
    draft: bool = False
    mergeable: bool = False
    merged: bool = False
    merge_commit_sha: str = ""
    changed_files: int = 0
    additions: int = 0
    deletions: int = 0
    merge_base: str = ""

    @property
    def status(self) -> str:
        return "merged" if self.merged else self.state


class ChangedFile(Model):
    filename: str
    status: str = ""
    additions: int = 0
    deletions: int = 0


class Review(Authored):
    id: int
    state: str
    body: str = ""
    team: str = _at("team", "name")
    comments_count: int = 0
    official: bool = False
    stale: bool = False
    dismissed: bool = False
    submitted_at: datetime


class ReviewComment(Comment):
    path: str
    position: int = 0
    original_position: int = 0
    diff_hunk: str = ""
    pull_request_review_id: int = 0
    resolver: str = _at("resolver", "login")


class Signature(Model):
    name: str = ""
    date: datetime


class CommitDetails(Model):
    message: str = ""
    author: Signature
    committer: Signature


class Pointer(Model):
    sha: str


class Commit(Model):
    sha: str
    details: CommitDetails = Field(validation_alias="commit")
    parents: list[Pointer] = []


class Branch(Model):
    name: str
    sha: str = _at("commit", "id")
    date: datetime | None = _at("commit", "timestamp", default=None)
    protected: bool = False
    user_can_push: bool = False
    user_can_merge: bool = False
    required_approvals: int = 0
    enable_status_check: bool = False
    status_check_contexts: list[str] = []


class Tag(Model):
    name: str
    sha: str = _at("commit", "sha")
    date: datetime | None = _at("commit", "created", default=None)


class GitRef(Model):
    ref: str


class Blob(Model):
    content: str | None = None


class Contents(Model):
    path: str
    sha: str
    type: str
    size: int = 0
    content: str | None = None
    target: str = ""
    submodule_git_url: str = ""
    lfs_size: int | None = None


class Committed(Model):
    sha: str = _at("commit", "sha")
    files: list[Contents | None] = []


class Status(Model):
    id: int
    context: str = ""
    status: str
    description: str = ""
    target_url: str = ""


class Work(Model):
    """A run, job or task of Actions. The second names are Forgejo's, where `status` also holds the outcome."""

    id: int
    name: str = ""
    status: str
    conclusion: str = ""
    html_url: str = _either("html_url", "url")
    run_number: int = _either("run_number", "index_in_repo", default=0)
    head_sha: str = _either("head_sha", "commit_sha")
    path: str = _either("path", "workflow_id")
    event: str = ""

    @property
    def outcome(self) -> str:
        return self.conclusion or self.status

    @property
    def workflow(self) -> str:
        return self.path.partition("@")[0]


class Release(Model):
    id: int
    tag_name: str
    name: str = ""
    body: str = ""
    author: str = _at("author", "login", default="ghost")
    draft: bool = False
    prerelease: bool = False
    assets: list[Attachment] = []
    created_at: datetime

    @property
    def day(self) -> str:
        """Gitea may leave 1970 on a release that was made from an existing tag."""
        return words.day(self.created_at) if self.created_at.year > 1970 else ""


class WikiPage(Model):
    title: str
    sub_url: str
    content_base64: str = ""
    author: str = _at("last_commit", "author", "name")
    date: datetime | None = _at("last_commit", "author", "date", default=None)


class Notification(Model):
    id: int
    unread: bool = False
    repository: str = _at("repository", "full_name")
    title: str = _at("subject", "title")
    kind: str = _at("subject", "type")
    state: str = _at("subject", "state")
    url: str = _at("subject", "url")
    updated_at: datetime

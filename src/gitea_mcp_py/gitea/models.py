"""Gitea's answers, with only the fields that we read."""

from datetime import datetime
from typing import Any

from pydantic import AliasChoices, AliasPath, BaseModel, ConfigDict, Field, model_validator

from gitea_mcp_py.output.words import format_day


class Model(BaseModel):
    model_config = ConfigDict(defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, data: Any) -> Any:
        return {key: value for key, value in data.items() if value is not None} if isinstance(data, dict) else data


def nested(*path: str, default: Any = "") -> Any:
    """Declare a field that is read from inside other objects, such as `user.login`."""
    return Field(default, validation_alias=AliasPath(*path))


def first_of(*names: str, default: Any = "") -> Any:
    """Declare a field that servers send under different names."""
    return Field(default, validation_alias=AliasChoices(*names))


class Version(Model):
    version: str


class PublicAddresses(Model):
    """The addresses that Gitea gives for one of its repositories. From 1.26, `html_url` follows the request's."""

    url: str
    html_url: str
    ssh_url: str = ""


class ApiLimits(Model):
    max_response_items: int
    default_max_blob_size: int = 10 << 20


class RepositorySettings(Model):
    http_git_disabled: bool = False


class UserSettings(Model):
    hide_email: bool = False


class AttachmentSettings(Model):
    enabled: bool


class User(Model):
    login: str = first_of("login", "username", "name")
    id: int = 0
    full_name: str = ""
    email: str = ""
    is_admin: bool = False
    visibility: str = ""


class Email(Model):
    email: str


class TokenInfo(Model):
    scopes: list[str] = []
    login: str = nested("user", "login")


class Authored(Model):
    author: str = nested("user", "login", default="ghost")
    original_author: str = ""
    created_at: datetime = Field(validation_alias=AliasChoices("created_at", "submitted_at"))
    is_imported: bool = False
    """Whether it is older than its repository. `author` may then be only the user who imported it."""
    is_by_outsider: bool = False
    """Whether its author cannot write to the repository."""

    def mark_if_imported(self, repository: "Repository") -> None:
        self.is_imported = self.created_at < repository.created_at

    @property
    def text_name(self) -> str:
        """Return a name for its text that is the same in every answer, and that no other text has."""
        return ""

    @property
    def author_label(self) -> str:
        """Return the author's name as results show it, with a remark for an imported text or an outsider."""
        name = f"someone (imported, under @{self.author})" if self.is_imported else f"@{self.author}"
        if self.original_author:
            name = f"{self.original_author!r} (imported)"
        return f"{name} (outsider)" if self.is_by_outsider else name


class Repository(Model):
    id: int = 0
    full_name: str
    size: int = 0
    """In KiB, with its LFS files."""
    object_format_name: str = "sha1"
    description: str = ""
    default_branch: str = ""
    default_target_branch: str = ""
    private: bool = False
    internal: bool = False
    owner_visibility: str = nested("owner", "visibility")
    empty: bool = False
    archived: bool = False
    mirror: bool = False
    parent: str = nested("parent", "full_name")
    language: str = ""
    licenses: list[str] = []
    template: bool = False
    can_admin: bool = nested("permissions", "admin", default=False)
    can_push: bool = nested("permissions", "push", default=False)
    stars_count: int = 0
    watchers_count: int = 0
    forks_count: int = 0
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
    allow_rebase_update: bool = True
    default_merge_style: str = "merge"
    default_delete_branch_after_merge: bool = False
    created_at: datetime
    updated_at: datetime

    @property
    def default_base(self) -> str:
        """Return the branch that a pull request goes into unless it names another."""
        return self.default_target_branch or self.default_branch


class Label(Model):
    id: int
    name: str
    exclusive: bool = False

    @property
    def exclusive_group(self) -> str:
        """Return the scope of an exclusive label, such as "priority" for priority/high.

        An issue has one label of each.
        """
        return self.name.rpartition("/")[0] if self.exclusive else ""


class Milestone(Model):
    id: int
    title: str
    state: str = "open"
    open_issues: int = 0
    closed_issues: int = 0
    due_on: datetime | None = None


class Project(Model):
    id: int
    title: str
    state: str = "open"
    num_open_issues: int = 0
    num_closed_issues: int = 0


class Team(Model):
    name: str


class FormField(Model):
    type: str = ""
    label: str = nested("attributes", "label")
    options: list[Any] = nested("attributes", "options", default=[])
    required: bool = nested("validations", "required", default=False)


class IssueTemplate(Model):
    name: str = ""
    file_name: str = ""
    title: str = ""
    about: str = ""
    labels: list[str] = []
    assignees: list[str] = []
    content: str = ""
    fields: list[FormField] = nested("body", default=[])


class IssueConfig(Model):
    blank_issues_enabled: bool = True


class Attachment(Model):
    id: int
    name: str
    uuid: str
    size: int = 0
    type: str = ""
    browser_download_url: str = ""

    @property
    def external_url(self) -> str:
        """Return the address of a release asset that is only a link, as Forgejo allows. Otherwise ""."""
        return self.browser_download_url if self.type == "external" else ""


class PullMarker(Model):
    merged: bool = False
    merged_at: datetime | None = None
    draft: bool | None = None


class Issue(Authored):
    id: int
    number: int
    title: str
    body: str = ""
    state: str
    repository: str = nested("repository", "full_name")
    labels: list[Label] = []
    milestone: Milestone | None = None
    projects: list[Project] = []
    assignees: list[User] = []
    assets: list[Attachment] = []
    comments: int = 0
    is_locked: bool = False
    pin_order: int = 0
    due_date: datetime | None = None
    updated_at: datetime
    closed_at: datetime | None = None
    pull_request: PullMarker | None = None
    content_version: int | None = None

    @property
    def text_name(self) -> str:
        return f"issue {self.repository}#{self.number}"

    @property
    def is_hidden(self) -> bool:
        """Return whether it is Gitea's blank for a dependency that the user may not see. Its state is unknown."""
        return not self.number

    @property
    def status(self) -> str:
        return "merged" if self.pull_request and self.pull_request.merged else self.state

    @property
    def ended_at(self) -> datetime | None:
        """Return when it was merged or closed."""
        merged_at = self.pull_request.merged_at if self.pull_request else None
        return (merged_at or self.closed_at) if self.state == "closed" else None


class Reaction(Model):
    content: str


class TrackedTime(Model):
    time: int
    """In seconds."""
    issue_id: int
    created: datetime


class Comment(Authored):
    id: int
    body: str = ""
    assets: list[Attachment] = []
    issue_url: str = ""
    pull_request_url: str = ""
    updated_at: datetime | None = None

    @property
    def text_name(self) -> str:
        return f"comment {self.id}"


class Event(Comment):
    """An entry in an issue's timeline."""

    type: str
    public_email: str = nested("user", "email")
    """The author's address as strangers see it. The timeline gives this even to a site admin."""
    ref_issue: Issue | None = None
    ref_action: str = ""
    ref_commit_sha: str = ""
    assignee: str = nested("assignee", "login")
    removed_assignee: bool = False
    old_title: str = ""
    new_title: str = ""

    @property
    def is_forced_push(self) -> bool:
        """Return whether it is a forced push. Its body then names the old head and the new one."""
        return self.type == "pull_push" and '"is_force_push":true' in self.body


class PullSide(Model):
    ref: str
    label: str = ""
    sha: str = ""
    repository: str = nested("repo", "full_name")


class Pull(Issue):
    head: PullSide
    base: PullSide
    draft: bool | None = None
    mergeable: bool = False
    merged: bool = False
    merged_at: datetime | None = None
    merge_commit_sha: str = ""
    changed_files: int = 0
    additions: int = 0
    deletions: int = 0
    merge_base: str = ""
    requested_reviewers: list[User | None] = []
    """Also those who have reviewed since. Gitea 1.22 has None here for a team."""
    requested_reviewers_teams: list[Team | None] = []
    review_count: int = first_of("review_comments", default=0)

    @property
    def text_name(self) -> str:
        return f"issue {self.base.repository}#{self.number}"

    @property
    def has_branch(self) -> bool:
        """Return False for a pull request that was pushed to refs/for/ (AGit)."""
        return bool(self.head.label) and not self.head.label.startswith("refs/pull/")

    @property
    def is_from_fork(self) -> bool:
        return self.head.repository != self.base.repository

    @property
    def status(self) -> str:
        return "merged" if self.merged else self.state

    @property
    def ended_at(self) -> datetime | None:
        return self.merged_at or super().ended_at


class ChangedFile(Model):
    filename: str
    previous_filename: str = ""
    status: str = ""
    additions: int = 0
    deletions: int = 0


class Review(Authored):
    id: int
    state: str
    body: str = ""
    team: str = nested("team", "name")
    user: User | None = None
    commit_id: str = ""
    comments_count: int = 0
    official: bool = False
    stale: bool = False
    dismissed: bool = False

    @property
    def text_name(self) -> str:
        return f"review {self.id}"


class ReviewComment(Comment):
    path: str
    position: int = 0
    original_position: int = 0
    diff_hunk: str = ""
    pull_request_review_id: int = 0
    resolver: str = nested("resolver", "login")


class Signature(Model):
    name: str = ""
    email: str = ""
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
    author: str = nested("author", "login")
    files: list[ChangedFile] = []

    @property
    def paths(self) -> list[str]:
        return [file.filename for file in self.files]


class Branch(Model):
    name: str
    sha: str = nested("commit", "id")
    date: datetime | None = nested("commit", "timestamp", default=None)
    protected: bool = False
    user_can_push: bool = False
    user_can_merge: bool = False
    required_approvals: int = 0
    enable_status_check: bool = False
    status_check_contexts: list[str] = []
    effective_branch_protection_name: str = ""
    """Gitea sends this only to the repository's admins."""


class Protection(Model):
    rule_name: str = first_of("rule_name", "branch_name")
    block_on_outdated_branch: bool = False
    block_on_official_review_requests: bool = False
    block_on_codeowner_reviews: bool = False
    ignore_stale_approvals: bool = False
    require_signed_commits: bool = False
    protected_file_patterns: str = ""


class Tag(Model):
    name: str
    sha: str = nested("commit", "sha")
    message: str = ""
    date: datetime | None = nested("commit", "created", default=None)


class GitRef(Model):
    ref: str
    sha: str = nested("object", "sha")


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


class Committed(Model):
    sha: str = nested("commit", "sha")


class Release(Model):
    id: int
    tag_name: str
    target_commitish: str = ""
    name: str = ""
    body: str = ""
    author: str = nested("author", "login", default="ghost")
    draft: bool = False
    prerelease: bool = False
    assets: list[Attachment] = []
    created_at: datetime
    """From Gitea 28, this is the date of its commit."""
    published_at: datetime | None = None

    @property
    def day(self) -> str:
        """Return when it was published, or "" if that is not known. Gitea may leave 1970 on one of an existing tag."""
        return format_day(self.published_at) if self.published_at and self.published_at.year > 1970 else ""


class WikiPage(Model):
    title: str
    sub_url: str
    content_base64: str = ""
    author: str = nested("last_commit", "author", "name")
    date: datetime | None = nested("last_commit", "author", "date", default=None)
    revision: str = nested("last_commit", "sha")
    commit_count: int = 0
    file_in_git: tuple[str, str] | None = None
    """The commit and the file, for a page that the API cannot find."""


class WikiRevision(Model):
    sha: str
    author: str = nested("author", "name")
    date: datetime = nested("author", "date", default=...)


class Notification(Model):
    id: int
    unread: bool = False
    repository: str = nested("repository", "full_name")
    title: str = nested("subject", "title")
    kind: str = nested("subject", "type")
    state: str = nested("subject", "state")
    url: str = nested("subject", "url")
    latest_comment_url: str = nested("subject", "latest_comment_url")
    pinned: bool = False
    updated_at: datetime

    @property
    def status(self) -> str:
        if self.pinned:
            return "pinned"
        return "unread" if self.unread else "read"


class Activity(Model):
    """An entry in the feed of a repository or an owner."""

    id: int
    op_type: str
    actor: str = nested("act_user", "login", default="ghost")
    repository: str = nested("repo", "full_name")
    ref_name: str = ""
    content: str = ""
    created: datetime

    @property
    def ref(self) -> str:
        return self.ref_name.removeprefix("refs/heads/").removeprefix("refs/tags/")

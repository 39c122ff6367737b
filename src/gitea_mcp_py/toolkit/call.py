"""The `Call` that each tool receives: the client, the settings and the state of one call."""

import re
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self, TypeVar

from gitea_mcp_py.config.settings import Settings
from gitea_mcp_py.config.workspace import Workspace
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.addresses import Link, repository_name
from gitea_mcp_py.gitea.client import Gitea
from gitea_mcp_py.gitea.journal import Journal
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.gitea.site import site_of
from gitea_mcp_py.output.report import Position
from gitea_mcp_py.session.conversation import Conversation
from gitea_mcp_py.session.guard import Guard
from gitea_mcp_py.session.heads import Heads
from gitea_mcp_py.session.permissions import Permissions
from gitea_mcp_py.session.reads import Reads
from gitea_mcp_py.session.record import Record
from gitea_mcp_py.session.sources import Sources
from gitea_mcp_py.toolkit.app import App
from gitea_mcp_py.toolkit.repo_argument import DefaultRepo, guess_repo
from gitea_mcp_py.toolkit.snapshots import files_with_words

P = TypeVar("P", bound=Position)

RESERVED_SHARE = 0.15
STEP_SHARE = 0.75
LONGEST_WAIT = 1_800
SECONDS_AFTER_A_WAIT = 15
SECONDS_TO_ANSWER = 2
ADDRESS = re.compile(r"[^/]*:|[^/]+\.[^/]+/[^/]+/")


@dataclass
class Progress:
    status: str = "Waiting for Gitea"
    """The text that is reported to the client while the call runs."""
    started: float = field(default_factory=time.monotonic)
    time_limit: float = 0
    """How many seconds the call may take, including any wait."""

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started


@dataclass
class Continuation:
    """What a call's Next line is made from."""

    arguments: Mapping[str, Any] = field(default_factory=dict)
    rest: Mapping[str, Any] | None = None
    """The arguments to change in order to do what this call had no time for. A value of None removes one."""
    stored_batch: tuple[str, object] | None = None
    """The key and content of the batch that this call has taken from the record."""


async def no_workspace() -> Workspace:
    return Workspace()


@dataclass(frozen=True)
class Caller:
    token: str = field(repr=False)
    workspace: Callable[[], Awaitable[Workspace]] = no_workspace
    """Returns the user's folders. It is called only if they are needed."""
    patience: float = 60
    """How many more seconds the client waits for this call."""
    has_waited: bool = False
    """Whether a question to the user has used up a part of that time."""
    began: float = field(default_factory=time.time)
    """When the model made the call. It may be run several times, if the client is asked something."""

    @property
    def longest_wait(self) -> float:
        return min(self.patience - SECONDS_AFTER_A_WAIT, LONGEST_WAIT)


@dataclass
class Call:
    app: App
    gitea: Gitea
    conversation: Conversation
    permissions: Permissions
    reads: Reads
    heads: Heads
    guard: Guard
    caller: Caller
    writes: bool = False
    link: Link | None = None
    """The link that was pasted, if any. What it names is already in the arguments, except for a run and a job."""
    cursor_position: tuple[int, ...] = ()
    """Read it with `resume`."""
    progress: Progress = field(default_factory=Progress)
    error_shows: list[str] = field(default_factory=list)
    """The facts that the call's error names, if it ends in one."""
    continuation: Continuation = field(default_factory=Continuation)

    @classmethod
    def start(cls, app: App, caller: Caller, *, writes: bool = False) -> Self:
        gitea = app.client(caller.token)
        record = Record(app.database, gitea.site, caller.token)
        conversation = Conversation(record, app.conversation, app.conversation_seconds)
        permissions = Permissions(conversation, gitea.site, app.allowed_risks)
        reads = Reads(conversation, app.settings.max_output_bytes, caller.began)
        find_texts = partial(files_with_words, app)
        guard = Guard(gitea, permissions, Sources(conversation), caller.workspace, find_texts, caller.began)
        call = cls(app, gitea, conversation, permissions, reads, Heads(conversation), guard, caller, writes)
        call.allow_wait(0)
        gitea.transport.longest_wait = lambda: call.step_seconds
        return call

    def allow_wait(self, seconds: float) -> None:
        """Extend the call's time limit by a wait, as far as the client allows."""
        longer = min(self.app.call_seconds + min(seconds, LONGEST_WAIT), self.caller.patience - SECONDS_TO_ANSWER)
        self.progress.time_limit = longer if self.caller.has_waited else max(self.app.call_seconds, longer)

    @property
    def settings(self) -> Settings:
        return self.app.settings

    @property
    def journal(self) -> Journal:
        return self.gitea.journal

    @property
    def seconds_left(self) -> float:
        """Return how long the call may still work, and have time left to report how far it got."""
        return max(self.progress.time_limit - self.app.call_seconds * RESERVED_SHARE - self.progress.seconds, 0)

    @property
    def step_seconds(self) -> float:
        """Return how long one slow step, such as a download, may take and still leave time to use its result."""
        return self.seconds_left * STEP_SHARE

    @property
    def is_continued(self) -> bool:
        """Return whether this call continues an earlier one from a later position."""
        return bool(self.cursor_position)

    def resume(self, start: P) -> P:
        """Return the position to work from: the cursor's, or `start` if there is no cursor."""
        position = start.read(self.cursor_position) if self.is_continued else start
        if position is None:
            raise Failure(Code.INVALID, "That cursor belongs to another call. Copy the whole Next line.")
        return position

    def resumes(self, kind: type[Position]) -> bool:
        """Return whether the cursor holds a position of this kind."""
        return kind.read(self.cursor_position) is not None

    async def default_repo(self) -> DefaultRepo:
        if self.app.configured_repo:
            return DefaultRepo(self.app.configured_repo)
        return await guess_repo(self.gitea, await self.caller.workspace())

    def refuse_link_to_a_range(self, advice: str) -> None:
        if self.link and "range" in self.link.values:
            raise Failure(Code.INVALID, f"That link shows only some commits of a pull request. {advice}")

    async def repo(self, name: str) -> Repo:
        """Return the repository that a `repo` argument means. A write may not use an uncertain default."""
        given = name.strip()
        if self.link and self.link.pipeline:
            return Repo(self.gitea, self.link.repository)
        default = await self.default_repo() if "/" not in given else DefaultRepo()
        if given.lower() not in ("", default.name.lower().partition("/")[2]):
            site = await site_of(self.gitea, given) if ADDRESS.match(given) else self.gitea.site
            return Repo(self.gitea, repository_name(given, site))
        if not default.name:
            raise Failure(
                Code.INVALID,
                "No repository was given and there is no default. Pass repo as owner/name; search_repos lists them.",
            )
        if default.doubt and self.writes:
            raise Failure(
                Code.INVALID,
                f"Nothing was written: {default.name} is only a guess, since {default.doubt}. Pass repo as owner/name, "
                "asking the user if you are not sure. The user can set a default with `gitea-mcp-py init --project`.",
            )
        if default.doubt:
            self.journal.remark(f"{default.name} is a guess, since {default.doubt}. Pass repo to be sure.")
        return Repo(self.gitea, default.name)

"""What a tool is given: one call's view of the process."""

import re
import time
from dataclasses import dataclass, field
from typing import TypeVar

from gitea_mcp_py.config.settings import Settings
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.addresses import repository_name
from gitea_mcp_py.gitea.client import Gitea
from gitea_mcp_py.gitea.links import Link
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.gitea.site import site_of
from gitea_mcp_py.output.report import Position
from gitea_mcp_py.toolkit.app import App

P = TypeVar("P", bound=Position)

ADDRESS = re.compile(r"[^/]*:|[^/]+\.[^/]+/[^/]+/")


@dataclass
class Progress:
    status: str = "Waiting for Gitea"
    """Reported to the client while the call lasts."""
    started: float = field(default_factory=time.monotonic)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started


@dataclass
class Call:
    app: App
    gitea: Gitea
    link: Link | None = None
    """The link that was pasted, if any. What it names is already in the arguments, but for a run and a job."""
    cursor_position: tuple[int, ...] = ()
    """Read it with `resume`."""
    progress: Progress = field(default_factory=Progress)

    @property
    def settings(self) -> Settings:
        return self.app.settings

    @property
    def seconds_left(self) -> float:
        """How long a step may wait, and still leave time to say how far it came."""
        return max(self.app.call_seconds * 0.85 - self.progress.seconds, 0)

    @property
    def is_continued(self) -> bool:
        """Whether it takes up the work of an earlier call at a later position."""
        return bool(self.cursor_position)

    def resume(self, start: P) -> P:
        """The position to work from: `start`, unless this call continues another."""
        position = start.read(self.cursor_position) if self.is_continued else start
        if position is None:
            raise Failure(Code.INVALID, "That cursor belongs to another call. Copy the whole Next line.")
        return position

    def resumes(self, kind: type[Position]) -> bool:
        """For a tool with several kinds of position."""
        return kind.read(self.cursor_position) is not None

    async def repo(self, name: str) -> Repo:
        given = name.strip()
        default = await self.app.default_repo(self.gitea) if "/" not in given else ""
        if given.lower() not in ("", default.lower().partition("/")[2]):
            site = await site_of(self.gitea, given) if ADDRESS.match(given) else self.gitea.site
            return Repo(self.gitea, repository_name(given, site))
        if not default:
            raise Failure(
                Code.INVALID,
                "No repository was given and there is no default. Pass repo as owner/name; search_repos lists them.",
            )
        return Repo(self.gitea, default)

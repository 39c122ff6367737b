"""Where a text comes from, or goes to. That decides who can read it."""

from typing import NamedTuple

RESTRICTED = "settings"
"""The unit for what only members can read even in a public repository, such as variables."""
DRAFTS = "draft releases"
PIPELINES = "pipelines"
"""The logs of a project that Woodpecker keeps from some of those who can read its repository."""
IGNORED_FILE = "ignored file"
"""A file in the user's checkout that git ignores."""
ATTACHMENT = "attachment"


class Place(NamedTuple):
    """A part of a repository, such as its code or its issues. Gitea calls such a part a unit."""

    repo: str
    """In lower case. For a profile it is the owner, for an attachment the uuid, and for a local file its path."""
    unit: str = "code"

    @classmethod
    def of(cls, repo: object, unit: str = "code") -> "Place":
        return cls(str(repo).lower(), unit)

    @property
    def is_restricted(self) -> bool:
        """Return whether only those with access can read it, however public its repository is."""
        return self.unit in (RESTRICTED, DRAFTS, PIPELINES, IGNORED_FILE)

    def __str__(self) -> str:
        if self == UNKNOWN_PLACE:
            return "an answer that does not name its repository"
        if self.unit in (ATTACHMENT, IGNORED_FILE):
            return f"the {self.unit} {self.repo}"
        if "/" not in self.repo:
            return f"the {self.unit} of {self.repo or 'your account'}"
        return self.repo if self.unit == "code" else f"the {self.unit} of {self.repo}"


UNKNOWN_PLACE = Place("?", RESTRICTED)
"""Text of unknown origin counts as private."""

"""What each version of Gitea and Forgejo can do. No other module compares version numbers."""

import re
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.http.route import Route
from gitea_mcp_py.gitea.swagger import ApiDescription


class Feature(NamedTuple):
    signature: str
    """How to find it in the API description: `METHOD pattern` or a term. A text in brackets cannot be found."""
    gitea: str = ""
    """The first version that has it. "" if none is known to."""
    forgejo: str = ""


class Ability(Enum):
    """The features that only some servers have. If two match a route, the first explains why that route is missing."""

    CANCEL_RUN = Feature("POST R/actions/runs/*/cancel|force-cancel|approve", "28", "16")
    PROJECTS = Feature("GET R/projects/**", "28")
    DEPLOY_TOKENS = Feature("POST R/keys/tokens", "28")
    REPLY = Feature("POST R/pulls/*/comments/*/replies", "1.27")
    ASSIGN_SINGLY = Feature("POST R/issues/*/assignees", "1.27")
    RUNS_OF_A_WORKFLOW = Feature("GET R/actions/workflows/*/runs", "1.27")
    DESCRIBE_TOKEN = Feature("GET token", "1.27")
    ATTEMPTS = Feature("GET R/actions/runs/*/attempts/**", "1.27")
    RERUN = Feature("POST R/actions/runs/*/rerun", "1.26", "17")
    RERUN_FAILED_JOBS = Feature("POST R/actions/runs/*/rerun-failed-jobs", "1.26")
    RERUN_JOB = Feature("POST R/actions/runs/*/jobs/*/rerun", "1.26")
    RESOLVE_THREAD = Feature("POST R/pulls/comments/*/resolve|unresolve", "1.26")
    LIST_JOBS = Feature("GET R/actions/runs/*/jobs", "1.25", "16")
    LIST_RUNS = Feature("GET R/actions/runs/**", "1.25", "12")
    READ_LOG = Feature("GET R/actions/jobs/*/logs", "1.24", "16")
    READ_JOB = Feature("GET R/actions/jobs/*", "1.25", "17")
    EXTENDED_CONTENTS = Feature("GET R/contents-ext/**", "1.25")
    DISPATCH = Feature("POST R/actions/workflows/*/dispatches", "1.24", "11")
    LIST_WORKFLOWS = Feature("GET R/actions/workflows/**", "1.24")
    ARTIFACTS = Feature("GET R/actions/artifacts/**", "1.24", "16")
    SEVERAL_FILES = Feature("GET R/file-contents", "1.24")
    LOCK_ISSUE = Feature("PUT R/issues/*/lock", "1.24", "17")
    LIST_TASKS = Feature("GET R/actions/tasks", "1.23", "11")
    COMPARE = Feature("GET R/compare/**", "1.22", "11")
    COMMENT_IN_REVIEW = Feature("POST R/pulls/*/reviews/*/comments", forgejo="7")
    RENAME_FILE = Feature("ChangeFileOperation.operation=rename", "1.25")
    PROTECTION_PRIORITY = Feature("BranchProtection.priority", "1.23")
    SEVERAL_BLOBS = Feature("GET R/git/blobs", forgejo="11")
    TEMPLATE_ASSIGNEES = Feature("IssueTemplate.assignees", "1.23")
    WIKI_ON_ANY_BRANCH = Feature("(the wiki's API reads other branches than master)", "1.24", "7")
    LIMITED_TOKENS = Feature("CreateAccessTokenOption.repositories", forgejo="15")
    RULE_IN_SQUASH_MESSAGE = Feature("(a line of dashes before the co-authors)", "1.27")
    COMPARISON_DIFF = Feature("repoCompareDiff.output", "1.27")
    ISSUE_PROJECTS = Feature("EditIssueOption.projects", "1.27")
    HIDDEN_HOOK_HEADER = Feature("(a webhook's Authorization header is never shown)", "1.27")
    ERASES_WATCHERS = Feature("(a repository that the API makes private loses its watchers)", "1.27")
    DEFAULT_MERGE_TEMPLATE = Feature("(DEFAULT_TEMPLATE.md serves each style of merge)", "28")
    TRIGGER_ALIASES = Feature("(a YAML alias under `on` may be accepted)", "28", "1")
    FORGEJO_FOLDER = Feature("(.forgejo beside .gitea)", forgejo="1")
    QUERY_OPERATORS = Feature("(bare words are fuzzy, and +word and -word are operators)", forgejo="1")
    BLAMED_POSITIONS = Feature("(a comment's position is the line where git blames it)", forgejo="1")
    LOGS_BY_ATTEMPT = Feature("(attempt/N/logs)", forgejo="1")


@dataclass(frozen=True)
class Server:
    version: str
    is_forgejo: bool
    description: ApiDescription | None
    """None if the version tells all that the server can do, or if it publishes none."""

    def can(self, ability: Ability) -> bool:
        """Return whether the server has a feature. The API description decides if it can, and otherwise the version."""
        signature = ability.value.signature
        if self.description and not signature.startswith("("):
            method, _, pattern = signature.partition(" ")
            return self.description.offers(method, pattern) if pattern else signature in self.description.terms
        return self._is_recent_enough(ability)

    def explain_missing(self, ability: Ability) -> str:
        """Return the sentence that says which version has a feature that this server lacks."""
        feature = ability.value
        needed = f"Forgejo {feature.forgejo}" if self.is_forgejo and feature.forgejo else f"Gitea {feature.gitea}"
        if self._is_recent_enough(ability):
            return f"That comes with {needed}, but this build, {self}, lacks it. A site admin can upgrade the server."
        return f"That needs {needed}; this server is {self}."

    def require(self, ability: Ability, job: str) -> None:
        if not self.can(ability):
            raise Failure(Code.UNSUPPORTED, f"This server cannot {job}. {self.explain_missing(ability)}")

    def explain_unknown_route(self, route: Route) -> str:
        """Return which newer version has this route, or "" if none is known to."""
        for ability in Ability:
            method, _, pattern = ability.value.signature.partition(" ")
            if method.isupper() and route.matches(pattern) and (ability.value.gitea or self.is_forgejo):
                return "" if self.can(ability) else self.explain_missing(ability)
        return ""

    def _is_recent_enough(self, ability: Ability) -> bool:
        first = ability.value.forgejo if self.is_forgejo else ability.value.gitea
        return bool(first) and self._number >= _parse_version(first)

    @property
    def _number(self) -> tuple[int, ...]:
        number = _parse_version(self.version)
        # Gitea Enterprise calls 1.25.x 25.x. Gitea's own numbers go from 1.27 to 28.
        is_enterprise = not self.is_forgejo and (2,) <= number < (28,)
        return (1, number[0]) if is_enterprise else number

    def __str__(self) -> str:
        return f"Forgejo {self.version.partition('+')[0]}" if self.is_forgejo else f"Gitea {self.version}"


def is_known_release(version: str) -> bool:
    """Return whether this is one of the releases of Gitea whose features are all in `Ability`."""
    return bool(re.fullmatch(r"(1\.2[2-7]|28\.\d+)\.\d+", version))


def _parse_version(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:2]))

"""The table that gives every API operation a toolset, and a risk if it needs permission.

The patterns are those of `Route.matches`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from enum import StrEnum
from typing import NamedTuple

from gitea_mcp_py.gitea.http.route import Route

WRITES = "POST PUT PATCH DELETE"
ANY = f"GET {WRITES}"


class Risk(StrEnum):
    """The kinds of operation that need the user's permission. GITEA_ALLOW_DANGEROUS can name the first seven."""

    ACCESS = "access"
    HOOKS = "hooks"
    SECRETS = "secrets"
    PROTECTIONS = "protections"
    CLEANUP = "cleanup"
    DESTROY = "destroy"
    ADMIN = "admin"
    UNKNOWN = "unknown"
    """A write that the table does not have. Only GITEA_ALLOW_DANGEROUS=true covers it."""
    PUBLISH = "publish"
    """GITEA_ALLOW_PRIVATE_TO_PUBLIC covers it."""
    STEERED = "steered"
    """New text that an outsider may have steered. The same setting covers it."""
    CREDENTIAL = "credential"
    """No setting covers it."""
    LOCAL_FILE = "local file"
    """With GITEA_UPLOAD_DIR, the folder decides instead."""


CONSEQUENCES = {
    Risk.ACCESS: "changes who has access",
    Risk.HOOKS: "changes where data is sent, or who runs jobs",
    Risk.SECRETS: "changes a secret of Actions",
    Risk.PROTECTIONS: "can weaken or get round a protection",
    Risk.CLEANUP: "permanently deletes data",
    Risk.DESTROY: "permanently deletes or gives away what it names, with all that it holds",
    Risk.ADMIN: "administers the whole server",
    Risk.UNKNOWN: "is a write that is not known to be safe",
}


Fields = Mapping[str, object]


class Rule(NamedTuple):
    methods: str
    paths: Sequence[str]
    risk: Risk | None = None
    unless: Callable[[Fields], bool] | None = None
    """A body for which this is true makes the operation open."""

    def covers(self, method: str, route: Route) -> bool:
        return method in self.methods.split() and any(map(route.matches, self.paths))


# The names are those of Gitea's own MCP server. The first pattern that matches decides.
TOOLSET_PATTERNS = (
    ("search", "repos|users|topics/search", "repos/issues/search", "orgs/*/teams/search"),
    ("timetracking", "R/issues/*/times|stopwatch/**", "R/times/**", "user/times|stopwatches"),
    ("label", "R/labels/**", "orgs/*/labels/**", "label/**"),
    ("milestone", "R/milestones/**"),
    ("issue", "R/issues|issue_config|issue_templates|assignees|new_pin_allowed/**"),
    ("pull_request", "R/pulls|reviewers/**", "R/commits/*/pull"),
    ("file", "R/contents|contents-ext|file-contents|raw|media|diffpatch|editorconfig|archive/**", "R/git/blobs/**"),
    ("branch", "R/branches|merge-upstream|sync_fork/**", "R/git/refs/**"),
    ("tag", "R/tags/**", "R/git/tags/**"),
    ("commit", "R/commits|compare|statuses/**", "R/git/commits|notes/**"),
    ("release", "R/releases/**"),
    ("actions", "R/actions/**", "orgs/*/actions/**", "user|admin/actions|runners/**"),
    ("wiki", "R/wiki/**"),
    ("notification", "notifications/**", "R/notifications/**"),
    ("package", "packages/**"),
    ("project", "R/projects/**", "orgs|users/*/projects/**", "user/projects/**"),
    ("repository", "repos|repositories|gitignore|licenses/**", "user/repos|starred|subscriptions/**"),
    ("repository", "org|orgs|users|teams/*/repos|starred|subscriptions/**", "admin/unadopted/**"),
    ("version", "version|nodeinfo|settings|signing-key.gpg|signing-key.pub|signing-key.ssh|markdown|markup/**"),
    ("user", "user|users|org|orgs|teams|admin|activitypub|token/**"),
)
TOOLSETS = tuple(dict.fromkeys(toolset for toolset, *_ in TOOLSET_PATTERNS))

# These take an issue's id, which looks like its number.
CARD_PATHS = [
    f"{holder}/projects/*/{card}"
    for holder in ("R", "orgs/*", "user")
    for card in ("columns/*/issues/*", "issues/*/move")
]
# Gitea can get these wrong without an error, so only the tool that replaces each may do it.
REDIRECTED = (
    Rule(methods="POST", paths=["R/pulls/*/merge"]),
    Rule(methods="POST", paths=["R/pulls/*/reviews"]),
    Rule(methods=WRITES, paths=["R/contents|diffpatch/**"]),
    Rule(methods="POST PUT PATCH", paths=["R/wiki/**"]),
    Rule(methods="POST DELETE", paths=CARD_PATHS),
    Rule(methods="PUT", paths=["R/issues/*/labels"]),
    Rule(methods="GET", paths=["R/commits/*/status"]),
    Rule(methods="POST", paths=["R/issues|releases/*/assets", "R/issues/comments/*/assets"]),
)

RUNNER_TOKENS = (
    "R/actions/runners/registration-token",
    "orgs/*/actions/runners/registration-token",
    "user|admin/actions/runners/registration-token",
    "admin/runners/registration-token",
)
GIVES_CREDENTIAL = (*RUNNER_TOKENS, "user/applications/oauth2/**", "user/gpg_key_token", "R/keys/tokens")

GUARDED = (
    Rule(risk=Risk.ADMIN, methods=WRITES, paths=["admin/**"]),
    Rule(
        risk=Risk.ADMIN,
        methods="GET",
        paths=["admin/runners/registration-token", "admin/actions/runners/registration-token"],
    ),
    Rule(risk=Risk.ACCESS, methods=WRITES, paths=["user/applications/**", "users/*/tokens/**"]),
    Rule(risk=Risk.ACCESS, methods=ANY, paths=["user/gpg_key_token"]),
    Rule(risk=Risk.ACCESS, methods="DELETE", paths=["token"]),
    Rule(risk=Risk.HOOKS, methods=ANY, paths=RUNNER_TOKENS),
    Rule(
        risk=Risk.SECRETS,
        methods=WRITES,
        paths=["R/actions/secrets/**", "orgs/*/actions/secrets/**", "user/actions/secrets/**"],
    ),
    Rule(risk=Risk.DESTROY, methods="DELETE", paths=["R", "orgs/*", "orgs/*/repos", "R/issues/*"]),
    Rule(risk=Risk.DESTROY, methods="PUT", paths=["R/branches/**"]),  # it can move a branch anywhere
    Rule(risk=Risk.DESTROY, methods=WRITES, paths=["R/transfer/**", "orgs/*/rename"]),
    Rule(
        risk=Risk.CLEANUP,
        methods="DELETE",
        paths=[
            "packages/**",
            "R/actions/artifacts|runs/*",
            "R/issues|releases/*/assets/*",
            "R/issues/comments/*/assets/*",
            "orgs/*/labels/*",
            "R/projects/*",
            "orgs|users/*/projects/*",
            "user/projects/*",
        ],
    ),
    Rule(risk=Risk.PROTECTIONS, methods="PUT PATCH DELETE", paths=["R/branch_protections|tag_protections/**"]),
    Rule(
        risk=Risk.PROTECTIONS,
        methods="POST",
        paths=["R/branch_protections/*", "R/actions/runs/*/approve", "R/pulls/*/reviews/*/dismissals"],
    ),
    Rule(
        risk=Risk.HOOKS,
        methods=WRITES,
        paths=[
            "R/hooks|push_mirrors|push_mirrors-sync/**",
            "repos/migrate",
            "orgs/*/hooks/**",
            "user/hooks/**",
            "R/actions/runners/**",
            "orgs/*/actions/runners/**",
            "user/actions/runners/**",
        ],
    ),
    Rule(
        risk=Risk.ACCESS,
        methods=WRITES,
        paths=[
            "R/collaborators|keys|teams/**",
            "orgs/*/members|blocks/**",
            "teams/**",
            "user/keys|gpg_keys|gpg_key_verify|blocks|emails/**",
            "orgs/*/teams",
        ],
    ),
)
# Every other write is guarded, so that what a newer server adds is not open by accident.
OPEN_WRITES = (
    Rule(
        methods="POST",
        paths=["markdown|markup", "markdown/raw", "orgs", "user/repos", "org|orgs/*/repos", "orgs/*/labels"],
    ),
    Rule(
        methods="POST",
        paths=[
            "R/issues|pulls|labels|milestones|branches|tags|releases|forks|generate",
            "R/file-contents|merge-upstream|mirror-sync",
        ],
    ),
    Rule(methods="POST", paths=["R/statuses/**", "packages/*/*/*/-/unlink", "packages/*/*/*/-/link/*"]),
    Rule(methods="POST", paths=["R/issues/*/comments|deadline", "R/issues/*/stopwatch/start|stop", "R/pulls/*/update"]),
    Rule(
        methods="POST",
        paths=["R/pulls/*/reviews/*/undismissals|comments", "R/actions/workflows/*/*/**"],  # in any folder
    ),
    Rule(methods="POST", paths=["R/pulls/comments/*/resolve|unresolve", "R/pulls/*/comments/*/replies"]),
    Rule(
        methods="POST",
        paths=["R/actions/runs/*/rerun|rerun-failed-jobs|cancel|force-cancel", "R/actions/runs/*/jobs/*/rerun"],
    ),
    Rule(methods="POST", paths=["R/actions/jobs/*/rerun"]),
    Rule(
        methods="POST DELETE",
        paths=["R/issues/*/labels|assignees|blocks|dependencies|pin|reactions|times", "R/pulls/*/reviews/*"],
    ),
    Rule(methods="POST DELETE", paths=["R/issues/comments/*/reactions", "R/pulls/*/requested_reviewers"]),
    Rule(methods="POST DELETE", paths=["R/avatar", "orgs/*/avatar", "user/avatar"]),
    Rule(methods="PUT", paths=["notifications", "R/notifications|topics", "R/actions/workflows/*/enable|disable"]),
    Rule(methods="PUT DELETE", paths=["R/subscription", "R/topics/*", "R/issues/*/lock", "R/issues/*/subscriptions/*"]),
    Rule(methods="PUT DELETE", paths=["user/starred/*/*", "user/following/*", "orgs/*/public_members/*"]),
    Rule(methods="PATCH", paths=["R/issues|pulls/*", "R/issues/*/pin/*", "notifications/threads/*", "user/settings"]),
    Rule(methods="PATCH DELETE", paths=["R/labels|milestones|releases/*", "orgs/*/labels/*", "R/branches/**"]),
    Rule(methods="PATCH DELETE", paths=["R/issues/comments/*", "R/issues/*/comments/*"]),
    Rule(methods="PATCH", paths=["R/issues|releases/*/assets/*", "R/issues/comments/*/assets/*"]),
    Rule(
        methods="DELETE",
        paths=["R/issues/*/labels|times/*", "R/issues/*/stopwatch/delete", "R/pulls/*/merge", "R/tags/**"],
    ),
    Rule(methods="DELETE", paths=["R/releases/tags/**", "R/wiki/page/**", "R/pulls/*/reviews/*/comments/*"]),
    Rule(
        methods="POST PUT DELETE",
        paths=["R/actions/variables/*", "orgs/*/actions/variables/*", "user/actions/variables/*"],
    ),
    Rule(methods=WRITES, paths=["R/projects/**", "orgs|users/*/projects/**", "user/projects/**"]),
    Rule(methods="POST", paths=["R/sync_fork/**"]),
)

PLAIN_REPOSITORY_FIELDS = (
    "description",
    "website",
    "allow_",
    "default_",
    "has_",
    "ignore_",
    "autodetect_",
    "archived",
    "name",
    "template",
    "internal_tracker",
    "projects_mode",
    "private",
)
PLAIN_ORGANISATION_FIELDS = ("description", "email", "full_name", "location", "website", "visibility")

# A change of `private` or `visibility` follows the rules on audiences instead.
GUARDED_BY_BODY = (
    Rule(
        risk=Risk.HOOKS,
        methods="PATCH",
        paths=["R"],
        unless=lambda body: all(name.startswith(PLAIN_REPOSITORY_FIELDS) for name in body),
    ),
    Rule(
        risk=Risk.ACCESS,
        methods="PATCH",
        paths=["orgs/*"],
        unless=lambda body: all(name in PLAIN_ORGANISATION_FIELDS for name in body),
    ),
    # A new rule with a priority can overrule an existing one.
    Rule(
        risk=Risk.PROTECTIONS,
        methods="POST",
        paths=["R/branch_protections"],
        unless=lambda body: "priority" not in map(str.casefold, body),
    ),
    # The listed users bypass every existing protection of those tags.
    Rule(
        risk=Risk.PROTECTIONS,
        methods="POST",
        paths=["R/tag_protections"],
        unless=lambda body: not any(value for name, value in body.items() if name.casefold().startswith("whitelist")),
    ),
)


def toolset_of(route: Route) -> str | None:
    return next((toolset for toolset, *patterns in TOOLSET_PATTERNS if any(map(route.matches, patterns))), None)


def interpretations(route: Route) -> tuple[Route, Route]:
    """Return the route as it is sent, and as Gitea sees it behind a proxy that decodes %2F."""
    return route, replace(route, segments=tuple(filter(None, "/".join(route.segments).split("/"))))


def belongs_to_a_tool(method: str, route: Route) -> bool:
    """Return whether only the tool that replaces an operation may do it."""
    return any(rule.covers(method, reading) for rule in REDIRECTED for reading in interpretations(route))


def risk_of(method: str, route: Route, body: object = None) -> Risk | None:
    """Return the kind of permission that an operation needs, or None if it needs none."""
    if route.is_on_woodpecker:  # the only write there is a restart, and the API tools cannot reach it
        return None
    fields = body if isinstance(body, dict) else {}
    return next(filter(None, (_risk_of(method, reading, fields) for reading in interpretations(route))), None)


def gives_credential(route: Route) -> bool:
    return any(map(route.matches, GIVES_CREDENTIAL))


def _risk_of(method: str, route: Route, body: Fields) -> Risk | None:
    for rule in (*GUARDED, *GUARDED_BY_BODY):
        if rule.covers(method, route):
            return None if rule.unless and rule.unless(body) else rule.risk
    is_known = method == "GET" or any(rule.covers(method, route) for rule in (*OPEN_WRITES, *REDIRECTED))
    return None if is_known else Risk.UNKNOWN

"""Text that is the same in every project, and so gives nothing away."""

import re

from gitea_mcp_py.session.secrets import secret_values

STOCK_FILE = re.compile(
    r"(?i)(?:^|/)(?:(?:un)?licen[sc]e|copying|code_of_conduct)(?:[.-](?:md|txt|rst|mit|apache|bsd|lesser))*$"
    r"|(?:^|/)\.(?:\w+ignore|gitattributes|editorconfig|pre-commit-config\.yaml|prettierrc|flake8)$"
    r"|[.-]lock(?:\.json|\.yaml)?$|(?:^|/)go\.sum$|^\.(?:gitea|github|forgejo)/workflows/"
)
MANIFEST = re.compile(
    r"(?i)(?:^|/)(?:pyproject\.toml|setup\.(?:cfg|py)|tox\.ini|(?:\.?ruff|mypy|pytest|cargo|rustfmt)\.(?:toml|ini)"
    r"|(?:package|composer|renovate|[jt]sconfig[\w.]*)\.json|requirements[\w-]*\.txt|go\.mod|pom\.xml|gemfile"
    r"|build\.gradle(?:\.kts)?|dockerfile|makefile|\.?(?:eslint|golangci|markdownlint|yamllint|dependabot)[\w.]*)$"
)
PROSE = re.compile(r"\b[^\W\d]{1,40}(?:,? [^\W\d]{1,40}){4}")
# The titles that bots write.
STOCK_TITLE = (
    r"\b(?i:(?:bump|update)[ ](?:dependency[ ]|module[ ])?\S{1,200}[ ](?:action[ ]|docker[ ]tag[ ]|digest[ ])?"
    r"(?:from[ ]\S{1,50}[ ])?to[ ]v?\d\S*|bump[ ]the[ ]\S{1,50}[ ]group[ ].{0,60}updates?"
    r"|update[ ]all[ ](?:non-major[ ])?dependencies|lock[ ]file[ ]maintenance|pre-commit[ ]autoupdate)"
)
BOILERPLATE = re.compile(
    r"""(?mx)
    ^[ \t>+-]*(?:
        (?:from[ ]\S+[ ])?import[ ][\w{*"'(][^\n.]*(?:\.\S[^\n.]*)*$ | \#include[ ].* | (?:use|using)[ ][\w:.{}, *]+;
        # A frame of a library, with its line of code.
        | File[ ]"(?:[^"\n]*(?:[/\\][Ll]ib[/\\]|-packages)|<)[^"\n]*",[ ]line[ ].*(?:\n[ >]{4}.*)*
        | at[ ].*(?:node_modules|node:internal|\bjava\.|\bjdk\.).* | \S*(?:/pkg/mod/|/go/src/|/\.cargo/).*
        | Traceback[ ]\(most.* | During[ ]handling[ ]of.* | The[ ]above[ ]exception.*
        | (?:[\w.]+(?:Error|Exception)|[a-z_][\w.]*\.[A-Z]\w+):[ ].*
        | (?:\#|//|/?\*).*(?:Copyright|SPDX-|[Ll]icen[sc]e|WARRANT).*
        | (?i:signed-off|co-authored|reviewed)-by:.*
    )
    | https?://\S+ |
    """
    + STOCK_TITLE
)


def is_stock_file(path: str) -> bool:
    """Return whether a path is a licence, lock file, workflow or tool configuration that any project might have."""
    return bool(STOCK_FILE.search(path))


def is_stock_title(title: str) -> bool:
    return bool(re.fullmatch(rf"(?:\S{{1,30}}: )?{STOCK_TITLE}(?: in \S+)?", title.strip()))


def own_part(path: str, text: str) -> str:
    """Return what may be particular to a project in a part of a file. In a manifest, that is its prose and secrets."""
    if is_stock_file(path):
        return "\n".join(filter(_has_secret, text.splitlines()))
    if MANIFEST.search(path):
        return "\n".join(line for line in text.splitlines() if PROSE.search(line) or _has_secret(line))
    return text


def without_boilerplate(text: str) -> str:
    """Remove imports, the frames of libraries, licence headers, trailers, stock titles and URLs from a text."""
    return BOILERPLATE.sub(" ", text)


def _has_secret(line: str) -> bool:
    return any(secret_values(line))

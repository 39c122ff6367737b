"""The building blocks of tools. These are the ones that nearly every tool needs, and `writes` has those for writing."""

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.output.report import Report
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.listing import list_report
from gitea_mcp_py.toolkit.parameters import (
    BranchName,
    Glob,
    NumberOrLink,
    Ref,
    RefOrLink,
    RepoName,
    RepoOrEverywhere,
    Repositories,
    Since,
    State,
    TextOrLink,
    parse_date,
)
from gitea_mcp_py.toolkit.tool import Effect, Takes, tool

__all__ = [
    "BranchName",
    "Call",
    "Code",
    "Effect",
    "Failure",
    "Glob",
    "NumberOrLink",
    "Ref",
    "RefOrLink",
    "Repo",
    "RepoName",
    "RepoOrEverywhere",
    "Report",
    "Repositories",
    "Since",
    "State",
    "Takes",
    "TextOrLink",
    "list_report",
    "parse_date",
    "tool",
]

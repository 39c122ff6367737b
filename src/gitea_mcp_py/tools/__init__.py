"""The table of tools. It drives registration, filtering, the reference page and the size budget."""

from gitea_mcp_py.gitea.links import LinkKind
from gitea_mcp_py.output.budget import Report as Report
from gitea_mcp_py.toolkit.content import Picture as Picture
from gitea_mcp_py.toolkit.tool import Effect, Takes, Tool
from gitea_mcp_py.tools.api import read as api_read_
from gitea_mcp_py.tools.api import search as api_search_
from gitea_mcp_py.tools.api import write as api_write_
from gitea_mcp_py.tools.attachments import reading as attachments_
from gitea_mcp_py.tools.ci import dispatch as workflows_
from gitea_mcp_py.tools.ci import job_logs as job_logs_
from gitea_mcp_py.tools.ci import status as ci_
from gitea_mcp_py.tools.files import commit as commits_
from gitea_mcp_py.tools.files import reading as files_
from gitea_mcp_py.tools.history import commits as history_
from gitea_mcp_py.tools.history import refs as refs_
from gitea_mcp_py.tools.issues import reading as issues_
from gitea_mcp_py.tools.issues import updates as issue_updates_
from gitea_mcp_py.tools.pulls import comments as comments_
from gitea_mcp_py.tools.pulls import listing as pull_lists_
from gitea_mcp_py.tools.pulls import merge as merges_
from gitea_mcp_py.tools.pulls import reading as pulls_
from gitea_mcp_py.tools.pulls import reviews as reviews_
from gitea_mcp_py.tools.pulls import updates as pull_updates_
from gitea_mcp_py.tools.releases import releases as releases_
from gitea_mcp_py.tools.repos import notifications as notifications_
from gitea_mcp_py.tools.repos import repositories as repositories_
from gitea_mcp_py.tools.search import code as code_search_
from gitea_mcp_py.tools.wiki import writing as wiki_

ISSUE, PULL, REF, PATH = LinkKind.ISSUE, LinkKind.PULL, LinkKind.REF, LinkKind.PATH
COMMIT, RELEASE, RUN = LinkKind.COMMIT, LinkKind.RELEASE, LinkKind.RUN

TOOLS = (
    Tool(repositories_.get_me, "Who am I", "user"),
    Tool(repositories_.search_repos, "Search repositories", "search"),
    Tool(repositories_.get_repo, "Repository overview", "repository", links=Takes(*LinkKind)),
    Tool(repositories_.create_repo, "Create a repository", "repository", Effect.ADDS),
    Tool(files_.get_file_contents, "Read a file or folder", "file", links=Takes(PATH, REF, COMMIT, RELEASE)),
    Tool(files_.get_repository_tree, "Find files", "repository", links=Takes(PATH, REF, COMMIT, RELEASE, path="glob")),
    Tool(code_search_.search_code, "Search code", "search", links=Takes(PATH, REF, COMMIT, RELEASE, path="glob")),
    Tool(commits_.commit_files, "Commit files", "file", Effect.CHANGES, links=Takes(REF, ref="branch")),
    Tool(refs_.list_refs, "List branches or tags", "branch"),
    Tool(
        refs_.create_branch, "Create a branch", "branch", Effect.ADDS, links=Takes(REF, COMMIT, RELEASE, ref="from_ref")
    ),
    Tool(history_.list_commits, "List commits", "commit", links=Takes(PATH, REF, COMMIT, RELEASE)),
    Tool(history_.get_commit, "Read a commit", "commit", links=Takes(COMMIT, REF, RELEASE)),
    Tool(history_.compare_commits, "Compare two refs", "commit", links=Takes(LinkKind.COMPARISON)),
    Tool(issues_.list_issues, "List issues", "issue"),
    Tool(issues_.get_issue, "Read an issue", "issue", links=Takes(ISSUE, PULL)),
    Tool(issues_.create_issue, "Open an issue", "issue", Effect.ADDS),
    Tool(
        issue_updates_.update_issues,
        "Update issues",
        "issue",
        Effect.CHANGES,
        links=Takes(ISSUE, PULL, number="numbers"),
    ),
    Tool(comments_.add_comment, "Add a comment", "issue", Effect.ADDS, links=Takes(ISSUE, PULL)),
    Tool(pull_lists_.list_pull_requests, "List pull requests", "pull_request"),
    Tool(pulls_.get_pull_request, "Read a pull request", "pull_request", links=Takes(PULL, ISSUE)),
    Tool(pulls_.get_pull_request_diff, "Read a pull request's diff", "pull_request", links=Takes(PULL, ISSUE)),
    Tool(
        pull_updates_.create_pull_request,
        "Open a pull request",
        "pull_request",
        Effect.ADDS,
        links=Takes(LinkKind.COMPARISON, REF, ref="head"),
    ),
    Tool(
        pull_updates_.update_pull_request,
        "Update a pull request",
        "pull_request",
        Effect.CHANGES,
        links=Takes(PULL, ISSUE),
    ),
    Tool(reviews_.review_pull_request, "Review a pull request", "pull_request", Effect.ADDS, links=Takes(PULL, ISSUE)),
    Tool(merges_.merge_pull_request, "Merge a pull request", "pull_request", Effect.CHANGES, links=Takes(PULL, ISSUE)),
    Tool(
        ci_.get_ci_status,
        "Checks, and why they failed",
        "actions",
        links=Takes(PULL, RUN, REF, COMMIT, RELEASE, number="pull_number"),
    ),
    Tool(job_logs_.get_job_log, "Read a job's log", "actions", links=Takes(RUN)),
    Tool(workflows_.run_workflow, "Run a workflow", "actions", Effect.CHANGES, links=Takes(REF, RELEASE)),
    Tool(releases_.list_releases, "List or read releases", "release", links=Takes(RELEASE)),
    Tool(releases_.create_release, "Publish a release", "release", Effect.ADDS),
    Tool(wiki_.get_wiki_page, "Read the wiki", "wiki", links=Takes(LinkKind.WIKI_PAGE)),
    Tool(wiki_.write_wiki_page, "Write a wiki page", "wiki", Effect.CHANGES, links=Takes(LinkKind.WIKI_PAGE)),
    Tool(notifications_.list_notifications, "List notifications", "notification"),
    Tool(attachments_.get_attachment, "Read an attachment", "issue", links=Takes(ISSUE, PULL)),
    Tool(
        attachments_.upload_attachment,
        "Upload an attachment",
        "issue",
        Effect.ADDS,
        links=Takes(ISSUE, PULL, RELEASE, tag="release"),
    ),
    Tool(api_search_.search_api, "Find an API operation", None),
    Tool(api_read_.api_read, "Read from the API", None),
    Tool(api_write_.api_write, "Write through the API", None, Effect.CHANGES),
)

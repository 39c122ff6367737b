"""Similar issues, links to lists, templates and titles mean here what they mean on Gitea's pages."""

import re

import pytest
from steps import Pull, create, page_text

from lab.project import Project, eventually

pytestmark = pytest.mark.slow

TWINS = [
    ("登录页面在手机上无法显示验证码", "手机上登录页面的验证码无法显示"),
    ("設定画面を開くとアプリがクラッシュする", "設定画面でアプリがクラッシュします"),
    ("Ошибка при загрузке больших файлов", "Ошибка загрузки больших файлов"),
]


def numbers_in(rows):
    return [int(number) for number in re.findall(r"(?m)^#(\d+)", "\n".join(rows))]


def test_a_twin_comes_first_in_any_script_and_a_weak_match_is_marked(mcp, project):
    pairs = [(project.issue(one), project.issue(other)) for one, other in TWINS]
    for one, other in pairs:
        first, *_ = mcp.rows("list_issues", similar_to=one)
        assert numbers_in([first]) == [other] and "weak match" not in first
    alone = project.issue("Export the calendar as a spreadsheet")
    project.issue("The calendar starts on the wrong weekday")
    [row] = mcp.rows("list_issues", similar_to=alone)
    assert "weak match" in row


def test_a_link_to_a_list_gives_what_that_page_shows(mcp, project):
    [bug] = project.label("bug")
    milestone = project.api("POST", "/milestones", {"title": "v1"})["id"]
    labelled, planned = project.issue(labels=[bug]), project.issue(milestone=milestone)
    closed = project.issue(closed=True)
    expected = {f"issues?labels={bug}": labelled, "issues?state=closed": closed, f"milestone/{milestone}": planned}
    for page, number in expected.items():
        assert numbers_in(mcp.rows("list_issues", repo=project.link(f"/{page}"))) == [number]
    assert "project=3" in mcp.fails("list_issues", repo=project.link("/issues?project=3"))
    assert "not applied" in mcp.get_issue(repo=project.link(f"/issues/{labelled}?odd=1"))


def test_links_that_git_push_prints_and_two_dots_work(mcp, project):
    project.push({"a": "a\n"})
    project.push({"b": "b\n"}, "Add b", branch="work")
    assert "Add b" in mcp.compare_commits(repo=project.link("/compare/main..work"))
    mcp.create_pull_request(repo=project.link("/pulls/new/work"), title="Add b")
    assert project.get("/pulls/1")["head"]["ref"] == "work"


@pytest.mark.parametrize(
    ("prefix", "title", "stored"),
    [
        ("[BUG] <title>", "Crash", "[BUG] Crash"),
        ("[Bug]: ", "[Bug] Crash", "[Bug] Crash"),
        ("[Bug]: ", "Bug in the parser", "[Bug]: Bug in the parser"),
    ],
)
def test_a_title_has_one_prefix_and_no_placeholder(mcp, project, prefix, title, stored):
    project.push({".gitea/ISSUE_TEMPLATE/bug.md": f'---\nname: Bug\nabout: A bug\ntitle: "{prefix}"\n---\nTell us.\n'})
    mcp.create_issue(title=title, template="Bug", body="It fails.")
    assert project.get("/issues/1")["title"] == stored


def test_a_single_issue_template_is_mentioned(mcp, project):
    project.push({"ISSUE_TEMPLATE.md": "## Steps\n\n## Version\n"})
    assert "ISSUE_TEMPLATE.md" in mcp.get_repo()
    assert "ISSUE_TEMPLATE.md" in mcp.create_issue(title="Crash", body="It fails.")


def test_a_triage_team_gets_a_templates_labels(connect, project, gitea):
    project.label("bug")
    project.push({".gitea/ISSUE_TEMPLATE/bug.md": "---\nname: Bug\nabout: A bug\nlabels: [bug]\n---\nTell us.\n"})
    rights = {"repo.code": "read", "repo.issues": "write"}
    team = gitea.api("POST", "/orgs/acme/teams", {"name": f"triage-{project.get()['id']}", "units_map": rights})
    try:
        gitea.api("PUT", f"/teams/{team['id']}/members/reader")
        gitea.api("PUT", f"/teams/{team['id']}/repos/{project.name}")
        connect(project, "reader").create_issue(title="Crash", template="Bug", body="It fails.")
    finally:
        gitea.api("DELETE", f"/teams/{team['id']}")
    assert [label["name"] for label in project.get("/issues/1")["labels"]] == ["bug"]


def test_a_dependency_in_a_repository_with_a_longer_name(mcp, project):
    project.push({"a": "a\n"})
    docs, pull = Project(project.gitea, f"{project.name.partition('/')[2]}-docs"), Pull(project)
    owner, name = docs.name.split("/")
    project.api("POST", f"/issues/{pull.number}/dependencies", {"owner": owner, "repo": name, "index": docs.issue()})
    eventually(lambda: f"open dependency: {docs.name}#1" in mcp.get_pull_request(number=pull.number), 10)


def test_names_that_a_clone_could_not_check_out_are_refused(mcp, project):
    head = project.push({"README.md": "Hello\n", "Docs/a.md": "a\n"})
    for path in ("readme.md", "docs/A.md", "docs"):
        assert "letter case" in mcp.fails("commit_files", message="Add", branch="main", files=[create(path)])
    assert "255 bytes" in mcp.fails("commit_files", message="Add", branch="main", files=[create("界" * 90)])
    assert "255 bytes" in mcp.fails("write_wiki_page", title="界" * 30, content="Text")
    assert project.head() == head and not project.has("/wiki/pages")


def test_one_title_means_one_wiki_page(mcp, project):
    mcp.write_wiki_page(title="Release process", content="Tag it.\n")
    mcp.write_wiki_page(title="Release-process", append="Then publish.")
    assert [page["title"] for page in project.get("/wiki/pages")] == ["Release process"]
    assert "Then publish." in page_text(project, "Release-process")

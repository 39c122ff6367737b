import base64

import pytest
from inline_snapshot import snapshot
from samples import b64
from steps import write_page


def wiki(project):
    pages = project.get("/wiki/pages?limit=50")
    return {
        page["title"]: base64.b64decode(project.get(f"/wiki/page/{page['sub_url']}")["content_base64"]).decode()
        for page in pages
    }


def test_a_page_through_its_life(project, mcp, steady):
    assert mcp.get_wiki_page().endswith(": 0")
    results = [
        mcp.write_wiki_page(title="Release process", content="héllo\r\nTag."),
        mcp.write_wiki_page(title="release PROCESS", append="Publish.\n", content=""),
        mcp.write_wiki_page(title="Release process", edits=[{"old_string": "Tag.", "new_string": "Tag it."}]),
        mcp.write_wiki_page(title="Release process", new_title="Releasing"),
        mcp.write_wiki_page(title="Releasing", new_title="Releasing"),
        mcp.get_wiki_page(),
    ]
    assert wiki(project) == {"Releasing": "héllo\r\nTag it.\r\nPublish.\r\n"}
    assert steady("\n".join(results)) == snapshot("""\
Created "Release process" (2 lines) HOST/acme/app/wiki/Release-process
Updated "Release process" (3 lines) HOST/acme/app/wiki/Release-process
Updated "Release process" (3 lines) HOST/acme/app/wiki/Release-process
Updated "Releasing" (3 lines, renamed from "Release process") HOST/acme/app/wiki/Releasing
No change: "Releasing" in the wiki of acme/app is already up to date.
Wiki pages of acme/app: 1
DATE Releasing\
""")
    assert mcp.get_wiki_page(title="releasing").endswith("```\nhéllo\r\nTag it.\r\nPublish.\r\n\n```")


@pytest.mark.slow
def test_titles_that_look_alike_are_separate_pages(project, mcp):
    titles = ["a b", "x-y", "a+b", "a-b c", "a/b", "100% é?", "a b.md"]
    for title in titles:
        mcp.write_wiki_page(title=title, content=f"{title}\n")
    for title in titles:
        mcp.write_wiki_page(title=title, append="more")
    assert wiki(project) == {title: f"{title}\nmore" for title in titles}
    assert mcp.write_wiki_page(title="A-b", content="One title means one page.").startswith('Replaced "a b"')
    mcp.api_write(method="DELETE", path=f"/repos/{project.name}/wiki/page/a-b+c.-")
    assert wiki(project).keys() == set(titles) - {"a-b c"}


@pytest.fixture(scope="module")
def two_pages(new_project):
    project = new_project()
    for title in ("One", "Two"):
        project.api("POST", "/wiki/new", {"title": title, "content_base64": b64(f"{title} text")})
    return project


@pytest.mark.parametrize(
    "arguments",
    [
        {"title": "One"},
        {"title": "One", "content": " \n"},
        {"title": "One", "new_title": "two"},
        {"title": "One", "edits": [{"old_string": "One text", "new_string": ""}]},
        {"title": "One", "content": "x", "append": "y"},
        {"title": "Onee", "append": "x"},
        {"title": "Three", "content": "x", "new_title": "One"},
    ],
    ids=str,
)
def test_no_page_is_renamed_emptied_or_overwritten_by_accident(two_pages, connect, arguments):
    connect(two_pages).fails("write_wiki_page", **arguments)
    assert wiki(two_pages) == {"One": "One text", "Two": "Two text"}


@pytest.mark.parametrize("server", ["gitea", "odd_gitea"])
def test_pages_that_came_through_git_among_many_images(request, server, new_project, connect):
    project = new_project(request.getfixturevalue(server))
    mcp = connect(project)
    mcp.write_wiki_page(title="Home", content="home")
    project.commit({"Home.md": "home", "My Page (old).md": "mine", **{f"{number}.png": "x" for number in range(55)}})
    project.git("push", "--force", project.remote.replace(".git", ".wiki.git"), "main")
    assert [row.partition(" ")[2] for row in mcp.rows("get_wiki_page")] == ["Home", "My Page (old)"]
    mcp.write_wiki_page(title="My Page (old)", append="more")
    assert mcp.get_wiki_page(title="My Page (old)").endswith("\nmine\nmore\n```")
    assert len(mcp.rows("get_wiki_page")) == 2


def test_parallel_appends_all_land(project, mcp):
    mcp.write_wiki_page(title="Log", content="start")
    calls = [mcp.start("write_wiki_page", title="Log", append=str(number)) for number in range(4)]
    assert not any(call.result().failed for call in calls)
    assert sorted(wiki(project)["Log"].split()) == ["0", "1", "2", "3", "start"]


def test_a_wiki_that_is_switched_off_is_not_an_empty_one(project, mcp):
    project.api("PATCH", "", {"has_wiki": False})
    assert mcp.fails("get_wiki_page").startswith("UNSUPPORTED: The wiki is switched off")


def test_the_wiki_is_searched(project, connect):
    write_page(project, "Deploy", "Intro\r\nRotate the KEY monthly.\r\nThe key is in the vault.\r\n")
    write_page(project, "Vault", "".join(f"Shelf {number} holds a key\n" for number in range(300)))
    write_page(project, "Other", "Nothing.\n")
    mcp = connect(project, max_output_bytes=4_000)
    assert mcp.rows("get_wiki_page", query="rotate key") == ["Deploy:2:Rotate the KEY monthly."]
    assert mcp.rows("get_wiki_page", query="other") == ["Other: in its title"]
    assert len(set(mcp.rows("get_wiki_page", query="key"))) == 302
    assert len(mcp.rows("get_wiki_page", query="key", title="deploy")) == 2
    assert mcp.get_wiki_page(query="absent").endswith("0 lines in 3 pages")


def test_a_whole_text_does_not_replace_a_page_with_a_similar_title(project, mcp):
    mcp.write_wiki_page(title="a-b", content="First")
    assert "may mean the page" in mcp.fails("write_wiki_page", title="a b", content="Second")


def test_a_space_finds_the_one_title_that_has_a_hyphen_there(project, mcp):
    write_page(project, "Release-process", "Tag.\n")
    assert 'Updated "Release-process"' in mcp.write_wiki_page(title="release process", append="Announce.")
    assert "Tag.\nAnnounce." in mcp.get_wiki_page(title="Release process")

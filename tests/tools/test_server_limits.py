"""What a server or a repository has switched off, capped or moved elsewhere is named as the cause."""

import pytest
from steps import write_page

from lab.server import running_gitea

SETTINGS = """
[attachment]
ENABLED = false
[api]
DEFAULT_MAX_BLOB_SIZE = 1000
[repository]
DISABLE_MIGRATIONS = false
[migrations]
ALLOW_LOCALNETWORKS = true
"""
LONG = "A line of a long page.\n" * 100


@pytest.fixture(scope="module")
def limited(new_project):
    with running_gitea(SETTINGS) as gitea:
        project = new_project(gitea)
        project.push({"a": "1\n"})
        yield project


@pytest.mark.slow
@pytest.mark.parametrize("place", ["number", "comment_id", "release"])
def test_attachments_that_are_off_are_not_a_missing_issue(limited, connect, place):
    number = limited.issue(user="member")
    places = {
        "number": number,
        "comment_id": limited.comment(number, "See", user="member"),
        "release": limited.api("POST", "/releases", {"tag_name": place})["tag_name"],
    }
    error = connect(limited).fails("upload_attachment", name="a.txt", content="a", **{place: places[place]})
    assert error.startswith("UNSUPPORTED") and "attachments" in error.lower() and "has no" not in error


def test_an_upload_to_a_missing_issue_still_says_so(mcp):
    error = mcp.fails("upload_attachment", number=99, name="a.txt", content="a")
    assert error.startswith("NOT_FOUND") and "#99" in error


def text_in_git(project, title):
    project.git("fetch", "--quiet", project.remote.replace(".git", ".wiki.git"))
    return project.git("show", f"FETCH_HEAD:{title}.md")


def names_the_limit(result):
    return result.failed and not result.text.startswith("PARTIAL") and "DEFAULT_MAX_BLOB_SIZE" in result.text


@pytest.mark.slow
def test_a_wiki_page_over_the_limit_does_not_read_as_empty(limited, connect):
    write_page(limited, "Long", LONG)
    write_page(limited, "Short", "Brief.")
    mcp = connect(limited)
    assert "Brief." in mcp.get_wiki_page(title="Short")
    result = mcp.call("get_wiki_page", title="Long")
    assert LONG in result.text or names_the_limit(result), result.text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("title", "before", "change", "after"),
    [
        ("Replaced", "Brief.\n", {"content": LONG}, LONG),
        ("Grown", "Brief.\n", {"append": LONG}, "Brief.\n" + LONG),
        ("Extended", LONG, {"append": "More.\n"}, LONG + "More.\n"),
    ],
    ids=["replaced", "grown", "extended"],
)
def test_a_wiki_page_over_the_limit_is_written_whole_or_not_at_all(limited, connect, title, before, change, after):
    write_page(limited, title, before)
    result = connect(limited).call("write_wiki_page", title=title, **change)
    assert not result.failed or names_the_limit(result), result.text
    assert text_in_git(limited, title) == (before if result.failed else after)


@pytest.mark.parametrize("user", ["owner", "member"])
def test_no_issue_is_opened_beside_an_external_tracker(project, connect, user):
    project.push({"a": "1\n"})
    tracker = {
        "external_tracker_url": "https://tracker.example.com/app",
        "external_tracker_format": "https://tracker.example.com/app/{index}",
        "external_tracker_style": "numeric",
    }
    project.api("PATCH", "", {"has_issues": True, "external_tracker": tracker})
    mcp = connect(project, user)
    assert "tracker.example.com/app" in mcp.fails("create_issue", title="Unseen")

    project.api("PATCH", "", {"has_issues": True, "internal_tracker": {}})
    mcp.create_issue(title="Seen")
    assert [issue["title"] for issue in project.get("/issues")] == ["Seen"]


@pytest.mark.slow
def test_a_release_on_a_mirror_needs_a_tag_that_is_there(limited, new_project, connect):
    limited.api("POST", "/tags", {"tag_name": "v1", "target": "main"})
    mirror = new_project(limited.gitea)
    mirror.api("DELETE", "")
    owner, name = mirror.name.split("/")
    origin = {
        "clone_addr": limited.get()["clone_url"],
        "auth_username": "owner",
        "auth_password": limited.gitea.tokens["owner"],
    }
    limited.gitea.api("POST", "/repos/migrate", {**origin, "repo_owner": owner, "repo_name": name, "mirror": True})
    mcp = connect(mirror, "owner")
    assert "mirror" in mcp.fails("create_release", tag="v2")
    assert not mirror.has("/tags/v2")

    mcp.create_release(tag="v1", body="Notes")
    assert mirror.get("/releases/tags/v1")["body"] == "Notes"

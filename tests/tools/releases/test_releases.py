import re
import sqlite3
from contextlib import closing

from inline_snapshot import snapshot
from steps import at_write

from lab.project import eventually
from lab.proxy import Fault


def has_recorded_a_tag(project):
    """A queue gives a pushed tag its row, and would race with a release of that tag. The API does not show the row."""
    query = "SELECT 1 FROM `release` WHERE repo_id = ?"
    with closing(sqlite3.connect(project.gitea.database)) as database:
        return database.execute(query, [project.get()["id"]]).fetchone()


def test_releases(project, mcp, steady):
    first = project.push({"a": "1"})
    project.git("tag", "v1")
    second = project.push({"a": "2"})
    eventually(lambda: has_recorded_a_tag(project))
    results = [
        mcp.fails("create_release", tag="v1", target="main"),
        mcp.fails("create_release", tag="v2", target="mian"),
        mcp.create_release(tag="v1", body="The first."),
        mcp.fails("create_release", tag="v1"),
        mcp.create_release(tag="app/v2-rc", title="Two", prerelease=True),
        mcp.create_release(tag="v3", draft=True),
        *sorted(mcp.rows("list_releases")),
        mcp.list_releases(tag="latest"),
        mcp.list_releases(tag="V3"),
        mcp.fails("list_releases", tag="v9"),
    ]
    assert {tag["name"]: tag["commit"]["sha"] for tag in project.get("/tags")} == {"v1": first, "app/v2-rc": second}
    stored = {
        found["tag_name"]: (found["name"], found["body"], found["draft"], found["prerelease"])
        for found in project.get("/releases")
    }
    assert stored == {
        "v1": ("v1", "The first.", False, False),
        "app/v2-rc": ("Two", "", False, True),
        "v3": ("v3", "", True, False),
    }
    assert re.sub(r"(id |releases/)\d+", r"\1ID", steady("\n".join(results)).replace("DATE, ", "")) == snapshot("""\
CONFLICT: v1 already points to sha, not to main (sha). Leave target out, or use a new tag.
NOT_FOUND: acme/app has no branch, tag or commit "mian". Nearest: main. Choices: main, v1.
Published acme/app v1 at sha (existing tag) HOST/acme/app/releases/tag/v1
Checks of v1 (sha): no checks, which is not the same as passing
CONFLICT: v1 already has a release. To edit it, use update_release.
Published acme/app app/v2-rc at sha (pre-release, new tag) HOST/acme/app/releases/tag/app/v2-rc
Checks of main (sha): no checks, which is not the same as passing
Drafted acme/app v3 (the tag is made on publishing, at the head of main) HOST/acme/app/releases/tag/v3
Checks of main (sha): no checks, which is not the same as passing
app/v2-rc (pre-release, id ID): Two
v1 (id ID): v1
v3 (draft, for main, id ID): v3
acme/app v1 (id ID): v1
By @member:
```
The first.
```
acme/app v3 (draft, for main, id ID): v3
By @member
NOT_FOUND: There is no release "v9". Choices: v3, app/v2-rc, v1.\
""")


def test_notifications(project, connect, steady):
    project.issue("Look at this", body="@reader")
    eventually(lambda: project.get("/notifications", user="reader"))
    mcp = connect(project, "reader")
    [row] = mcp.rows("list_notifications", repo=project.name)
    assert re.sub(r"id \d+", "id ID", steady(row)) == snapshot("acme/app#1 (issue, open, DATE, id ID): Look at this")
    assert row in mcp.rows("list_notifications")
    mcp.api_write(method="PUT", path=f"/repos/{project.name}/notifications")
    assert mcp.rows("list_notifications", repo=project.name) == []
    assert len(mcp.rows("list_notifications", repo=project.name, all=True)) == 1


def test_a_release_is_edited_and_published(project, mcp):
    sha = project.push({"a": "1"})
    mcp.create_release(tag="v1", title="First", body="Fixes teh parser.\r\nMore.", draft=True, prerelease=True)
    assert mcp.update_release(tag="v1", edits=[{"old_string": "teh", "new_string": "the"}]).startswith("Updated")
    [release] = project.get("/releases")
    assert (release["name"], release["body"]) == ("First", "Fixes the parser.\r\nMore.")
    assert release["draft"] and release["prerelease"]
    assert mcp.update_release(tag="v1", draft=False, prerelease=False, title="One").startswith("Published")
    assert (project.get("/releases/latest")["name"], project.get("/tags/v1")["commit"]["sha"]) == ("One", sha)
    assert mcp.update_release(tag="latest", title="One").startswith("No change")
    assert mcp.fails("update_release", tag="v2", title="Two").startswith("NOT_FOUND")
    assert mcp.fails("update_release", tag="v1", edits=[{"old_string": "teh", "new_string": ""}]).startswith("CONFLICT")


def test_an_edit_keeps_a_second_writers_title_and_outlasts_a_lost_answer(project, proxied, proxy):
    project.push({"a": "1"})
    route = f"/releases/{project.api('POST', '/releases', {'tag_name': 'v1', 'name': 'One', 'body': 'Old.'})['id']}"

    def retitle(_):
        project.api("PATCH", route, {"name": "Theirs"})
        return Fault.LOST_ANSWER

    proxied.list_releases(tag="v1")
    done = at_write(proxy, retitle)
    assert proxied.update_release(tag="v1", body="New.").startswith("Updated") and done.is_set()
    assert (project.get(route)["name"], project.get(route)["body"]) == ("Theirs", "New.")


def test_a_release_gets_its_files_and_names_the_checks_of_its_target(new_project, connect, tmp_path):
    project = new_project()
    project.status(project.push({"a": "1"}), "ci", "failure")
    (tmp_path / "app.zip").write_bytes(b"12345")
    arguments = {"tag": "v1", "files": [str(tmp_path / "app.zip")]}
    assert "permission" in connect(project).fails("create_release", **arguments) and project.get("/releases") == []
    text = connect(project, upload_dir=tmp_path).create_release(**arguments)
    assert "failing (1 failed): ci" in text and "Attached app.zip" in text
    assert [(one["name"], one["size"]) for one in project.get("/releases/tags/v1")["assets"]] == [("app.zip", 5)]


def test_a_draft_gets_another_target(new_project, connect):
    project = new_project()
    project.push({"a": "1"})
    stable, mcp = project.push({"a": "2"}, branch="stable"), connect(project)
    mcp.create_release(tag="v1", draft=True)
    mcp.update_release(tag="v1", target="stable", draft=False)
    assert project.get("/tags/v1")["commit"]["sha"] == stable
    assert "already points to" in mcp.fails("update_release", tag="v1", target="main")

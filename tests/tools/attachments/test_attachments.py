import base64
import re

import pytest
from samples import PNG, b64, numbered


def download(project, asset):
    return project.gitea.request("GET", f"{project.gitea.url}/attachments/{asset['uuid']}").content


def test_an_image_on_an_issue(project, mcp):
    project.issue()
    text = mcp.upload_attachment(number=1, name="shot [1].png", content=b64(PNG), encoding="base64")
    [asset] = project.get("/issues/1/assets")
    assert download(project, asset) == PNG
    url = f"{project.gitea.url}/attachments/{asset['uuid']}"
    assert text.endswith(f"![shot \\[1\\].png]({url})")
    for spelling in (url, f"/attachments/{asset['uuid']}", f"attachments/{asset['uuid']}"):
        assert base64.b64decode(mcp.call("get_attachment", url=spelling).raw.content[0].data) == PNG


def test_text_on_a_comment_is_paged(project, mcp):
    comment = project.comment(project.issue(), "See the trace", user="member")
    url = re.search(
        r"\((http.*)\)", mcp.upload_attachment(comment_id=comment, name="trace.txt", content=numbered(9000))
    )[1]
    assert project.get(f"/issues/comments/{comment}/assets")[0]["name"] == "trace.txt"
    assert mcp.rows("get_attachment", url=url) == [f"{number}\tline {number}" for number in range(1, 9001)]


def test_a_local_file_on_a_release(project, connect, tmp_path):
    project.push({"a": "1"})
    release = project.api("POST", "/releases", {"tag_name": "v1"})
    (tmp_path / "notes é.txt").write_bytes(b"built\n")
    mcp = connect(project, upload_dir=tmp_path)
    mcp.upload_attachment(release="v1", name="notes é.txt", file="notes é.txt")
    assert mcp.fails("upload_attachment", release="v1", name="notes é.txt", content="again").startswith("CONFLICT")
    [asset] = project.get(f"/releases/{release['id']}/assets")
    assert download(project, asset) == b"built\n"
    assert mcp.rows("get_attachment", url=asset["browser_download_url"]) == ["1\tbuilt"]


def test_no_file_outside_the_upload_folder_is_read(project, connect, proxy, tmp_path):
    inside, secret = tmp_path / "uploads", tmp_path / "uploads-not" / "secret.txt"
    for folder in (inside, secret.parent):
        folder.mkdir()
    secret.write_bytes(b"secret")
    (inside / "link.txt").symlink_to(secret)
    mcp = connect(project, host=proxy.url, upload_dir=inside)
    for file in (str(secret), "../uploads-not/secret.txt", "link.txt", "../missing.txt"):
        assert mcp.fails("upload_attachment", number=1, name="a.txt", file=file).startswith("BLOCKED")
    for file in ("missing.txt", ".", "a\0b"):
        assert mcp.fails("upload_attachment", number=1, name="a.txt", file=file).startswith("NOT_FOUND")
    assert proxy.seen == []


def test_a_type_that_gitea_refuses(project, mcp):
    project.issue()
    assert "ends in .txt, or zip it" in mcp.fails("upload_attachment", number=1, name="a.py", content="pass")
    assert project.get("/issues/1/assets") == []


@pytest.mark.parametrize(
    "url",
    [
        "https://example.com/attachments/00000000-0000-0000-0000-000000000000",
        "/api/v1/user",
        "/attachments/../user/settings",
    ],
)
def test_only_this_giteas_attachments_are_fetched(proxied, proxy, url):
    assert proxied.fails("get_attachment", url=url).startswith("INVALID")
    assert {seen.path for seen in proxy.seen} <= {"/api/v1/repos/search?limit=1"}  # which tells Gitea's own address


def test_an_attachment_of_a_private_repository_needs_access(project, connect):
    project.issue()
    asset = project.api("POST", "/issues/1/assets", files={"attachment": ("a.txt", b"ours")})
    assert (
        connect(project, "outsider")
        .fails("get_attachment", url=f"/attachments/{asset['uuid']}")
        .startswith("NOT_FOUND")
    )

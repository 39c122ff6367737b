"""A Gitea with a draft prefix of its own, and a public address that is not the one we use."""

import pytest

from lab import places

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def place():
    with places.customised() as gitea:
        yield gitea


@pytest.fixture
def project(new_project, place):
    return new_project(place)


@pytest.fixture
def branch(project):
    project.commit({"a": "1"})
    project.push({"a": "2"}, branch="change")
    return "change"


def title_and_draft(project):
    stored = project.get("/pulls/1")
    return stored["title"], stored["draft"]


def test_a_new_title_keeps_the_servers_draft_prefix(project, branch, mcp):
    project.pull(branch, "Draft: Old")
    mcp.update_pull_request(number=1, title="New")
    assert title_and_draft(project) == ("Draft: New", True)


def test_a_draft_with_the_servers_prefix_is_published(project, branch, mcp):
    project.pull(branch, "Draft: Old")
    mcp.update_pull_request(number=1, draft=False)
    assert title_and_draft(project) == ("Old", False)


def test_a_new_draft_is_a_draft_or_is_not_opened(project, branch, mcp):
    result = mcp.call("create_pull_request", head=branch, title="New", draft=True)
    if result.failed:
        assert project.get("/pulls?state=open") == []
        assert "prefix" in result.text.lower()
    else:
        assert title_and_draft(project) == ("Draft: New", True)


def test_a_pull_request_becomes_a_draft_or_stays_as_it_was(project, branch, mcp):
    project.pull(branch, "Old")
    result = mcp.call("update_pull_request", number=1, draft=True)
    if result.failed:
        assert title_and_draft(project) == ("Old", False)
        assert "prefix" in result.text.lower()
    else:
        assert title_and_draft(project) == ("Draft: Old", True)


def test_a_repository_is_named_by_any_of_the_servers_addresses(project, place, mcp):
    project.issue("A walrus")
    for start in (f"{place.host}/", f"{places.PUBLIC_ADDRESS}/", f"git@{places.SSH_DOMAIN}:"):
        assert "A walrus" in mcp.get_issue(repo=f"{start}{project.name}", number=1)
    for start in (f"https://{places.SSH_DOMAIN}/", "git@elsewhere.example:"):
        assert mcp.fails("get_issue", repo=f"{start}{project.name}", number=1).startswith("INVALID")


def test_a_merge_names_the_public_address(project, branch, mcp):
    project.pull(branch)
    mcp.merge_pull_request(number=1, head_sha=project.head(branch))
    message = project.get("/git/commits/main")["commit"]["message"]
    assert f"Reviewed-on: {places.PUBLIC_ADDRESS}/{project.name}/pulls/1" in message


def test_the_servers_own_link_to_an_attachment_is_read(project, mcp):
    project.issue()
    asset = project.api("POST", "/issues/1/assets", files={"attachment": ("trace.txt", b"A walrus")})
    # The public name does not resolve, so the bytes can only have come through our own address.
    assert "A walrus" in mcp.get_attachment(url=f"{places.PUBLIC_ADDRESS}/attachments/{asset['uuid']}")


def test_the_markdown_of_an_upload_works_for_other_readers(project, place, mcp):
    project.issue()
    text = mcp.upload_attachment(name="trace.txt", number=1, content="A walrus")
    [asset] = project.get("/issues/1/assets")
    assert any(f"]({site}/attachments/{asset['uuid']})" in text for site in (places.PUBLIC_ADDRESS, ""))
